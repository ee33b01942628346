"""Keeps refits from learning a slow drift.

A sensor that creeps by a tenth of a degree a day never surprises a model that is refitted every
other day. So each refit also looks at its newest rows through an old expectation, the anchor. If a
channel has moved too far from that, and the peers' have not, the anchor is put back in use.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.config.detection import Detection
from monitor.engine.model import LEADING, Model
from monitor.engine.training import evenly
from monitor.features.series import Array

_TOO_FAR = 4.0  # standard deviations, and also a little more than the channel's min_deviation
_ANCHOR_LIFE = 3  # times the history; it lives on while a channel is halfway to too far
_RECENT_SHARE = 0.15
_LEVELS = ("mean", "value")


def with_creep(
    model: Model, previous: Model, rows: Array, settings: Detection, shared: Mapping[str, float]
) -> Model:
    """`rows` are the new model's features, and `shared` is how far the peers have moved."""
    windows = model.windows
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
    far: dict[str, float] = {}
    for column, (place, feature) in enumerate(windows.signals):
        name, moved = windows.channels[place], float(deviations[column])
        if feature in _LEVELS and name not in creep and moved:
            own_share = max(1 - 1.5 * max(shared.get(name, 0.0) / moved, 0), 0)
            least = 1.2 * settings.channel(name).min_deviation
            matters = abs(distances[column]) / least if least else np.inf
            creep[name], far[name] = moved, own_share * min(abs(moved) / _TOO_FAR, matters)
    # Related channels look off as well, so only those that are most off can be to blame.
    most = max(map(abs, creep.values()), default=0)
    furthest = max((far[name] for name in far if abs(creep[name]) >= LEADING * most), default=0)
    model = replace(model, creep=creep)
    if furthest < 0.5 and model.last - anchored > _ANCHOR_LIFE * (model.last - model.first):
        return model
    expectation = anchor if furthest > 1 else model.expectation
    return replace(model, expectation=expectation, anchor=anchor, anchored=anchored)
