"""Puts every feature on one scale: how far it goes in health, in each direction and phase.

A standard deviation would let one spiky channel drown the others. A feature's tail is instead a
high percentile of its maxima over blocks of time, so 1 is about equally rare for all of them.
"""

from typing import NamedTuple

import numpy as np

from monitor.config.detection import Detection
from monitor.model import method, state
from monitor.model.stacked import percentile, pick, select
from monitor.series import Array, Indices, Mask

_FEWEST_BLOCKS = 8
_FEWEST_STEPS = 30  # a phase with fewer takes the tails of all steps, and doubles them
_CENTRE_STEPS = 500
_GAUSSIAN_TAIL = 3.2  # in standard deviations


class Tails(NamedTuple):
    """By station, phase, feature and signal. A tail is infinite where the feature is not judged."""

    centre: Array
    above: Array
    below: Array

    def scaled(self, features: Array, phases: Indices) -> tuple[Array, Array]:
        """Each feature in tails, 0 where it is missing, and its centre."""
        centre = pick(self.centre, phases)
        offsets = features - centre
        scaled = np.fmax(offsets, 0) / pick(self.above, phases)
        scaled += np.fmin(offsets, 0) / pick(self.below, phases)
        return scaled, centre


def learn_tails(
    features: Array, phases: Indices, floors: Array, signed: Mask, settings: Detection
) -> Tails:
    """Of one station. `floors`, by phase, is the least of each feature that means anything.

    The tails of `signed` features always reach zero.
    """
    sizes = np.bincount(phases, minlength=len(state.PHASES))
    enough = (sizes >= _FEWEST_STEPS) & (sizes < len(phases))
    overall = None if enough.all() else _tails(features, settings)
    parts = [
        _tails(select(features, phases == phase), settings) if enough[phase] else overall
        for phase in state.PHASES
    ]
    centre, above, below = np.array(parts).swapaxes(0, 1)
    # Held-out steps may all be off to one side, as of a state that only their block had.
    above, below = np.maximum(above, -centre * signed), np.maximum(below, centre * signed)
    caution = 1 + (sizes < len(phases)) * _FEWEST_STEPS / np.maximum(sizes, _FEWEST_STEPS)
    above, below = above * caution[:, None, None], below * caution[:, None, None]
    return Tails(centre[None], (above + floors)[None], (below + floors)[None])


def tail_rank(settings: Detection) -> float:
    return method.METHOD.spike_tail if settings.alerts.at_once else method.METHOD.tail


def block_length(steps: int) -> int:
    return max(1, min(method.METHOD.block, steps // _FEWEST_BLOCKS))


def in_blocks(values: Array) -> Array:
    """With a leading axis of blocks. The oldest steps that fill no block are left out."""
    length = block_length(len(values))
    return values[len(values) % length :].reshape(-1, length, *values.shape[1:])


def _tails(features: Array, settings: Detection) -> tuple[Array, Array, Array]:
    centre = percentile(features[:: max(1, len(features) // _CENTRE_STEPS) | 1], 50)
    if settings.model.scaler == "zscore":
        present = np.maximum((~np.isnan(features)).sum(axis=0), 1)
        above = below = _GAUSSIAN_TAIL * np.sqrt(np.nansum((features - centre) ** 2, 0) / present)
    else:
        blocks, rank = (
            in_blocks(features),
            100 if settings.model.scaler == "range" else tail_rank(settings),
        )
        above = percentile(np.fmax.reduce(blocks, axis=1), rank) - centre
        below = percentile(-np.fmin.reduce(blocks, axis=1), rank) + centre
    unseen = np.isnan(centre + above)
    above, below = (np.where(unseen, np.inf, np.maximum(side, 0)) for side in (above, below))
    return np.nan_to_num(centre), above, below
