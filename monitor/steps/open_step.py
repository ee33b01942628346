"""The running sums of a step that is still taking readings."""

from array import array
from math import floor, inf, nan, sqrt

import numpy as np

from monitor.records import Sample, State
from monitor.series import Series, to_float32

Cell = tuple[float, float, float, float]  # a channel's columns in a row
MISSING: Cell = (nan, 0.0, 0.0, nan)
# Per channel: count, first value, sum and sum of squares of the offsets from it, newest value.
Sums = dict[str, list[float]]
_MAX_WAITING_BYTES = 1024


class OpenStep(State):
    start: float
    newest: float = -inf
    instants: int = 0
    sums: Sums = {}
    borrowed: dict[str, float] = {}
    # The newest samples, which all have these channels, wait here as float64 to be summed together.
    # In a large fleet the sums are not in the processor's cache, and fetching them costs the most.
    channels: tuple[str, ...] = ()
    waiting: bytearray = bytearray()

    def add(self, sample: Sample) -> None:
        if sample.time > self.newest:
            self.newest = sample.time
            self.instants += 1
        if sample.channels == self.channels and len(self.waiting) < _MAX_WAITING_BYTES:
            self.waiting += array("d", sample.values)
        elif not self.channels:
            self.channels, self.waiting = sample.channels, bytearray(array("d", sample.values))
        else:
            if self.waiting:
                self._sum_waiting()
            self.channels = sample.channels
            for name, value in zip(sample.channels, sample.values, strict=True):
                if (sums := self.sums.get(name)) is None:
                    sums = self.sums[name] = [0.0, value, 0.0, 0.0, value]
                offset, sums[4] = value - sums[1], value
                sums[0] += 1.0
                sums[2] += offset
                sums[3] += offset * offset

    def cells(self) -> tuple[dict[str, Cell], dict[str, float]]:
        """The cells of the channels that were read or borrowed, and each one's last reading."""
        cells, last = {}, {}
        for name, value in self.borrowed.items():
            cells[name] = value, 0.0, 0.0, nan
        if not self.sums and len(self.waiting) == 8 * len(self.channels):  # a single sample
            for name, value in zip(self.channels, array("d", self.waiting), strict=True):
                cells[name], last[name] = (value + 0.0, 0.0, 1.0, nan), value
            return cells, last
        if self.waiting:
            self._sum_waiting()
        for name, (count, first, total, squares, newest) in self.sums.items():
            shift, spread, last[name] = total / count, 0.0, newest
            if squares:  # in float32, as on disk, so that a restart changes no feature
                variance = squares / count - shift * shift
                spread = 0.0 if variance <= 0 else sqrt(variance) if variance < 1e76 else 1e38
                spread = to_float32(spread)
            cells[name] = first + shift, spread, count, nan
        return cells, last

    def _sum_waiting(self) -> None:
        values, self.waiting = array("d", self.waiting), bytearray()
        for place, name in enumerate(self.channels):
            column = values[place :: len(self.channels)]
            count, first, total, squares, _ = self.sums.get(name) or (0.0, column[0], 0.0, 0.0, 0.0)
            for value in column:
                offset = value - first
                total += offset
                squares += offset * offset
            self.sums[name] = [count + len(column), first, total, squares, value]


def step_start(time: float, size: float) -> float:
    # The small addition keeps rounding errors from moving a reading at a boundary into the step
    # before.
    return floor((time + 1e-6) / size) * size


def as_series(steps: list[OpenStep]) -> Series:
    """A row for each step, from the readings that it has so far."""
    every = [step.cells()[0] for step in steps]
    names = tuple(sorted({name for cells in every for name in cells}))
    rows = [
        [step.start, nan, nan, *(part for name in names for part in cells.get(name, MISSING))]
        for step, cells in zip(steps, every, strict=True)
    ]
    return Series(names, np.array(rows or np.empty((0, 3))))
