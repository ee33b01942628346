"""A station and a group as the engine holds them: each is made of parts that own their state."""

import zlib
from dataclasses import dataclass, field, replace
from math import inf
from zoneinfo import ZoneInfo

from monitor.alerts.owner import MAX_ACTIONS, Alerts
from monitor.alerts.state import STANDING
from monitor.config.detection import Detection
from monitor.config.groups import Group as GroupSettings
from monitor.config.groups import Season
from monitor.engine.training_state import TrainingState
from monitor.model.model import Model
from monitor.records import Action, Value
from monitor.rules.rule import GroupRule, Rule
from monitor.series import Series, concatenate
from monitor.steps.builder import Step
from monitor.steps.rows import RecentRows
from monitor.steps.stream import Stream

NO_RULES: dict[str, GroupRule] = {}


class LastScore(Value, frozen=True):
    score: float
    threshold: float
    closed: float  # when its step closed, on our clock


class Pauses(Value, frozen=True):
    """When a group is not judged."""

    season: Season | None
    zone: ZoneInfo
    commands: tuple[Action, ...]

    def by_command(self, now: float) -> bool:
        return any(pause.covers(now) for pause in self.commands)

    def cover(self, time: float, now: float) -> bool:
        """Whether a reading of this time is out of season, or comes during an operator's pause."""
        return bool(self.season and not self.season.covers(time, self.zone)) or self.by_command(now)


@dataclass(eq=False, slots=True)
class Group:
    name: str
    settings: GroupSettings
    zone: ZoneInfo
    alerts: Alerts
    rules: dict[str, GroupRule]
    training: TrainingState  # of its pooled model
    members: dict[str, "Station"] = field(default_factory=dict)
    pauses: Pauses | None = field(init=False)  # None if it has neither a season nor a pause

    def __post_init__(self) -> None:
        self.set_pauses(self.alerts.state.actions)

    def set_pauses(self, commands: list[Action]) -> None:
        season, self.alerts.state.actions = self.settings.season, commands[-MAX_ACTIONS:]
        self.pauses = Pauses(season, self.zone, (*commands,)) if season or commands else None

    def stand_down(self, time: float) -> None:
        self.alerts.close_all(time, "paused")

    def forget(self, station: str) -> None:
        for rule in self.rules.values():
            rule.forget(station)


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
    rows: RecentRows = field(init=False)
    peers: Group | None = field(init=False)
    pool: Group | None = field(init=False)  # the group whose shared model may score it
    is_fitted: bool = field(init=False)  # whether it gets a model of its own

    def __post_init__(self) -> None:
        group, scope = self.group, self.settings.model.scope
        self.rows = self.stream.rows
        self.peers = group if group and group.settings.peers else None
        self.pool, self.is_fitted = group if scope != "station" else None, scope != "pooled"

    @property
    def step(self) -> float:
        return self.stream.step or 1.0

    @property
    def newest(self) -> float:
        """The time of its newest reading."""
        return self.stream.newest

    @property
    def now(self) -> float:
        return self.alerts.log.now

    @property
    def listened(self) -> float:
        return self.alerts.log.listened

    @property
    def paused(self) -> bool:
        return self.is_paused(self.now)

    def is_paused(self, time: float) -> bool:
        """Whether a reading of this time, which comes now, is left unjudged."""
        pauses = self.group.pauses if self.group else None
        return pauses is not None and pauses.cover(time, self.now)

    def stand_in(self, late: Series, look_back: int) -> "Station":
        """A copy whose next steps are these late ones. It has its own rules and alerts."""
        # More rows may be held, but that depends on when the last checkpoint was.
        held = self.rows.series(self.rows.judged - look_back, self.rows.judged)
        steps = concatenate([held[held.start < late.start[0]], late])
        rules = {name: type(rule)() for name, rule in self.rules.items() if rule.judges_backlog}
        past = replace(self, alerts=self.alerts.of_the_past(), rules=rules, residuals=None)
        past.peers, past.rows = None, RecentRows(steps.channels, steps.table.tobytes(), len(steps))
        past.rows.judged -= len(late)
        return past

    def note_absence(self, step: Step, live: bool) -> None:
        """Call as the step closes, so that it is in order with the readings that end an absence."""
        alerts = self.alerts
        if live and not self.is_paused(step.start):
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
        if self.group:
            self.group.forget(self.name)
        for channel in self.stream.channels.values():
            channel.unheard = 0.0


def name_hash(name: str) -> int:
    """The same in every run, which Python's own hash of text is not."""
    return zlib.crc32(name.encode())
