"""The report's figures that need every step. They are gathered a part of the history at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from math import inf
from typing import NamedTuple

import numpy as np

from monitor.series import Array, Series
from monitor.web.chart import Band

EDGES = 10 ** np.linspace(-3, 3, 241)  # of the histogram of scores over their thresholds
_COLUMNS = 300  # of a lane in the timeline
_STRAY_SHARE = 0.01


class Period(NamedTuple):
    first: float
    last: float
    rows: int


class Calendar:
    """Finds the period of a recording, without the odd row whose date lies far from the others."""

    def __init__(self) -> None:
        self._days: dict[float, Period] = {}

    def add(self, time: float) -> None:
        first, last, rows = self._days.get(time // 86400) or (time, time, 0)
        self._days[time // 86400] = Period(min(first, time), max(last, time), rows + 1)

    def period(self) -> tuple[Period, list[Period]]:
        """The period, and the strays: few rows, beyond a gap that is longer than all the rest."""
        days, strays = sorted(self._days.values()), list[Period]()
        while len(days) > 1:
            cut = max(range(1, len(days)), key=lambda n: days[n].first - days[n - 1].last)
            few, many = sorted([days[:cut], days[cut:]], key=lambda part: _joined(part).rows)
            stray, rest = _joined(few), _joined(many)
            far = days[cut].first - days[cut - 1].last > rest.last - rest.first
            if not far or stray.rows > max(_STRAY_SHARE * rest.rows, rest.rows > 10):
                break
            days, strays = many, [*strays, stray]
        return _joined(days), strays


def _joined(days: list[Period]) -> Period:
    return Period(days[0].first, days[-1].last, sum(day.rows for day in days))


@dataclass
class Quality:
    """One channel's, at one station or over all that have it."""

    unit: str | None
    gap_at: str
    stations: int = 1
    steps: int = 0  # from the station's first to the end of the recording, outages included
    filled: int = 0  # steps with a reading
    unchanged: int = 0  # from the reading before
    low: float = inf
    high: float = -inf
    total: float = 0.0
    gap: float = 0.0  # the longest time without a reading
    last: tuple[float, float] | None = None  # time and value

    def add(self, times: Array, values: Array) -> None:
        """Of the steps with a reading."""
        self.filled += len(times)
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        self.total += values.sum()
        if self.last:
            times, values = np.append(self.last[0], times), np.append(self.last[1], values)
        self.unchanged += int((np.diff(values) == 0).sum())
        self.gap, self.last = np.diff(times).max(initial=self.gap), (times[-1], values[-1])

    def join(self, other: "Quality") -> None:
        for count in ("stations", "steps", "filled", "unchanged", "total"):
            setattr(self, count, getattr(self, count) + getattr(other, count))
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.gap, self.gap_at = max((self.gap, self.gap_at), (other.gap, other.gap_at))


class Survey:
    """One station's steps within the period."""

    def __init__(self, name: str, step: float | None, period: Period) -> None:
        """A station that was retired has no `step` any more, and its history tells it."""
        self.name, self.step, self._period = name, step or 0.0, period
        self.channels: dict[str, Quality] = {}
        self.steps = self.scored = self.over = 0
        self.first = inf
        self.histogram = np.zeros(len(EDGES) - 1)
        self._edges = np.linspace(period.first, max(period.last, period.first + 1), _COLUMNS + 1)
        self._columns = np.zeros((2, _COLUMNS))  # steps that were not scored, and that were

    def add(self, part: Series, units: dict[str, str | None]) -> None:
        self.step = self.step or (float(np.median(np.diff(part.start))) if len(part) > 1 else 1.0)
        part = part[
            (part.start + self.step > self._period.first) & (part.start <= self._period.last)
        ]
        self.steps, self.first = self.steps + len(part), part.start.min(initial=self.first)
        for place, name in enumerate(part.channels):
            read = part.count[:, place] > 0
            if read.any():  # derived and borrowed channels have no readings of their own
                quality = self.channels.setdefault(name, Quality(units.get(name), self.name))
                quality.add(part.start[read], part.mean[read, place])
        for quality in self.channels.values():
            quality.steps = int((self._period.last - self.first) // self.step) + 1
        scored = ~np.isnan(part.score)
        ratios = part.score[scored] / part.threshold[scored]
        self.scored += len(ratios)
        self.over += int((ratios > 1).sum())
        self.histogram += np.histogram(np.clip(ratios, EDGES[0], EDGES[-1]), EDGES)[0]
        for row, starts in enumerate((part.start[~scored], part.start[scored])):
            begun = np.searchsorted(starts, self._edges[1:])
            ended = np.searchsorted(starts + self.step, self._edges[:-1], side="right")
            self._columns[row] += begun - ended

    def finish(self) -> None:
        """A channel that stopped has been without a reading ever since."""
        for quality in self.channels.values():
            quality.gap = max(quality.gap, self._period.last - (quality.last or [inf])[0])

    def coverage(self) -> Iterator[Band]:
        """When it was scored, and when it only reported. The rest of the time has no readings."""
        styles = np.where(self._columns[1] > self._columns[0], "scored", "unscored")
        column = 0
        for style, run in groupby(np.where(self._columns.any(axis=0), styles, "").tolist()):
            first, column = column, column + len([*run])
            if style:
                yield Band(self._edges[first], self._edges[column], style)
