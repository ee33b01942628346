"""Alerts and reports on their way to receivers: a queue per receiver, in the state database.

`outbox_open` remembers who was told that an alert fires. Its repeats and its resolve go to exactly
those receivers, under the labels it fired with, whatever the config says by then.
"""

import json
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from monitor.records import Alert, Report, format_time
from monitor.store.sql import Database, Store, insert, listed, newest_seq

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
"""


def enqueue(db: Database, receiver_names: Iterable[str], alert: Alert) -> None:
    """Call inside the transaction that stores the alert.

    A resolve ignores `receiver_names`: it goes to those who got the firing.
    """
    rows = db.execute(
        "SELECT receiver, labels, seq FROM outbox_open WHERE alert_id = ?", [alert.id]
    )
    told = {name: (labels, seq) for name, labels, seq in rows}
    if alert.status == "resolved":
        db.execute("DELETE FROM outbox_open WHERE alert_id = ?", [alert.id])
        for name, (labels, seq) in told.items():
            if _waiting(db, name) >= CROWDED and _withdraw(db, name, seq):
                _count(db, name, waiting=-1, dropped=2)
            else:
                _append(db, name, _relabel(alert, labels).to_json())
        return
    info = {**alert.info}
    if alert.time != alert.started:  # Alertmanager knows an alert by its labels, and pages once
        info["fired_again"] = format_time(alert.time)
    fresh = json.dumps({"severity": alert.severity, "group": alert.group, "info": info})
    for name in receiver_names:
        if not _has_room(db, name):
            continue
        labels = told[name][0] if name in told else fresh
        _append(db, name, _relabel(alert, labels).to_json())
        db.execute(
            "INSERT INTO outbox_open VALUES (?, ?, ?, ?, NULL) "
            "ON CONFLICT (alert_id, receiver) DO UPDATE SET seq = NULL",
            [alert.id, name, fresh, newest_seq(db, "outbox")],
        )


def enqueue_report(db: Database, name: str, report: Report) -> None:
    """Call inside the transaction that records the report as made."""
    if _has_room(db, name):
        _append(db, name, {"report": report._asdict()})


def _read(entry: dict[str, Any]) -> Alert | Report:
    return Report(**entry["report"]) if "report" in entry else Alert.from_json(entry)


def _has_room(db: Database, name: str) -> bool:
    """Whether the receiver's queue has room. If not, it counts a drop."""
    db.execute("INSERT INTO outbox_receivers (name) VALUES (?) ON CONFLICT DO NOTHING", [name])
    if full := _waiting(db, name) >= FULL:
        _count(db, name, dropped=1)
    return not full


def _relabel(alert: Alert, labels: str) -> Alert:
    return replace(alert, **json.loads(labels))


def _append(db: Database, name: str, entry: dict[str, Any]) -> None:
    db.execute(insert("outbox", "receiver, queued, alert"), [name, time.time(), json.dumps(entry)])
    _count(db, name, waiting=1)


def _waiting(db: Database, name: str) -> int:
    query = "SELECT waiting FROM outbox_receivers WHERE name = ?"
    return int(db.execute(query, [name]).fetchone()[0])


def _withdraw(db: Database, name: str, seq: int | None) -> int:
    return db.execute(
        "DELETE FROM outbox WHERE seq = ? AND seq >= "
        "(SELECT seq FROM outbox WHERE receiver = ? ORDER BY seq LIMIT 1 OFFSET ?)",
        [seq, name, HEAD],
    ).rowcount


def _count(db: Database, name: str, waiting: int = 0, dropped: int = 0) -> None:
    """Adds to the receiver's counts."""
    query = "UPDATE outbox_receivers SET waiting = waiting + ?, dropped = dropped + ?"
    db.execute(query + " WHERE name = ?", [waiting, dropped, name])


