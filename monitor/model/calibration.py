"""Fits the detector, and sets its threshold from the alert budget or a percentile."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from monitor.config.detection import Detection
from monitor.model import method
from monitor.model.detectors.choose import fit_detector
from monitor.model.detectors.scorer import Scorer
from monitor.model.tails import block_length, in_blocks, tail_rank
from monitor.model.training import evenly
from monitor.series import Array

_LOWER, _UPPER = 50, 90  # percentiles of block maxima, between which the tail's slope is measured
_STRETCHED = 32
_LEAST_LIMIT = 0.2  # in tails, for a history in which nothing ever moved


class Calibration(NamedTuple):
    scorer: Scorer
    threshold: float
    typical: float  # the median healthy score
    limit: float  # the size of a residual, in tails, that about reaches the threshold


def calibrate(
    rows: Array, spacing: float, settings: Detection, previous: Scorer | None
) -> Calibration:
    """`rows` are the detector's, for every healthy step in time order."""
    model, constants = settings.model, method.METHOD
    sizes = rows.max(axis=1)
    scorer = fit_detector(_sample(rows), model, constants.detector_floor, previous)
    typical = float(np.median(scorer.score(rows[evenly(len(rows), 65)])))
    if model.percentile is None:
        limit = _limit(sizes, spacing, settings)
        threshold = _score_at(scorer, rows, limit)
    else:
        limit = max(float(np.percentile(sizes, model.percentile)), _LEAST_LIMIT)
        threshold = float(np.percentile(_held_out(scorer, rows), model.percentile))
    if threshold <= typical * 1.001:  # all rows alike: a flicker of one increment is not news
        limit = max(limit, 1.0)
        threshold = max(_score_at(scorer, rows, limit), typical * 1.001)
    threshold = float(np.float32(threshold * model.margin))
    return Calibration(scorer, threshold, typical, limit * model.margin)


def _limit(sizes: Array, spacing: float, settings: Detection) -> float:
    """The size that healthy steps pass as seldom as the budget allows.

    That percentile mostly lies beyond the history, so the tail of the block maxima is extended as
    a power law: hardly at all for plain noise, and far for spiky plant.
    """
    constants = method.METHOD
    if not settings.alerts.at_once:
        sizes = np.minimum(sizes[1:], sizes[:-1])
    maxima = in_blocks(sizes).max(axis=1)
    lower, upper = np.maximum(np.percentile(maxima, [_LOWER, _UPPER]), 1e-3).tolist()
    slope = log(upper / lower) / log((100 - _LOWER) / (100 - _UPPER))
    exponent = min(constants.steeper * slope, constants.heaviest_tail)
    blocks = settings.alerts.budget.interval / (block_length(len(sizes)) * spacing)
    times = blocks * (1 - tail_rank(settings) / 100) / constants.reach_blocks
    factor = times ** (exponent if times > 1 else constants.lightest_tail)
    limit = constants.reach * min(factor, constants.furthest)
    return float(limit * (1 + constants.caution / sqrt(len(maxima))))


def _score_at(scorer: Scorer, rows: Array, size: float) -> float:
    """The usual score of the strangest step of each block, once that is stretched to this size."""
    blocks = in_blocks(rows)
    peaks = blocks[np.arange(len(blocks)), blocks.max(axis=2).argmax(axis=1)]
    peaks = peaks[evenly(len(peaks), _STRETCHED)] + 1e-9
    scores = scorer.score(peaks * (size / peaks.max(axis=1, keepdims=True)))
    return float(np.percentile(scores, method.METHOD.stretched))


def _held_out(scorer: Scorer, rows: Array) -> Array:
    """Scores by detectors that did not see the step's block of time."""
    rows = rows[evenly(len(rows), method.METHOD.fit_rows)]
    folds = np.array_split(np.arange(len(rows)), method.METHOD.folds)
    scores = (scorer.refit(_sample(np.delete(rows, f, axis=0))).score(rows[f]) for f in folds)
    return np.concatenate([*scores])


def _sample(rows: Array) -> Array:
    return rows[evenly(len(rows), method.METHOD.detector_rows)]
