"""All that the engine remembers, apart from steps and models: plain records, stored as JSON.

These are a stored format. A new field needs a default; any other change needs a migration.
"""

from dataclasses import dataclass, field
from math import inf, nan
from typing import Literal, NamedTuple

from monitor.alerts.lifecycle import Lifecycle
from monitor.engine.meter import Meter
from monitor.engine.rhythm import Rhythm
from monitor.engine.training import Source
from monitor.records import Alert, Sample

ActionType = Literal[
    "acknowledge", "confirm", "false_alarm", "accept", "silence",
    "pause", "resume", "reset", "rename", "retire",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Action:
    """Something that an operator did. While it stands, it acts on [start, end) of reading time."""

    type: ActionType
    by: str
    time: float
    id: int = 0
    note: str = ""
    station: str | None = None
    group: str | None = None
    alert: str | None = None
    channel: str | None = None  # of a reset, or of a verdict on a stuck channel
    new_name: str | None = None
    start: float | None = None
    end: float | None = None
    pattern: dict[str, float] | None = None  # of a verdict on an anomaly: each cause's deviation

    def covers(self, time: float) -> bool:
        return (self.start or -inf) <= time < (self.end or inf)


@dataclass(slots=True)
class Episode:
    """A stretch of trouble or of rest, which stays out of training."""

    start: float
    end: float = inf
    channel: str | None = None  # None: every channel
    cause: str = "anomaly"  # an alert's kind, pause, reset, undo or relearned
    alert: str | None = None


@dataclass(slots=True)
class Track:
    """One channel."""

    value: float = nan  # the newest reading
    time: float = -inf
    held: float = nan  # the newest reading in a closed step, and that step's start
    held_since: float = -inf
    unheard: float = 0.0  # for how long the station has reported without it
    rhythm: Rhythm = field(default_factory=Rhythm)
    on_change: bool = False
    meter: Meter | None = None
    limit: Lifecycle | None = None
    still_at: float = nan
    still_steps: int = 0
    still_since: float = 0.0


@dataclass(slots=True)
class OpenStep:
    start: float
    newest: float = -inf
    instants: int = 0
    # Per channel: count, first value, sum and sum of squares of the offsets from it, newest value.
    cells: dict[str, list[float]] = field(default_factory=dict)
    borrowed: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True)
class Order:
    """A fit that was asked for. Its model takes effect at a fixed step, however long it takes."""

    key: str
    effective: float
    sources: tuple[Source, ...]
    step: float
    shared_creep: dict[str, float] | None = None


@dataclass(slots=True)
class Learner:
    """The refit schedule of a station's model, or of a group's."""

    time: float = -inf  # of the newest step counted
    steps: int = 0  # towards the warm-up, and then towards the next fit
    seconds: float = 0.0
    model: str | None = None
    since: float | None = None  # when that model took effect
    order: Order | None = None
    ordered: float = -inf  # the step at which a fit was last asked for
    urgent: bool = False
    failure: str | None = None
    recipe: int = 0  # a checksum of the settings that were last fitted
    levels: list[float] = field(default_factory=list)  # recent healthy scores, for drift detection


class Standing(NamedTuple):
    """A station's score over its model's threshold, as peers compare it."""

    start: float
    elapsed: float
    ratio: float
    rest: float  # without the channel that the peers blame
    leading: str | None


class Level(NamedTuple):
    """A group's standings before a step: the middle two ratios, and the median rest."""

    start: float
    lower: float = 0.0
    upper: float = 0.0
    rest: float = 0.0
    blamed: str | None = None


@dataclass(slots=True)
class StationState:
    origin: int  # tells its history from that of an earlier station of the same name
    step: float | None = None
    early: list[Sample] = field(default_factory=list)  # until `step: auto` is settled
    tracks: dict[str, Track] = field(default_factory=dict)
    open: list[OpenStep] = field(default_factory=list)
    closed: float = -inf  # the start of the newest closed step
    rows: int = 0  # steps closed so far
    judged: int = 0  # and scored, or passed over
    spacing: Rhythm = field(default_factory=Rhythm)
    newest: float = -inf
    backfilled: float = -inf

    seen: float = 0.0  # arrival time of the newest message
    heard: float = 0.0  # the same, on the listening clock
    arrivals: Rhythm = field(default_factory=Rhythm)
    live: bool = False  # has sent anything, as against having been backfilled
    dead: bool = False

    learner: Learner = field(default_factory=Learner)
    anomaly: Lifecycle = field(default_factory=Lifecycle)
    mode: int | None = None  # the operating mode in which that anomaly began to fire
    score: float | None = None
    threshold: float | None = None
    latest: Standing | None = None
    published: Standing | None = None  # the same, as its peers may see it
    allowance: float = 1.0  # by which its peers raise its threshold
    blamed: str | None = None  # the channel that has moved among its peers
    rest_allowance: float = 1.0  # for its score without that channel
    alerts: dict[str, Alert] = field(default_factory=dict)
    episodes: list[Episode] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)


@dataclass(slots=True)
class GroupState:
    learner: Learner = field(default_factory=Learner)
    change: Lifecycle = field(default_factory=Lifecycle)
    time: float = -inf
    changed: float = -inf  # the newest step of a shared change that has lasted, and is to be learnt
    levels: list[Level] = field(default_factory=list)
    alerts: dict[str, Alert] = field(default_factory=dict)
    actions: list[Action] = field(default_factory=list)


@dataclass(slots=True)
class Feed:
    """The recent readings of a channel that other stations take as context."""

    readings: list[tuple[float, float]] = field(default_factory=list)
    rhythm: Rhythm = field(default_factory=Rhythm)


class Work(NamedTuple):
    """A closed step that waits to be judged or, with no `row`, word that a step has opened."""

    sequence: int
    station: str
    start: float
    row: int | None = None
    newest: float = 0.0
    elapsed: float = 0.0
    instants: int = 1


@dataclass(slots=True)
class FleetState:
    sequence: int = 0  # counts inputs, so that results can be put in their order
    clock: float = 0.0  # seconds spent listening; it stands still while we could not have heard
    now: float = 0.0
    groups: dict[str, GroupState] = field(default_factory=dict)
    feeds: dict[str, Feed] = field(default_factory=dict)
    alerts: dict[str, Alert] = field(default_factory=dict)
    waiting: list[Work] = field(default_factory=list)  # filled only for storing
    recent: set[int] = field(default_factory=set)  # hashes of messages, to tell a redelivery
    earlier: set[int] = field(default_factory=set)
