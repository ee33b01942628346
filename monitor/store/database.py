"""Creates, checks and opens the database, and keeps a second writer out."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import orjson

from monitor.records import UserError
from monitor.store import outbox

FILE_NAME = "stationwatch.db"
FORMAT = 1
_APPLICATION_ID = 0x53745761
_CHECKED_WHOLE = 500_000_000  # bytes; in a larger file, history is checked as it is read

SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE journal (seq INTEGER PRIMARY KEY, entry BLOB NOT NULL);
CREATE TABLE stations (name TEXT PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE models (key TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE blocks (
    station TEXT NOT NULL,
    origin INTEGER NOT NULL,
    number INTEGER,  -- NULL for late readings
    first REAL NOT NULL,
    last REAL NOT NULL,
    steps INTEGER NOT NULL,
    channels TEXT NOT NULL,
    exact BLOB NOT NULL,  -- float64 per step: start, then each channel's mean
    rough BLOB NOT NULL,  -- float32 per step: score, threshold, then spread and count per channel
    UNIQUE (origin, number)
);
CREATE INDEX blocks_by_time ON blocks (station, last, first);
CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    station TEXT,
    started REAL NOT NULL,
    resolved REAL,
    alert TEXT NOT NULL
);
CREATE INDEX alerts_by_station ON alerts (station, started);
CREATE INDEX alerts_by_time ON alerts (started);
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    station TEXT,
    alert TEXT,
    action TEXT NOT NULL,
    undone REAL,
    undone_by TEXT
);
CREATE INDEX actions_by_alert ON actions (alert);
{outbox.SCHEMA}
"""


@contextmanager
def open_for_writing(folder: Path) -> Iterator[sqlite3.Connection]:
    path = folder / FILE_NAME
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise UserError(f"state_dir: cannot write to {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{folder} is in use by another Stationwatch. Stop that one first,"
                " or choose another `state_dir`."
            ) from None
        with explained(path):
            if not path.exists():
                _create(path)
            with open_for_reading(folder) as reader:  # so that a bad file is left untouched
                _check_pages(reader, path)
            with closing(sqlite3.connect(path, isolation_level=None, timeout=10)) as db:
                db.execute("PRAGMA journal_mode = WAL")  # a restored backup is not in that mode
                db.execute("PRAGMA synchronous = FULL")  # acknowledged means on disk
                db.execute("PRAGMA journal_size_limit = 67108864")
                yield db


@contextmanager
def open_for_reading(folder: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view, also of a running daemon's database."""
    path = folder / FILE_NAME
    if not path.exists():
        raise UserError(f"{path} does not exist: nothing has been stored in this `state_dir` yet")
    uri = f"{path.resolve().as_uri()}?mode=ro"
    with explained(path), closing(sqlite3.connect(uri, uri=True, isolation_level=None)) as db:
        db.execute("BEGIN")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is not a Stationwatch database")
        if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise UserError(
                f"{path} has format {version}, from a newer Stationwatch; this one reads format"
                f" {FORMAT}. Upgrade, or restore a backup. The file is untouched."
            )
        yield db


@contextmanager
def open_scratch(path: Path) -> Iterator[sqlite3.Connection]:
    """For `replay`, whose history is thrown away."""
    with explained(path):
        _create(path)
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = OFF")
            yield db


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot use {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{path} is damaged ({error}), and was left as it is."
            " Restore a backup, or move it away to start afresh."
        ) from None


@contextmanager
def readable(what: str) -> Iterator[None]:
    """SQLite checks its own structure, and not what a row holds."""
    try:
        yield
    except (ValueError, LookupError, TypeError):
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


def _create(path: Path) -> None:
    """Under another name first, so that a crash leaves no half-made database."""
    draft = path.with_suffix(".new")
    for stale in (draft, *(f"{file}-{end}" for file in (draft, path) for end in ("wal", "shm"))):
        Path(str(stale)).unlink(missing_ok=True)
    draft.touch(0o600)  # SQLite gives its other files the same mode
    with closing(sqlite3.connect(draft)) as db:
        db.executescript("PRAGMA synchronous = OFF;" + SCHEMA + "PRAGMA synchronous = FULL;")
    draft.rename(path)


def _check_pages(db: sqlite3.Connection, path: Path) -> None:
    whole = path.stat().st_size < _CHECKED_WHOLE
    for scope in ["1"] if whole else ["meta", "journal", "stations", "alerts", "outbox"]:
        if (verdict := db.execute(f"PRAGMA quick_check({scope})").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
