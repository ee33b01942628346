"""Each substation's usage, from tables and captures."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from monitor.config.detection import Detection
from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.diagnosis.meanings import channels_by_meaning, unit_of
from monitor.files.grid import Progress
from monitor.files.recordings import Recordings
from monitor.meters.loading import load
from monitor.meters.tracks import Full, Track, Tracks
from monitor.records import UserError
from monitor.series import Array
from monitor.worklist import usage
from monitor.worklist.usage import HOUR, Rate, Usage

MAX_BYTES = 8 << 30  # of readings


def read_usages(
    paths: list[Path], config: Config, options: TableSettings, progress: Progress
) -> tuple[Iterator[tuple[str, Usage | str]], Recordings]:
    """Each station's usage, or why it has none; and the counter of rows that were left out."""

    @lru_cache(maxsize=10_000)
    def needed(group: str | None, channels: tuple[str, ...]) -> tuple[bool, ...]:
        return _needed(channels, config if group is None else config.groups[group])

    tracks = Tracks(lambda station, channels: needed(config.group_of(station), channels), MAX_BYTES)
    recordings = Recordings(paths, config, options, lambda done: progress(0.7 * done))
    try:
        load(recordings, tracks)
    except Full:
        raise UserError(f"the readings take over {MAX_BYTES >> 30} GB; give fewer files") from None

    def usages() -> Iterator[tuple[str, Usage | str]]:
        for number, (station, own) in enumerate(tracks.by_station()):
            if not number % 500:
                progress(0.7 + 0.3 * number / len(tracks))
            yield station, _usage(own, config.settings_for(station))

    return usages(), recordings


def _needed(channels: tuple[str, ...], settings: Detection) -> tuple[bool, ...]:
    """Which channels to read: the energy and volume registers, or else every usable channel."""
    read = [name for name in channels if settings.channel(name).role != "ignore"]
    meanings = channels_by_meaning(read, settings)
    chosen = [meanings.get(meaning, "") for meaning in ("heat_power", "flow")]
    if not all(name and settings.channel(name).counter for name in chosen):
        chosen = [name for meaning, name in meanings.items() if meaning in usage.MEANINGS]
    return tuple(name in chosen for name in channels)


def _usage(tracks: list[Track], settings: Detection) -> Usage | str:
    by_channel: defaultdict[str, defaultdict[str, list[Track]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for track in tracks:
        by_channel[track.channel][track.meter].append(track)
    meanings, rates = channels_by_meaning(by_channel, settings), {}
    if lack := usage.lack_of(meanings):
        return lack
    for meaning in usage.MEANINGS & meanings.keys():
        channel = meanings[meaning]
        meters = [_in_order(own, meaning, settings) for own in by_channel[channel].values()]
        if any(conflicting for _, _, conflicting in meters):
            return f"has several values of {channel} at one time; see how `decode` reads the file"
        meters.sort(key=lambda meter: meter[0][:1].tolist())
        rate_of = usage.increases if settings.channel(channel).counter else usage.held
        rates[meaning] = _one_after_another([rate_of(times, values) for times, values, _ in meters])
    return usage.usage_or_reason(rates, meanings)


def _in_order(tracks: list[Track], meaning: str, settings: Detection) -> tuple[Array, Array, bool]:
    """Times and values in standard units, a value for each time; and whether many contradict."""
    channel, scaled = settings.channel(tracks[0].channel), []
    # A counter's unit in the config is that of its increase in `per`.
    per = channel.per if channel.counter else HOUR
    for track in tracks:
        values = track.values
        if channel.missing:
            values = np.where(np.isin(values, channel.missing), np.nan, values)
        unit = track.unit or unit_of(track.channel, settings)
        scaled.append(usage.standard(values, meaning, unit, per) * (per / HOUR))
    times, values = np.concatenate([track.times for track in tracks]), np.concatenate(scaled)
    if (np.diff(times) > 0).all() and not np.isnan(values).any():
        return times, values, False
    order = np.argsort(times, kind="stable")
    order = order[~np.isnan(values[order])]
    times, values = times[order], values[order]
    last = np.diff(times, append=np.inf) > 0
    contradictions = np.count_nonzero(~last[:-1] & ~np.isclose(values[:-1], values[1:]))
    return times[last], values[last], bool(contradictions > max(0.2 * len(times), 2))


def _one_after_another(rates: list[Rate]) -> Rate:
    """A station's successive meters. Where two overlap, the earlier one counts."""
    joined = rates[0]
    for rate in rates[1:]:
        later = rate.start >= joined.end.max(initial=-np.inf)
        start, end, values = (
            np.concatenate([old, new[later]]) for old, new in zip(joined[:3], rate[:3], strict=True)
        )
        joined = Rate(start, end, values, rate.counted)
    return joined
