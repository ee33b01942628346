"""The running sums of a step that is still taking readings."""

import struct
from array import array
from math import floor, inf, nan, sqrt

import numpy as np

from monitor.records import Sample, State
from monitor.series import Series

Cell = tuple[float, float, float, float]  # a channel's columns in a row
MISSING: Cell = (nan, 0.0, 0.0, nan)
# Per channel: count, first value, sum and sum of squares of the offsets from it, newest value.
Sums = dict[str, list[float]]
NEWEST = 4
_MAX_WAITING_BYTES = 1024
_FLOAT32 = struct.Struct("f")


class OpenStep(State):
    start: float
    newest: float = -inf
    instants: int = 0
    sums: Sums = {}
    borrowed: dict[str, float] = {}
    # Further samples with the channels of the last wait here as float64, to be summed together. In
    # a large fleet the sums are not in the processor's cache, and fetching them costs the most.
    channels: tuple[str, ...] = ()
    waiting: bytearray = bytearray()

    def add(self, sample: Sample) -> None:
        if sample.time > self.newest:
            self.newest = sample.time
            self.instants += 1
        values = sample.values
        if sample.channels == self.channels and len(self.waiting) < _MAX_WAITING_BYTES:
            self.waiting += array("d", values)
            return
        if self.waiting:
            self.sums, self.waiting = self.totals(), bytearray()
        by_channel, self.channels = self.sums, sample.channels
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

    def totals(self) -> Sums:
        """The sums, with the readings that wait."""
        if not self.waiting:
            return self.sums
        totals, values = dict(self.sums), array("d", self.waiting)
        for place, name in enumerate(self.channels):
            count, first, total, squares, _ = totals[name]
            column = values[place :: len(self.channels)]
            for value in column:
                offset = value - first
                total += offset
                squares += offset * offset
            totals[name] = [count + len(column), first, total, squares, column[-1]]
        return totals


def cells_of(totals: Sums, borrowed: dict[str, float]) -> dict[str, Cell]:
    """The mean, spread and count of each channel that was read or borrowed."""
    cells = {}
    for name, value in borrowed.items():
        cells[name] = value, 0.0, 0.0, nan
    for name, (count, first, total, squares, _) in totals.items():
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
    every = [cells_of(step.totals(), step.borrowed) for step in steps]
    names = tuple(sorted({name for cells in every for name in cells}))
    rows = [
        [step.start, nan, nan, *(part for name in names for part in cells.get(name, MISSING))]
        for step, cells in zip(steps, every, strict=True)
    ]
    return Series(names, np.array(rows or np.empty((0, 3))))
