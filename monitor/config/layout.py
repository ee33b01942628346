"""Which group a station joins, and which shard watches it."""

import re
import zlib
from collections.abc import Callable, Mapping, Sequence
from fnmatch import translate
from functools import cached_property

from msgspec import Struct


def group_finder(
    patterns: Mapping[str, Sequence[str]], listed: Mapping[str, str]
) -> Callable[[str], str | None]:
    """A station's group is the one that it is listed under, or the first with a pattern for it."""
    # One expression for all groups, as there may be hundreds. A name also matches itself.
    names, either = list(patterns), []
    for number, globs in enumerate(patterns.values()):
        members = "|".join(rf"{re.escape(glob)}\Z|{translate(glob)}" for glob in globs)
        either.append(f"(?:{members or '(?!)'})(?P<g{number}>)")
    expression = re.compile("|".join(either))

    def group_of(station: str) -> str | None:
        if station in listed:
            return listed[station]
        match = expression.match(station)
        return names[int(match.lastgroup[1:])] if match and match.lastgroup else None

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
