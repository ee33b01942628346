"""Cluster-based local outlier factor (He, Xu and Deng, 2003).

A row belongs to the cluster with the nearest centre. In a large cluster it scores its distance
to that centre, and in a small one its distance to the nearest large centre. Either way that is
the distance to the nearest large centre.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from monitor.config.detector import Detector
from monitor.model.detectors.clusters import cluster
from monitor.model.detectors.scorer import TINY, Array, Indices, Scorer, Stored


@dataclass(frozen=True, eq=False, repr=False)
class Cblof(Scorer):
    large: Stored  # centres, a row each
    small: Stored
    sizes: Stored  # of the large clusters, then of the small

    @classmethod
    def fit(cls, rows: Array, settings: Detector, floor: float) -> Self:
        labels, centres = cluster(rows, settings, floor)
        sizes = np.bincount(labels[labels >= 0])
        order = np.argsort(-sizes, kind="stable")
        ranked = centres[order].astype(np.float32)
        cut = count_large(sizes[order], settings)
        method = "k-means" if settings.clustering == "kmeans" else "DBSCAN"
        reason = f"CBLOF on {len(sizes)} {method} clusters, {cut} of them large"
        state = ranked[:cut], ranked[cut:], sizes[order].astype(np.float32)
        return cls(settings, floor, rows.shape[1], reason, *state)

    @cached_property
    def batch(self) -> Hashable:
        return Cblof, self.width, self.settings.weighted

    def _score(self, rows: Array) -> Array:
        centres = np.vstack([self.large, self.small]) if self.settings.weighted else self.large
        squares = np.array([np.square(rows - centre).sum(axis=1) for centre in centres])
        scores: Array = np.sqrt(squares[: len(self.large)].min(axis=0))
        scores = np.maximum(scores, max(self.floor, TINY))
        return scores * self.sizes[squares.argmin(axis=0)] if self.settings.weighted else scores

    @classmethod
    def score_each(cls, scorers: Sequence[Self], rows: Array) -> Array:
        if scorers[0].settings.weighted:
            return super().score_each(scorers, rows)
        centres = [scorer.large for scorer in scorers]
        counts = np.fromiter(map(len, centres), dtype=np.intp)
        gaps = rows.repeat(counts, axis=0)
        gaps -= np.concatenate(centres)
        squares = np.minimum.reduceat(np.einsum("ij,ij->i", gaps, gaps), counts.cumsum() - counts)
        floors = np.maximum([scorer.floor for scorer in scorers], TINY)
        return np.asarray(np.maximum(np.sqrt(squares), floors))


def count_large(sizes: Indices, settings: Detector) -> int:
    """How many of the clusters are large, given their sizes from the biggest down."""
    share = settings.alpha * sizes.sum()
    if settings.large_rule == "size":
        return int(np.count_nonzero((sizes >= share) | (sizes * settings.beta >= sizes[0])))
    covers = sizes.cumsum()[:-1] >= share
    drops = sizes[:-1] >= settings.beta * sizes[1:]
    for cuts in (covers & drops, covers, drops):
        if cuts.any():
            return int(cuts.argmax()) + 1
    return len(sizes)
