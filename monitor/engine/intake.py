"""Takes in a sample: drops what was seen before, turns totals into rates, and checks limits."""

import zlib
from collections.abc import Sequence

from monitor.config.root import Bounds
from monitor.engine.ledger import Ledger
from monitor.engine.limits import check_limit
from monitor.engine.meter import Meter
from monitor.engine.state import FleetState, Track
from monitor.engine.station import Layout, Station
from monitor.records import Sample

RATE_MARK = " (is rate)"  # an export's mark beside a counter that needs no conversion any more
REMEMBERED = 20_000  # at least so many of the newest samples are recognised if they come again
_LARGEST = 1e38  # so that squares stay finite
_MAX_LAYOUTS = 256


class Intake:
    def __init__(self, fleet: FleetState, ledger: Ledger, bounds: Bounds) -> None:
        self._fleet, self._ledger, self._bounds = fleet, ledger, bounds

    def take(self, station: Station, sample: Sample, alerting: bool) -> Sample | None:
        """The readings that are news, or None."""
        layout = station.layouts.get(sample.channels) or self._layout(station, sample)
        time, values = sample.time, sample.values
        if sample.own_time and self._repeats(station, layout, sample):
            self._ledger.rejections["duplicate"] += len(values)
            return None
        tracks: Sequence[Track] | None = layout.plain
        if tracks is None or not (min(values) > -_LARGEST and max(values) < _LARGEST):
            sample = self._converted(station, layout, sample)
            if not (values := sample.values):
                return None
            tracks = [station.state.tracks[name] for name in sample.channels]

        for place, track in enumerate(tracks):
            if time >= track.time:
                track.value, track.time = values[place], time
        for name, channel in layout.limits if alerting else ():
            known = station.state.tracks.get(name)
            if known and (known.time == time or (known.on_change and known.time < time)):
                check_limit(self._ledger, station, name, channel, time)
        return sample

    def _repeats(self, station: Station, layout: Layout, sample: Sample) -> bool:
        fleet, key = self._fleet, hash((layout.seed, sample.time, sample.values))
        if key in fleet.recent or key in fleet.earlier:
            return True
        fleet.recent.add(key)
        if len(fleet.recent) >= REMEMBERED:
            fleet.earlier, fleet.recent = fleet.recent, set()
        # A retained message comes again at every subscription, however old it is.
        return sample.time <= station.state.newest and all(
            track is None or (track.time, track.value) == (sample.time, value)
            for track, value in zip(layout.tracks, sample.values, strict=True)
        )

    def _converted(self, station: Station, layout: Layout, sample: Sample) -> Sample:
        values: list[float | None] = [max(min(v, _LARGEST), -_LARGEST) for v in sample.values]
        for place, per in layout.counters:
            track, total = layout.tracks[place], sample.values[place]
            assert track is not None
            values[place] = None
            if track.meter is None:
                track.meter = Meter(sample.time, total)
            elif (rate := track.meter.rate(sample.time, total)) is not None:
                values[place] = min(rate * per, _LARGEST)
            else:
                reason = "counter_jump" if sample.time > track.meter.time else "late"
                self._ledger.rejections[reason] += 1
        kept = {}
        for name, track, value in zip(sample.channels, layout.tracks, values, strict=True):
            if track is None:
                self._ledger.rejections["too_many_channels"] += not _is_ours(station, name)
            elif value is not None:
                kept[name] = value
        return sample._replace(channels=tuple(kept), values=tuple(kept.values()))

    def _layout(self, station: Station, sample: Sample) -> Layout:
        names, known = sample.channels, station.state.tracks
        tracks: list[Track | None] = []
        counters = []
        for place, name in enumerate(names):
            if _is_ours(station, name) or (
                name not in known and len(known) >= self._bounds.channels
            ):
                tracks.append(None)
                continue
            if name not in known:
                station.layouts.clear()  # its limit may depend on the other messages
            track, channel = known.setdefault(name, Track()), station.settings.channel(name)
            track.on_change = sample.on_change if channel.on_change is None else channel.on_change
            tracks.append(track)
            if channel.counter and name + RATE_MARK not in names:
                counters.append((place, channel.per))
        # A value that is sent on change still stands, so every message is news of its limit.
        limits = [
            (name, channel)
            for name in sorted(known)
            if (channel := station.settings.channel(name)).limited
            and (name in names or known[name].on_change)
        ]
        if len(station.layouts) >= _MAX_LAYOUTS:
            station.layouts.clear()
        kept = tuple(track for track in tracks if track)
        plain = kept if len(kept) == len(tracks) and not counters else None
        layout = Layout(_seed(station, names), tuple(tracks), plain, tuple(counters), tuple(limits))
        station.layouts[names] = layout
        return layout


def _is_ours(station: Station, name: str) -> bool:
    settings = station.settings
    return name in settings.derived or name in settings.borrowed or name.endswith(RATE_MARK)


def _seed(station: Station, names: Sequence[str]) -> int:
    """Python's own hash of text differs from run to run."""
    return hash((station.seed, zlib.crc32("\0".join(names).encode())))
