"""What ties a database to a session at the broker. Only one daemon may ever hold it."""

import uuid
from typing import Any

from monitor.store.migrations import format_of
from monitor.store.sql import Database, get_meta, set_meta
from monitor.store.sqlite import Sqlite

_KEYS = ("client_id", "client_id_in_use", "filters", "broker_dropped")


def own_client_id(db: Database) -> str:
    """The id that this database has been given, or else a new one."""
    return get_meta(db, "client_id") or f"stationwatch-{uuid.uuid4().hex[:10]}"


def note_ids(db: Database, own: str, in_use: str) -> None:
    """Stores the database's own client id and the one in use, which the config may override."""
    set_meta(db, "client_id", own)
    set_meta(db, "client_id_in_use", in_use)


def detach(db: Sqlite) -> dict[str, Any]:
    """Removes the session, so that a daemon on this database opens a new one. Returns it."""
    session = {key: value for key in _KEYS if (value := get_meta(db, key)) is not None}
    db.executemany("DELETE FROM meta WHERE key = ?", [[key] for key in _KEYS])
    if format_of(db) > 1:
        db.execute("DELETE FROM receipts")
    return session


def attach(db: Sqlite, session: dict[str, Any]) -> None:
    for key, value in session.items():
        set_meta(db, key, value)
