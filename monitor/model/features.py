"""Rolling-window features. A window counts steps that have readings, and ends with its own step."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from monitor.series import Array, Indices, Series

MAX_WINDOW = 120  # steps; the longest feature looks back four times as far
DAY = 86400.0
_SPARED = 3  # the sharpest bends are left out of roughness, since one odd reading makes three
LEVELS = ("value", "mean", "long_mean", "seasonal")  # these are in the channel's own unit
_CELLS_AT_ONCE = 1_000_000


def reach(feature: str, window: int) -> int:
    """How many steps a feature reads."""
    match feature:
        case "value":
            return 1
        case "long_mean":
            return 4 * window
        case "roughness":
            return max(window, 6) + 2 + _SPARED
        case "slope":
            return max(window, 2)
    return window


@lru_cache(maxsize=16384)
def _offset(zone: str, hour: float) -> float:
    offset = datetime.fromtimestamp(hour * 3600, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0


def local_seconds(times: Array, zone: str) -> Array:
    """Wall-clock time, so that a night setback stays in its place through daylight saving."""
    if zone == "UTC":
        return times
    return np.add(times, [_offset(zone, hour) for hour in (times // 3600).tolist()])


@dataclass(frozen=True)
class Windows:
    """The recipe for a feature row: context first, then the time of day, then the signals."""

    channels: tuple[str, ...]
    noise: Array  # per channel: the least fluctuation that means anything
    context: tuple[int, ...]  # places in `channels`
    signals: tuple[tuple[int, str], ...]  # a place and a feature
    window: int
    time_of_day: bool
    zone: str
    period: float  # of the seasonal profile

    @cached_property
    def given(self) -> int:
        """How many leading columns only explain the others."""
        return len(self.context) + 2 * self.time_of_day

    @cached_property
    def reach(self) -> int:
        return max(self.window, *(reach(feature, self.window) for _, feature in self.signals))

    @cached_property
    def _plan(self) -> dict[str, tuple[Indices, Indices]]:
        """Per feature, the columns that it fills and the channels that they come from."""
        columns = [(i, (place, "mean")) for i, place in enumerate(self.context)]
        columns += enumerate(self.signals, self.given)
        plan: dict[str, list[tuple[int, int]]] = {}
        for column, (place, feature) in columns:
            plan.setdefault(feature, []).append((column, place))
        return {
            name: (np.array(pairs)[:, 0], np.array(pairs)[:, 1]) for name, pairs in plan.items()
        }

    def slots(self, times: Array, count: int) -> Indices:
        phase = local_seconds(times, self.zone) % self.period
        return (phase * count / self.period).astype(np.intp)

    def rows(self, series: Series, at: Indices, profile: Array | None) -> Array:
        """Features of the steps `at`. `profile` is each channel's usual level by time slot."""
        series = series.with_channels(self.channels)
        rows = np.empty((len(at), self.given + len(self.signals)))
        size = max(1, _CELLS_AT_ONCE // (self.reach * len(self.channels)))
        for first in range(0, len(at), size):
            self._fill(rows[first : first + size], series, at[first : first + size], profile)
        return rows

    def _fill(self, rows: Array, series: Series, at: Indices, profile: Array | None) -> None:
        steps = np.maximum(at + np.arange(1 - self.reach, 1)[:, None], 0)
        values = series.mean[steps]  # by age, row and channel
        for feature, (columns, places) in self._plan.items():
            window = values[-reach(feature, self.window) :]
            result = _average(window)
            if feature == "roughness":
                bends = np.abs(window[2:] - 2 * window[1:-1] + window[:-2])
                calm = _average(np.sort(bends, axis=0)[-_SPARED - 1 :: -1])  # NaN sorts last
                result = np.log(np.where(np.isnan(result), np.nan, calm) + self.noise)
            elif feature == "std":
                within = series.spread[steps[-len(window) :]]
                result = np.log(np.sqrt(_average((window - result) ** 2 + within**2)) + self.noise)
            elif feature == "slope":
                ages = np.arange(len(window)) - (len(window) - 1) / 2
                result = _average((window - result) * ages[:, None, None]) / np.mean(ages**2)
            elif feature == "seasonal" and profile is None:
                result = result * np.nan
            elif feature == "seasonal" and profile is not None:
                result = result - profile[self.slots(series.start[at], len(profile))]
            rows[:, columns] = result[:, places]
        if self.time_of_day:
            angle = local_seconds(series.start[at], self.zone) % DAY * (2 * np.pi / DAY)
            rows[:, self.given - 2], rows[:, self.given - 1] = np.sin(angle), np.cos(angle)

    def in_units(self, column: int, value: float) -> float:
        """A signal's feature without the logarithm that evens out fluctuations."""
        place, feature = self.signals[column]
        if feature in ("roughness", "std"):
            return max(float(np.exp(min(value, 100)) - self.noise[place]), 0.0)
        return value


def _average(window: Array) -> Array:
    """Over the values present, and missing where the newest is."""
    total: Array = window.sum(axis=0)
    if not np.isnan(total.sum()):
        return total / len(window)
    present = np.maximum((~np.isnan(window)).sum(axis=0), 1)
    return np.where(np.isnan(window[-1]), np.nan, np.nansum(window, axis=0) / present)
