"""The running sums of a step that is still taking readings."""

import struct
from math import floor, inf, nan, sqrt

import numpy as np

from monitor.records import Sample, State
from monitor.series import Series

Cell = tuple[float, float, float, float]  # a channel's columns in a row
MISSING: Cell = (nan, 0.0, 0.0, nan)
NEWEST = 4
_FLOAT32 = struct.Struct("f")


class OpenStep(State):
    start: float
    newest: float = -inf
    instants: int = 0
    # Per channel: count, first value, sum and sum of squares of the offsets from it, newest value.
    sums: dict[str, list[float]] = {}
    borrowed: dict[str, float] = {}

    def add(self, sample: Sample) -> None:
        if sample.time > self.newest:
            self.newest = sample.time
            self.instants += 1
        by_channel, values = self.sums, sample.values
        for place, name in enumerate(sample.channels):
            sums, value = by_channel.get(name), values[place]
            if sums is None:
                by_channel[name] = [1.0, value, 0.0, 0.0, value]
            else:
                offset = value - sums[1]
                sums[0] += 1.0
                sums[2] += offset
                sums[3] += offset * offset
                sums[NEWEST] = value

    def cells(self) -> dict[str, Cell]:
        """The mean, spread and count of each channel that was read or borrowed."""
        cells = {}
        for name, value in self.borrowed.items():
            cells[name] = value, 0.0, 0.0, nan
        for name, (count, first, total, squares, _) in self.sums.items():
            shift, spread = total / count, 0.0
            if squares:  # in float32, as on disk, so that a restart changes no feature
                variance = squares / count - shift * shift
                spread = 0.0 if variance <= 0 else sqrt(variance) if variance < 1e76 else 1e38
                (spread,) = _FLOAT32.unpack(_FLOAT32.pack(spread))
            cells[name] = first + shift, spread, count, nan
        return cells


def step_start(time: float, size: float) -> float:
    # The nudge keeps a reading on a boundary there when the step is no binary fraction.
    return floor((time + 1e-6) / size) * size


def as_series(steps: list[OpenStep]) -> Series:
    """A row for each step, from the readings that it has so far."""
    every = [step.cells() for step in steps]
    names = tuple(sorted({name for cells in every for name in cells}))
    rows = [
        [step.start, nan, nan, *(part for name in names for part in cells.get(name, MISSING))]
        for step, cells in zip(steps, every, strict=True)
    ]
    return Series(names, np.array(rows or np.empty((0, 3))))
