"""A stretch of one station's history, with what its channels mean."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import channels_by_meaning, unit_of
from monitor.series import Array, Mask, Series
from monitor.worklist import usage
from monitor.worklist.usage import DAY, HOUR, Rate, Usage

MARGIN = 2 * DAY  # of history around a period, since a register's rate spans two readings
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

    def standard(self, meaning: str, expected: bool = False) -> Array:
        """By step, in °C, kW or m³/h."""
        channel = self.channels.get(meaning, "")
        per = own.per if (own := self.settings.channel(channel)).counter else HOUR
        return usage.standard(self.values(channel, expected), meaning, self.unit(channel), per)

    def rates(self) -> dict[str, Rate]:
        """What a heat meter shows, by meaning."""
        rates, starts = {}, self.series.start
        for meaning in usage.MEANINGS & self.channels.keys():
            channel, values = self.channels[meaning], self.standard(meaning)
            if not self.settings.channel(channel).counter:
                rates[meaning] = usage.held(starts[known := np.isfinite(values)], values[known])
                continue
            # A counter's rate is that since the reading before, so it ends at the step's last one.
            counts = self.series.count[:, self.series.channels.index(channel)]
            if len(steps := np.diff(starts[read := counts > 0])):
                ends = starts[read] + steps.min() * (1 - 1 / counts[read])
                begins = np.concatenate([ends[:1] - steps.min(), ends[:-1]])
                rates[meaning] = Rate(begins, ends, values[read], counted=True)
        return rates

    @cached_property
    def usage(self) -> Usage | None:
        return usage.usage_of(self.rates()) if usage.is_substation(self.channels) else None

    @cached_property
    def running(self) -> Mask:
        """The steps at which a machine does not rest: all, where no channel tells."""
        drive = next((self.channels[name] for name in _DRIVES if name in self.channels), None)
        load = np.nan_to_num(self.values(drive))
        full = np.quantile(load, 0.98) if len(load) else 0
        return load > 0.2 * full if full > 0 else np.ones(len(load), bool)
