"""Alerts and reports on their way to receivers: a queue per receiver, in the state database.

`outbox_open` remembers who was told that an alert fires. Its repeats and its resolve go to exactly
those receivers, under the labels it fired with, whatever the config says by then.
"""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from monitor.records import Alert, Report, format_time
from monitor.store.sql import side_transaction

# Per receiver. From CROWDED on, an alert that resolves while its firing still waits is dropped
# whole. From FULL on, new alerts are dropped. A resolve is never dropped without its firing.
CROWDED = 10_000
FULL = 50_000
HEAD = 1_000  # so many of the oldest entries may be on the wire, and are never dropped
KEEP_SECONDS = 7 * 86400  # for the queue of a receiver that left the config

SCHEMA = """
CREATE TABLE outbox_receivers (
    name TEXT PRIMARY KEY,
    fingerprint TEXT,
    removed REAL,
    waiting INTEGER NOT NULL DEFAULT 0,
    dropped INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE outbox (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    receiver TEXT NOT NULL,
    queued REAL NOT NULL,
    alert TEXT NOT NULL
);
CREATE INDEX outbox_order ON outbox (receiver, seq);
CREATE TABLE outbox_open (
    alert_id TEXT NOT NULL,
    receiver TEXT NOT NULL,
    labels TEXT NOT NULL,
    seq INTEGER,  -- of the firing entry, while there has been only one
    sent REAL,    -- when the receiver last heard of it
    PRIMARY KEY (alert_id, receiver)
);
CREATE TRIGGER outbox_grows AFTER INSERT ON outbox BEGIN
    UPDATE outbox_receivers SET waiting = waiting + 1 WHERE name = new.receiver;
END;
CREATE TRIGGER outbox_shrinks AFTER DELETE ON outbox BEGIN
    UPDATE outbox_receivers SET waiting = waiting - 1 WHERE name = old.receiver;
END;
"""


def enqueue(connection: sqlite3.Connection, receiver_names: Iterable[str], alert: Alert) -> None:
    """Call inside the transaction that stores the alert.

    A resolve ignores `receiver_names`: it goes to those who got the firing.
    """
    run = connection.execute
    rows = run("SELECT receiver, labels, seq FROM outbox_open WHERE alert_id = ?", [alert.id])
    told = {name: (labels, seq) for name, labels, seq in rows}
    if alert.status == "resolved":
        run("DELETE FROM outbox_open WHERE alert_id = ?", [alert.id])
        for name, (labels, seq) in told.items():
            if _waiting(connection, name) >= CROWDED and _withdraw(connection, name, seq):
                _count_dropped(connection, name, 2)
            else:
                _append(connection, name, _relabel(alert, labels).to_json())
        return
    info = {**alert.info}
    if alert.time != alert.started:  # Alertmanager knows an alert by its labels, and pages once
        info["fired_again"] = format_time(alert.time)
    fresh = json.dumps({"severity": alert.severity, "group": alert.group, "info": info})
    for name in receiver_names:
        if not _has_room(connection, name):
            continue
        labels = told[name][0] if name in told else fresh
        seq = _append(connection, name, _relabel(alert, labels).to_json())
        run(
            "INSERT INTO outbox_open VALUES (?, ?, ?, ?, NULL) "
            "ON CONFLICT (alert_id, receiver) DO UPDATE SET seq = NULL",
            [alert.id, name, fresh, seq],
        )


def enqueue_report(connection: sqlite3.Connection, name: str, report: Report) -> None:
    """Call inside the transaction that records the report as made."""
    if _has_room(connection, name):
        _append(connection, name, {"report": report._asdict()})


def _read(entry: dict[str, Any]) -> Alert | Report:
    return Report(**entry["report"]) if "report" in entry else Alert.from_json(entry)


def _has_room(connection: sqlite3.Connection, name: str) -> bool:
    """Counts a drop if not."""
    connection.execute("INSERT OR IGNORE INTO outbox_receivers (name) VALUES (?)", [name])
    if full := _waiting(connection, name) >= FULL:
        _count_dropped(connection, name, 1)
    return not full


def _relabel(alert: Alert, labels: str) -> Alert:
    return replace(alert, **json.loads(labels))


def _append(connection: sqlite3.Connection, name: str, entry: dict[str, Any]) -> int | None:
    row = [name, time.time(), json.dumps(entry)]
    return connection.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", row).lastrowid


def _waiting(connection: sqlite3.Connection, name: str) -> int:
    query = "SELECT waiting FROM outbox_receivers WHERE name = ?"
    return int(connection.execute(query, [name]).fetchone()[0])


