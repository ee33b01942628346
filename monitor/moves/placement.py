"""Which shard of a new layout takes a station."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from monitor.config.inputs import Input
from monitor.config.root import Config
from monitor.mqtt.filters import disjoint
from monitor.records import UserError


@dataclass
class Placement:
    """Shards go by the names of their config files."""

    shards: Mapping[str, Config]
    assigned: Sequence[tuple[str, str]] = ()  # a pattern of stations, and their shard
    heard: Mapping[str, Collection[str]] = field(default_factory=dict)  # by shard, in a capture

    def candidates(self, station: str, old_filters: Sequence[str]) -> list[str]:
        shards = [name for name, config in self.shards.items() if config.watches(station)]
        for pattern, shard in self.assigned:
            if station == pattern or fnmatchcase(station, pattern):
                return [shard] if shard in shards else []
        if heard := [name for name in shards if station in self.heard.get(name, ())]:
            return heard
        named = {
            name: [i.filter for i in self.shards[name].inputs if _may_name(i, station)]
            for name in shards
        }
        # A backfilled station has come by no topic yet, so any may be its own.
        return [name for name in shards if _overlap(named[name], old_filters or ["#"])]

    def place(self, stations: Mapping[str, Sequence[str]]) -> dict[str, str]:
        """Takes the old filters of each station. Leaves none behind, and guesses at none."""
        homes, together = {}, dict[str, str]()
        for station, filters in stations.items():
            shards = self.candidates(station, filters)
            if not shards:
                raise UserError(
                    f"no new shard would watch {station}. Give every shard's config, and check"
                    " their `shard` and `inputs`. If its topic changes too, use --assign."
                )
            if len(shards) > 1:
                raise UserError(
                    f"{station} could belong to {' or '.join(shards)}. Show its topic with"
                    " --capture, name its shard with --assign, or list it under"
                    " `shard.context_only` where it is only context."
                )
            homes[station], config = shards[0], self.shards[shards[0]]
            name = config.group_of(station) or ""
            group = config.groups.get(name)
            joint = group and (group.peers or group.model.scope != "station")
            if joint and (other := together.setdefault(name, shards[0])) != shards[0]:
                raise UserError(
                    f"the group {name} is scored together, but would be split between {other}"
                    f" and {shards[0]}. Keep it on one shard, or make two groups of it."
                )
        return homes


def _may_name(source: Input, station: str) -> bool:
    if source.format != "sparkplug":
        return source.station in (None, station)
    group, _, rest = station.partition("/")
    return source.match(f"spBv1.0/{group}/{'D' if '/' in rest else 'N'}DATA/{rest}") is not None


def _overlap(some: Sequence[str], others: Sequence[str]) -> bool:
    return any(len(disjoint([one, other])) == 1 for one in some for other in others)
