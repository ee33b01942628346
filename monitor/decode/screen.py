"""The rules that readings pass wherever they come from: names, `missing` and `role: ignore`."""

from array import array
from collections import Counter
from collections.abc import Iterable
from itertools import compress
from typing import NamedTuple

from monitor.config.root import Config
from monitor.decode.values import UNSAFE, Reject, excerpt

MAX_CACHED_NAMES = 500_000

Readings = tuple[tuple[str, ...], tuple[float, ...]]  # channels and their values


class _Plan(NamedTuple):
    channels: tuple[str, ...]
    # For each channel, the values that mean "missing", or None to drop it. Empty if all pass.
    rules: tuple[frozenset[float] | None, ...]
    fault: str


class Screen:
    def __init__(self, config: Config, reject: Reject) -> None:
        self._config = config
        self._reject = reject
        self._plans: dict[tuple[str, tuple[str, ...]], _Plan] = {}
        self._cached_names = 0

    def apply(
        self, station: str, channels: tuple[str, ...], values: tuple[float, ...], source: str
    ) -> Readings:
        """The readings that pass. Equal channel tuples of a station come back as one object."""
        channels, rules, fault = self._plans.get((station, channels)) or self._plan(
            station, channels
        )
        if not rules:
            return channels, values
        if fault:
            self._reject("bad_name", source, fault)
        keep = [rule is not None and v not in rule for rule, v in zip(rules, values, strict=True)]
        if all(keep):
            return channels, values
        return tuple(compress(channels, keep)), tuple(compress(values, keep))

    def fault(self, kind: str, name: str) -> str:
        """Why a name cannot be used; empty if it can."""
        limit = self._config.bounds.name_length
        if len(name) > limit:
            return f"{kind} {excerpt(name)} is longer than bounds.name_length ({limit})"
        if not name.strip() or UNSAFE.search(name):
            return f"{kind} {excerpt(name)} is empty or holds control characters"
        return ""

    def _plan(self, station: str, channels: tuple[str, ...]) -> _Plan:
        if fault := self.fault("station", station):
            return _Plan(channels, (None,) * len(channels), fault)
        settings = self._config.settings_for(station)
        rules: list[frozenset[float] | None] = []
        for name in channels:
            if problem := self.fault("channel", name):
                fault = problem
                rules.append(None)
            elif (channel := settings.channel(name)).role == "ignore":
                rules.append(None)
            else:  # a sentinel such as -999.9 may arrive rounded to 32 bits
                rules.append(frozenset((*channel.missing, *array("f", channel.missing))))
        plan = _Plan(channels, tuple(rules) if any(r is None or r for r in rules) else (), fault)
        if not fault:
            self._cached_names += len(channels) + 4  # an entry itself weighs about four names
            if self._cached_names > MAX_CACHED_NAMES:
                self._plans.clear()
                self._cached_names = len(channels)
            self._plans[station, channels] = plan
        return plan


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
