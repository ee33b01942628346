"""What comes out of `assess`, and how a rule takes a closer look at one step."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from monitor.model import state
from monitor.model.habits import is_contact_value
from monitor.model.lines import line_of
from monitor.model.model import Model
from monitor.model.normal import BARRED, GRID, standardised
from monitor.model.sizes import sizes_of
from monitor.model.training import HUGE
from monitor.records import Deviation, Line, Value
from monitor.series import COUNT, FIXED, MEAN, PER_CHANNEL, SPREAD, START, Array

_ALIKE = 24  # points in like conditions, from which a signal's usual level and scatter are taken
_SWINGS = 6  # steps in which a fluctuation is measured


class Closer(NamedTuple):
    """One step, with some signals left out of the search and of each other's expectation."""

    sizes: Array  # by feature and signal; 0 for those signals
    readings: Array  # by step and signal, over the steps that its features read
    expected: Array


class Assessment(Value, frozen=True):
    """One station's steps, with a row for each."""

    channels: tuple[str, ...]  # those of the steps
    model: Model
    by_signal: Sequence[Sequence[float]]  # each one's largest size; from 1, it is anomalous
    expected: Sequence[Sequence[float]]  # by channel
    running: Sequence[bool | None]  # None where the model knows no off state
    sizes: Array  # by row, feature and signal; signed
    table: Array  # the steps, after those to look back on, with the model's channels
    residuals: bytes  # of the last steps, which spares the next query their search

    @property
    def signals(self) -> tuple[str, ...]:
        """The channels that are judged."""
        return self.model.layout.signals

    @property
    def features(self) -> tuple[str, ...]:
        return self.model.layout.features

    def times(self, row: int) -> Array:
        """The starts of the steps that this row's features read."""
        return self.table[row : row + self.model.reach, START]

    def without(self, row: int, signals: Collection[str]) -> Closer:
        """A faulty signal makes those that are related to it look off, until it is left out."""
        layout, table = self.model.layout, self.table[row : row + self.model.reach].copy()
        values = table[:, FIXED + MEAN :: PER_CHANNEL]
        readings = np.clip(values[:, layout.judged], -HUGE, HUGE)
        values[:, [layout.channels.index(name) for name in signals]] = np.nan
        # The state is told by every signal, or a machine whose load is left out would never rest.
        running = state.running(readings[None], self.model.record["cuts"][:, None])
        sizes, _, expected, _ = sizes_of(layout, self.model.record, table[None], running=running)
        return Closer(_rounded(sizes[0, 0]), readings, _rounded(expected[0]))

    def is_idle(self, row: int, signal: str) -> bool:
        """Whether it is another rule's: a contact, or half of the way to being stuck."""
        habits, limit = self.model.habits, self.model.habits.stillness.get(signal)
        first = FIXED + PER_CHANNEL * self.model.layout.channels.index(signal)
        steps = self.table[row : row + self.model.reach, first:]
        if signal in habits.contacts:
            mean, spread = steps[-1, [MEAN, SPREAD]]
            return is_contact_value(mean, spread)
        if limit is None:
            return False
        steps, value = steps[-int(limit[0] / 2) :], steps[-1, MEAN]
        same = (steps[:, MEAN] == value) & (steps[:, SPREAD] == 0) & (steps[:, COUNT] > 0)
        return bool(same.all()) and value not in limit[1:]

    def excess(self, row: int, feature: str, place: int) -> tuple[float, float]:
        """A feature in health, and how much more it is at this row, in its signal's unit."""
        record, at = self.model.record[0], (self.features.index(feature), place)
        size = float(np.float32(self.sizes[row][at]))
        return float(record["usual"][at]), size * float(record["limits"][int(size < 0)][at])

    def scatter(self, signal: str) -> float:
        """How far it usually is from what is expected of it."""
        record, place = self.model.record[0], self.model.layout.channels.index(signal)
        return float(record["scale"][place] / np.sqrt(record["local"][place, place]))

    def noise(self, signal: str) -> float:
        """Its standard deviation from step to step in health."""
        return float(self.model.record["swing"][0, self.signals.index(signal)]) / 2**0.5

    def cut(self, signal: str) -> float:
        """The level above which it says that the station runs."""
        return float(self.model.record["cuts"][0, self.signals.index(signal)])

    def line(self, running: bool | None, signal: str, at_fault: Collection[str]) -> Line:
        """Its present normal in this state, as a function of the channels that are sound."""
        points = self._points(running)[:, : len(self.model.layout.channels)]
        record, channels = self.model.record[0], self.model.layout.channels
        scale = np.where(np.isfinite(record["scale"]), record["scale"], 0)
        return line_of(channels, record["centre"] + points * scale, signal, at_fault)

    def deviations(self, row: int) -> tuple[Deviation, ...]:
        """Each signal's level and fluctuation against points of like context, time and state.

        No signal has a say in what is expected of another, so this shows all that a fault moves.
        """
        layout, record = self.model.layout, self.model.record
        table = self.table[row : row + self.model.reach][-_SWINGS:]
        values, points = (
            table[:, FIXED + MEAN :: PER_CHANNEL].clip(-HUGE, HUGE),
            self._points(self.running[row]),
        )
        now = standardised(layout, record, table[None, -1:, START], values[None, -1:])[0, 0]
        now[layout.judged] = np.nan
        distances = np.nansum((points - now) ** 2, axis=1)
        alike = points[distances <= np.sort(distances)[:_ALIKE][-1], layout.judged]
        centre, scale = (record[name][0, layout.judged] for name in ("centre", "scale"))
        scale = np.where(np.isfinite(scale), scale, np.nan)
        usual, readings = centre + alike.mean(axis=0) * scale, values[:, layout.judged]
        own = np.array([self.scatter(signal) for signal in layout.signals])
        scatter = np.fmax(alike.std(axis=0) * scale, own)
        level = np.median(readings[-3:], axis=0)
        swing = np.median(np.abs(np.diff(readings, 2, axis=0)), axis=0) / 2
        own = np.fmax(own, record["swing"][0])
        hunting = swing > np.maximum(2 * own, np.abs(readings.mean(axis=0) - usual))
        level, swing = np.where(hunting, usual, level), np.where(hunting, swing, np.nan)
        parts = {
            "value": (level, usual, (level - usual) / scatter),
            "std": (swing, own, 2 * swing / own),
        }
        found = (
            Deviation(signal, feature, *numbers)
            for feature, columns in parts.items()
            for signal, numbers in zip(layout.signals, _rounded(columns).T.tolist(), strict=True)
            if np.isfinite(numbers).all()
        )
        return tuple(sorted(found, key=lambda deviation: -abs(deviation.residual)))

    def _points(self, running: bool | None) -> Array:
        """The model's points that are in this state, or else all."""
        layout, record = self.model.layout, self.model.record[0]
        points = record["points"][record["norms"] < BARRED, :-1] / GRID
        if running is None:
            return np.asarray(points)
        centre, scale = record["centre"][layout.judged], record["scale"][layout.judged]
        readings = centre + points[:, layout.judged] * np.where(np.isfinite(scale), scale, 0)
        same = state.running(readings, record["cuts"]) == running
        return np.asarray(points[same] if same.any() else points)


def _rounded(values: Array | Sequence[Array]) -> Array:
    """The last bits of a matrix product depend on the machine's load and the batch."""
    return np.clip(values, -HUGE, HUGE).astype(np.float32).astype(np.float64)
