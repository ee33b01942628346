"""What each feature should read, given the context and the other features.

Healthy rows are described as a few operating modes, each a Gaussian. A row is taken to be in its
likeliest mode, and its residuals say how far it is from that mode's relations, in standard
deviations. A missing value takes the value that is expected of it, so it counts for nothing.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from monitor.series import Array, Indices, Mask

_ROWS_PER_MODE = 250
_FEWEST_ROWS = 20  # a mode with fewer is dissolved, and a small one leans on the others
_SLACK = 1e-3  # share of a feature's variance that no relation may claim to explain
_ROUNDS = 4
_BLUR = 0.2  # share of each feature's variance
_TAIL = 90  # the percentile of the residuals' size at which modes are made even
_LEAST_WEIGHT = 0.6  # so that no mode goes blind
# These are in standard deviations.
_UNUSUAL = 3.0  # beyond the size of most residuals
_FAMILIAR = 2.0  # of context; each one beyond that widens the residuals by `_DOUBT`
_DOUBT = 0.8
_RARE = 3.0  # of context, before its sensor is suspected


@dataclass(frozen=True)
class Expectation:
    given: int  # leading columns that are context
    centre: Array
    scale: Array
    means: Array  # by mode
    precisions: Array
    whitening: Array
    gates: Array  # blurred precisions, and the costs that go with them, to choose a mode by
    costs: Array

    def residuals(self, rows: Array) -> Array:
        """Uncorrelated in health, yet each as close to its own feature as that allows."""
        modes, offsets = self._place(rows)
        residuals: Array = np.matmul(offsets[:, None], self.whitening[modes])[:, 0]
        if self.given:  # in weather that was seldom seen, less is known of what to expect
            rarity = np.abs(offsets + self.means[modes])[:, : self.given].max(axis=1)
            residuals /= np.clip(1 + _DOUBT * (rarity - _FAMILIAR), 1, 3)[:, None]
        return residuals

    def expected(self, rows: Array) -> tuple[Array, Array]:
        """Each signal as all the other columns predict it, and how many deviations it is off."""
        expected, surprise = self._predicted(rows)
        return expected[:, self.given :], surprise[:, self.given :]

    def movement(self, rows: Array) -> Array:
        """Each signal's standard deviations from what the context alone predicts."""
        modes, offsets = self._place(rows)
        given, precision = self.given, self.precisions
        covariance = np.linalg.inv(precision[:, given:, given:])
        moved = offsets[:, None] @ (precision[:, :, given:] @ covariance)[modes]
        return np.asarray(moved[:, 0] / np.sqrt(np.einsum("mii->mi", covariance))[modes])

    def wrong_context(self, row: Array) -> int | None:
        """The context column whose sensor, being off, would best explain this row."""
        rare = (np.abs(row - self.centre) > _RARE * self.scale)[: self.given]
        if not rare.any():
            return None
        column = int(np.abs(self._predicted(row[None])[1][0]).argmax())
        return column if column < self.given and rare[column] else None

    def _predicted(self, rows: Array) -> tuple[Array, Array]:
        modes, offsets = self._place(rows)
        precision = self.precisions[modes]
        own = np.einsum("nii->ni", precision)
        surprise = np.matmul(offsets[:, None], precision)[:, 0] / own
        expected = (offsets + self.means[modes] - surprise) * self.scale + self.centre
        return expected, surprise * np.sqrt(own)

    def modes(self, rows: Array) -> Indices:
        return self._place(rows)[0]

    def _place(self, rows: Array) -> tuple[Indices, Array]:
        offsets = np.clip((rows - self.centre) / self.scale, -1e6, 1e6) - self.means[:, None]
        if np.isnan(offsets[0].sum()):
            self._impute(offsets)
        modes = (_distances(offsets, self.gates) + self.costs[:, None]).argmin(axis=0)
        return modes, offsets[modes, np.arange(len(rows))]

    def _impute(self, offsets: Array) -> None:
        patterns, which = np.unique(np.isnan(offsets[0]), axis=0, return_inverse=True)
        for number, missing in enumerate(patterns):
            if missing.any():
                own, rows = self.precisions[:, missing], which.ravel() == number
                part = offsets[:, rows]
                weights = np.linalg.solve(own[:, :, missing], own[:, :, ~missing])
                part[:, :, missing] = -part[:, :, ~missing] @ weights.transpose(0, 2, 1)
                offsets[:, rows] = part


class Lesson(NamedTuple):
    expectation: Expectation
    residuals: Array  # each row's, under an expectation that did not see the row's fold
    usual: Mask  # False for rows unlike anything in the other folds


