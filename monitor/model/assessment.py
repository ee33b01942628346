"""What goes into `assess`, and what comes out. Nothing after it needs the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.records import Deviation
from monitor.series import Array, Indices


@dataclass(frozen=True, eq=False)
class Assessment:
    """A row for each step. The steps may be those of several stations with the same signals."""

    signals: tuple[tuple[str, str], ...]  # a channel, and the feature of it that is judged
    score: Array
    threshold: Array
    state: Indices  # the operating state, as the model numbers them
    running: Array  # 1, 0, or NaN where the model knows no off state
    observed: Array  # by step and signal, in the channel's unit; NaN where there is no reading
    expected: Array
    residual: Array  # signed, in units of the signal's healthy scatter
    channels: tuple[str, ...]  # those of the steps
    level: Array  # by step and channel: the reading that was expected, or NaN
    stillness: dict[str, tuple[float, ...]]  # per channel: steps until stuck, then rest values

    @cached_property
    def verdicts(self) -> list[tuple[float, float, list[float]]]:
        """Each step's score, threshold and expected readings, as plain numbers."""
        level = self.level.astype(np.float32).tolist()
        return list(zip(self.score.tolist(), self.threshold.tolist(), level, strict=True))

    def deviations(self, row: int) -> tuple[Deviation, ...]:
        """Every signal that has a reading in this step, the furthest from expected first."""
        numbers = np.column_stack([self.observed[row], self.expected[row], self.residual[row]])
        found = (
            Deviation(*signal, *values)
            for signal, values in zip(self.signals, numbers.tolist(), strict=True)
            if np.isfinite(values).all()
        )
        return tuple(sorted(found, key=lambda deviation: -abs(deviation.residual)))