class Outbox:
    """The delivery side, for any thread.

    Any method raises OSError, having changed nothing, while the store is busy or full.
    """

    def __init__(self, store: Store) -> None:
        self._store = store

    @contextmanager
    def _transaction(self, write: bool = False) -> Iterator[Database]:
        try:
            # A power cut may undo a commit that is not synced, which costs only a second delivery.
            with self._store.side_transaction(write, timeout=0.25, synced=False) as db:
                yield db
        except TimeoutError as error:  # delivery shows the text of a plain OSError only
            raise OSError(str(error)) from None

    def waiting(
        self, receiver: str, limit: int, skip: Collection[int]
    ) -> list[tuple[int, Alert | Report]]:
        """The oldest entries with their sequence numbers, leaving out those in `skip`."""
        with self._transaction() as db:
            query = "SELECT seq, alert FROM outbox WHERE receiver = ?"
            query += f" AND seq NOT IN ({listed(skip)}) ORDER BY seq LIMIT ?"
            rows = db.execute(query, [receiver, limit]).fetchall()
        return [(seq, _read(json.loads(text))) for seq, text in rows]

    def overdue(self, receiver: str, now: float, period: float) -> list[tuple[str, float]]:
        """The ids of the firing alerts that it has not heard of for `period`, and when it did."""
        with self._transaction() as db:  # `abs`, as the clock may have been set back
            query = (
                "SELECT alert_id, sent FROM outbox_open WHERE receiver = ? AND abs(? - sent) >= ?"
            )
            return db.execute(query, [receiver, now, period]).fetchall()

    def told(self, receiver: str, alerts: Iterable[Alert]) -> list[Alert]:
        """Those of the alerts whose firing was queued for the receiver and whose resolve was not,
        labelled as they fired."""
        query = "SELECT labels FROM outbox_open WHERE alert_id = ? AND receiver = ?"
        with self._transaction() as db:
            return [
                _relabel(alert, labels)
                for alert in alerts
                for (labels,) in db.execute(query, [alert.id, receiver])
            ]

    def settle(self, receiver: str, done: Iterable[int], sent: Mapping[str, float]) -> None:
        """Removes entries, and records by alert id when firing alerts were sent."""
        with self._transaction(write=True) as db:
            query = f"DELETE FROM outbox WHERE seq IN ({listed(done)})"
            _count(db, receiver, waiting=-db.execute(query).rowcount)
            db.executemany(
                "UPDATE outbox_open SET sent = ? WHERE alert_id = ? AND receiver = ?",
                [(when, key, receiver) for key, when in sent.items()],
            )

    def backlogs(self) -> dict[str, tuple[int, int, float | None]]:
        """By receiver: entries waiting, entries ever dropped, and when the oldest was queued."""
        with self._transaction() as db:
            rows = db.execute(
                "SELECT name, waiting, dropped, "
                "(SELECT queued FROM outbox WHERE receiver = name ORDER BY seq LIMIT 1) "
                "FROM outbox_receivers"
            )
            return {name: (waiting, dropped, oldest) for name, waiting, dropped, oldest in rows}

    def register(self, fingerprints: Mapping[str, str], now: float) -> None:
        """Names the configured receivers. A renamed one keeps its queue; those of the removed
        are kept for a time, then dropped and counted."""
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
                    told = "SELECT alert_id FROM outbox_open WHERE receiver = ?"
                    query = f"DELETE FROM outbox_open WHERE receiver = ? AND alert_id IN ({told})"
                    db.execute(query, [heir, name])
                    for table in ("outbox", "outbox_open"):
                        query = f"UPDATE {table} SET receiver = ? WHERE receiver = ?"
                        db.execute(query, [heir, name])
                    _count(db, heir, waiting, dropped)
                    db.execute("DELETE FROM outbox_receivers WHERE name = ?", [name])
                elif removed is None:
                    query = "UPDATE outbox_receivers SET removed = ? WHERE name = ?"
                    db.execute(query, [now, name])
                elif now - removed > KEEP_SECONDS:
                    db.execute("DELETE FROM outbox_open WHERE receiver = ?", [name])
                    # A part at each call, as the engine's commits wait meanwhile.
                    some = "SELECT seq FROM outbox WHERE receiver = ? LIMIT 1000"
                    gone = db.execute(f"DELETE FROM outbox WHERE seq IN ({some})", [name]).rowcount
                    _count(db, name, waiting=-gone, dropped=gone)
                    # Its drops were long on show.
                    if now - removed > 2 * KEEP_SECONDS and not waiting:
                        db.execute("DELETE FROM outbox_receivers WHERE name = ?", [name])
