"""A run of one station's steps."""

import struct
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

START, SCORE, THRESHOLD = range(3)
FIXED = 3  # columns before the channels'
MEAN, SPREAD, COUNT, EXPECTED = range(4)  # of a step's readings, and what the model then expected
PER_CHANNEL = 4
LARGEST = 1e38  # of a reading, so that squares stay finite
_FLOAT32 = struct.Struct("f")


class Series(Struct, frozen=True, gc=False):
    """A row per step. NaN is missing; a mean with a count of 0 is held, borrowed or derived."""

    channels: tuple[str, ...]
    table: Array

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: slice | Mask | Indices) -> "Series":
        return Series(self.channels, self.table[rows])

    @property
    def start(self) -> Array:
        return self.table[:, START]

    @property
    def score(self) -> Array:
        return self.table[:, SCORE]

    @property
    def threshold(self) -> Array:
        return self.table[:, THRESHOLD]

    @property
    def mean(self) -> Array:
        return self.table[:, FIXED + MEAN :: PER_CHANNEL]

    @property
    def spread(self) -> Array:
        return self.table[:, FIXED + SPREAD :: PER_CHANNEL]

    @property
    def count(self) -> Array:
        return self.table[:, FIXED + COUNT :: PER_CHANNEL]

    @property
    def expected(self) -> Array:
        return self.table[:, FIXED + EXPECTED :: PER_CHANNEL]

    def with_channels(self, channels: tuple[str, ...]) -> "Series":
        if channels == self.channels:
            return self
        places = {name: FIXED + PER_CHANNEL * i for i, name in enumerate(self.channels)}
        parts = range(PER_CHANNEL)
        columns = [places[n] + part if n in places else START for n in channels for part in parts]
        table = self.table.take([*range(FIXED), *columns], axis=1)
        for i, name in enumerate(channels):
            if name not in places:
                first = FIXED + PER_CHANNEL * i
                table[:, first : first + PER_CHANNEL] = np.nan, 0, 0, np.nan
        return Series(channels, table)


def to_float32(value: float) -> float:
    """Rounded as history stores all but its means."""
    rounded: float = _FLOAT32.unpack(_FLOAT32.pack(value))[0]
    return rounded


def blank(channels: tuple[str, ...], rows: int = 0) -> Series:
    series = Series(channels, np.full((rows, FIXED + PER_CHANNEL * len(channels)), np.nan))
    series.spread[:] = series.count[:] = 0
    return series


def concatenate(parts: Sequence[Series]) -> Series:
    """The parts' rows one after another, with every channel that any of them has."""
    if len(parts) == 1:
        return parts[0]
    channels = tuple(dict.fromkeys(name for part in parts for name in part.channels))
    tables = [part.with_channels(channels).table for part in parts or [blank(channels)]]
    return Series(channels, np.concatenate(tables))


def merge(parts: Sequence[Series]) -> Series:
    """In time order, with a row per step: late readings join the step that they belong to."""
    series = concatenate(parts)
    channels = series.channels
    if (np.diff(series.start) > 0).all():
        return series
    series = series[np.argsort(series.start, kind="stable")]
    new_step = np.diff(series.start, prepend=-np.inf) > 0
    firsts, step_of_row = np.flatnonzero(new_step), np.cumsum(new_step) - 1
    result = Series(channels, np.fmax.reduceat(series.table, firsts))
    # Offsets from one of the step's own means keep a lone or repeated value exact.
    base = np.fmax.reduceat(np.where(series.count > 0, series.mean, np.nan), firsts)
    offset = np.where(series.count > 0, series.mean - base[step_of_row], 0)
    count = np.add.reduceat(series.count, firsts)
    shift, squares = (
        np.add.reduceat(series.count * part, firsts) / np.maximum(count, 1)
        for part in (offset, series.spread**2 + offset**2)
    )
    result.mean[:] = np.where(count > 0, base + shift, result.mean)
    result.spread[:] = np.sqrt(np.maximum(squares - shift**2, 0))
    result.count[:] = count
    return result


def regrouped(series: Series, step: float) -> Series:
    """History that was gathered under a shorter step, in steps of this length."""
    if len(series) < 2 or np.diff(series.start).min() > 0.99 * step:
        return series
    table = series.table.copy()
    table[:, START] = table[:, START] // step * step
    return merge([Series(series.channels, table)])