def learn(
    rows: Array,
    folds: Indices,
    given: int,
    slack: Array,
    modes: int,
    relations: bool,
    choosy: bool,
) -> Lesson:
    """`slack` is the variance by which each column may vary beyond what the rows show.

    If `choosy`, what happened only once is left out, so a fault that raised no alert is not learnt.
    """
    centre, scale = rows.mean(axis=0), np.sqrt(rows.var(axis=0) + slack)
    scaled = (rows - centre) / scale
    ridge = np.diag(slack / scale**2 + _SLACK)

    def fit(sums: Array) -> Expectation:
        means, covariances, sizes = _moments(sums)
        covariances = covariances + ridge
        precisions = np.linalg.inv(covariances if relations else _unrelated(covariances, given))
        gates, costs = _gates(covariances, sizes)
        whitening = _whitening(precisions, given)
        return Expectation(given, centre, scale, means, precisions, whitening, gates, costs)

    def cross_fit(shares: Array) -> tuple[Expectation, Array]:
        parts = {fold: folds == fold for fold in np.unique(folds)}
        sums = {fold: _sums(scaled[part], shares[:, part]) for fold, part in parts.items()}
        total = np.sum([*sums.values()], axis=0)
        residuals = np.empty((len(rows), rows.shape[1] - given))
        for fold, part in parts.items():
            residuals[part] = fit(total - sums[fold]).residuals(rows[part])
        return _evened(fit(total), rows, residuals)

    shares = _shares(scaled, given, ridge, max(1, min(modes, len(rows) // _ROWS_PER_MODE)))
    expectation, residuals = cross_fit(shares)
    sizes = np.linalg.norm(residuals, axis=1)
    bar = max(np.percentile(sizes, 75), np.sqrt(residuals.shape[1])) + _UNUSUAL
    usual = (sizes <= bar) | (not choosy)
    if usual.mean() < 0.995:
        expectation, residuals = cross_fit(shares * usual)
    return Lesson(expectation, residuals, usual)


def _shares(rows: Array, given: int, ridge: Array, count: int) -> Array:
    """How far each row belongs to each mode, by expectation-maximisation."""
    shares = _first_guess(rows[:, given:], count)
    for _ in range(_ROUNDS if count > 1 else 0):
        means, covariances, sizes = _moments(_sums(rows, shares))
        gates, costs = _gates(covariances + ridge, sizes)
        cost = _distances(rows - means[:, None], gates) + costs[:, None]
        likelihood = np.exp((cost.min(axis=0) - cost) / 2)
        shares = likelihood / likelihood.sum(axis=0)
    return shares


def _gates(covariances: Array, sizes: Array) -> tuple[Array, Array]:
    """Blurred, or a row that breaks one mode's tight relations would hide in a looser mode."""
    gates = np.asarray(np.linalg.inv(covariances + _BLUR * np.eye(covariances.shape[1])))
    return gates, -np.linalg.slogdet(gates)[1] - 2 * np.log(sizes)


def _evened(expectation: Expectation, rows: Array, residuals: Array) -> tuple[Expectation, Array]:
    """Widens the erratic modes, such as cooling down, so that they do not set the bar for all."""
    modes, sizes = expectation.modes(rows), np.linalg.norm(residuals, axis=1)
    tails = np.full(len(expectation.means), np.percentile(sizes, _TAIL))
    for mode in np.flatnonzero(np.bincount(modes) >= _FEWEST_ROWS):
        tails[mode] = np.percentile(sizes[modes == mode], _TAIL)
    tails = np.maximum(tails, np.sqrt(residuals.shape[1]))
    weights = np.maximum(tails.min() / tails, _LEAST_WEIGHT)
    whitening = expectation.whitening * weights[:, None, None]
    return replace(expectation, whitening=whitening), residuals * weights[modes, None]


def _distances(offsets: Array, precisions: Array) -> Array:
    return np.asarray(np.einsum("mni,mni->mn", offsets @ precisions, offsets))


def _first_guess(rows: Array, count: int) -> Array:
    """Equal slices along the direction in which the rows differ most, which needs no seed."""
    direction = np.linalg.eigh(rows.T @ rows)[1][:, -1]
    position = rows @ (direction * np.sign(direction.sum() or 1))
    edges = np.quantile(position, np.arange(1, count) / count)
    return np.asarray(np.searchsorted(edges, position) == np.arange(count)[:, None], dtype=float)


def _sums(rows: Array, shares: Array) -> Array:
    """Per mode: the count, sums and sums of products in one matrix, so that folds add up."""
    padded = np.column_stack([np.ones(len(rows)), rows])
    return np.asarray((padded.T * shares[:, None, :]) @ padded)


def _moments(sums: Array) -> tuple[Array, Array, Array]:
    sums = sums[sums[:, 0, 0] >= min(_FEWEST_ROWS, sums[:, 0, 0].max())]
    sizes = sums[:, 0, 0]
    means = sums[:, 0, 1:] / sizes[:, None]
    scatter = sums[:, 1:, 1:] - sums[:, 1:, :1] * means[:, None, :]
    lean = max(_FEWEST_ROWS, 4 * means.shape[1])
    pooled = scatter.sum(axis=0) / sizes.sum()
    return means, (scatter + lean * pooled) / (sizes + lean)[:, None, None], sizes


def _unrelated(covariances: Array, given: int) -> Array:
    """Covariances under which signals depend on the context, but not on each other."""
    context, cross = covariances[:, :given, :given], covariances[:, :given, given:]
    explained = cross.transpose(0, 2, 1) @ np.linalg.solve(context, cross)
    own = np.eye(explained.shape[1])
    result = covariances.copy()
    result[:, given:, given:] = np.where(own, covariances[:, given:, given:], explained)
    return result


def _whitening(precisions: Array, given: int) -> Array:
    signals = precisions[:, given:, given:]
    weight = np.sqrt(np.einsum("mii->mi", signals))
    values, axes = np.linalg.eigh(signals / weight[:, :, None] / weight[:, None, :])
    inverse_root = (axes / np.sqrt(values)[:, None, :]) @ axes.transpose(0, 2, 1)
    return np.asarray((precisions[:, :, given:] / weight[:, None, :]) @ inverse_root)
