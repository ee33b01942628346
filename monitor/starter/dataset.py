"""Recorded data as arrays, thinned to a bounded size."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from monitor.records import Sample
from monitor.series import Array, Mask

DAY = 86400
MAX_READINGS = 8_000_000  # beyond which every series keeps each second one: about 130 MB
MAX_SERIES = 5_000  # later ones are not looked at


class TimeSeries(NamedTuple):
    times: Array
    values: Array

    def where(self, keep: Mask) -> Self:
        return self._replace(times=self.times[keep], values=self.values[keep])

    def without(self, values: Iterable[float]) -> Self:
        return self.where(~np.isin(self.values, list(values)))

    def rate(self) -> Self:
        """A counter's increase per hour, where it does not fall."""
        rises, hours = np.diff(self.values), np.diff(self.times) / 3600
        keep = (rises >= 0) & (hours > 0)
        return self._replace(times=self.times[1:][keep], values=rises[keep] / hours[keep])

    def means(self, seconds: float) -> Self:
        """The mean of each period of that length that has readings."""
        periods, which = np.unique(self.times // seconds, return_inverse=True)
        means = np.bincount(which, self.values) / np.bincount(which)
        return self._replace(times=periods * seconds, values=means)

    @property
    def interval(self) -> float:
        """The usual time between readings."""
        gaps = np.diff(self.times)
        return float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0


Channel = dict[str, TimeSeries]  # by station


@dataclass
class Dataset:
    channels: dict[str, Channel] = field(default_factory=dict)
    units: dict[str, set[str]] = field(default_factory=dict)  # that the input states, by channel
    thinning: int = 1  # one in this many readings was kept
    complete: bool = True  # False if there were more than MAX_SERIES series

    def channels_of(self) -> dict[str, frozenset[str]]:
        names: dict[str, set[str]] = {}
        for name, channel in self.channels.items():
            for station in channel:
                names.setdefault(station, set()).add(name)
        return {station: frozenset(names[station]) for station in sorted(names)}


def gather(samples: Iterable[Sample]) -> Dataset:
    data = Dataset()
    kept: dict[tuple[str, str], array[float]] = {}  # times and values, in turn
    seen: dict[tuple[str, str], int] = {}
    size = 0
    for sample in samples:
        for name, value in zip(sample.channels, sample.values, strict=True):
            key = name, sample.station
            if key not in kept and len(kept) == MAX_SERIES:
                data.complete = False
                continue
            count = seen[key] = seen.get(key, -1) + 1
            if not count % data.thinning:
                (kept.get(key) or kept.setdefault(key, array("d"))).extend((sample.time, value))
                size += 1
        for name, unit in zip(sample.channels, sample.units, strict=False):
            if unit and (name, sample.station) in kept and len(data.units.get(name, ())) < 5:
                data.units.setdefault(name, set()).add(unit)
        if size > MAX_READINGS:
            kept = {key: array("d", _pairs(pairs)[::2].tobytes()) for key, pairs in kept.items()}
            size, data.thinning = size // 2, data.thinning * 2
    for (name, station), flat in sorted(kept.items()):
        pairs = _pairs(flat)
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        data.channels.setdefault(name, {})[station] = TimeSeries(pairs[:, 0], pairs[:, 1])
    return data


def _pairs(flat: "array[float]") -> Array:
    return np.frombuffer(flat).reshape(-1, 2)


def pooled(channel: Channel) -> Array:
    return np.concatenate([np.empty(0), *(series.values for series in channel.values())])


def together(first: TimeSeries, second: TimeSeries, seconds: float = 1) -> tuple[Array, Array]:
    """The values of two series in the periods in which both have readings."""
    seconds = max(first.interval, second.interval, seconds)
    first, second = first.means(seconds), second.means(seconds)
    _, a, b = np.intersect1d(first.times, second.times, assume_unique=True, return_indices=True)
    return first.values[a], second.values[b]


def side_by_side(first: Channel, second: Channel, seconds: float = 1) -> tuple[Array, Array]:
    """`together`, for two channels, over some of the stations that have both."""
    stations = [station for station in first if station in second][:20]
    pairs = [
        (np.empty(0), np.empty(0)),
        *(together(first[s], second[s], seconds) for s in stations),
    ]
    return np.concatenate([a for a, _ in pairs]), np.concatenate([b for _, b in pairs])


def correlation(a: Array, b: Array) -> float:
    """Zero where there is too little to tell."""
    return float(np.corrcoef(a, b)[0, 1]) if len(a) >= 20 and np.ptp(a) and np.ptp(b) else 0.0