def _withdraw(connection: sqlite3.Connection, name: str, seq: int | None) -> int:
    return connection.execute(
        "DELETE FROM outbox WHERE seq = ? AND seq >= "
        "(SELECT seq FROM outbox WHERE receiver = ? ORDER BY seq LIMIT 1 OFFSET ?)",
        [seq, name, HEAD],
    ).rowcount


def _count_dropped(connection: sqlite3.Connection, name: str, count: int) -> None:
    query = "UPDATE outbox_receivers SET dropped = dropped + ? WHERE name = ?"
    connection.execute(query, [count, name])


class Outbox:
    """The delivery side, for any thread. `monitor.notify.queue.Queue` describes the methods."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def _transaction(self, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        # A power cut may undo a commit that is not synced, which costs only a second delivery.
        return side_transaction(self._path, write, timeout=0.25, synced=False)

    def waiting(
        self, receiver: str, limit: int, skip: Collection[int]
    ) -> list[tuple[int, Alert | Report]]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT seq, alert FROM outbox WHERE receiver = ? "
                "AND seq NOT IN (SELECT value FROM json_each(?)) ORDER BY seq LIMIT ?",
                [receiver, json.dumps([*skip]), limit],
            ).fetchall()
        return [(seq, _read(json.loads(text))) for seq, text in rows]

    def overdue(self, receiver: str, now: float, period: float) -> list[tuple[str, float]]:
        with self._transaction() as db:  # `abs`, as the clock may have been set back
            query = (
                "SELECT alert_id, sent FROM outbox_open WHERE receiver = ? AND abs(? - sent) >= ?"
            )
            return db.execute(query, [receiver, now, period]).fetchall()

    def told(self, receiver: str, alerts: Iterable[Alert]) -> list[Alert]:
        query = "SELECT labels FROM outbox_open WHERE alert_id = ? AND receiver = ?"
        with self._transaction() as db:
            return [
                _relabel(alert, labels)
                for alert in alerts
                for (labels,) in db.execute(query, [alert.id, receiver])
            ]

    def settle(self, receiver: str, done: Iterable[int], sent: Mapping[str, float]) -> None:
        with self._transaction(write=True) as db:
            db.executemany("DELETE FROM outbox WHERE seq = ?", [[seq] for seq in done])
            db.executemany(
                "UPDATE outbox_open SET sent = ? WHERE alert_id = ? AND receiver = ?",
                [(when, key, receiver) for key, when in sent.items()],
            )

    def backlogs(self) -> dict[str, tuple[int, int, float | None]]:
        with self._transaction() as db:
            rows = db.execute(
                "SELECT name, waiting, dropped, "
                "(SELECT queued FROM outbox WHERE receiver = name ORDER BY seq LIMIT 1) "
                "FROM outbox_receivers"
            )
            return {name: (waiting, dropped, oldest) for name, waiting, dropped, oldest in rows}

    def register(self, fingerprints: Mapping[str, str], now: float) -> None:
        heirs = {fingerprint: name for name, fingerprint in fingerprints.items()}
        with self._transaction(write=True) as db:
            db.executemany(
                "INSERT INTO outbox_receivers (name, fingerprint) VALUES (?, ?) ON CONFLICT (name) "
                "DO UPDATE SET fingerprint = excluded.fingerprint, removed = NULL",
                list(fingerprints.items()),
            )
            for name, fingerprint, removed, waiting, dropped in db.execute(
                "SELECT name, fingerprint, removed, waiting, dropped FROM outbox_receivers"
            ).fetchall():
                if name in fingerprints:
                    continue
                if heir := heirs.get(fingerprint):  # the same destination under a new name
                    for table in ("outbox", "outbox_open"):
                        query = f"UPDATE OR REPLACE {table} SET receiver = ? WHERE receiver = ?"
                        db.execute(query, [heir, name])
                    query = "UPDATE outbox_receivers SET waiting = waiting + ? WHERE name = ?"
                    db.execute(query, [waiting, heir])
                    _count_dropped(db, heir, dropped)
                    db.execute("DELETE FROM outbox_receivers WHERE name = ?", [name])
                elif removed is None:
                    query = "UPDATE outbox_receivers SET removed = ? WHERE name = ?"
                    db.execute(query, [now, name])
                elif now - removed > KEEP_SECONDS:
                    db.execute("DELETE FROM outbox_open WHERE receiver = ?", [name])
                    # A part at each call, as the engine's commits wait meanwhile.
                    some = "SELECT seq FROM outbox WHERE receiver = ? LIMIT 1000"
                    gone = db.execute(f"DELETE FROM outbox WHERE seq IN ({some})", [name]).rowcount
                    _count_dropped(db, name, gone)
                    if now - removed > 2 * KEEP_SECONDS and not waiting:  # the count has been seen
                        db.execute("DELETE FROM outbox_receivers WHERE name = ?", [name])
