"""Says which signals are behind an anomalous step, what they read and what was expected."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from monitor.model import method
from monitor.model.assessment import Closer
from monitor.model.features import FLUCTUATIONS, SUDDEN, slope
from monitor.records import Cause, Deviation, Finding
from monitor.rules.rule import AssessedStep
from monitor.rules.wording import rounded
from monitor.series import Array

_MOST_CAUSES, _MOST_SUSPECTS = 3, 6
# Weights that choose which feature a cause names. A change of level raises `std` too, for a while.
_PREFERRED = {"roughness": 1.5, "std": 0.3}
_CLEAR_SWING = 5.0  # standard deviations that a fluctuation counts for, once it is a cause
_RECENT = 9  # steps over which a fluctuation or a slope is told


class Suspect(NamedTuple):
    cause: Cause
    size: float  # in times the bar
    onset: float


def suspects_of(step: AssessedStep, left_out: Collection[str], bars: Array) -> list[Suspect]:
    """The signals that are over their bars, the likeliest cause first.

    Each is left out in turn, so that those which only looked off because of it are not named.
    """
    assessment, signals, found = step.assessment, step.assessment.signals, list[Suspect]()
    out = [*left_out]
    sizes = step.without(out).sizes if out else assessment.sizes[step.row]
    for _ in range(_MOST_SUSPECTS):
        ratios = (np.abs(sizes).max(axis=0) / bars).astype(np.float32)
        if ratios.max() <= (method.METHOD.quiet if found else 1) or len(found) == _MOST_CAUSES:
            break
        place, closer = _likeliest(step, out, ratios, bars)
        out.append(signals[place])
        cause, onset = cause_of(step, closer, place, sizes[:, place])
        if _matters(cause, step) and not _is_return(cause, step, place):
            found.append(Suspect(cause, float(ratios.max()), onset))
        sizes = closer.sizes
    return found


def cause_of(step: AssessedStep, closer: Closer, place: int, sizes: Array) -> tuple[Cause, float]:
    """With its onset. `closer` leaves this signal out, and `sizes` are of its features."""
    assessment, name = step.assessment, step.assessment.signals[place]
    known = ~np.isnan(closer.readings[:, place])
    readings, expected = closer.readings[known, place], closer.expected[known, place]
    times, off = assessment.times(step.row)[known].tolist(), readings - expected
    by_feature = dict(zip(assessment.features, np.abs(sizes).tolist(), strict=True))
    feature = max(by_feature, key=lambda f: by_feature[f] * _PREFERRED.get(f, 1))
    recent = times[-_RECENT:][0]
    if feature in FLUCTUATIONS:
        usual, excess = assessment.excess(step.row, feature, place)
        if feature == "roughness":  # told as a standard deviation
            swing, noise = float(np.nan_to_num(off[-_RECENT:]).std()), assessment.noise(name)
            # That noise says little where it is mostly the load's moves, or the calm of a stop.
            is_plain = step.running is None and 2 * noise < swing
            usual = noise if is_plain else swing * usual / (usual + excess or 1)
            excess = swing - usual
        return Cause(name, *rounded(usual + excess, usual), "std"), recent
    if feature == "average":
        usual, excess = assessment.excess(step.row, feature, place)
        return Cause(name, *rounded(usual + excess, usual), feature), times[len(times) // 2]
    if feature == "slope":
        rate = float(slope(readings[None, -_RECENT:], max(len(readings[-_RECENT:]), 2))[0, 0])
        return Cause(name, *rounded(rate, 0.0), feature), recent
    # The middle one of the last three, since any single reading may be odd.
    newest = len(off) - 1
    now = newest if feature == "jump" else newest - int(np.argsort(off[:-4:-1])[len(off[-3:]) // 2])
    before = float(np.median(readings[-5:-2])) if len(readings) > 2 else float(readings[0])
    if np.isnan(off[now]) or (feature in SUDDEN and 2 * abs(off[now]) < abs(readings[-1] - before)):
        return Cause(name, *rounded(float(readings[-1]), before), "change"), times[-2:][0]
    began = max(np.flatnonzero(off[:now] * off[now] < off[now] ** 2 / 3) + 1, default=0)
    told_as = {"mean": "mean", "long_mean": "mean", "seasonal": "seasonal"}.get(feature, "value")
    return Cause(name, *rounded(float(readings[now]), float(expected[now])), told_as), times[began]


def renewed(step: AssessedStep, finding: Finding, bar: float) -> Finding:
    """The finding with its causes as they are now, if they are all read and one is over the bar."""
    assessment, names = step.assessment, [cause.channel for cause in finding.causes]
    places = [assessment.signals.index(name) for name in names if name in assessment.signals]
    # A fault's end is a sudden change too, but says nothing of the fault.
    sizes = assessment.sizes[step.row] * [[name not in SUDDEN] for name in assessment.features]
    size = float(np.float32(np.abs(sizes[:, places]).max(initial=0)))
    if size <= bar or sizes[:, places].any(axis=0).sum() < len(names):
        return finding
    closer = step.without(names)
    causes = tuple(cause_of(step, closer, place, sizes[:, place])[0] for place in places)
    return finding._replace(causes=causes, size=size / bar, evidence=evidence_of(step, causes))


def evidence_of(step: AssessedStep, causes: Sequence[Cause]) -> tuple[Deviation, ...]:
    """How far each channel is off, for diagnosis."""
    swings = [
        Deviation(name, feature, observed, expected or 0.0, _CLEAR_SWING)
        for name, observed, expected, feature, _ in causes
        if feature == "std" and observed
    ]
    context = (
        Deviation(name, "value", mean, mean, 0.0)
        for name, mean, *_ in step.readings()
        if name not in step.assessment.signals and mean == mean
    )
    return (*swings, *step.deviations(), *context)


def _likeliest(
    step: AssessedStep, out: list[str], ratios: Array, bars: Array
) -> tuple[int, Closer]:
    """The signal to blame next, and the step without it.

    Related signals look about equally off when one fails. It is the one without which the others
    look sound, or else the one that has moved furthest itself.
    """
    assessment, constants = step.assessment, method.METHOD
    shares, moved = ratios / ratios.max(), np.zeros(len(ratios))
    if len(rivals := np.flatnonzero(shares >= constants.rival)) > 1:
        for each in reversed(step.deviations()):
            moved[assessment.signals.index(each.channel)] = abs(each.residual)
        if moved[rivals].max() > constants.moved:
            rivals = rivals[moved[rivals] > constants.moved / 2]
    blames = ((shares + 1) * (1 + moved)).tolist()
    tried = []
    for place in sorted(rivals.tolist(), key=lambda n: -blames[n])[:_MOST_CAUSES]:
        closer = step.without([*out, assessment.signals[place]])
        if (np.abs(closer.sizes) / bars).max() <= 1:
            return place, closer
        tried.append((place, closer))
    return tried[0]


def _is_return(cause: Cause, step: AssessedStep, place: int) -> bool:
    """Whether it is only a sudden change back from a level that the model found odd."""
    if cause.feature != "change":
        return False
    _, readings, expected = step.without(())
    change = cause.deviation
    return bool(-np.median((readings - expected)[-5:-2, place]) * change > change**2 / 2)


def _matters(cause: Cause, step: AssessedStep) -> bool:
    """Whether the config cares for it. To fluctuate is to go in both directions."""
    channel, off = step.settings.channel(cause.channel), cause.deviation
    return abs(off) >= channel.min_deviation and (cause.feature == "std" or channel.sign * off >= 0)
