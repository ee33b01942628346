"""The record of what operators did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import json

from monitor.records import Action, ActionType
from monitor.store.sql import (
    NO_LIMIT,
    Database,
    insert,
    readable,
    where,
)

# Work-list actions are kept a year beyond the retention, as a repair is judged over a winter.
_WORK_KEPT = 366 * 86400.0
_FOR_GOOD = 1e18  # the end of a verdict that holds alerts back until it is undone


@dataclass(frozen=True, slots=True)
class Entry:
    action: Action
    undone: float | None
    undone_by: str | None
    job: str | None = None  # the work-list entry as it stood, in JSON


def add(db: Database, action: Action, job: str | None = None) -> None:
    row = [action.id, action.time, action.station, action.alert, json.encode(action).decode()]
    query = insert("actions", "id, time, station, alert, action, job, type, group_name, until")
    until = action.end or (_FOR_GOOD if action.pattern else None)
    db.execute(query, [*row, job, action.type, action.group, until])


def mark_undone(db: Database, id: int, time: float, by: str) -> None:
    db.execute("UPDATE actions SET undone = ?, undone_by = ? WHERE id = ?", [time, by, id])


def find_actions(
    db: Database,
    id: int | None = None,
    station: str | None = None,
    alert: str | None = None,
    group: str | None = None,
    types: Sequence[ActionType] | None = None,
    since: float | None = None,
    until: float | None = None,
    stands_at: float | None = None,
    limit: int = NO_LIMIT,
    offset: int = 0,
) -> list[Entry]:
    """Newest first, each under its station's present name."""
    condition, values = where(
        {
            "id = ?": id,
            "station = ?": station,
            "alert = ?": alert,
            "group_name = ?": group,
            f"type IN ({', '.join('?' * len(types or ()))})": [*types] if types else None,
            "time >= ?": since,
            "time < ?": until,
            "undone IS NULL AND until > ?": stands_at,
        }
    )
    query = f"SELECT station, action, undone, undone_by, job FROM actions WHERE {condition}"
    rows = db.execute(query + " ORDER BY id DESC LIMIT ? OFFSET ?", [*values, limit, offset])
    with readable("an action"):
        return [Entry(_parse(text, name), *rest) for name, text, *rest in rows]


def taken(db: Database, alert: str | None = None) -> set[str]:
    """The ids of the alerts that someone has acknowledged or confirmed: that one, or all firing."""
    query = "SELECT actions.alert FROM alerts JOIN actions ON alerts.id = actions.alert"
    query += " WHERE undone IS NULL AND type IN ('acknowledge', 'confirm') AND "
    query += "NOT (type = 'confirm' AND EXISTS (SELECT 1 FROM actions AS later"
    query += " WHERE later.alert = actions.alert AND later.id > actions.id"
    query += " AND undone IS NULL AND type = 'false_alarm')) AND "  # which overrules it
    query += "alerts.id = ?" if alert else "resolved IS NULL"
    return {id for (id,) in db.execute(query, [alert] if alert else [])}


def rename(db: Database, old: str, new: str) -> None:
    db.execute("UPDATE actions SET station = ? WHERE station = ?", [new, old])


def prune(db: Database, before: float) -> None:
    """Keeps pauses, lasting verdicts, unclosed jobs, and what belongs to an alert that is kept."""
    db.execute(
        "DELETE FROM actions WHERE time < ?1 AND type != 'pause'"
        " AND (type NOT IN ('take', 'put_off', 'close', 'retire') OR time < ?2)"
        " AND (type != 'take' OR EXISTS (SELECT 1 FROM actions AS later"
        "   WHERE later.station = actions.station AND later.id > actions.id AND undone IS NULL"
        "  AND type IN ('close', 'retire')))"
        " AND (until IS NULL OR until < ?1 OR undone IS NOT NULL)"
        " AND (alert IS NULL OR alert NOT IN (SELECT id FROM alerts))",
        [before, before - _WORK_KEPT],
    )


def _parse(text: str, station: str | None) -> Action:
    action = json.decode(text, type=Action)
    return action if action.type == "rename" else replace(action, station=station)
