"""A station's newest steps in memory: those to look back on, and those not yet stored."""

from array import array
from collections.abc import Container, Iterable, Mapping, Sequence
from math import nan

import numpy as np

from monitor.records import shared
from monitor.series import EXPECTED, FIXED, MEAN, PER_CHANNEL, SCORE, THRESHOLD, Series, concatenate
from monitor.steps.open_step import MISSING, Cell


class RecentRows:
    """Rows are numbered from the station's first step."""

    __slots__ = ("_values", "_width", "channels", "end", "first", "judged", "late", "stored")

    def __init__(self, channels: tuple[str, ...] = (), table: bytes = b"", end: int = 0) -> None:
        """`table` holds the rows before `end`, as float64."""
        self._load(channels, table)
        self.first, self.end = end - len(self._values) // self._width, end  # of those that are held
        self.judged = end  # rows before this one are scored or passed over, and will not change
        self.stored = end  # and rows before this one are in the stored history
        self.late: list[Series] = []  # steps of late readings, which it lacks too

    def _load(self, channels: tuple[str, ...], table: bytes) -> None:
        self.channels, self._width = shared(channels), FIXED + PER_CHANNEL * len(channels)
        self._values = array("d", table)
        if len(self._values) % self._width:
            raise ValueError("the table ends within a row")

    def add_channels(self, new: Iterable[str], present: Container[str]) -> None:
        """Adds columns. That of a channel which is not `present` goes, once it holds no value."""
        held = self.series(0, self.end)
        columns = zip(held.channels, held.mean.T, strict=True)
        kept = (name for name, means in columns if name in present or not np.isnan(means).all())
        channels = tuple(sorted({*kept, *new}))
        self._load(channels, held.with_channels(channels).table.tobytes())

    def prepend(self, earlier: Series) -> None:
        """Adds the rows just before those that are held."""
        series = concatenate([earlier, self.series(0, self.end)])
        series = series.with_channels(self.channels or tuple(sorted(series.channels)))
        self._load(series.channels, series.table.tobytes())
        self.first -= len(earlier)

    def append(self, start: float, cells: Mapping[str, Cell]) -> bool:
        """Adds a step. False, with nothing added, if it has a channel that has no column yet."""
        row, placed = [start, nan, nan], 0
        for name in self.channels:
            cell = cells.get(name, MISSING)
            row += cell
            placed += cell is not MISSING
        if placed < len(cells):
            return False
        self._values.fromlist(row)
        self.end += 1
        return True

    def row(self, number: int) -> Sequence[float]:
        first = (number - self.first) * self._width
        return self._values[first : first + self._width]

    def mean(self, number: int, channel: str) -> float:
        """A channel's mean in one row, or NaN."""
        if channel not in self.channels:
            return nan
        column = FIXED + PER_CHANNEL * self.channels.index(channel) + MEAN
        return float(self._values[(number - self.first) * self._width + column])

    def flat(self, first: int, end: int) -> "array[float]":
        """A copy of the rows in [first, end), as far back as they are held, one after another."""
        held, width = self.first, self._width
        return self._values[(first - held if first > held else 0) * width : (end - held) * width]

    def series(self, first: int, end: int) -> Series:
        """The same rows, as a table."""
        return Series(self.channels, np.frombuffer(self.flat(first, end)).reshape(-1, self._width))

    def record(
        self, number: int, score: float, threshold: float, expected: Sequence[float]
    ) -> None:
        """Adds a score to a row. `expected` has a value for each channel."""
        first, values = (number - self.first) * self._width, self._values
        values[first + SCORE], values[first + THRESHOLD] = score, threshold
        place = first + FIXED + EXPECTED
        for value in expected:
            values[place] = value
            place += PER_CHANNEL

    def mark_stored(self, end: int, late: int, first: int) -> None:
        """Notes that the history has the rows before `end`, and the first `late` parts.

        It lets go of the rows before `first`.
        """
        self.stored = end
        del self.late[:late]
        if first > self.first:
            self._values = self._values[(first - self.first) * self._width :]
            self.first = first
