"""Isolation Forest (Liu, Ting and Zhou, 2008) and Half-Space Trees (Tan, Ting and Liu, 2011).

scikit-learn and River grow the trees, seeded, from the stored rows when the first score is asked
for. Trees cannot tell just outside the training range from
far outside it, so the score is multiplied by one plus that overshoot, in standard deviations.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from monitor.config.detector import Detector
from monitor.model.detectors.scorer import Array, Scorer, Stored

_TREES, _HEIGHT = 25, 8  # of Half-Space Trees


@dataclass(frozen=True, eq=False, repr=False)
class _Trees(Scorer):
    rows: Stored
    title: ClassVar[str]

    @classmethod
    def fit(cls, rows: Array, settings: Detector, floor: float) -> Self:
        return cls(settings, floor, rows.shape[1], cls.title, rows.astype(np.float32))

    @abstractmethod
    def _strangeness(self, rows: Array) -> Array:
        """A positive, unbounded and rising function of the library's own score."""

    @cached_property
    def _range(self) -> tuple[Array, Array, float]:
        rows = self.rows.astype(np.float64)
        spread = max(float(np.sqrt(rows.var(axis=0).mean())), self.floor) or 1.0
        return rows.min(axis=0), rows.max(axis=0), spread

    def _score(self, rows: Array) -> Array:
        low, high, spread = self._range
        overshoot = np.linalg.norm(rows - np.clip(rows, low, high), axis=1) / spread
        return np.asarray(self._strangeness(rows) * (1 + overshoot))


class IsolationForest(_Trees):
    title = "Isolation Forest"

    @cached_property
    def _forest(self) -> Any:
        from sklearn import ensemble

        return ensemble.IsolationForest(random_state=self.settings.seed).fit(self.rows)

    def _strangeness(self, rows: Array) -> Array:
        scores = -self._forest.score_samples(rows)
        return np.asarray(scores / (1 - scores))


class HalfSpaceTrees(_Trees):
    title = "Half-Space Trees"

    @cached_property
    def _forest(self) -> Any:
        from river import anomaly

        low, high, spread = self._range
        bounds = zip((low - spread).tolist(), (high + spread).tolist(), strict=True)
        limits = dict(enumerate(bounds))
        forest = anomaly.HalfSpaceTrees(_TREES, _HEIGHT, len(self.rows), limits, self.settings.seed)
        for row in self.rows.tolist():
            forest.learn_one(dict(enumerate(row)))
        return forest

    def _strangeness(self, rows: Array) -> Array:
        scores = [self._forest.score_one(dict(enumerate(row))) for row in rows.tolist()]
        return np.asarray(1 - np.log1p(-np.array(scores)))
