"""Keeps refits from learning a slow drift.

A sensor that creeps by a tenth of a degree a day never surprises a model that is refitted every
few days. So each refit also looks at its newest rows through an old expectation, the anchor. If a
channel has moved too far from that, and the peers' have not, the anchor is put back in use.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.config.detection import Detection
from monitor.model.model import LEADING, Model
from monitor.model.training import SHOWN_RANGE, evenly
from monitor.series import Array

_TOO_FAR = 4.0  # standard deviations, and also a little more than the channel's min_deviation
_ANCHOR_LIFE = 3  # times the history; it lives on while a channel is halfway to too far
_RECENT_SHARE = 0.15
_LEVELS = ("mean", "value")


def with_creep(
    model: Model, previous: Model, rows: Array, settings: Detection, shared: Mapping[str, float]
) -> Model:
    """`rows` are the new model's features, and `shared` is how far the peers have moved."""
    windows = model.windows
    if previous.last - previous.first < SHOWN_RANGE:  # healthy channels wander further than that
        return model
    if any(
        getattr(windows, part) != getattr(previous.windows, part)
        for part in ("channels", "signals", "given")
    ):
        return model
    anchor = previous.anchor or previous.expectation
    anchored = previous.anchored if previous.anchor else previous.last
    recent = rows[-max(int(_RECENT_SHARE * len(rows)), 1) :]
    recent = recent[evenly(len(recent), 200)]
    observed, (then, surprise) = recent[:, windows.given :], anchor.expected(recent)
    distances, deviations = np.median(observed - then, axis=0), np.median(surprise, axis=0)

    creep: dict[str, float] = {}
    far: dict[int, float] = {}
    for column, (place, feature) in enumerate(windows.signals):
        name, moved = windows.channels[place], float(deviations[column])
        if feature not in _LEVELS or name in creep:
            continue
        # The peers' figures are from their last refit, so they are set against our last too.
        creep[name], before = moved, previous.creep.get(name, 0.0)
        if before * moved > 0:
            own_share = max(1 - 2 * max(shared.get(name, 0.0) / before, 0), 0)
            least = 1.25 * settings.channel(name).min_deviation
            matters = abs(distances[column]) / least if least else np.inf
            far[column] = min(own_share * min(abs(moved), abs(before)) / _TOO_FAR, matters)
    # Related channels look off as well, so only those that are most off can be to blame.
    most = max(map(abs, creep.values()), default=0)
    far = {column: far[column] for column in far if abs(deviations[column]) >= LEADING * most}
    column = max(far, key=far.__getitem__, default=0)
    model, furthest = replace(model, creep=creep), far.get(column, 0)
    if furthest < 0.5 and model.last - anchored > _ANCHOR_LIFE * (model.last - model.first):
        return model
    model = replace(model, anchor=anchor, anchored=anchored)
    if furthest <= (0.5 if previous.crept else 1):
        return model
    return replace(model, expectation=anchor, crept=(column, float(distances[column])))


def creep_ratio(model: Model, features: Array) -> Array:
    """Over 1 while the channel that crept is still at least half as far out as it was found."""
    assert model.crept
    column, distance = model.crept
    expected = model.expectation.expected(features)[0]
    ratio = 2 * (features[:, model.windows.given + column] - expected[:, column]) / distance
    return np.asarray(np.nan_to_num(ratio), np.float32).astype(np.float64)
