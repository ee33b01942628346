"""The record of alerts."""

import json
from dataclasses import replace

from monitor.records import Alert, Kind
from monitor.store.sql import (
    NO_LIMIT,
    Database,
    readable,
    where,
)


def record(db: Database, alert: Alert) -> bool:
    """Stores a change. Returns False if it was stored already."""
    text = json.dumps(alert.to_json())
    if alert.status == "resolved":
        query = "UPDATE alerts SET resolved = ?, alert = ? WHERE id = ? AND resolved IS NULL"
        return db.execute(query, [alert.time, text, alert.id]).rowcount > 0
    query = (
        "INSERT INTO alerts VALUES (?, ?, ?, NULL, ?, ?, ?) ON CONFLICT (id)"
        " DO UPDATE SET resolved = NULL, alert = excluded.alert WHERE alerts.resolved IS NOT NULL"
    )
    row = [alert.id, alert.station, alert.started, text, alert.slot, alert.kind]
    return db.execute(query, row).rowcount > 0


def find_alerts(
    db: Database,
    id: str | None = None,
    station: str | None = None,
    firing: bool | None = None,
    kind: Kind | None = None,
    since: float | None = None,
    until: float | None = None,
    limit: int = NO_LIMIT,
    offset: int = 0,
    by_end: bool = False,
) -> list[Alert]:
    """Newest first by start or `by_end`, each as it last stood, under its station's present name.

    `since` and `until` select those that were firing at some time in [since, until).
    """
    condition, values = where(
        {
            "id = ?": id,
            "station = ?": station,
            "resolved IS NULL AND ?" if firing else "(resolved IS NULL) = ?": firing,
            "kind = ?": kind,
            "coalesce(resolved >= ?, TRUE)": since,
            "started < ?": until,
        }
    )
    order = "resolved" if by_end else "started"
    query = f"SELECT station, alert, slot FROM alerts WHERE {condition} ORDER BY {order} DESC, id"
    rows = db.execute(query + " LIMIT ? OFFSET ?", [*values, limit, offset])
    return [replace(_parse(text, slot), station=name) for name, text, slot in rows]


def as_told(db: Database) -> list[tuple[str | None, Alert]]:
    """The firing alerts as they were sent, each with its station's present name."""
    query = "SELECT station, alert, slot FROM alerts WHERE resolved IS NULL ORDER BY started, id"
    return [(name, _parse(text, slot)) for name, text, slot in db.execute(query)]


def exists(db: Database, id: str) -> bool:
    return bool(db.execute("SELECT 1 FROM alerts WHERE id = ?", [id]).fetchone())


def rename(db: Database, old: str, new: str) -> None:
    db.execute("UPDATE alerts SET station = ? WHERE station = ?", [new, old])


def prune(db: Database, before: float) -> None:
    db.execute("DELETE FROM alerts WHERE resolved < ?", [before])


def _parse(text: str, slot: str) -> Alert:
    with readable("an alert"):
        return replace(Alert.from_json(json.loads(text)), slot=slot)
