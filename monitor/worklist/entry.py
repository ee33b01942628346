"""An entry of the work list, and the list's order."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from monitor.records import ActionType, Fault, format_time
from monitor.worklist.impact import EXCESS_FLOW, Impact, per_year

Status = Literal["open", "taken", "put_off", "closed"]
Reason = Literal["alert", "recurring", "peers", "unclosed"]


class Trend(NamedTuple):
    """A channel that moves steadily, and when it would meet its limit if it has one."""

    channel: str
    per_day: float
    limit: float | None
    meets_limit: float | None


class Repair(NamedTuple):
    """What came of the work with which an entry was closed."""

    time: float
    result: Literal["checking", "worked", "failed"]
    saved: Impact | None
    text: str
    by: str
    note: str
    summary: str  # of the entry that was closed


class Handling(NamedTuple):
    """The operator's action that gave an entry its status."""

    action: int  # its id, for undo
    type: ActionType
    by: str
    time: float
    note: str
    until: float | None


@dataclass(frozen=True, slots=True)
class Record:
    """An entry as it stood when it was taken, put off or closed. Its fields are stored by name."""

    summary: str
    since: float
    check: str | None = None
    faults: tuple[Fault, ...] = ()
    alerts: tuple[str, ...] = ()
    impact: Impact | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    station: str
    summary: str
    since: float
    check: str | None = None  # what to look at first, for the trouble in the summary
    reasons: tuple[Reason, ...] = ()
    faults: tuple[Fault, ...] = ()  # likeliest first
    evidence: tuple[str, ...] = ()  # sentences
    alerts: tuple[str, ...] = ()  # ids, newest first
    urgent: bool = False
    critical: bool = False  # by an alert's severity; such an entry is urgent too
    impact: Impact | None = None
    size: float = 0.0  # of the largest deviation, in times what it takes to alert
    trend: Trend | None = None
    status: Status = "open"
    handling: Handling | None = None
    repair: Repair | None = None
    seen: int = 0  # the id of the newest action on the job that this entry reflects

    @property
    def record(self) -> Record:
        return Record(self.summary, self.since, self.check, self.faults, self.alerts, self.impact)

    @property
    def due(self) -> bool:
        """Whether the station needs a visit now."""
        return self.status in ("open", "taken")

    def to_json(self) -> dict[str, Any]:
        return {
            "station": self.station,
            "summary": self.summary,
            "since": format_time(self.since),
            "faults": [fault.name for fault in self.faults],
            "impact": _to_json(self.impact),
            "alerts": list(self.alerts),
            "impact_per_year": _to_json(per_year(self.impact)),
            "check": self.check,
            "status": self.status,
            "urgent": self.urgent,
            "reasons": list(self.reasons),
            "diagnosis": [fault._asdict() for fault in self.faults],
            "evidence": list(self.evidence),
            "trend": _to_json(self.trend),
            "handling": _to_json(self.handling),
            "repair": _to_json(self.repair),
            "seen": self.seen,
        }


def _to_json(record: Impact | Trend | Repair | Handling | None) -> dict[str, Any] | None:
    if record is None:
        return None
    fields = record._asdict()
    for name, value in fields.items():
        if name in ("time", "until", "meets_limit") and value is not None:
            fields[name] = format_time(value)
        elif isinstance(value, Impact):
            fields[name] = value._asdict()
    return fields


def ranked(entries: Iterable[Entry]) -> list[Entry]:
    """Sorts entries: due, then put off, then closed; within each, the most costly first."""

    def rank(entry: Entry) -> tuple[Any, ...]:
        cost = entry.impact if entry.impact and entry.impact.value > 0 else None
        # Costs in different units cannot be compared, so each unit is a section of the list.
        section = (cost is None, cost and cost.unit != EXCESS_FLOW, cost and cost.unit)
        place = (not entry.due, entry.status == "closed", not entry.critical, not entry.urgent)
        return (*place, *section, -cost.value if cost else 0, -entry.size, entry.station)

    return sorted(entries, key=rank)
