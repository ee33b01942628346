"""Value types that every layer shares. Times are epoch seconds."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from math import inf
from typing import Any, Literal, NamedTuple, Self, TypeVar

from msgspec import Struct, convert, structs

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
TimeUnit = Literal["s", "ms", "us", "ns", "excel"]
Kind = Literal["anomaly", "limit", "stuck", "silent", "fleet", "monitor"]
Severity = Literal["info", "warning", "error", "critical"]
ActionType = Literal[
    "acknowledge", "confirm", "false_alarm", "accept", "silence",
    "pause", "resume", "reset", "rename", "retire", "take", "put_off", "close",
]  # fmt: skip
_Shared = TypeVar("_Shared", bound=Hashable)


class UserError(Exception):
    """A mistake that the user can mend. Shown as a message, never as a traceback."""


class ConflictError(UserError):
    """Someone else has acted since the operator last looked. `action` is that action's id."""

    def __init__(self, message: str, action: int) -> None:
        super().__init__(message)
        self.action = action


class State(Struct, forbid_unknown_fields=True, gc=False):
    """Working state that outlives a restart. Its fields are stored by name."""


class Value(Struct, frozen=True, array_like=True, gc=False):
    """A record of which there is one for every message or step. A named tuple is far slower."""

    def replace(self, **changes: Any) -> Self:
        return structs.replace(self, **changes)


@lru_cache(maxsize=4096)
def shared(value: _Shared) -> _Shared:
    """The first equal value that was seen, so that a fleet holds one copy of it."""
    return value


class Message(Value, frozen=True):
    """An MQTT message, from the broker or from a capture."""

    topic: str
    payload: bytes
    arrival: float
    retain: bool = False


class Sample(Value, frozen=True, omit_defaults=True):
    """One station's readings at one instant. Values are finite; a missing one is left out."""

    station: str
    time: float
    channels: tuple[str, ...]
    values: tuple[float, ...]
    own_time: bool = True  # False where `time` is the arrival
    on_change: bool = False  # sent only on change, so silence means "unchanged"
    dead: bool = False  # carries no readings: the station's connection is known to be gone
    units: tuple[str | None, ...] = ()  # of the channels, where the input states any
    invalid: tuple[str, ...] = ()  # other channels, which the device says have no valid value
    retained: bool = False  # the broker's stored copy, which may be of any age
    stamp: float | None = None  # the device's own time, where it gave way to the arrival
    from_table: bool = False  # a row of a table that was dropped in a folder, or posted
    topic: str = ""  # stated only in a station's first sample since the decoder started


class Score(Value, frozen=True):
    """A scored step. `sequence` numbers the input that closed it."""

    sequence: int
    time: float
    station: str
    score: float
    threshold: float
    firing: bool


class Cause(NamedTuple):
    """A channel behind an alert, as people are told of it."""

    channel: str
    observed: float | None
    expected: float | None
    feature: str = "value"  # what the two numbers measure: a level, a fluctuation...
    unit: str | None = None

    @property
    def deviation(self) -> float:
        """Observed less expected, where a missing one counts as 0."""
        return (self.observed or 0) - (self.expected or 0)


class Deviation(NamedTuple):
    """How far one feature of a channel is from what was expected, in the channel's unit."""

    channel: str
    feature: str
    observed: float
    expected: float
    residual: float  # signed, in units of the feature's healthy scatter


class Line(NamedTuple):
    """A channel's normal as a linear function of others. It stays when the models move on."""

    level: float  # with every other channel at its centre
    terms: tuple[tuple[str, float, float], ...]  # another channel, its centre and its slope
    scatter: float  # of healthy readings about it
    lowest: float  # that it may expect: 0 for a channel that was never negative
    shift: float = 0.0  # how far off a lasting change has settled; 0 until it has lasted


class Finding(NamedTuple):
    """What a rule found. Sentences and likely faults are made from this."""

    rule: str  # anomaly, drift, stuck, limit, silence, no_heat, not_running, short_cycling...
    onset: float
    causes: tuple[Cause, ...] = ()  # strongest first
    size: float = 0.0  # of the strongest cause, in times what it takes to alert
    running: bool | None = None  # the operating state; None if the station has no off state
    evidence: tuple[Deviation, ...] = ()  # of every channel, the normal ones too
    old_normal: Line | None = None  # of the first cause, as it was before

    @property
    def has_lasted(self) -> bool:
        """Whether it is judged against its old normal, as the model has moved on."""
        return bool(self.old_normal and self.old_normal.shift)


