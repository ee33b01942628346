"""Applies models to steps: many steps of one station, or one step of many.

Queries of one shape are stacked along a leading station axis, so each numpy call serves them all.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from monitor.config.detection import Detection
from monitor.model import state
from monitor.model.assessment import Assessment, Detail
from monitor.model.detectors.choose import score_many
from monitor.model.expectation import (
    Conditions,
    Layout,
    Residuals,
    conditions_of,
    fill,
    inputs_of,
    residuals_of,
)
from monitor.model.features import KINDS, MAX_WINDOW, Inputs, feature, reach, swings, whole_window
from monitor.model.model import Model
from monitor.model.parameters import Packed, Parameters
from monitor.model.relevance import relevant, without_harmless
from monitor.records import Value
from monitor.series import FIXED, MEAN, PER_CHANNEL, SPREAD, START, Array, Series, blank

_HUGE = 1e30


class Query(Value, frozen=True):
    """Asks for the last `count` of a station's steps. The others are there to look back on."""

    model: Model
    settings: Detection
    channels: tuple[str, ...]
    rows: "array[float]"  # of a series' table, one after another; at most as many as are read
    count: int

    @staticmethod
    def of(model: Model, settings: Detection, steps: Series, count: int) -> "Query":
        rows = array("d", steps.table[1 - count - model.reach :].tobytes())
        return Query(model, settings, steps.channels, rows, count)


def look_back(settings: Detection, step: float) -> int:
    """How many earlier steps any model that is fitted under these settings may read."""
    return reach(whole_window(min(settings.model.window.in_steps(step), MAX_WINDOW)))


def assess(queries: Sequence[Query]) -> list[tuple[Assessment, int]]:
    """For each query, an assessment and the row in it at which the query's steps begin."""
    shapes: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, query in enumerate(queries):
        shapes[query.model.layout, query.settings.wishes, query.channels, query.count].append(place)
    results: dict[int, tuple[Assessment, int]] = {}
    for places in shapes.values():
        alike = [queries[place] for place in places]
        results.update(zip(places, _assess(alike), strict=True))
    return [results[place] for place in range(len(queries))]


def detector_rows(model: Model, steps: Series) -> Array:
    """What the detector sees of each of these steps."""
    now, residuals = residuals_under(model, steps)
    spread = steps.with_channels(model.layout.signals).spread[None]
    features = features_of(
        model.layout,
        inputs_of(now, residuals, model.parameters.expectation.baseline, spread),
        len(steps),
    )
    scaled = model.parameters.tails.scaled(features, state.phases(now.off))[0]
    return columns_of(scaled[0], model.layout)


def residuals_under(model: Model, steps: Series) -> tuple[Conditions, Residuals]:
    values = steps.with_channels(model.layout.channels).mean
    return _residuals([model], model.parameters, steps.start[None], values[None])


def features_of(layout: Layout, inputs: Inputs, count: int) -> Array:
    """Of the last `count` steps: by station, step, feature and signal."""
    if (short := count + reach(layout.window) - 1 - inputs.level.shape[1]) > 0:
        widths, blanks = ((0, 0), (short, 0), (0, 0)), (np.nan, 0, 0, 0, 0, 0)
        padded = zip(inputs, blanks, strict=True)
        inputs = Inputs._make(np.pad(part, widths, constant_values=v) for part, v in padded)
    shape = len(inputs.level), count, len(layout.features), len(layout.signals)
    features = np.empty(shape, order="F")
    for place, name in enumerate(layout.features):
        features[:, :, place] = feature(name, inputs, layout.window, count)
    return features


def columns_of(scaled: Array, layout: Layout) -> Array:
    """The detector's rows: each feature's size in the channel where that is largest.

    Related channels move together, so a sum over them would count one event many times.
    """
    sizes = np.abs(scaled[..., 0])
    for signal in range(1, scaled.shape[-1]):
        np.maximum(sizes, np.abs(scaled[..., signal]), out=sizes)
    if layout.columns < len(layout.features):  # neighbouring features share a column
        firsts = np.arange(layout.columns) * len(layout.features) // layout.columns
        sizes = np.maximum.reduceat(sizes, firsts, axis=-1)
    return sizes


