"""The record of what operators did."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from monitor.records import Action, ActionType
from monitor.store.sql import readable, where

_TYPE = "json_extract(action, '$.type')"
_WORK_KEPT = 366 * 86400.0  # the work list's own actions, since a repair is judged by the winter


@dataclass(frozen=True, slots=True)
class Entry:
    action: Action
    undone: float | None
    undone_by: str | None
    job: str | None = None  # the work-list entry as it stood, in JSON


def add(db: sqlite3.Connection, action: Action, job: str | None = None) -> None:
    row = [action.id, action.time, action.station, action.alert, json.dumps(asdict(action))]
    db.execute("INSERT INTO actions VALUES (?, ?, ?, ?, ?, NULL, NULL, ?)", [*row, job])


def mark_undone(db: sqlite3.Connection, id: int, time: float, by: str) -> None:
    db.execute("UPDATE actions SET undone = ?, undone_by = ? WHERE id = ?", [time, by, id])


def find_actions(
    db: sqlite3.Connection,
    id: int | None = None,
    station: str | None = None,
    alert: str | None = None,
    group: str | None = None,
    types: Sequence[ActionType] | None = None,
    since: float | None = None,
    until: float | None = None,
    stands_at: float | None = None,
    limit: int = -1,
    offset: int = 0,
) -> list[Entry]:
    """Newest first, each under its station's present name."""
    condition, values = where(
        {
            "id = ?": id,
            "station = ?": station,
            "alert = ?": alert,
            "json_extract(action, '$.group') = ?": group,
            f"{_TYPE} IN (SELECT value FROM json_each(?))": types and json.dumps([*types]),
            "time >= ?": since,
            "time < ?": until,
            "undone IS NULL AND json_extract(action, '$.end') > ?": stands_at,
        }
    )
    query = f"SELECT station, action, undone, undone_by, job FROM actions WHERE {condition}"
    rows = db.execute(query + " ORDER BY id DESC LIMIT ? OFFSET ?", [*values, limit, offset])
    with readable("an action"):
        return [Entry(_parse(text, name), *rest) for name, text, *rest in rows]


def taken(db: sqlite3.Connection, alert: str | None = None) -> set[str]:
    """The ids of the alerts that someone has acknowledged or confirmed: that one, or all firing."""
    query = "SELECT actions.alert FROM alerts JOIN actions ON alerts.id = actions.alert"
    query += f" WHERE undone IS NULL AND {_TYPE} IN ('acknowledge', 'confirm') AND "
    query += f"NOT ({_TYPE} = 'confirm' AND EXISTS (SELECT 1 FROM actions AS later"
    query += " WHERE later.alert = actions.alert AND later.id > actions.id"
    query += f" AND undone IS NULL AND {_TYPE} = 'false_alarm')) AND "  # which overrules it
    query += "alerts.id = ?" if alert else "resolved IS NULL"
    return {id for (id,) in db.execute(query, [alert] if alert else [])}


def rename(db: sqlite3.Connection, old: str, new: str) -> None:
    db.execute("UPDATE actions SET station = ? WHERE station = ?", [new, old])


def prune(db: sqlite3.Connection, before: float) -> None:
    """Keeps pauses, unclosed jobs, and whatever belongs to an alert that is kept."""
    db.execute(
        f"DELETE FROM actions WHERE time < ?1 AND {_TYPE} != 'pause'"
        f" AND ({_TYPE} NOT IN ('take', 'put_off', 'close', 'retire') OR time < ?1 - ?2)"
        f" AND ({_TYPE} != 'take' OR EXISTS (SELECT 1 FROM actions AS later"
        "   WHERE later.station = actions.station AND later.id > actions.id AND undone IS NULL"
        f"  AND {_TYPE} IN ('close', 'retire')))"
        " AND (alert IS NULL OR alert NOT IN (SELECT id FROM alerts))",
        [before, _WORK_KEPT],
    )


def _parse(text: str, station: str | None) -> Action:
    action = Action(**json.loads(text))
    return action if action.type == "rename" else replace(action, station=station)