class Fault(NamedTuple):
    """A fault that would explain a finding."""

    name: str
    text: str  # "Likely a fouled exchanger: primary return 5.1 K high"
    check: str  # what a technician should look at first


@dataclass(frozen=True, slots=True)
class Alert:
    """An alert at the moment it fired or resolved."""

    id: str
    status: Literal["firing", "resolved"]
    kind: Kind
    severity: Severity
    time: float  # of this change
    started: float  # of the firing change
    summary: str
    station: str | None = None
    channel: str | None = None  # set where a station can have one alert of the kind per channel
    group: str | None = None
    causes: tuple[Cause, ...] = ()
    members: tuple[str, ...] = ()  # the stations behind a `fleet` alert
    resolution: str | None = None  # recovered, relearned, accepted, retired, ...
    info: Mapping[str, str] = field(default_factory=dict)  # the station table's row
    finding: Finding | None = None
    faults: tuple[Fault, ...] = ()  # likeliest first
    groups: tuple[str, ...] = ()  # of the members, where they are not all in one
    returns: int = 0  # how often its condition has ended and come back while it was open
    slot: str = field(default="", compare=False)  # its owner has one firing alert in each slot

    @property
    def onset(self) -> float:
        """When the deviation began."""
        return self.finding.onset if self.finding else self.started

    def to_json(self) -> dict[str, Any]:
        return {
            "time": format_time(self.time),
            "status": self.status,
            "id": self.id,
            "kind": self.kind,
            "station": self.station,
            "summary": self.summary,
            "causes": [cause._asdict() for cause in self.causes],
            "onset": format_time(self.onset),
            "faults": [fault.name for fault in self.faults],
            "diagnosis": [fault._asdict() for fault in self.faults],
            "severity": self.severity,
            "started": format_time(self.started),
            "channel": self.channel,
            "group": self.group,
            "members": list(self.members),
            "groups": list(self.groups),
            "returns": self.returns,
            "resolution": self.resolution,
            "info": dict(self.info),
            "finding": self.finding and _finding_to_json(self.finding),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Alert":
        parts: dict[str, Any] = {name: _parse_time(data[name]) for name in ("time", "started")}
        parts["causes"] = causes = [Cause(**cause) for cause in data["causes"]]
        parts["faults"] = [Fault(**fault) for fault in data.get("diagnosis", ())]
        if found := data.get("finding"):
            evidence = [Deviation(**deviation) for deviation in found["evidence"]]
            facts = found["size"], found["running"], evidence
            parts["finding"] = found["rule"], _parse_time(data["onset"]), causes, *facts
        return convert({**data, **parts}, cls)


@dataclass(frozen=True, slots=True)
class Action:
    """Something that an operator did. While it stands, it acts on [start, end) of our clock."""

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
    pattern: dict[str, float] | None = None  # of a verdict: each cause's deviation
    seen: int | None = None  # the id of the alert's newest action that the operator saw, or 0

    def covers(self, time: float) -> bool:
        return (self.start or -inf) <= time < (self.end or inf)


# A verdict overrules the earlier ones on its alert that say the opposite.
_OVERRULES = {"confirm": ("false_alarm", "accept"), "false_alarm": ("confirm",)}


def standing(history: Sequence[Action]) -> list[Action]:
    """Those of the actions that no later one overrules. `history` is oldest first."""
    kept: list[Action] = []
    overruled: set[tuple[str | None, str]] = set()
    for action in reversed(history):
        if (action.alert, action.type) not in overruled:
            kept.append(action)
        overruled.update((action.alert, type) for type in _OVERRULES.get(action.type, ()))
    return kept[::-1]


def _finding_to_json(finding: Finding) -> dict[str, Any]:
    evidence = [deviation._asdict() for deviation in finding.evidence]
    facts = {"rule": finding.rule, "size": finding.size, "running": finding.running}
    return facts | {"evidence": evidence}


def _parse_time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


class Report(NamedTuple):
    """A report on a period, as it is sent to a receiver."""

    title: str
    text: str  # a few plain lines, the most important first
    html: str  # the whole report, as one file


def format_time(time: float) -> str:
    """UTC RFC 3339, with a fraction only where the time has one."""
    moment = datetime.fromtimestamp(time, UTC).replace(tzinfo=None)
    text = moment.isoformat()
    return (text.removesuffix("000") if moment.microsecond else text) + "Z"


def format_duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size or seconds == size:
            return f"{round(seconds / size, 1 if seconds < 10 * size else 0):g}{unit}"
    return f"{round(seconds, 1):g}s"


def format_times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
