"""What a model expects of readings, and how far they are from that."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from monitor.model import method, state
from monitor.model.baseline import Baseline, local_seconds
from monitor.model.features import Inputs
from monitor.model.relations import Mixture, Relations
from monitor.model.stacked import pick
from monitor.series import Array, Indices, Mask

_WILD = 6.0  # standard deviations, from which a context sensor is taken to be wrong
_GAP = 4.0  # times the usual spacing; anything longer is a gap
_HUGE = 1e30


class Layout(Struct, frozen=True, cache_hash=True):
    """What a model reads and computes. Models of one layout can be assessed together."""

    context: tuple[str, ...]
    signals: tuple[str, ...]
    features: tuple[str, ...]
    window: int
    period: float  # of the baseline's profile
    slots: int
    zone: str
    modes: int  # 0 for no relations
    columns: int  # of the detector's rows

    @property
    def channels(self) -> tuple[str, ...]:
        return self.context + self.signals


class Expectation(NamedTuple):
    """Arrays by station. The channels are the context, then the signals."""

    centre: Array  # by channel
    scale: Array
    spacing: Array  # of the steps, in seconds
    cuts: Array  # by signal: see `state`
    baseline: Baseline
    scatter: Array  # around the baseline, by state and signal
    relations: Relations


class Conditions(NamedTuple):
    """Steps as the baseline and the relations take them, by station and step."""

    readings: Array  # of the signals
    running: Array
    off: Mask
    position: Array  # in the profile's period
    context: Array  # standardised; NaN where missing or wild
    rows: Array  # for the relations
    doubt: Array
    unbroken: Array

    def between(self, first: int, end: int | None = None) -> "Conditions":
        return Conditions._make(part[:, first:end] for part in self)


class Residuals(NamedTuple):
    """By station, step and signal, in the signal's unit."""

    level: Array
    level_unit: Array  # what is usual for its size
    relation: Array
    relation_unit: Array
    modes: Indices  # by station and step


def conditions_of(
    layout: Layout,
    centre: Array,
    scale: Array,
    spacing: Array,
    cuts: Array,
    times: Array,
    values: Array,
) -> Conditions:
    given, constants = len(layout.context), method.METHOD
    times, values = np.asfortranarray(times), np.array(values, order="F")
    values.clip(-_HUGE, _HUGE, out=values)
    rows = (values - centre[:, None]) / scale[:, None]
    context = rows[..., :given]
    rarity = np.fmax.reduce(np.abs(context), axis=2, initial=0)
    doubt = np.clip(1 + constants.doubt * (rarity - constants.familiar), 1, constants.most_doubt)
    context[np.abs(context) > _WILD] = np.nan
    local = local_seconds(times, layout.zone) if layout.slots > 1 else times
    readings = values[..., given:]
    running = state.running(readings, cuts[:, None])
    gaps = np.zeros_like(times, dtype=bool)
    gaps[:, 1:] = np.abs(times[:, 1:] - times[:, :-1]) > _GAP * spacing[:, None]
    unbroken = (state.steps_since(gaps) + 1).astype(float)
    position = (local - np.floor(local / layout.period) * layout.period) / layout.period
    return Conditions(readings, running, running == 0, position, context, rows, doubt, unbroken)


def fill(now: Conditions, mixture_of: Callable[[int], tuple[Mixture, Mask]]) -> Conditions:
    """Gives each missing value in the relations' rows the value that is expected of it."""
    rows = now.rows.copy("F")
    for station in np.flatnonzero(np.isnan(rows.sum(axis=(1, 2)))).tolist():
        mixture, predictors = mixture_of(station)
        rows[station] = mixture.filled(rows[station], predictors)
    return now._replace(rows=rows)


def residuals_of(layout: Layout, expectation: Expectation, now: Conditions) -> Residuals:
    """`now` has been filled. A residual is NaN where its reading or its context is."""
    level = now.readings - expectation.baseline.at(now.off, now.position, now.context)
    level_unit = pick(expectation.scatter, now.off)
    if not layout.modes:
        return Residuals(level, level_unit, level, level_unit, np.zeros(now.off.shape, np.intp))
    relation, modes = expectation.relations.residuals(now.rows)
    scale = expectation.scale[:, None, len(layout.context) :]
    relation = np.where(np.isnan(now.readings), np.nan, relation * scale)
    unit = pick(expectation.relations.scatter, modes) * scale
    return Residuals(level, level_unit, relation, unit, modes)


def inputs_of(now: Conditions, residuals: Residuals, baseline: Baseline, spread: Array) -> Inputs:
    """In context that was seldom seen, less is known of what to expect, so residuals shrink."""
    doubt = now.doubt[..., None]
    level = residuals.level / (residuals.level_unit * doubt)
    relation = residuals.relation / (residuals.relation_unit * doubt)
    level[np.isnan(level)] = relation[np.isnan(relation)] = 0
    level[baseline.is_beyond(now.context)] = 0
    off, unbroken = now.off[..., None], now.unbroken[..., None]
    return Inputs(now.readings, spread, level, relation, off, unbroken)
