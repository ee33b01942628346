"""Recorded data as arrays."""

from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np

from monitor.files.recordings import Recordings
from monitor.meters.loading import load
from monitor.meters.tracks import Full, Tracks
from monitor.series import Array

MAX_BYTES = 1 << 30  # of readings; later ones are not looked at
MAX_SERIES = 5_000  # later ones are not looked at


class TimeSeries(NamedTuple):
    times: Array
    values: Array

    def without(self, values: list[float]) -> Self:
        keep = ~np.isin(self.values, values)
        return self._replace(times=self.times[keep], values=self.values[keep])

    def means(self, seconds: float) -> Self:
        """The mean of each period of that length that has readings."""
        periods, which = np.unique(self.times // seconds, return_inverse=True)
        means = np.bincount(which, self.values) / np.bincount(which)
        return self._replace(times=periods * seconds, values=means)

    @property
    def interval(self) -> float:
        """The usual time between readings."""
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0


Channel = dict[str, TimeSeries]  # by station


def gather(recordings: Recordings) -> tuple[dict[str, Channel], dict[str, set[str]], bool]:
    """By channel, its series and the units that are stated; and whether that is all the data."""
    kept: set[tuple[str, str]] = set()

    def wanted(station: str, names: tuple[str, ...]) -> tuple[bool, ...]:
        kept.update((station, name) for name in names[: max(MAX_SERIES - len(kept), 0)])
        return tuple((station, name) in kept for name in names)

    tracks, complete = Tracks(wanted, MAX_BYTES), True
    try:
        load(recordings, tracks)
    except Full:
        complete = False
    channels: defaultdict[str, Channel] = defaultdict(dict)
    units: defaultdict[str, set[str]] = defaultdict(set)
    for station, own in tracks.by_station():
        for name, unit, times, values in (track[1:] for track in own):
            units[name].update(filter(None, [unit]))
            rows = np.hstack([[times, values], channels[name].get(station, [[], []])])
            rows = rows[:, np.isfinite(rows[1])]
            if rows.size:
                _, in_order = np.unique(rows[0], return_index=True)
                channels[name][station] = TimeSeries(*rows[:, in_order])
    found = {name: dict(sorted(own.items())) for name, own in sorted(channels.items()) if own}
    return found, units, complete and len(kept) < MAX_SERIES


def pooled(channel: Channel) -> Array:
    return np.concatenate([np.empty(0), *(series.values for series in channel.values())])


def together(first: TimeSeries, second: TimeSeries, seconds: float = 1) -> tuple[Array, Array]:
    """The values of two series in the periods in which both have readings."""
    seconds = max(first.interval, second.interval, seconds)
    first, second = first.means(seconds), second.means(seconds)
    _, a, b = np.intersect1d(first.times, second.times, assume_unique=True, return_indices=True)
    return first.values[a], second.values[b]


def side_by_side(first: Channel, second: Channel, seconds: float = 1) -> tuple[Array, Array]:
    """`together`, for two channels, over some of the stations that have both."""
    stations = [station for station in first if station in second][:20]
    a, b = np.hstack([[[], []], *(together(first[s], second[s], seconds) for s in stations)])
    return a, b


def correlation(a: Array, b: Array) -> float:
    """Zero where there is too little to tell."""
    return float(np.corrcoef(a, b)[0, 1]) if len(a) >= 20 and np.ptp(a) and np.ptp(b) else 0.0
