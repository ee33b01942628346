"""Gathers late readings into steps, and knows which stretches of time already have steps."""

from bisect import bisect_right
from math import inf

from monitor.records import Sample, State
from monitor.series import Series
from monitor.steps.open_step import OpenStep, as_series

MAX_STEPS = 2000  # late steps that are gathered before they are passed on
_MAX_STRETCHES = 32  # beyond this the shortest gap is forgotten, and counts as covered


class Backlog(State):
    steps: dict[float, OpenStep] = {}  # by start
    heard: float = -inf  # when the newest late reading came, on the listening clock
    covered: list[list[float]] = []  # the first and last start of each stretch, in order

    def add(self, sample: Sample, start: float, listened: float) -> None:
        if start not in self.steps:
            self.steps[start] = OpenStep(start)
        self.steps[start].add(sample)
        self.heard = listened

    def take(self, size: float) -> tuple[Series, Series]:
        """The gathered steps: those that fill a gap, and those that only add to an earlier step."""
        new: list[OpenStep] = []
        known: list[OpenStep] = []
        for start, step in sorted(self.steps.items()):
            (known if self._covers(start) else new).append(step)
        for step in new:
            self.cover(step.start, size)
        self.steps = {}
        return as_series(new), as_series(known)

    def cover(self, start: float, size: float) -> None:
        """Notes that the step at `start` exists."""
        stretches = self.covered
        if stretches and 0 < start - stretches[-1][1] < 1.5 * size:
            stretches[-1][1] = start
        elif not self._covers(start):
            stretches.insert(bisect_right(stretches, [start, inf]), [start, start])
            while len(stretches) > 1:
                gaps = (stretches[n][0] - stretches[n - 1][1] for n in range(1, len(stretches)))
                gap, place = min((gap, n) for n, gap in enumerate(gaps))
                if gap >= 1.5 * size and len(stretches) <= _MAX_STRETCHES:
                    break
                stretches[place][1] = stretches.pop(place + 1)[1]

    def _covers(self, start: float) -> bool:
        place = bisect_right(self.covered, [start, inf])
        return place > 0 and start <= self.covered[place - 1][1]
