"""What each channel usually reads, given the operating state, the context and the time.

No other signal has a say in it, so a fault in one channel never moves another's baseline.
"""

from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from monitor.model.stacked import pick
from monitor.series import Array, Indices, Mask

_NEAR = 0.3  # standard deviations of context
_PRIOR_ROWS = 0.5  # pull a slot that was seldom seen towards the state's mean


class Baseline(NamedTuple):
    """By station, then by state: running and off."""

    profile: Array  # then by time slot and signal
    slopes: Array  # then by context channel and signal
    bounds: Array  # by station: the least and the most of each context channel that it has seen

    def at(self, off: Mask, position: Array, context: Array) -> Array:
        """By station, step and signal. `position` is in the period, from 0 to 1."""
        if self.profile.shape[2] == 1:
            usual = pick(self.profile[:, :, 0], off)
        else:
            first, second, share = _slots(position, self.profile.shape[2])
            usual = pick(self.profile, off, first)
            usual += share[..., None] * (pick(self.profile, off, second) - usual)
        context = self._within_bounds(context)
        for column in range(context.shape[2]):
            usual += context[:, :, column, None] * pick(self.slopes[:, :, column], off)
        return usual

    def _within_bounds(self, context: Array) -> Array:
        return np.minimum(np.maximum(context, self.bounds[:, :1]), self.bounds[:, 1:])

    def is_beyond(self, context: Array) -> Mask:
        """By station and step, whether the context is beyond all that it has seen."""
        outside = np.abs(context - self._within_bounds(context))
        return np.asarray((outside > _NEAR).any(axis=2))


def sums(signals: Array, off: Mask, position: Array, context: Array, slots: int) -> Array:
    """Per state, the normal equations of these rows. Those of several stretches add up."""
    design = np.zeros((len(signals), slots + 1))
    first, second, share = _slots(position, slots)
    design[np.arange(len(signals)), first] = 1 - share
    design[np.arange(len(signals)), second] += share
    design[:, -1] = 1
    table = np.hstack([design, context, signals])
    return np.array([part.T @ part for part in (table[~off], table[off])])


def solve(sums: Array, slots: int, signals: int, bounds: Array) -> Baseline:
    """The baseline of one station. A state that was never seen takes the other's."""
    sums = np.where(sums[:, slots, slots, None, None] > 0, sums, sums[::-1])
    prior = np.full(sums.shape[1] - signals, _PRIOR_ROWS)
    prior[slots] = 1e-9
    left, right = sums[:, :-signals, :-signals], sums[:, :-signals, -signals:]
    terms = np.linalg.solve(left + np.diag(prior), right)[None]
    return Baseline(
        terms[:, :, :slots] + terms[:, :, [slots]], terms[:, :, slots + 1 :], bounds[None]
    )


def local_seconds(times: Array, zone: str) -> Array:
    """Wall-clock time, so that a night setback stays in its place through daylight saving."""
    if zone == "UTC":
        return times
    hours, places = np.unique(times // 3600, return_inverse=True)
    offsets = np.array([_offset(zone, hour) for hour in hours.tolist()])
    return np.asarray(times + offsets[places].reshape(times.shape))


@lru_cache(maxsize=16384)
def _offset(zone: str, hour: float) -> float:
    offset = datetime.fromtimestamp(hour * 3600, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0


def _slots(position: Array, count: int) -> tuple[Indices, Indices, Array]:
    """The two slots that each position lies between, and how near it is to the second."""
    first = (position * count).astype(np.intp)
    following = np.arange(count + 2) % count  # a look-up is quicker than a remainder
    return following[first], following[first + 1], position * count - first
