"""The record of alerts, and of what operators did."""

import json
import sqlite3
from dataclasses import asdict, dataclass, replace

from monitor.engine.state import Action
from monitor.records import Alert
from monitor.store.database import readable


@dataclass(frozen=True, slots=True)
class Entry:
    action: Action
    undone: float | None
    undone_by: str | None


def record(db: sqlite3.Connection, alert: Alert) -> bool:
    """False if it is on record already, as happens when a journal is gone through again."""
    text = json.dumps(alert.to_json())
    if alert.status == "firing":
        query = "INSERT OR IGNORE INTO alerts VALUES (?, ?, ?, NULL, ?)"
        return db.execute(query, [alert.id, alert.station, alert.started, text]).rowcount > 0
    query = "UPDATE alerts SET resolved = ?, alert = ? WHERE id = ? AND resolved IS NULL"
    return db.execute(query, [alert.time, text, alert.id]).rowcount > 0


def find_alerts(
    db: sqlite3.Connection,
    id: str | None = None,
    station: str | None = None,
    firing: bool | None = None,
    limit: int = -1,
    renamed: bool = True,
) -> list[Alert]:
    """Newest first, each as it last stood; `renamed` gives it its station's present name."""
    tests: dict[str, object] = {
        "id = ?": id,
        "station = ?": station,
        "(resolved IS NULL) = ?": firing,
    }
    where, values = _where(tests)
    query = f"SELECT station, alert FROM alerts WHERE {where} ORDER BY started DESC LIMIT ?"
    rows = db.execute(query, [*values, limit])
    with readable("an alert"):
        alerts = [(name, Alert.from_json(json.loads(text))) for name, text in rows]
    return [replace(alert, station=name) if renamed else alert for name, alert in alerts]


def next_action_id(db: sqlite3.Connection) -> int:
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'actions'").fetchone()
    return int(row[0]) + 1 if row else 1


def add_action(db: sqlite3.Connection, action: Action) -> None:
    row = [action.id, action.time, action.station, action.alert, json.dumps(asdict(action))]
    db.execute("INSERT INTO actions VALUES (?, ?, ?, ?, ?, NULL, NULL)", row)


def mark_undone(db: sqlite3.Connection, id: int, time: float, by: str) -> None:
    db.execute("UPDATE actions SET undone = ?, undone_by = ? WHERE id = ?", [time, by, id])


def find_actions(
    db: sqlite3.Connection,
    id: int | None = None,
    station: str | None = None,
    alert: str | None = None,
    limit: int = -1,
) -> list[Entry]:
    """Newest first."""
    where, values = _where({"id = ?": id, "station = ?": station, "alert = ?": alert})
    query = f"SELECT action, undone, undone_by FROM actions WHERE {where} ORDER BY id DESC LIMIT ?"
    rows = db.execute(query, [*values, limit])
    with readable("an action"):
        return [Entry(Action(**json.loads(text)), *undone) for text, *undone in rows]


def acknowledged(db: sqlite3.Connection) -> set[str]:
    """The firing alerts that someone has taken on."""
    rows = db.execute(
        "SELECT actions.alert FROM actions JOIN alerts ON alerts.id = actions.alert"
        " WHERE resolved IS NULL AND undone IS NULL"
    )
    return {alert for (alert,) in rows}


def prune(db: sqlite3.Connection, before: float) -> None:
    db.execute("DELETE FROM alerts WHERE resolved < ?", [before])
    db.execute(
        "DELETE FROM actions WHERE time < ? AND json_extract(action, '$.type') != 'pause'"
        " AND (alert IS NULL OR alert NOT IN (SELECT id FROM alerts))",
        [before],
    )


def _where(tests: dict[str, object]) -> tuple[str, list[object]]:
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(given) or "1", list(given.values())
