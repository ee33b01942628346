"""A station's newest steps in memory: those to look back on, and those not yet stored."""

from array import array
from collections.abc import Sequence

import numpy as np

from monitor.series import EXPECTED, FIXED, PER_CHANNEL, SCORE, THRESHOLD, Series


class RecentRows:
    """Rows are numbered from the station's first step."""

    __slots__ = ("_first", "_values", "_width", "channels", "end", "judged", "late", "stored")

    def __init__(self, recent: Series, end: int, judged: int) -> None:
        self._first, self.end = end - len(recent), end
        self.judged = judged  # rows before this one are scored or passed over, and will not change
        self.stored = judged  # and rows before this one are on disk
        self.late: list[Series] = []  # steps of late readings, not yet on disk
        self._load(recent)

    def _load(self, series: Series) -> None:
        self.channels, self._width = series.channels, series.table.shape[1]
        self._values = array("d", series.table.tobytes())

    def use_channels(self, channels: tuple[str, ...]) -> None:
        self._load(self.series(0, self.end).with_channels(channels))

    def append(self, row: list[float]) -> None:
        self._values.fromlist(row)
        self.end += 1

    def row(self, number: int) -> Sequence[float]:
        first = (number - self._first) * self._width
        return self._values[first : first + self._width]

    def series(self, first: int, end: int) -> Series:
        """A copy of the rows in [first, end), as far back as they are held."""
        width = self._width
        part = self._values[max(first - self._first, 0) * width : (end - self._first) * width]
        return Series(self.channels, np.frombuffer(part).reshape(-1, width))

    def record(
        self, number: int, score: float, threshold: float, expected: Sequence[float]
    ) -> None:
        """Adds a score to a row. `expected` has a value for each channel."""
        first, values = (number - self._first) * self._width, self._values
        values[first + SCORE], values[first + THRESHOLD] = score, threshold
        values[first + FIXED + EXPECTED : first + self._width : PER_CHANNEL] = array("d", expected)

    def mark_stored(self, end: int, late: int, look_back: int) -> None:
        """Notes that rows before `end` and the first `late` parts are on disk, and frees memory."""
        self.stored = end
        del self.late[:late]
        if (first := end - look_back) > self._first:
            self._values = self._values[(first - self._first) * self._width :]
            self._first = first
