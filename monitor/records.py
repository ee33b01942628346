"""Value types that every layer shares. Times are epoch seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

Kind = Literal["anomaly", "limit", "stuck", "silent", "fleet", "monitor"]
Severity = Literal["info", "warning", "error", "critical"]


class UserError(Exception):
    """A mistake that the user can mend. Shown as a message, never as a traceback."""


class Message(NamedTuple):
    """An MQTT message, from the broker or from a capture."""

    topic: str
    payload: bytes
    arrival: float
    retain: bool = False


class Sample(NamedTuple):
    """One station's readings at one instant. Values are finite; a missing one is left out."""

    station: str
    time: float
    channels: tuple[str, ...]
    values: tuple[float, ...]
    own_time: bool = True  # False where `time` is the arrival
    on_change: bool = False  # sent only on change, so silence means "unchanged"
    dead: bool = False  # carries no readings: the station's connection is known to be gone


class Cause(NamedTuple):
    channel: str
    observed: float | None
    expected: float | None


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

    def to_json(self) -> dict[str, Any]:
        return {
            "time": format_time(self.time),
            "status": self.status,
            "id": self.id,
            "kind": self.kind,
            "station": self.station,
            "summary": self.summary,
            "causes": [cause._asdict() for cause in self.causes],
            "severity": self.severity,
            "started": format_time(self.started),
            "channel": self.channel,
            "group": self.group,
            "members": list(self.members),
            "resolution": self.resolution,
            "info": dict(self.info),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Alert":
        converted = {
            "time": datetime.fromisoformat(data["time"]).timestamp(),
            "started": datetime.fromisoformat(data["started"]).timestamp(),
            "causes": tuple(Cause(**cause) for cause in data["causes"]),
            "members": tuple(data["members"]),
        }
        return cls(**{**data, **converted})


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