def _assess(queries: Sequence[Query]) -> list[tuple[Assessment, int]]:
    models, first = [query.model for query in queries], queries[0]
    layout, settings, channels = first.model.layout, first.settings, first.channels
    parameters, count = Packed.stack([model.packed for model in models]), first.count
    table = _table(queries, layout, count + first.model.reach - 1)
    given = FIXED + PER_CHANNEL * len(layout.context)
    now, residuals = _residuals(
        models, parameters, table[..., START], table[..., FIXED + MEAN :: PER_CHANNEL]
    )
    if (rows := without_harmless(layout, settings, now, residuals)) is not None:
        now = _filled(now._replace(rows=rows), models)
        residuals = residuals_of(layout, parameters.expectation, now)
    inputs = inputs_of(
        now, residuals, parameters.expectation.baseline, table[..., given + SPREAD :: PER_CHANNEL]
    )
    features = features_of(layout, inputs, count)
    scaled, centre = parameters.tails.scaled(features, state.phases(now.off)[:, -count:])
    observed, expected = _in_units(layout, now, residuals, features, centre)
    threshold, limit = parameters.bars.repeat(count, axis=0).T
    scaled, observed, expected = map(_by_step, (scaled, observed, expected))
    scaled /= limit[:, None, None]
    scatter = _by_step(residuals.level_unit[:, -count:])
    scaled = relevant(scaled, observed - expected, models, settings, table[..., given:])
    rows = columns_of(scaled, layout)
    scores = _scores(models, rows * limit[:, None])

    level, last = residuals.level[:, -count:], now.between(-count)
    context = np.nan_to_num(last.context)
    baseline = _by_step(parameters.expectation.baseline.at(last.off, last.position, context))
    before = residuals.level[:, -count - 1 : -1]
    swing = _by_step(swings(residuals.level[:, -count - 3 :]))
    recent = baseline + _by_step(np.where(np.isnan(before), level, (level + before) / 2))
    moved = np.fmax(np.abs(recent - baseline) / scatter, 0)
    running, off = last.running.ravel(), last.off.ravel()
    states = np.where(np.isnan(running), residuals.modes[:, -count:].ravel(), off)
    usual = np.full((len(baseline), len(channels)), np.nan)
    for place, name in enumerate(layout.signals):
        if name in channels:
            usual[:, channels.index(name)] = baseline[:, place]
    shared = (
        channels,
        layout.signals,
        list(zip(_settled(scores), threshold.tolist(), _settled(usual), strict=True)),
        _settled(rows.max(axis=1)),
        np.where(np.isnan(running), None, running > 0).tolist(),  # type: ignore[call-overload]
        states.tolist(),
        _by_step(level + parameters.level[:, None]).tolist(),
        Detail(
            layout.features, observed, expected, scaled, recent, baseline, scatter, swing, moved
        ),
    )
    return [
        (Assessment(*shared, each.habits, each.held, each.warning is not None), n * count)
        for n, each in enumerate(models)
    ]


def _table(queries: Sequence[Query], layout: Layout, length: int) -> Array:
    """The last steps of each query, with the layout's channels. Blank ones pad a short history."""
    channels, parts = queries[0].channels, [query.rows for query in queries]
    width = FIXED + PER_CHANNEL * len(channels)
    for place, rows in enumerate(parts):
        if len(rows) < length * width:
            padding = blank(channels, length - len(rows) // width)
            padding.start[:] = rows[START]
            parts[place] = array("d", padding.table.tobytes()) + rows
    steps = Series(channels, np.frombuffer(b"".join(parts)).reshape(-1, width))
    table = steps.with_channels(layout.channels).table
    return table.reshape(len(queries), length, -1)


def _residuals(
    models: Sequence[Model], parameters: Parameters, times: Array, values: Array
) -> tuple[Conditions, Residuals]:
    layout, expectation = models[0].layout, parameters.expectation
    frame = expectation.centre, expectation.scale, expectation.spacing, expectation.cuts
    now = conditions_of(layout, *frame, times, values)
    now = _filled(now, models)
    return now, residuals_of(layout, expectation, now)


def _filled(now: Conditions, models: Sequence[Model]) -> Conditions:
    return fill(now, lambda station: (models[station].mixture, models[station].predictors))


def _in_units(
    layout: Layout, now: Conditions, residuals: Residuals, features: Array, centre: Array
) -> tuple[Array, Array]:
    """What each feature observed, and what was expected, in the channel's unit."""
    last = slice(-features.shape[1], None)
    readings, doubt = now.readings[:, last], now.doubt[:, last, None]
    observed, expected = features.copy("F"), centre.copy("F")
    for place, name in enumerate(layout.features):
        value = features[:, :, place]
        if name in ("jump", "change"):
            observed[:, :, place], expected[:, :, place] = readings, readings - value
        elif KINDS[name] in ("level", "relation"):
            residual, unit = residuals[:2] if KINDS[name] == "level" else residuals[2:4]
            expected[:, :, place] = readings - residual[:, last]
            observed[:, :, place] = expected[:, :, place] + value * unit[:, last] * doubt
    return observed, expected


def _scores(models: Sequence[Model], rows: Array) -> Array:
    if len(rows) == len(models):
        return score_many([model.scorer for model in models], rows)
    parts = zip(models, np.split(rows, len(models)), strict=True)
    return np.concatenate([model.scorer.score(part) for model, part in parts])


def _by_step(values: Array) -> Array:
    return values.reshape(-1, *values.shape[2:])


def _settled(values: Array) -> list[Any]:
    """Rounded, since the last bits of a matrix product depend on the size of the batch."""
    rounded: list[Any] = np.clip(values, -_HUGE, _HUGE).astype(np.float32).tolist()
    return rounded
