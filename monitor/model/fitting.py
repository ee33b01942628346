"""Fits a model to history, calibrates its threshold, and checks it before it is promoted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.config.detection import Detection
from monitor.model.creep import with_creep
from monitor.model.detectors.choose import fit_detector
from monitor.model.detectors.scorer import Scorer
from monitor.model.expectation import learn
from monitor.model.model import Model
from monitor.model.scaling import fit_scaling
from monitor.model.stillness import learn_stillness
from monitor.model.training import Source, Unfit, evenly, prepare
from monitor.series import Array, Indices, Mask, Series

_DETECTOR_ROWS = 800
_BLOCKS = 6  # rows are held out in blocks of time, since neighbouring windows overlap
_FLOOR_PER_DIMENSION = 0.15


@dataclass(frozen=True)
class FitRequest:
    key: str  # names the model that results
    sources: tuple[Source, ...]
    settings: Detection
    zone: str
    step: float
    previous: Model | None
    shared_creep: Mapping[str, float] | None = None  # the peers'; None where creep is to be learnt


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
    settings = request.settings.model
    training = prepare(request.sources, histories, request.settings, request.zone, request.step)
    count = len(training.rows)
    folds = np.arange(count) * _BLOCKS // count
    new_normal = request.previous is not None and request.shared_creep is None
    expectation, residuals, usual = learn(
        training.rows,
        folds,
        training.windows.given,
        training.slack,
        settings.modes,
        settings.relations,
        choosy=settings.scaler != "range" and not new_normal,
    )
    if settings.scaler == "range":  # a spike that is held out would overstate the range
        residuals = expectation.residuals(training.rows)
    scaling = fit_scaling(residuals[usual], settings.scaler, settings.max_dimensions)
    rows = scaling.apply(residuals)
    kept = _thinned(usual)
    previous = request.previous.scorer if request.previous else None
    scorer = fit_detector(rows[kept], settings, _FLOOR_PER_DIMENSION * rows.shape[1], previous)
    # A detector that misses a third of the rows overstates a far percentile; others save the time.
    fine = 95 <= settings.percentile < 100
    scores = _held_out(scorer, rows, folds if fine else folds % 3, usual)
    threshold = float(np.percentile(scores, settings.percentile))
    typical = float(np.median(scores))
    if threshold <= typical * 1.001:  # all rows alike: a flicker of one increment is not news
        threshold = max(threshold, float(_probe(scorer, rows, 4).min()))
    model = Model(
        training.windows,
        expectation,
        scaling,
        scorer,
        training.profiles,
        float(np.float32(threshold * settings.margin)),
        typical,
        learn_stillness(training.histories, request.settings),
        count,
        float(training.times[0]),
        float(training.times[-1]),
        {},
    )
    _check(model, request.previous, training.rows, rows)
    if request.previous is None or request.shared_creep is None:
        return model
    return with_creep(
        model, request.previous, training.rows, request.settings, request.shared_creep
    )


def _thinned(chosen: Mask) -> Indices:
    places = np.flatnonzero(chosen)
    return places[evenly(len(places), _DETECTOR_ROWS)]


def _held_out(scorer: Scorer, rows: Array, folds: Indices, usual: Mask) -> Array:
    scores = np.empty(len(rows))
    for fold in np.unique(folds):
        others = rows[_thinned(usual & (folds != fold))]
        scores[folds == fold] = scorer.refit(others).score(rows[folds == fold])
    return scores


def _probe(scorer: Scorer, rows: Array, distance: float) -> Array:
    """Scores of rows that are typical but for one feature."""
    axes = np.eye(rows.shape[1])
    return scorer.score(np.median(rows, axis=0) + distance * np.vstack([axes, -axes]))


def _check(model: Model, previous: Model | None, features: Array, rows: Array) -> None:
    if not np.isfinite(model.threshold) or model.threshold <= 0:
        raise Unfit("its threshold is not a positive number")
    if previous is None:  # a weak model is better than none
        return
    if _probe(model.scorer, rows, 30).max() <= model.threshold:
        raise Unfit("it would miss a deviation of 30 standard deviations")
    if np.median(model.scorer.score(model.scaled(features[evenly(len(rows), 100)]))) > (
        model.threshold
    ):
        raise Unfit("it finds most of its own history anomalous")
