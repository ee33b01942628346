"""Fits a model to history, and checks it before it is promoted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from monitor.config.detection import Detection
from monitor.model import method, state
from monitor.model.assess import columns_of, features_of, residuals_under
from monitor.model.calibration import calibrate
from monitor.model.expectation import Expectation, Layout, conditions_of, inputs_of
from monitor.model.features import KINDS, Inputs, reach, whole_window
from monitor.model.habits import learn_habits
from monitor.model.learning import Lesson, learn, wander
from monitor.model.method import DAY, WEEK
from monitor.model.model import Model
from monitor.model.parameters import Packed, Parameters
from monitor.model.stacked import select
from monitor.model.tails import Tails, learn_tails
from monitor.model.training import Source, Training, Unfit, prepare
from monitor.series import Array, Mask, Series

_LEAST_MOVE = 0.03  # of a channel's standard deviation
_LEAST_RISE = 0.25  # of its usual fluctuation
_AT_REST = 0.98  # share of the steps


@dataclass(frozen=True)
class FitRequest:
    key: str  # names the model that results
    sources: tuple[Source, ...]
    settings: Detection
    zone: str
    step: float
    previous: Model | None


def try_fit(request: FitRequest, histories: Sequence[Series]) -> Model | str:
    """The model, or why there is none. The one before it then stays in use."""
    try:
        return fit(request, histories)
    except Unfit as error:
        return str(error)
    except (ValueError, ArithmeticError) as error:
        return f"the arithmetic failed ({error})"


def fit(request: FitRequest, histories: Sequence[Series]) -> Model:
    """`histories` holds at least what each of the request's sources asks for. Raises `Unfit`."""
    settings, previous = request.settings, request.previous
    stand_in = partial(_stand_ins, previous)
    training = prepare(request.sources, histories, settings, request.step, stand_in)
    layout, given = _layout(training, request), len(training.context)
    rises, falls = _moves(training.filled)
    held = np.array([name in training.held for name in layout.channels])
    predictors = rises & falls & ~held
    lesson = learn(training, layout, predictors)

    now, spread = lesson.conditions, training.spread[None, :, given:]
    inputs = inputs_of(now, lesson.residuals, lesson.expectation.baseline, spread)
    skipped = reach(layout.window) - 1 if len(training.times) > 2 * reach(layout.window) else 0
    features = features_of(layout, inputs, len(training.times) - skipped)
    phases = state.phases(now.off)[:, skipped:]
    floors = _floors(layout, training, lesson, inputs)
    signed = np.array([[KINDS[name] != "fluctuation"] for name in layout.features])
    tails = learn_tails(features[0], phases[0], floors, signed, settings)
    tails = _weighted(tails, layout, settings, training.span, (rises != falls)[given:])
    _let_cool(tails, lesson.expectation)
    if previous:
        _keep_old_normal(previous, layout, training, lesson, tails)

    rows = columns_of(tails.scaled(features, phases)[0][0], layout)
    scorer, threshold, typical, limit = calibrate(
        rows, training.spacing, settings, previous.scorer if previous else None
    )
    if not np.isfinite(threshold) or threshold <= 0:
        raise Unfit("its threshold is not a positive number")
    level = np.where((rises & falls)[given:], _level(previous, layout, training, lesson), np.nan)
    bars = np.array([[threshold, limit]])
    ends = np.cumsum([len(history) for history in training.histories])
    return Model(
        layout,
        Packed.of(Parameters(lesson.expectation, tails, bars, level[None])),
        lesson.mixture,
        predictors,
        scorer,
        threshold,
        typical,
        learn_habits(training.histories, settings, np.split(now.running[0], ends[:-1])),
        training.held,
        len(training.times),
        float(training.times.min()),
        float(training.times.max()),
        _warning(training, (rises | falls)[given:]),
    )


