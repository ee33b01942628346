"""The rules that readings pass wherever they come from: names, `missing`, `ignore` and units."""

import sys
from array import array
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

from monitor.config.root import Config
from monitor.config.values import normal_name
from monitor.decode.memory import Memory
from monitor.decode.units import Quantity, conversion
from monitor.decode.values import UNSAFE, Reject, excerpt
from monitor.records import Sample, shared

MAX_CACHED_NAMES = 2_000_000

Units = tuple[str | None, ...]  # empty if none is stated
Readings = tuple[tuple[str, ...], tuple[float, ...], Units]  # channels, values, units
Change = tuple[float, float]  # a factor, and then an offset
SAME: Change = (1.0, 0.0)


class _Plan(NamedTuple):
    station: str
    channels: tuple[str, ...]
    # For each channel, the values that mean "missing", or None to drop it. Empty if all pass.
    rules: tuple[frozenset[float] | None, ...]
    fault: str


class ReadingFilter:
    def __init__(self, config: Config, reject: Reject, first_units: Memory) -> None:
        self._first_units = first_units  # by station/channel
        self._conversions = lru_cache(maxsize=100_000)(self._find_conversions)
        self._config = config
        self._reject = reject
        self._plans: dict[tuple[str, tuple[str, ...]], _Plan] = {}
        self._cached_names = 0

    def apply(self, station: str, readings: Readings, source: str) -> tuple[str, Readings]:
        """The station and the readings that pass, with names in their normal form.

        Equal channel tuples come back as one object.
        """
        channels, values, units = readings
        plan = self._plans.get((station, channels)) or self._plan(station, channels)
        station, channels, rules, fault = plan
        if rules:
            if fault:
                self._reject("bad_name", source, fault)
            keep = [r is not None and v not in r for r, v in zip(rules, values, strict=True)]
            if not all(keep):
                channels, values = tuple(compress(channels, keep)), tuple(compress(values, keep))
                units = tuple(compress(units, keep))
        readings = channels, values, units
        return station, self._convert(station, *readings) if units else readings

    def in_first_units(self, sample: Sample) -> Sample:
        """Converts a sample that another decoder read, which did not know the earlier units."""
        if not sample.units:
            return sample
        readings = self._convert(sample.station, sample.channels, sample.values, sample.units)
        return sample.replace(channels=readings[0], values=readings[1], units=readings[2])

    def _convert(
        self, station: str, channels: tuple[str, ...], values: tuple[float, ...], units: Units
    ) -> Readings:
        channels, changes, units = self._conversions(station, channels, units)
        return channels, tuple(map(_converted, values, changes)) if changes else values, units

    def _find_conversions(
        self, station: str, channels: tuple[str, ...], units: Units
    ) -> tuple[tuple[str, ...], tuple[Change, ...], Units]:
        """Puts each channel in its first unit, so that 950 W and 1.2 kW are on one scale.

        No changes come back if none is needed. A unit of another quantity is another channel.
        """
        found = []
        for channel, unit in zip(channels, units, strict=True):
            first = unit and self._first_units.first(f"{station}/{channel}", unit)
            change = conversion(unit, first) if unit and first else SAME
            found.append(
                (channel, change, first) if change else (f"{channel} ({unit})", SAME, unit)
            )
        channels, changes, units = zip(*found, strict=True)
        return shared(channels), changes if set(changes) != {SAME} else (), units

    def missing(self, station: str, channels: tuple[str, ...]) -> frozenset[float]:
        """The values that mean "missing" for any of these channels."""
        plan = self._plans.get((station, channels)) or self._plan(station, channels)
        values: frozenset[float] = shared(frozenset().union(*filter(None, plan.rules)))
        return values

    def fault(self, kind: str, name: str) -> str:
        """Why a name cannot be used; empty if it can."""
        limit = self._config.bounds.name_length
        if len(name) > limit:
            return f"{kind} {excerpt(name)} is longer than bounds.name_length ({limit})"
        if not name.strip() or UNSAFE.search(name):
            return f"{kind} {excerpt(name)} is empty or holds control characters"
        return ""

    def _plan(self, station: str, channels: tuple[str, ...]) -> _Plan:
        key = station, channels
        station, channels = (
            sys.intern(normal_name(station)),
            shared(tuple(map(normal_name, channels))),
        )
        if fault := self.fault("station", station):
            return _Plan(station, channels, (None,) * len(channels), fault)
        settings = self._config.settings_for(station)
        rules: list[frozenset[float] | None] = []
        last = {name: place for place, name in enumerate(channels)}
        for place, name in enumerate(channels):
            if problem := self.fault("channel", name):
                fault = problem
                rules.append(None)
            elif (channel := settings.channel(name)).role == "ignore" or last[name] != place:
                rules.append(None)  # as in JSON, the last of two equal names counts
            else:  # a sentinel such as -999.9 may arrive rounded to 32 bits
                rules.append(frozenset((*channel.missing, *array("f", channel.missing))))
        needed = any(rule is None or rule for rule in rules)
        plan = _Plan(station, channels, tuple(rules) if needed else (), fault)
        if not fault:
            self._cached_names += len(channels) + 4  # an entry itself weighs about four names
            if self._cached_names > MAX_CACHED_NAMES:
                self._plans.clear()
                self._cached_names = len(channels)
            self._plans[key] = plan
        return plan


def _converted(value: float, change: Change) -> float:
    if change == SAME:
        return value
    # Rounding to 15 digits makes 1.1 kW exactly 1100 W.
    return float(f"{min(max(value * change[0] + change[1], -1e308), 1e308):.15g}")


def to_readings(numbers: dict[str, float]) -> Readings:
    """Takes quantities apart into plain values and units."""
    values = tuple(numbers.values())
    if Quantity not in map(type, values):
        return tuple(numbers), values, ()
    units = tuple(value.unit if isinstance(value, Quantity) else None for value in values)
    return tuple(numbers), tuple(map(float, values)), units


def combine(parts: Iterable[Iterable[tuple[str, float]]]) -> list[dict[str, float]]:
    """Joins readings of one station and instant. A channel's repeat goes into a further set."""
    sets: list[dict[str, float]] = []
    seen: Counter[str] = Counter()
    for part in parts:
        for channel, value in part:
            if seen[channel] == len(sets):
                sets.append({})
            sets[seen[channel]][channel] = value
            seen[channel] += 1
    return sets
