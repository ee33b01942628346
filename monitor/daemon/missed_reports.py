"""Estimates how many reports a fleet has missed, by counting them against each station's pace.

Counting needs no time stamps, so it also works for a backlog of messages that carry none.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from monitor.engine.view import EngineView, StationView
from monitor.records import Sample

_SLACK = 1.1  # by which a station may be slower than its pace, and miss nothing
_FEWEST_SHARE = 0.1  # of the stations; fewer are taken to have trouble of their own
_MAX_COUNTS = 1_000_000


class _Before(NamedTuple):
    """A station as it was before the count."""

    seen: float
    pace: float
    together: frozenset[str]  # the channels of its last report


class MissedReports:
    def __init__(self, since: float) -> None:
        self._since = since
        self._before: dict[str, _Before | None] = {}
        self._counts: Counter[tuple[str, tuple[str, ...]]] = Counter()

    def count(self, samples: Sequence[Sample], view: EngineView) -> None:
        """Call before the engine takes them."""
        if len(self._counts) >= _MAX_COUNTS:
            return
        for name in {sample.station for sample in samples}:
            if name not in self._before and (station := view.station(name)):
                self._before[name] = self._as_it_is(station)
        self._counts.update((s.station, s.channels) for s in samples if s.channels)

    def estimate(self, view: EngineView, now: float) -> tuple[int, int]:
        """The missed messages and the stations that missed them; 0 unless the fleet has a hole."""
        received: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
        for (name, channels), count in self._counts.items():
            received[name][channels] = count
        missed, short, steady = 0.0, 0, 0
        for station in view.stations() if len(self._counts) < _MAX_COUNTS else ():
            name = station.name
            before = self._before[name] if name in self._before else self._as_it_is(station)
            if before is None:
                continue
            # A report is one message, or one for each of several topics.
            counts = received[name]
            parts = sum(channels[0] in before.together for channels in counts) or 1
            reports = max([sum(counts.values()) / parts, *counts.values()])
            due = (now - before.seen) / before.pace
            steady += 1
            if due / _SLACK - reports >= 1:
                missed, short = missed + (int(due) - reports) * parts, short + 1
        return (round(missed), short) if short >= _FEWEST_SHARE * steady else (0, 0)

    def _as_it_is(self, station: StationView) -> _Before | None:
        """None for a station that keeps no pace, or had stopped already."""
        seen, pace, newest = station.seen, station.pace, station.newest or 0
        if not seen or not pace or self._since - seen > 2 * pace + 1:
            return None
        channels = station.channels().items()
        together = (name for name, channel in channels if newest - (channel.time or 0) < pace / 4)
        return _Before(seen, pace, frozenset(together))
