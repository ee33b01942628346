"""Which group a station joins, and which shard watches it."""

import re
import zlib
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct


class GroupFinder:
    """A station's group is the one that it is listed under, or the first with a pattern for it."""

    def __init__(self, patterns: Mapping[str, Sequence[str]], listed: Mapping[str, str]) -> None:
        self._listed = listed
        # There may be a thousand groups, so a pattern is found by the text before its wildcards.
        self._by_prefix: dict[str, list[tuple[int, str, str]]] = {}
        for number, (group, globs) in enumerate(patterns.items()):
            for glob in globs:
                prefix = re.split(r"[*?[]", glob)[0]
                self._by_prefix.setdefault(prefix, []).append((number, group, glob))
        self._lengths = {*map(len, self._by_prefix)}

    def __call__(self, station: str) -> str | None:
        if station in self._listed:
            return self._listed[station]
        matches = [
            (number, group)
            for length in self._lengths
            for number, group, glob in self._by_prefix.get(station[:length], ())
            if glob == station or fnmatchcase(station, glob)
        ]
        return min(matches)[1] if matches else None


class Layout(Struct, frozen=True, dict=True):
    """All of a config that decides a station's shard. A cluster stores the one in force."""

    count: int = 1
    whole: tuple[str, ...] = ()  # the groups that are scored together, and so share a shard
    patterns: tuple[tuple[str, tuple[str, ...]], ...] = ()  # of every group, in order
    listed: tuple[tuple[str, str], ...] = ()  # stations, and their group in the station table

    @cached_property
    def _group_of(self) -> GroupFinder:
        return GroupFinder(dict(self.patterns), dict(self.listed))

    def shard_of(self, station: str) -> int:
        group = self._group_of(station) if self.whole else None
        return zlib.crc32((group if group in self.whole else station).encode()) % self.count
