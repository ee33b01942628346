"""Each feature's limits and the threshold, from how far the features went on held-out history."""

import numpy as np

from monitor.config.detection import Detection
from monitor.model import method
from monitor.model.features import FLUCTUATIONS, SUDDEN, Inputs, features_of, reach
from monitor.model.normal import residuals_of, standardised
from monitor.model.reference import Reference
from monitor.model.sizes import scaled
from monitor.model.training import Training, evenly
from monitor.series import Array

_AT_ONCE = 512  # steps, whose distances then stay in the processor's cache
_SCORED = 4000  # steps whose scores give the typical one, and a stated percentile


def calibrate(training: Training, reference: Reference, settings: Detection) -> tuple[float, float]:
    """Writes the limits into the record. Returns the threshold and the typical score."""
    constants, layout, record = method.METHOD, reference.layout, reference.record
    features = _held_out_features(training, reference)
    sample = features[evenly(len(features), _SCORED if settings.model.percentile else 200)]
    fluctuation = np.isin(layout.features, FLUCTUATIONS)[:, None]
    uncentred = np.isin(layout.features, (*FLUCTUATIONS, "average"))[:, None]
    record["usual"] = usual = np.median(np.nan_to_num(sample), axis=0) * uncentred
    features, sample = (np.where(np.isnan(part), usual, part) for part in (features, sample))

    # A burst counts once in a block, and the worst block never counts, so one fault changes little.
    firsts = training.blocks[:-1]
    peaks = np.stack([np.maximum.reduceat(features, firsts), np.minimum.reduceat(features, firsts)])
    peaks = np.sort(np.maximum((peaks - usual) * [[[[1]]], [[[-1]]]], 0), axis=1)
    tails = peaks[:, min(round(constants.tail * (len(firsts) - 1)), len(firsts) - 2)]
    middles = peaks[:, len(firsts) // 2]

    sudden, judged = np.isin(layout.features, SUDDEN)[:, None], layout.judged
    # With one or two columns, every value seen before has close neighbours, so healthy offsets are
    # near zero. The floor keeps the limits from being so too.
    crowding = max(constants.fewest_columns / len(record["metric"][0]), 1)
    least = np.where(sudden, constants.least_change, constants.least_level * crowding)
    floors = np.hypot(least * _deviation(training, judged), training.resolution[judged])
    tails, middles = np.hypot(tails, floors), np.hypot(middles, floors)
    chosen = [features_for(signal, training, settings) for signal in layout.signals]
    margins = [
        [constants.margins[name] if name in own else np.inf for own in chosen]
        for name in layout.features
    ]
    # Where bad days are far worse than usual ones, still worse ones will come.
    limits = tails * (tails / middles) ** np.where(sudden, 0, constants.tail_power) * margins
    limits[1] = np.where(fluctuation, np.inf, limits[1])  # calm is no fault
    record["limits"] = limits.clip(1e-30)

    scores = np.abs(scaled(layout, record, sample[None])).max(axis=(0, 2, 3))
    threshold = _threshold(training, settings)
    if (percentile := settings.model.percentile) is not None:
        threshold = max(float(np.percentile(scores, percentile)), 1e-6)
    threshold = float(np.float32(threshold * settings.model.margin))
    record["limits"] *= threshold
    return threshold, float(np.median(scores))


def features_for(signal: str, training: Training, settings: Detection) -> tuple[str, ...]:
    """Those that the config names, or else those that suit the station."""
    if named := settings.features_of(signal):
        return named
    constants, stops = method.METHOD, not np.isnan(training.cuts).all()
    features = [*constants.features]
    if not settings.has_peers:  # they are compared two steps later, when a sudden change is past
        features.append("jump" if settings.alerts.at_once else "change")
    if training.pulses:  # which medians do not see
        features.append("average")
    # A lone channel has only the clock to go by. One that stops has a timetable for that.
    knows_days = training.span >= constants.calendar and settings.model.time_of_day is not False
    if training.readings.shape[1] == 1 and knows_days and not (stops or "jump" in features):
        features.append("seasonal")
    return tuple(features)


def _deviation(training: Training, signals: slice) -> Array:
    """A flow's standard deviation is mostly that of on and off, which says little of either."""
    whole, part = training.deviation[signals], method.METHOD.under_load
    readings = training.readings[training.running == 1, signals][:_SCORED]
    if not len(readings := readings[~np.isnan(readings).any(axis=1)]):
        return whole
    return np.asarray(np.clip(part * readings.std(axis=0), whole / part, whole))


def _held_out_features(training: Training, reference: Reference) -> Array:
    """By step, feature and signal. Each block is judged by the points of the other blocks."""
    layout, record, blocks = reference.layout, reference.record, training.blocks
    rows = standardised(layout, record, training.times[None], training.readings[None])
    barred, parts = reference.barred.astype(np.float32), []
    block_of = np.repeat(np.arange(len(barred)), np.diff(blocks))
    for first in range(0, len(block_of), _AT_ONCE):
        part = slice(first, first + _AT_ONCE)
        parts.append(residuals_of(layout, record, rows[:, part], barred[block_of[part]])[:2])
    offset, relation = (np.concatenate(p, 1, dtype=np.float32) for p in zip(*parts, strict=True))
    readings, spread = training.readings[None, :, layout.judged], training.spread[:, layout.judged]
    running = training.running[None]
    inputs = Inputs(training.times[None], readings, spread[None], running, offset, relation)
    # The first steps have nothing to look back on, so they look at the ones after them.
    order = np.abs(np.arange(1 - reach(layout.window), len(training.times))) % len(training.times)
    padded = Inputs._make(part[:, order] for part in inputs)
    return np.asarray(features_of(layout, padded, record["spacing"], record["bounds"])[0])


def _threshold(training: Training, settings: Detection) -> float:
    """The limits are what one block in seven reaches, times a margin; the budget lies far beyond.

    So they are extended by power laws, each of which is 1 for six signals with six weeks of history
    and one alert a month.
    """
    constants, blocks = method.METHOD, len(training.blocks) - 1
    rarity = (settings.alerts.budget.interval / (30 * method.DAY)) ** constants.budget_power
    brevity = (
        constants.history / constants.blocks / (training.span / blocks)
    ) ** constants.time_power
    breadth = (len(training.signals) / 6) ** constants.signals_power
    youth = 1 + constants.caution * (blocks**-0.5 - constants.blocks**-0.5)
    return float(rarity * brevity * breadth * youth)
