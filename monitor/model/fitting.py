"""Fits a model to history."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.config.detection import Detection
from monitor.model import method
from monitor.model.calibration import calibrate, features_for
from monitor.model.features import window_of
from monitor.model.habits import learn_habits
from monitor.model.method import DAY, WEEK
from monitor.model.model import Model
from monitor.model.normal import Layout
from monitor.model.reference import learn_reference
from monitor.model.training import Source, Training, Unfit, prepare
from monitor.model.wear import find_wear
from monitor.series import Series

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
    training = prepare(request.sources, histories, settings, request.step)
    chosen_before = previous.description if previous else ""
    reference = learn_reference(training, _layout(training, request), settings.model, chosen_before)
    threshold, typical = calibrate(training, reference, settings)
    return Model(
        reference.layout,
        reference.record.tobytes(),
        threshold,
        typical,
        learn_habits(training, settings, request.zone, previous.habits if previous else None),
        find_wear(training, settings) if len(training.histories) == 1 else None,
        len(training.times),
        float(training.recent.start[0]),
        float(training.times.max()),
        reference.description,
        _warning(training),
    )


def _layout(training: Training, request: FitRequest) -> Layout:
    model = request.settings.model
    chosen = {
        f for name in training.signals for f in features_for(name, training, request.settings)
    }
    features = tuple(sorted(chosen))
    window = window_of(request.settings, training.spacing)
    while not model.window and window > max(training.usual_run / 2, 1):
        window //= 3  # or a fault under load would never fill one
    by_clock, needed = "seasonal" in chosen or model.time_of_day, 2 * DAY
    # Peers already excuse a daily pattern, and more columns would spread the points more thinly.
    if by_clock is None:
        by_clock, needed = not request.settings.has_peers, method.METHOD.calendar
    periods: tuple[float, ...] = (DAY,) * (by_clock and training.span >= needed)
    if model.seasonality == "week" and training.span >= 2 * WEEK:
        periods = (DAY, WEEK)
    return Layout(training.context, training.signals, periods, request.zone, features, window)


def _warning(training: Training) -> str | None:
    given = len(training.context)
    if not np.ptp(training.bounds[:, given:], axis=0).any():
        return "no channel changed in the history that it learnt from"
    signals = training.readings[:, given:]
    at_rest = (signals == 0).sum(axis=0) >= _AT_REST * (~np.isnan(signals)).sum(axis=0)
    if 2 * at_rest.sum() >= max(len(at_rest), 4):
        names = ", ".join(np.array(training.signals)[at_rest][:5])
        return f"it looks switched off in the history that it learnt from, with {names} at 0"
    return None
