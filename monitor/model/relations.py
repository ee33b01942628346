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
        (stations, steps, width), modes = rows.shape, self.costs.shape[1]
        padded = np.ones((stations, width + 1, steps))
        padded[:, :width] = rows.swapaxes(1, 2)
        maps = np.ascontiguousarray(self.maps.swapaxes(2, 3)).reshape(stations, -1, width + 1)
        mapped = (maps @ padded).reshape(stations, modes, -1, steps)
        offsets = mapped[:, :, :width]
        cost = np.einsum("smdt,smdt->smt", offsets, offsets) + self.costs[:, :, None]
        chosen, size = cost.argmin(axis=1).T, mapped.shape[2]
        firsts = (np.arange(stations) * modes + chosen) * (size * steps) + np.arange(steps)[:, None]
        return mapped.take(firsts + steps * np.arange(width, size)[:, None, None]).T, chosen.T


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
            modes = _costs(offsets.swapaxes(1, 2), cross[:, :, known], self.sizes).argmin(axis=0)
            guesses = self.means[:, None] + offsets @ np.linalg.solve(cross[:, :, known], cross)
            rows[part] = np.where(missing[part], guesses[modes, np.arange(len(part))], rows[part])
        return rows


def shares_of(rows: Array, signals: int, ridge: Array, modes: int) -> Array:
    """How far each row belongs to each mode, by expectation-maximisation."""
    count = max(1, min(modes, len(rows) // method.METHOD.rows_per_mode))
    shares = _first_guess(rows[:, -signals:], count)
    for _ in range(_ROUNDS if count > 1 else 0):
        means, covariances, sizes = solve(sums(rows, shares), ridge)
        cost = _costs(rows.T - means[:, :, None], covariances, sizes)
        likelihood = np.exp((cost.min(axis=0) - cost) / 2)
        shares = likelihood / likelihood.sum(axis=0)
    return shares


def sums(rows: Array, shares: Array) -> Array:
    """Per mode: the count, sums and sums of products in one matrix, so that stretches add up."""
    padded = np.ones((1 + rows.shape[1], len(rows)))
    padded[1:] = rows.T
    weighted = (padded * shares[:, None, :]).reshape(-1, len(rows))
    return np.asarray(weighted @ padded.T).reshape(len(shares), len(padded), -1)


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
    """By mode and row. `offsets` are by mode, column and row."""
    whitening, costs = _gates(covariances, sizes)
    whitened = whitening.swapaxes(1, 2) @ offsets
    return np.asarray(np.einsum("mdn,mdn->mn", whitened, whitened) + costs[:, None])


def _first_guess(rows: Array, count: int) -> Array:
    """Equal slices along the direction in which the rows differ most, which needs no seed."""
    direction = np.linalg.eigh(rows.T @ rows)[1][:, -1]
    position = rows @ (direction * np.sign(direction.sum() or 1))
    places = np.arange(1, count) / count * (len(rows) - 1)
    edges = np.interp(places, np.arange(len(rows)), np.sort(position))
    return np.asarray(np.searchsorted(edges, position) == np.arange(count)[:, None], dtype=float)
