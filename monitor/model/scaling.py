"""Puts residuals on one scale, and reduces many of them to a few."""

from dataclasses import dataclass

import numpy as np

from monitor.series import Array

_IQR_PER_SIGMA = 1.349
_RANGE_SLACK = 0.15  # a short side of the range is widened by this share of the whole


@dataclass(frozen=True)
class Scaling:
    centre: Array
    above: Array
    below: Array
    cubed: bool  # so that the feature furthest outside its range decides the distance
    axes: Array  # the principal axes that are kept; empty where nothing is reduced
    errors: Array  # centre and spread of the reconstruction error's two features

    def apply(self, residuals: Array) -> Array:
        rows = self.per_feature(residuals)
        if not self.axes.size:
            return rows
        errors = (_errors(rows, self.axes) - self.errors[0]) / self.errors[1]
        return np.hstack([rows @ self.axes, errors])

    def per_feature(self, residuals: Array) -> Array:
        offsets = residuals - self.centre
        rows: Array = offsets / np.where(offsets > 0, self.above, self.below)
        return 3 * rows**3 if self.cubed else rows


def fit_scaling(residuals: Array, scaler: str, max_dimensions: int) -> Scaling:
    # Residuals have unit variance but for what the sensor's resolution and wander add.
    slack = np.sqrt(np.maximum(1 - residuals.var(axis=0), 0))
    least, low, centre, high, most = np.percentile(residuals, [0, 25, 50, 75, 100], axis=0)
    if scaler == "range":
        slack = slack + _RANGE_SLACK * (most - least)
        above, below = most - centre + slack, centre - least + slack
    elif scaler == "robust":
        # A channel that mostly rests has no quartile range to speak of.
        above = below = np.maximum(np.hypot((high - low) / _IQR_PER_SIGMA, slack), 0.5)
    else:
        centre = residuals.mean(axis=0)
        above = below = np.hypot(residuals.std(axis=0), slack)
    scaling = Scaling(centre, above, below, scaler == "range", np.empty(0), np.empty(0))
    if residuals.shape[1] <= max_dimensions:
        return scaling
    rows = scaling.per_feature(residuals)
    kept = max(1, max_dimensions // 2 - 2)
    axes = np.linalg.eigh(rows.T @ rows)[1][:, ::-1][:, :kept].copy()
    errors = _errors(rows, axes)
    spread = np.maximum(errors.std(axis=0), 0.1)
    return Scaling(
        centre, above, below, scaler == "range", axes, np.array([errors.mean(axis=0), spread])
    )


def _errors(rows: Array, axes: Array) -> Array:
    """What the kept axes miss: in all, and at worst, since one sensor is lost in a sum of many."""
    missed = np.abs(rows - rows @ axes @ axes.T)
    return np.column_stack([np.sqrt((missed**2).sum(axis=1)), missed.max(axis=1)])
