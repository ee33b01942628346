"""What each signal should read, given all the other channels.

Healthy steps are described as a few operating modes, each a Gaussian, and a step is judged in its
likeliest mode. Rows are standardised: the context comes first, then the signals.
"""

from typing import NamedTuple

import numpy as np

from monitor.model import method
from monitor.series import Array, Indices, Mask

_FEWEST_ROWS = 20  # a mode with fewer is dissolved, and a small one leans on the others
_ROUNDS = 4
_UNUSED = 1e30  # the cost of a dissolved mode, which keeps all models of a kind in one shape


class Relations(NamedTuple):
    """By station, then by mode."""

    # A row with a 1 after it, times this, gives its offset from the mode in whitened units and
    # then each signal less what the others predict.
    maps: Array
    costs: Array
    scatter: Array  # of each signal's residual

    def residuals(self, rows: Array) -> tuple[Array, Indices]:
        """By station, step and signal, and each step's mode. No value may be missing."""
        width = rows.shape[2]
        mapped = rows[:, None] @ self.maps[:, :, :width] + self.maps[:, :, width:]
        offsets = mapped[..., :width]
        cost = np.einsum("smtd,smtd->smt", offsets, offsets) + self.costs[:, :, None]
        modes = cost.argmin(axis=1)
        stations, steps = np.ogrid[: len(rows), : rows.shape[1]]
        return mapped[stations, modes, steps, width:], modes


class Mixture(NamedTuple):
    """One station's modes."""

    means: Array
    covariances: Array
    sizes: Array

    def relations(self, signals: int, predictors: Mask, modes: int) -> Relations:
        """Only the columns among `predictors` say what the mode is, or what others should read."""
        count, width = self.means.shape
        used = np.flatnonzero(predictors)
        inner = self.covariances[:, used][:, :, used]
        maps = np.zeros((modes, width + 1, width + signals))
        costs, scatter = np.full(modes, _UNUSED), np.ones((modes, signals))
        maps[:count, used, : len(used)], costs[:count] = _gates(inner, self.sizes)

        precision = np.linalg.inv(inner)
        weights = np.tile(np.eye(width), (count, 1, 1))
        weights[:, used] -= precision @ self.covariances[:, used]
        weights[:, used[:, None], used] = precision / np.einsum("mii->mi", precision)[:, None]
        weights = maps[:count, :width, width:] = weights[:, :, -signals:]
        scatter[:count] = np.sqrt(((self.covariances @ weights) * weights).sum(axis=1))
        maps[:count, width] = -np.einsum("md,mdc->mc", self.means, maps[:count, :width])
        return Relations(maps[None], costs[None], scatter[None])

    def filled(self, rows: Array, predictors: Mask) -> Array:
        """The rows, with what the predictors that are there expect of each missing value."""
        rows, missing = rows.copy(), np.isnan(rows)
        places = np.flatnonzero(missing.any(axis=1))
        keys = np.packbits(missing[places], axis=1)
        _, kinds = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_inverse=True)
        for kind in range(kinds.max(initial=-1) + 1):
            part = places[kinds == kind]
            known = ~missing[part[0]] & predictors
            cross = self.covariances[:, known]
            offsets = rows[part][:, known] - self.means[:, None, known]
            modes = _costs(offsets, cross[:, :, known], self.sizes).argmin(axis=0)
            guesses = self.means[:, None] + offsets @ np.linalg.solve(cross[:, :, known], cross)
            rows[part] = np.where(missing[part], guesses[modes, np.arange(len(part))], rows[part])
        return rows


def shares_of(rows: Array, signals: int, ridge: Array, modes: int) -> Array:
    """How far each row belongs to each mode, by expectation-maximisation."""
    count = max(1, min(modes, len(rows) // method.METHOD.rows_per_mode))
    shares = _first_guess(rows[:, -signals:], count)
    for _ in range(_ROUNDS if count > 1 else 0):
        means, covariances, sizes = solve(sums(rows, shares), ridge)
        cost = _costs(rows - means[:, None], covariances, sizes)
        likelihood = np.exp((cost.min(axis=0) - cost) / 2)
        shares = likelihood / likelihood.sum(axis=0)
    return shares


def sums(rows: Array, shares: Array) -> Array:
    """Per mode: the count, sums and sums of products in one matrix, so that stretches add up."""
    padded = np.column_stack([np.ones(len(rows)), rows])
    return np.asarray((padded.T * shares[:, None, :]) @ padded)


def solve(sums: Array, ridge: Array) -> Mixture:
    """`ridge` is the variance that each column may show beyond what the rows do."""
    sums = sums[sums[:, 0, 0] >= min(_FEWEST_ROWS, sums[:, 0, 0].max())]
    sizes = sums[:, 0, 0]
    means = sums[:, 0, 1:] / sizes[:, None]
    scatter = sums[:, 1:, 1:] - sums[:, 1:, :1] * means[:, None, :]
    lean = max(_FEWEST_ROWS, 4 * means.shape[1])
    pooled = scatter.sum(axis=0) / sizes.sum()
    covariances = (scatter + lean * pooled) / (sizes + lean)[:, None, None]
    unexplained = method.METHOD.unexplained * len(ridge) ** 2
    return Mixture(means, covariances + np.diag(ridge + unexplained), sizes)


def _gates(covariances: Array, sizes: Array) -> tuple[Array, Array]:
    """Per mode, the whitening of its blurred Gaussian and the constant cost of choosing it."""
    blurred = covariances + method.METHOD.blur * np.eye(covariances.shape[1])
    whitening = np.asarray(np.linalg.cholesky(np.linalg.inv(blurred)), dtype=float)
    return whitening, -2 * (np.log(np.einsum("mii->mi", whitening)).sum(axis=1) + np.log(sizes))


def _costs(offsets: Array, covariances: Array, sizes: Array) -> Array:
    whitening, costs = _gates(covariances, sizes)
    whitened = offsets @ whitening
    return np.asarray(np.einsum("mnd,mnd->mn", whitened, whitened) + costs[:, None])


def _first_guess(rows: Array, count: int) -> Array:
    """Equal slices along the direction in which the rows differ most, which needs no seed."""
    direction = np.linalg.eigh(rows.T @ rows)[1][:, -1]
    position = rows @ (direction * np.sign(direction.sum() or 1))
    edges = np.quantile(position, np.arange(1, count) / count)
    return np.asarray(np.searchsorted(edges, position) == np.arange(count)[:, None], dtype=float)