def _layout(training: Training, request: FitRequest) -> Layout:
    model, constants, spacing = request.settings.model, method.METHOD, training.spacing
    chosen = {f for name in training.signals for f in request.settings.features_of(name)}
    features = tuple(name for name in KINDS if name in chosen)
    window = whole_window(min(model.window.in_steps(spacing), len(training.times) // 8 or 1))
    weekly = model.seasonality == "week" and training.span >= 2 * WEEK and spacing <= DAY
    period, slots = (WEEK, 168) if weekly else (DAY, constants.slots)
    # Plant that starts and stops follows those, not the clock, however punctual it has been.
    seasonal = training.span >= constants.calendar and bool(np.isnan(training.cuts).all())
    stated = "seasonal" in chosen or (model.time_of_day and "time_of_day" in model.model_fields_set)
    seasonal = (seasonal and model.time_of_day) or (stated and training.span >= 2 * DAY)
    slots = min(slots, int(period / spacing) or 1) if seasonal else 1
    modes, columns = model.modes * model.relations, min(len(features), model.max_dimensions)
    names = training.context, training.signals, features
    return Layout(*names, window, period, slots, request.zone, modes, columns)


def _moves(values: Array) -> tuple[Mask, Mask]:
    """Per channel, whether it ever rises, and whether it ever falls."""
    changes = [np.diff(column[~np.isnan(column)]) for column in values.T]
    return np.array([(c > 0).any() for c in changes]), np.array([(c < 0).any() for c in changes])


def _floors(layout: Layout, training: Training, lesson: Lesson, inputs: Inputs) -> Array:
    """By phase, feature and signal: the least that means anything, whatever the history shows."""
    given, least = len(layout.context), method.METHOD.least_level
    step, scale = training.resolution[given:], lesson.expectation.scale[0, given:]
    scatter = lesson.expectation.scatter[0, [0, 1, 0, 1]]
    related = select(lesson.residuals.relation_unit[0], lesson.rows).min(axis=0)
    level, relation = (wander(select(part[0], lesson.rows), training.span) for part in inputs[2:4])
    floors = {
        "change": np.maximum(step, _LEAST_MOVE * scale),
        "level": np.maximum(np.maximum(step / scatter, least), level),
        "relation": np.maximum(np.maximum(step / related, least), relation),
        "fluctuation": np.maximum(step, _LEAST_MOVE * scale),
    }
    return np.stack([np.broadcast_to(floors[KINDS[f]], scatter.shape) for f in layout.features], 1)


def _weighted(
    tails: Tails, layout: Layout, settings: Detection, span: float, one_way: Mask
) -> Tails:
    """With each feature's margin, and infinite where a feature is not to be judged.

    A channel that only ever rises or falls, as a counter or a battery does, has no level to keep.
    """
    constants = method.METHOD
    chosen = [settings.features_of(name) for name in layout.signals]
    weights = np.array(
        [[constants.weights[f] * (f in own) for own in chosen] for f in layout.features]
    )
    levels = np.array([KINDS[f] in ("level", "relation") for f in layout.features])
    weights = weights * ~np.outer(levels, one_way)
    if DAY < span < constants.calendar:
        weights[[KINDS[f] == "relation" for f in layout.features]] *= constants.routine
    weights = weights * np.array([1, constants.off_weight, 1, constants.off_weight])[:, None, None]
    fluctuation = np.array([KINDS[f] == "fluctuation" for f in layout.features])
    above = tails.above + _LEAST_RISE * tails.centre * fluctuation[:, None]
    with np.errstate(divide="ignore"):
        above, below = above / weights, tails.below / weights
    # Calm is no fault, and just after a start or a stop the window is mostly of the other state.
    below[:, :, fluctuation] = above[:, state.STARTING :, fluctuation] = np.inf
    return Tails(tails.centre, above, below)


def _let_cool(tails: Tails, expectation: Expectation) -> None:
    """What sinks when the station stops may sink any distance, as a stop may be of any length."""
    running, off = expectation.baseline.profile[0].mean(axis=1)
    sinks = running - off > expectation.scatter[0, state.OFF] / 2
    tails.below[0, state.OFF][:, sinks] = tails.below[0, state.STOPPING][:, sinks] = np.inf


def _stand_ins(previous: Model | None, history: Series) -> Array:
    """What the model before would have expected of each missing reading, with its usual scatter."""
    result = history.mean.copy()
    if previous is None:
        return result
    layout, expectation = previous.layout, previous.parameters.expectation
    now, residuals = residuals_under(previous, history)
    given, signals = len(layout.context), len(layout.signals)
    guesses = (
        now.rows[0, :, -signals:] * expectation.scale[0, given:] + expectation.centre[0, given:]
    )
    guesses += residuals.relation_unit[0] * np.random.default_rng(0).normal(size=guesses.shape)
    for name, column in zip(layout.signals, guesses.T, strict=True):
        if name in history.channels:
            result[:, history.channels.index(name)] = column
    return result


def _keep_old_normal(
    previous: Model, layout: Layout, training: Training, lesson: Lesson, tails: Tails
) -> None:
    """A channel whose history is mostly stand-ins keeps the scales that it had."""
    if previous.layout.features != layout.features:
        return
    given, old = len(layout.context), previous.parameters
    read, known = (
        (~np.isnan(v[:, given:])).sum(axis=0) for v in (training.values, training.filled)
    )
    for place in np.flatnonzero(2 * read < known):
        before = previous.layout.signals.index(layout.signals[place])
        pairs = zip(
            (lesson.expectation.scatter, *tails), (old.expectation.scatter, *old.tails), strict=True
        )
        for new, kept in pairs:
            new[..., place] = kept[..., before]


def _level(previous: Model | None, layout: Layout, training: Training, lesson: Lesson) -> Array:
    """Moves by as much as this model expects more than the one before, in the same conditions."""
    rows = lesson.rows[~lesson.conditions.off[0, lesson.rows]]
    level: Array = select(training.filled[:, len(layout.context) :], rows).mean(axis=0)
    if previous and layout.context and previous.layout.channels == layout.channels:
        old, values = previous.parameters.expectation, select(training.filled, rows)
        frame = old.centre, old.scale, old.spacing, old.cuts
        now = conditions_of(previous.layout, *frame, training.times[None, rows], values[None])
        excess = (now.readings - old.baseline.at(now.off, now.position, now.context))[0]
        shift = np.nansum(excess, axis=0) / np.maximum((~np.isnan(excess)).sum(axis=0), 1)
        carried = previous.parameters.level[0] + shift
        level = np.where(np.isnan(carried), level, carried)
    return level


def _warning(training: Training, moves: Mask) -> str | None:
    if not moves.any():
        return "no channel changed in the history that it learnt from"
    signals = training.filled[:, len(training.context) :]
    at_rest = (signals == 0).sum(axis=0) >= _AT_REST * (~np.isnan(signals)).sum(axis=0)
    if 2 * at_rest.sum() >= max(len(at_rest), 4):
        names = ", ".join(np.array(training.signals)[at_rest][:5])
        return f"it looks switched off in the history that it learnt from, with {names} at 0"
    return None
