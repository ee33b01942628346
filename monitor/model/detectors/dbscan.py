"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) as a detector.

A row scores its distance to the nearest core point over eps, so noise scores above 1.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.config.detector import Detector
from monitor.model.detectors.clusters import dbscan
from monitor.model.detectors.neighbours import make_table, nearest
from monitor.model.detectors.scorer import Array, Scorer, Stored


@dataclass(frozen=True, eq=False, repr=False)
class Dbscan(Scorer):
    cores: Stored  # a neighbour table
    eps: Stored

    @classmethod
    def fit(cls, rows: Array, settings: Detector, floor: float) -> Self:
        labels, cores, eps = dbscan(rows, floor)
        reason = f"DBSCAN with eps {eps:.3g}, which leaves {np.mean(labels < 0):.1%} as noise"
        table = make_table(rows[cores], 0)
        return cls(settings, floor, rows.shape[1], reason, table, np.array([eps]))

    def _score(self, rows: Array) -> Array:
        distances, eps = nearest(self.cores, rows, 1)[0][:, 0], float(self.eps[0])
        # Where healthy rows repeat core points exactly, their score must still be a usable unit.
        return np.maximum(distances, self.floor or eps / 100) / eps
