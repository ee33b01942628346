"""Helpers that every table's module uses."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import orjson


@contextmanager
def readable(what: str) -> Iterator[None]:
    """Reports a row that cannot be decoded as damage, since SQLite checks only its structure."""
    try:
        yield
    except (ValueError, LookupError, TypeError, msgspec.DecodeError, zlib.error):
        raise sqlite3.DatabaseError(f"{what} cannot be read") from None


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def get_meta(db: sqlite3.Connection, key: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
    with readable(f"its {key}"):
        return orjson.loads(row[0]) if row else None


def set_meta(db: sqlite3.Connection, key: str, value: Any) -> None:
    db.execute("REPLACE INTO meta VALUES (?, ?)", [key, orjson.dumps(value)])


def where(tests: dict[str, object]) -> tuple[str, list[object]]:
    """The condition that joins the tests which have a value, and those values."""
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(given) or "1", list(given.values())
