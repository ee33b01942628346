"""Says which channels are behind an anomalous step."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from monitor.model import method
from monitor.model.features import KINDS, Kind
from monitor.records import Cause, Deviation, Finding
from monitor.rules.rule import AssessedStep
from monitor.rules.wording import rounded
from monitor.series import Array, Mask

MOVED = 2.0  # standard deviations from its baseline, from which a channel itself is off
_MAX_CAUSES = 3
_LEAST_SHARE = 0.5  # of the strongest cause's strength, for another to be named
_PLAIN = 0.6  # a level that has this share of a channel's strongest residual is the one to tell of
_TOLD_AS = {"jump": "change", "seasonal": "value", "shift": "value", "long_mean": "mean"}


@cache
def of_kinds(features: tuple[str, ...], *kinds: Kind) -> Mask:
    return np.array([KINDS[name] in kinds for name in features])


def finding_of(
    step: AssessedStep, onset: float, sizes: Array, named: Sequence[str] = ()
) -> Finding:
    """`sizes` are of the residuals that count. With `named`, those channels are the causes."""
    signals = step.assessment.signals
    places = [signals.index(name) for name in named if name in signals] or leading(step, sizes)
    causes = tuple(cause_of(step, sizes, place) for place in places)
    size = float(np.float32(sizes[:, places].max()))
    return Finding("anomaly", onset, causes, size, step.running, evidence_of(step))


def evidence_of(step: AssessedStep) -> tuple[Deviation, ...]:
    context = (
        Deviation(name, "value", mean, mean, 0.0)
        for name, mean, *_ in step.readings()
        if name not in step.assessment.signals and mean == mean
    )
    return (*step.assessment.deviations(step.row), *context)


def movement(step: AssessedStep) -> Array:
    """By signal, how many standard deviations it is from its baseline."""
    moved: Array = step.assessment.detail.movement[step.row]
    return moved


def leading(step: AssessedStep, sizes: Array) -> list[int]:
    """The signals to blame, the strongest first."""
    # When one channel is off, those that it predicts look off too, though they have not moved.
    moved, related = movement(step), of_kinds(step.assessment.detail.features, "relation")
    relation, own = (sizes[kind].max(axis=0, initial=0) for kind in (related, ~related))
    blame = relation * (1 + moved) * (relation >= _LEAST_SHARE * relation.max())
    blame *= (moved > MOVED) | (blame == blame.max())
    strengths = np.maximum(own, relation.max() * blame / (blame.max() or 1))
    order: list[int] = np.argsort(-strengths.astype(np.float32), kind="stable").tolist()
    least = max(_LEAST_SHARE * strengths.max(), min(strengths.max(), method.METHOD.quiet))
    return [place for place in order[:_MAX_CAUSES] if strengths[place] >= least]


def cause_of(step: AssessedStep, sizes: Array, place: int) -> Cause:
    detail = step.assessment.detail
    if detail.hunting(step.row)[place]:
        swing, scatter = (float(part[step.row, place]) for part in (detail.swing, detail.scatter))
        return Cause(step.assessment.signals[place], *rounded(swing, scatter), "std")
    levels = of_kinds(detail.features, "level", "relation")
    feature = int((sizes[:, place] * np.where(levels, 1, _PLAIN)).argmax())
    name, at = detail.features[feature], (step.row, feature, place)
    observed, expected = float(detail.observed[at]), float(detail.expected[at])
    seen, wanted = rounded(observed, expected) if np.isfinite(observed - expected) else (None, None)
    return Cause(step.assessment.signals[place], seen, wanted, _TOLD_AS.get(name, name))
