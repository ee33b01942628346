"""What every detector offers once it is fitted."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.config.detector import Detector

Array = NDArray[np.float64]
Stored = NDArray[np.float32]
Indices = NDArray[np.intp]

FORMAT = 1
TINY = 1e-9  # keeps a score positive where there is no floor
_HUGE = 1e12  # values are clipped to this, so that their squares fit in float32
_CHUNK = 1024  # rows scored at once, which bounds memory


@dataclass(frozen=True, eq=False, repr=False)
class Scorer(ABC):
    """An immutable model. Scores are finite and positive, and higher is stranger.

    A subclass adds its state as float32 array fields. Fitting rounds to float32 before anything
    is scored, so a stored model gives the very scores of the one that was fitted.
    """

    settings: Detector  # with `auto` resolved
    floor: float  # the smallest distance that means anything
    width: int
    reason: str  # for users: what was fitted, and why

    def __post_init__(self) -> None:
        for name, array in self._own_arrays().items():
            stored = np.array(array, dtype=np.float32, order="C")
            stored.flags.writeable = False
            object.__setattr__(self, name, stored)

    @classmethod
    @abstractmethod
    def fit(cls, rows: Array, settings: Detector, floor: float) -> Self:
        """`rows` have been through `training_rows`."""

    @abstractmethod
    def _score(self, rows: Array) -> Array: ...

    @property
    def name(self) -> str:
        return self.settings.detector

    def score(self, rows: ArrayLike) -> Array:
        """A score for each of the finite `rows`, which depends on none of the others."""
        table = as_rows(rows, self.width)
        scores = np.empty(len(table))
        for start in range(0, len(table), _CHUNK):
            scores[start : start + _CHUNK] = self._score(table[start : start + _CHUNK])
        return scores

    def refit(self, rows: ArrayLike) -> Self:
        """The same choice of method and options, fitted on other rows."""
        return self.fit(training_rows(rows), self.settings, self.floor)

    def because(self, reason: str) -> Self:
        return replace(self, reason=f"{self.reason}; {reason}")

    @cached_property
    def batch(self) -> Hashable:
        """Equal for scorers that `score_each` can take together."""
        return type(self), self.width

    @classmethod
    def score_each(cls, scorers: Sequence[Self], rows: Array) -> Array:
        """Row i by scorer i."""
        return np.concatenate([s._score(row[None]) for s, row in zip(scorers, rows, strict=True)])

    def arrays(self) -> dict[str, Stored]:
        return self._own_arrays()

    def meta(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "settings": self.settings.model_dump(mode="json"),
            "floor": self.floor,
            "width": self.width,
            "reason": self.reason,
        }

    @classmethod
    def restore(
        cls, settings: Detector, floor: float, width: int, reason: str, arrays: Mapping[str, Any]
    ) -> Self:
        return cls(settings, floor, width, reason, **arrays)

    def _own_arrays(self) -> dict[str, Stored]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def as_rows(rows: ArrayLike, width: int) -> Array:
    table = np.asarray(rows, dtype=np.float64)
    if table.ndim != 2 or table.shape[1] != width:
        raise ValueError(f"expected rows of {width} values, not an array of shape {table.shape}")
    return np.minimum(np.maximum(table, -_HUGE), _HUGE)


def training_rows(rows: ArrayLike) -> Array:
    """Checked, and rounded to what will be stored."""
    table = np.asarray(rows, dtype=np.float64)
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise ValueError("a detector needs at least one row, and only finite values")
    return as_rows(table, table.shape[1]).astype(np.float32).astype(np.float64)
