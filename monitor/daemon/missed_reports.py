"""Estimates how many reports a fleet has missed, by counting them against each station's pace.

Counting needs no time stamps, so it also works for a backlog of messages that carry none.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from monitor.engine.view import EngineView, StationView
from monitor.records import Sample

_SLACK = 1.1  # by which a station may be slower than its pace, and miss nothing
_FEWEST_SHARE = 0.1  # of the stations; fewer are taken to have trouble of their own
_MAX_COUNTS = 1_000_000


class MissedReports:
    def __init__(self, since: float, stations: Sequence[StationView]) -> None:
        """`stations` are as they were when we stopped hearing them, at `since`."""
        self._since, self._stations = since, stations
        self._counts: Counter[tuple[str, tuple[str, ...]]] = Counter()

    def count(self, samples: Sequence[Sample]) -> None:
        if len(self._counts) < _MAX_COUNTS:
            self._counts.update((s.station, s.channels) for s in samples if s.channels)

    def estimate(self, view: EngineView, now: float) -> tuple[int, int]:
        """The missed messages and the stations that missed them; 0 unless the fleet has a hole."""
        if len(self._counts) >= _MAX_COUNTS:  # counting has stopped, so the counts are too low
            return 0, 0
        received: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
        for (name, channels), count in self._counts.items():
            received[name][channels] = count
        missed, short, steady = 0.0, 0, 0
        for station in self._stations:
            seen, pace, counts = station.seen, station.pace, received[station.name]
            if not seen or not pace or self._since - seen > 2 * pace + 1:
                continue  # it keeps no pace, or had stopped already
            if not view.station(station.name):
                continue
            # A report is one message, or one for each of several topics.
            began = (station.newest or 0) - pace / 4
            together = {name for name, reading in station.latest.items() if reading.time > began}
            parts = sum(channels[0] in together for channels in counts) or 1
            reports = max([sum(counts.values()) / parts, *counts.values()])
            due = (now - seen) / pace
            steady += 1
            if due / _SLACK - reports >= 1:
                missed, short = missed + (int(due) - reports) * parts, short + 1
        return (round(missed), short) if short >= _FEWEST_SHARE * steady else (0, 0)
