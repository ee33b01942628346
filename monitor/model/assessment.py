"""What comes out of `assess`. Nothing after it needs the model."""

from collections.abc import Sequence

import numpy as np

from monitor.model.features import KINDS
from monitor.model.habits import Habits
from monitor.records import Deviation, Value
from monitor.series import Array, Mask

_SWING = 2.0  # standard deviations


class Detail(Value, frozen=True):
    """By step, feature and signal. NaN where there is no reading."""

    features: tuple[str, ...]
    observed: Array  # in the channel's unit
    expected: Array
    residual: Array  # signed, in times what it takes to alert; 0 where it does not matter
    # By step and signal: the level of the last two steps, its baseline, and the scatter about that.
    level: Array
    baseline: Array
    scatter: Array
    swing: Array  # how far the last four steps went to both sides of the baseline
    movement: Array  # how many standard deviations the level is from the baseline; 0 if unknown

    def hunting(self, row: int) -> Mask:
        """By signal, whether it swings about its baseline, so that its level says nothing."""
        return np.asarray(self.swing[row] > _SWING * self.scatter[row])


class Assessment(Value, frozen=True):
    """A row for each step. Stations that were assessed together share these rows."""

    channels: tuple[str, ...]  # those of the steps
    signals: tuple[str, ...]  # those that are judged
    results: Sequence[tuple[float, float, list[float]]]  # score, threshold, expected by channel
    size: Sequence[float]  # of the largest residual
    running: Sequence[bool | None]  # None where the model knows no off state
    state: Sequence[int]  # the operating state, as the model numbers them
    # By signal: the reading less the effects of time and context, which refits leave as it is.
    # NaN for a channel that cannot wear.
    adjusted: Sequence[Sequence[float]]
    detail: Detail
    habits: Habits
    held: frozenset[str] = frozenset()  # channels that the model knows to be at fault
    unfit: bool = False  # whether the model has learnt from nothing but a standstill

    def deviations(self, row: int) -> tuple[Deviation, ...]:
        """Each signal's level and fluctuation, in standard deviations, the furthest off first."""
        detail = self.detail
        baseline, scatter, hunting = detail.baseline[row], detail.scatter[row], detail.hunting(row)
        level = np.where(hunting, baseline, detail.level[row])
        swing = np.where(hunting, detail.swing[row], np.nan)
        parts = [
            ("value", level, baseline, (level - baseline) / scatter),
            ("std", swing, scatter, 2 * swing / scatter),
        ]
        parts += [
            (name, detail.observed[row, n], detail.expected[row, n], 4 * detail.residual[row, n])
            for n, name in enumerate(detail.features)
            if KINDS[name] == "fluctuation"
        ]
        found = (
            Deviation(signal, name, *values)
            for name, *numbers in parts
            for signal, values in zip(
                self.signals, np.array(numbers, np.float32).T.tolist(), strict=True
            )
            if np.isfinite(values).all()
        )
        return tuple(sorted(found, key=lambda deviation: -abs(deviation.residual)))
