"""A station and a group as the engine holds them: each is made of parts that own their state."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.alerts.owner import Alerts
from monitor.alerts.rule import GroupRule, Rule
from monitor.config.detection import Detection
from monitor.config.groups import Group as GroupSettings
from monitor.engine.training_state import TrainingState
from monitor.steps.stream import Stream

_NO_RULES: dict[str, GroupRule] = {}


class LastScore(NamedTuple):
    score: float
    threshold: float
    closed: float  # when its step closed, on our clock


@dataclass(eq=False, slots=True)
class Group:
    name: str
    settings: GroupSettings
    zone: ZoneInfo
    alerts: Alerts
    rules: dict[str, GroupRule]
    training: TrainingState  # of its pooled model
    members: dict[str, "Station"] = field(default_factory=dict)

    def paused(self, time: float, now: float) -> bool:
        """Whether a reading of this time is out of season, or comes during an operator's pause."""
        season = self.settings.season
        if season is not None and not season.covers(time, self.zone):
            return True
        return bool(self.alerts.state.actions) and self.alerts.under("pause", now)

    def review(self) -> None:
        for rule in self.rules.values():
            rule.review(self.alerts)

    def stand_down(self, time: float) -> None:
        self.alerts.close_all(time, "paused")
        self.review()


@dataclass(eq=False, slots=True)
class Station:
    name: str
    origin: int  # tells it from an earlier station of the same name, and outlives a rename
    settings: Detection
    group: Group | None
    stream: Stream
    alerts: Alerts
    rules: dict[str, Rule]
    training: TrainingState
    last_score: LastScore | None = None
    due: float = inf  # when, on the listening clock, to look whether it has gone quiet

    @property
    def step(self) -> float:
        return self.stream.state.steps.size or 1.0

    @property
    def newest(self) -> float:
        """The time of its newest reading."""
        return self.stream.state.steps.newest

    @property
    def group_rules(self) -> Mapping[str, GroupRule]:
        return self.group.rules if self.group else _NO_RULES

    @property
    def peers(self) -> Group | None:
        return self.group if self.group and self.group.settings.peers else None

    @property
    def pool(self) -> Group | None:
        """The group whose shared model may score it."""
        return self.group if self.settings.model.scope != "station" else None

    def review(self) -> None:
        for rule in self.rules.values():
            rule.review(self)

    def stand_down(self, time: float, resolution: str) -> None:
        """Closes every alert but those on limits, which hold in any state."""
        self.alerts.close_all(time, resolution, but="limit")
        self.rules = {n: rule if n == "limit" else type(rule)() for n, rule in self.rules.items()}
        for rule in self.group_rules.values():
            rule.forget(self.name)
        for channel in self.stream.channels.values():
            channel.unheard = 0.0
