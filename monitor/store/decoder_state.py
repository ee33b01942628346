"""What the decoder remembers, such as Sparkplug's births: by format, an entry for each name."""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

import orjson

from monitor.store.sql import Database, readable

TABLE = """CREATE TABLE decoder (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    key BLOB NOT NULL UNIQUE,  -- a hash, since a name can be longer than an index allows
    entry BLOB NOT NULL
)"""


def read(db: Database) -> dict[str, dict[str, Any]]:
    """The entries that changed last come last."""
    state: dict[str, dict[str, Any]] = {}
    for (stored,) in db.execute("SELECT entry FROM decoder ORDER BY seq"):
        with readable("its decoder"):
            format, name, entry = orjson.loads(stored)
        state.setdefault(format, {})[name] = entry
    return state


def write(db: Database, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """An entry that is None has been forgotten."""
    rows = {
        blake2b(f"{format}/{name}".encode(), digest_size=16).digest(): [format, name, entry]
        for format, entries in changes.items()
        for name, entry in entries.items()
    }
    db.executemany("DELETE FROM decoder WHERE key = ?", [[key] for key in rows])
    kept = [(key, orjson.dumps(row)) for key, row in rows.items() if row[2] is not None]
    db.executemany("INSERT INTO decoder (key, entry) VALUES (?, ?)", kept)
