"""What the decoder remembers, such as Sparkplug's births: by format, an entry for each name.

A change writes only its own entry. Those rows lie over the whole state, which only `reshard` and
format 1 write.
"""

import sqlite3
from collections.abc import Mapping
from typing import Any

import orjson

from monitor.store.sql import get_meta, readable, set_meta


def read(db: sqlite3.Connection) -> dict[str, dict[str, Any]]:
    state: dict[str, dict[str, Any]] = get_meta(db, "decoder") or {}
    rows = db.execute("SELECT key, value FROM meta WHERE key GLOB 'decoder/*' ORDER BY rowid")
    with readable("its decoder"):
        for key, value in rows:
            _, format, name = key.split("/", 2)
            state.setdefault(format, {})[name] = orjson.loads(value)
    return state


def write(db: sqlite3.Connection, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """An entry that is None has been forgotten."""
    for format, entries in changes.items():
        for name, entry in entries.items():
            if entry is None:
                db.execute("DELETE FROM meta WHERE key = ?", [f"decoder/{format}/{name}"])
            else:
                set_meta(db, f"decoder/{format}/{name}", entry)
