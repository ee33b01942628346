"""Learns an expectation, and each step's residuals under one that did not see that step."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.model import baseline, method, relations
from monitor.model.expectation import (
    Conditions,
    Expectation,
    Layout,
    Residuals,
    conditions_of,
    fill,
    residuals_of,
)
from monitor.model.relations import Mixture
from monitor.model.stacked import percentile, pick, select
from monitor.model.training import Training, evenly
from monitor.series import Array, Indices, Mask

_LEAST_SCATTER = 0.02  # of a channel's whole, for a state in which it stands still
_FEWEST_ROWS = 20  # of a mode, to measure its scatter by
_SETTLED = 0.05  # share of the variance by which the quarters of a history differ by chance


class Lesson(NamedTuple):
    expectation: Expectation
    mixture: Mixture
    conditions: Conditions
    residuals: Residuals
    rows: Indices  # the steps that it learnt from


def learn(training: Training, layout: Layout, predictors: Mask) -> Lesson:
    """`predictors` are the channels that others may be expected from."""
    given, signals = len(layout.context), len(layout.signals)
    rows = _ordinary(training.filled, training.resolution)
    sample = select(training.filled, rows)
    # A young history has not shown how far a channel that is on the move will go.
    factor = _wander_factor(training.span)
    unseen = _slow_move(sample) * max(factor - method.METHOD.least_wander, 0)
    slack = training.resolution**2 / 12 + unseen**2
    centre, scale = sample.mean(axis=0), np.sqrt(sample.var(axis=0) + slack)
    frame = centre[None], scale[None], np.array([training.spacing]), training.cuts[None]
    whole = conditions_of(layout, *frame, training.times[None], training.filled[None])
    ridge = slack / scale**2

    table, modes = _known(select(whole.rows[0], rows)), max(layout.modes, 1)
    shares = relations.shares_of(table, signals, ridge, modes)
    parts = np.array_split(np.arange(len(rows)), method.METHOD.folds)
    folds = [slice(part[0], part[-1] + 1) for part in parts]
    off, position, context = whole.off[0, rows], whole.position[0, rows], whole.context[0, rows]
    readings, context, slots = sample[:, given:], _known(context), layout.slots
    level_sums = np.array(
        [baseline.sums(readings[f], off[f], position[f], context[f], slots) for f in folds]
    )
    bounds = np.array([percentile(context, 1), percentile(context, 99)])
    mode_sums = np.array([relations.sums(table[f], shares[:, f]) for f in folds])

    def without(fold: int) -> tuple[Expectation, Mixture]:
        others = np.arange(len(folds)) != fold
        usual = baseline.solve(level_sums[others].sum(axis=0), slots, signals, bounds)
        mixture = relations.solve(mode_sums[others].sum(axis=0), ridge)
        related = mixture.relations(signals, predictors, modes)
        return Expectation(*frame, usual, np.ones((1, 2, signals)), related), mixture

    expectation, mixture = without(-1)
    now = fill(whole, lambda _: (mixture, predictors))._replace(
        readings=training.values[None, :, given:]
    )
    edges = [0, *(int(rows[fold.start]) for fold in folds[1:]), len(training.times)]
    held_out = [
        residuals_of(layout, without(n)[0], now.between(first, end))
        for n, (first, end) in enumerate(pairwise(edges))
    ]
    level = np.concatenate([part.level for part in held_out], axis=1)
    relation = np.concatenate([part.relation for part in held_out], axis=1)

    least = np.hypot(training.resolution / 12**0.5, _LEAST_SCATTER * sample.std(axis=0))[given:]
    expectation.scatter[0] = _scatter_by_state(select(level[0], rows), now.off[0, rows], least)
    modes_of_steps = expectation.relations.residuals(now.rows)[1]
    sizes = np.abs(_known(select(relation[0], rows))) / scale[given:]
    _widen(expectation.relations.scatter[0], sizes, modes_of_steps[0, rows])
    unit = pick(expectation.scatter, now.off)
    related = pick(expectation.relations.scatter, modes_of_steps) * scale[given:]
    residuals = Residuals(level, unit, relation, related if layout.modes else unit, modes_of_steps)
    return Lesson(expectation, mixture, now, residuals, rows)


def wander(values: Array, span: float) -> Array:
    """Per column, how far it may yet move in health, given how it has moved slowly so far.

    That is far for a motor that is still warming, and nothing for noise or a regular cycle.
    """
    return _slow_move(values) * _wander_factor(span)


def _slow_move(values: Array) -> Array:
    variance = np.maximum(values.var(axis=0), 1e-200)
    smoothness = np.maximum(1 - np.diff(values, axis=0).var(axis=0) / (2 * variance), 0)
    slow = np.var([part.mean(axis=0) for part in np.array_split(values, 4)], axis=0)
    return np.asarray(np.sqrt(np.maximum(slow - _SETTLED * variance, 0) * smoothness**3))


def _wander_factor(span: float) -> float:
    constants = method.METHOD
    return min(max(constants.wander_time / span, constants.least_wander), constants.most_wander)


def _ordinary(values: Array, resolution: Array) -> Indices:
    """An even sample of the complete steps. One 65535 must not widen what counts as normal."""
    complete = np.flatnonzero(~np.isnan(values).any(axis=1))
    rows = complete[evenly(len(complete), method.METHOD.fit_rows)]
    sample = select(values, rows)
    low, high = np.sort(sample, axis=0)[[round(share * (len(rows) - 1)) for share in (0.01, 0.99)]]
    margin = 5 * (high - low) + resolution
    plausible = ((sample >= low - margin) & (sample <= high + margin)).all(axis=1)
    return rows[plausible] if plausible.mean() > 0.5 else rows


def _scatter_by_state(residuals: Array, off: Mask, least: Array) -> Array:
    parts = (select(residuals, steps) if steps.any() else residuals for steps in (~off, off))
    variances = [
        np.nansum(part**2, axis=0) / np.maximum((~np.isnan(part)).sum(axis=0), 1) for part in parts
    ]
    return np.asarray(np.hypot(np.sqrt(variances), least))


def _widen(scatter: Array, sizes: Array, modes: Indices) -> None:
    """Widens the erratic modes, such as cooling down, so that they do not set the scale for all."""
    for mode in np.flatnonzero(np.bincount(modes) >= _FEWEST_ROWS):
        usual = percentile(select(sizes, modes == mode), 90) / 1.645
        scatter[mode] = np.maximum(scatter[mode], usual)


def _known(values: Array) -> Array:
    """With 0 for what is missing."""
    return np.where(np.isnan(values), 0, values)
