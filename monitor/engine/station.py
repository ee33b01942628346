"""A station and a group as the engine holds them: each is made of parts that own their state."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from zoneinfo import ZoneInfo

from monitor.alerts.owner import Alerts
from monitor.alerts.state import STANDING
from monitor.config.detection import Detection
from monitor.config.groups import Group as GroupSettings
from monitor.engine.training_state import TrainingState
from monitor.model.model import Model
from monitor.records import Value
from monitor.rules.rule import GroupRule, Rule
from monitor.steps.builder import Step
from monitor.steps.stream import Stream

NO_RULES: dict[str, GroupRule] = {}


class LastScore(Value, frozen=True):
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

    def stand_down(self, time: float) -> None:
        self.alerts.close_all(time, "paused")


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
    # A model, a row, and that model's residuals of the steps before it. Only a cache.
    residuals: tuple[Model, int, bytes] | None = None
    due: float = inf  # when, on the listening clock, to look whether it has gone quiet
    group_rules: Mapping[str, GroupRule] = field(init=False)
    peers: Group | None = field(init=False)
    pool: Group | None = field(init=False)  # the group whose shared model may score it
    is_fitted: bool = field(init=False)  # whether it gets a model of its own

    def __post_init__(self) -> None:
        group, scope = self.group, self.settings.model.scope
        self.group_rules = group.rules if group else NO_RULES
        self.peers = group if group and group.settings.peers else None
        self.pool, self.is_fitted = group if scope != "station" else None, scope != "pooled"

    @property
    def step(self) -> float:
        return self.stream.state.steps.size or 1.0

    @property
    def newest(self) -> float:
        """The time of its newest reading."""
        return self.stream.state.steps.newest

    @property
    def now(self) -> float:
        return self.alerts.log.now

    @property
    def listened(self) -> float:
        return self.alerts.log.listened

    @property
    def paused(self) -> bool:
        return self.group is not None and self.group.paused(self.now, self.now)

    def note_absence(self, step: Step, live: bool) -> None:
        """Call as the step closes, so that it is in order with the readings that end an absence."""
        alerts = self.alerts
        if live and not (self.group and self.group.paused(step.start, self.now)):
            for name, rule in self.rules.items():
                alerts.take(name, rule.on_absence(step, self, alerts.open(name)))
        alerts.close_all(step.newest, "retired", lambda _, case: case.channel in step.retired)

    def stand_down(self, time: float, resolution: str) -> None:
        """Closes every alert but those on limits, which hold in any state."""
        if resolution == "paused":  # what still needs mending outlasts a pause
            self.alerts.set_aside_lasting(time)
        kept = STANDING if resolution == "paused" else ""
        self.alerts.close_all(time, resolution, lambda _, c: c.kind != "limit" and c.held != kept)
        self.rules = {n: rule if n == "limit" else type(rule)() for n, rule in self.rules.items()}
        for rule in self.group_rules.values():
            rule.forget(self.name)
        for channel in self.stream.channels.values():
            channel.unheard = 0.0


def name_hash(name: str) -> int:
    """The same in every run, which Python's own hash of text is not."""
    return zlib.crc32(name.encode())
