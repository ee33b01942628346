"""A stretch of one station's history, with what its channels mean."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import channels_by_meaning, unit_of
from monitor.series import Array, Mask, Series

HOUR = 3600.0
DAY = 86400.0
_DRIVES = ("current", "power", "speed", "flow")  # these tell whether a machine runs


@dataclass(frozen=True)
class Readings:
    series: Series
    settings: Detection
    stated_units: Mapping[str, str]

    @cached_property
    def channels(self) -> dict[str, str]:
        """By meaning."""
        return channels_by_meaning(self.series.channels, self.settings)

    def between(self, first: float, end: float) -> "Readings":
        rows = slice(*np.searchsorted(self.series.start, (first, end)))
        return replace(self, series=self.series[rows])

    def values(self, channel: str | None, expected: bool = False) -> Array:
        """By step; NaN where there is none."""
        if channel not in self.series.channels:
            return np.full(len(self.series), np.nan)
        table = self.series.expected if expected else self.series.mean
        return table[:, self.series.channels.index(channel)]

    def unit(self, channel: str) -> str | None:
        return unit_of(channel, self.settings, self.stated_units.get(channel))

    @cached_property
    def running(self) -> Mask:
        """The steps at which a machine does not rest: all, where no channel tells."""
        drive = next((self.channels[name] for name in _DRIVES if name in self.channels), None)
        load = np.nan_to_num(self.values(drive))
        full = np.quantile(load, 0.98) if len(load) else 0
        return load > 0.2 * full if full > 0 else np.ones(len(load), bool)
