"""Which group a station joins, and which shard watches it."""

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import Struct


def group_finder(
    patterns: Mapping[str, Sequence[str]], listed: Mapping[str, str]
) -> Callable[[str], str | None]:
    """A station's group is the one that it is listed under, or the first with a pattern for it."""
    # There may be a thousand groups, so a pattern is found by the text before its first wildcard.
    by_prefix: dict[str, list[tuple[int, str, str]]] = {}
    for number, (group, globs) in enumerate(patterns.items()):
        for glob in globs:
            by_prefix.setdefault(re.split(r"[*?[]", glob)[0], []).append((number, group, glob))
    lengths = {*map(len, by_prefix)}

    def group_of(station: str) -> str | None:
        if station in listed:
            return listed[station]
        matches = [
            (number, group)
            for length in lengths
            for number, group, glob in by_prefix.get(station[:length], ())
            if glob == station or fnmatchcase(station, glob)
        ]
        return min(matches)[1] if matches else None

    return group_of


class Layout(Struct, frozen=True, dict=True):
    """All of a config that decides a station's shard. A cluster stores the one in force."""

    count: int = 1
    whole: tuple[str, ...] = ()  # the groups that are scored together, and so share a shard
    patterns: tuple[tuple[str, tuple[str, ...]], ...] = ()  # of every group, in order
    listed: tuple[tuple[str, str], ...] = ()  # stations, and their group in the station table

    @cached_property
    def _group_of(self) -> Callable[[str], str | None]:
        return group_finder(dict(self.patterns), dict(self.listed))

    def shard_of(self, station: str) -> int:
        group = self._group_of(station) if self.whole else None
        return zlib.crc32((group if group in self.whole else station).encode()) % self.count
