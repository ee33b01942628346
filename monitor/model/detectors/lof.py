"""Local outlier factor (Breunig, Kriegel, Ng and Sander, 2000).

A row's reachability from a neighbour is the larger of their distance and the neighbour's
k-distance. Its density is the inverse of its mean reachability, and its score is the
neighbours' mean density over its own: about 1 inside the data.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from monitor.config.detector import Detector
from monitor.model.detectors.neighbours import (
    make_table,
    nearest,
    nearest_each,
    nearest_others,
    resolution,
)
from monitor.model.detectors.scorer import TINY, Array, Scorer, Stored

_MODELS_AT_ONCE = 128


@dataclass(frozen=True, eq=False, repr=False)
class Lof(Scorer):
    table: Stored  # a neighbour table, with each row's k-distance and density added
    whitening: Stored  # empty for the Euclidean distance

    @classmethod
    def fit(cls, rows: Array, settings: Detector, floor: float) -> Self:
        count, width = rows.shape
        whitening = np.empty(0, dtype=np.float32)
        if settings.distance == "mahalanobis":
            whitening = _whitening(rows, floor)
            rows = _project(rows, whitening)
        k = _neighbours(settings, count)
        table = make_table(rows, k)
        distances, columns = nearest_others(table, width, k)
        # Duplicates have a k-distance of zero, and without a floor an infinite density.
        least = floor or (0.0 if distances[:, -1].all() else resolution(rows))
        reach = np.maximum(distances[:, -1], max(least, TINY))
        density = 1 / np.maximum(distances, reach[columns]).mean(axis=1)
        reason = f"LOF with {k} neighbours and {settings.distance.title()} distance"
        return cls(settings, floor, width, reason, np.vstack([table, reach, density]), whitening)

    @cached_property
    def k(self) -> int:
        return _neighbours(self.settings, self.table.shape[1])

    @cached_property
    def batch(self) -> Hashable:
        return Lof, self.width, self.k, self.settings.distance

    def _score(self, rows: Array) -> Array:
        if self.whitening.size:
            rows = _project(rows, self.whitening)
        distances, columns = nearest(self.table, rows, self.k)
        return _factor(distances, self.table[-2:].take(columns, 1))

    @classmethod
    def score_each(cls, scorers: Sequence[Self], rows: Array) -> Array:
        scores = np.empty(len(rows))
        for start in range(0, len(rows), _MODELS_AT_ONCE):
            part = slice(start, start + _MODELS_AT_ONCE)
            models, queries = scorers[part], rows[part]
            if models[0].whitening.size:
                queries = _project(queries, np.array([model.whitening for model in models]))
            found = nearest_each([model.table for model in models], queries, models[0].k)
            scores[part] = _factor(*found)
        return scores


def _neighbours(settings: Detector, rows: int) -> int:
    return max(1, min(settings.neighbours, rows - 1))


def _factor(distances: Array, neighbours: Stored) -> Array:
    reach, density = neighbours.astype(np.float64)
    product = np.maximum(distances, reach).sum(axis=1) * density.sum(axis=1)
    return np.asarray(product / distances.shape[1] ** 2)


def _whitening(rows: Array, floor: float) -> Stored:
    """Shrinks every principal axis to the thinnest, so no gap under the floor grows past it."""
    centred = rows - rows.mean(axis=0)
    variance, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    spread = np.sqrt(np.maximum(variance, max(floor**2, 1e-8 * variance.max(), TINY**2)))
    return np.asarray(axes * (spread.min() / spread), dtype=np.float32)


def _project(rows: Array, whitening: Stored) -> Array:
    """By one matrix, or one per row. A matrix product would round differently in each batch."""
    projected = np.zeros(rows.shape)
    for axis in range(rows.shape[1]):
        projected += rows[:, axis, None] * whitening[..., axis, :]
    return projected
