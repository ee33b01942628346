"""Helpers that every table's module uses."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import orjson

# Before 3.51.3, SQLite can lose commits when one connection writes while another checkpoints the
# WAL. A checkpoint follows a commit or a close, outside SQLite's own write lock. So this lock is
# held across all three, and the lock file in `state_dir` keeps other processes from writing.
WRITER = threading.RLock()


@contextmanager
def readable(what: str) -> Iterator[None]:
    """Reports a row that cannot be decoded as damage, since SQLite checks only its structure."""
    try:
        yield
    except (ValueError, LookupError, TypeError, msgspec.DecodeError, zlib.error):
        raise sqlite3.DatabaseError(f"{what} cannot be read") from None


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with WRITER, db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def side_transaction(
    path: Path, write: bool, timeout: float, synced: bool = True
) -> Iterator[sqlite3.Connection]:
    """For a thread other than the engine's, on a connection of its own. Raises OSError."""
    uri = f"{path.resolve().as_uri()}?mode={'rw' if write else 'ro'}"
    if write and not WRITER.acquire(timeout=timeout):
        raise OSError("the database is unavailable: it is busy")
    try:
        with closing(sqlite3.connect(uri, timeout=timeout, uri=True)) as db, db:
            db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield db
    except sqlite3.Error as error:
        raise OSError(f"the database is unavailable: {error}") from None
    finally:
        if write:
            WRITER.release()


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
