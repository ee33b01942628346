"""What the tables' modules need of a database, and helpers that they all use.

Their SQL is the part that SQLite and PostgreSQL share, with SQLite's `?` for a value.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import msgspec
import orjson

NO_LIMIT = 2**62

Damaged = sqlite3.DatabaseError  # for either kind of database


class Unreachable(TimeoutError):
    """A cluster's database is out of reach, or a shard is not where it was looked for.

    A commit may or may not have happened, so a shard is then loaded anew, and never retries.
    """


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    @property
    def description(self) -> Any: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Database(Protocol):
    """One thread's connection to the tables of one shard."""

    def execute(self, query: str, values: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> object: ...

    def transaction(self) -> AbstractContextManager[None]:
        """A write transaction, which keeps out every other writer of this shard."""

    def last_id(self, table: str) -> int:
        """No id in this table is higher, and every later one will be."""

    def new_id(self, table: str) -> int:
        """An unused id. Commit its row before the next call."""

    def reserve_ids(self, table: str, last: int) -> None:
        """Makes later ids higher than this."""


class Store(Protocol):
    """Where one shard is kept. Any thread can get a connection of its own here."""

    def writing(self) -> AbstractContextManager[Database]:
        """The engine's connection. There is only one at a time."""

    def reading(self) -> AbstractContextManager[Database]:
        """One consistent view, also while the engine runs."""

    def side_transaction(
        self, write: bool, timeout: float, synced: bool = True
    ) -> AbstractContextManager[Database]:
        """A write transaction for a thread other than the engine's. Raises OSError."""

    def size(self) -> int:
        """In bytes. Raises OSError."""


@contextmanager
def readable(what: str) -> Iterator[None]:
    """Reports a row that cannot be decoded as damage, since a database checks only structure."""
    try:
        yield
    except (ValueError, LookupError, TypeError, msgspec.DecodeError, zlib.error):
        raise Damaged(f"{what} cannot be read") from None


def get_meta(db: Database, key: str) -> Any:
    row = db.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
    with readable(f"its {key}"):
        return orjson.loads(row[0]) if row else None


def set_meta(db: Database, key: str, value: Any) -> None:
    db.execute(upsert("meta", "key", "value"), [key, orjson.dumps(value)])


def upsert(table: str, key: str, others: str) -> str:
    """The statement that adds a row, or replaces the one with its key. Commas separate columns."""
    changes = ", ".join(f"{column} = excluded.{column}" for column in others.split(", "))
    return f"{insert(table, f'{key}, {others}')} ON CONFLICT ({key}) DO UPDATE SET {changes}"


def insert(table: str, columns: str) -> str:
    return f"INSERT INTO {table} ({columns}) VALUES (?{', ?' * columns.count(',')})"


def listed(ids: Iterable[int]) -> str:
    """For `IN (...)`, which must not be empty. No row has the id 0."""
    return ", ".join(f"{id:d}" for id in (0, *ids))


def newest_seq(db: Database, table: str) -> int:
    """The `seq` of the row that this transaction has just added."""
    return int(db.execute(f"SELECT coalesce(max(seq), 0) FROM {table}").fetchone()[0])


def where(tests: Mapping[str, object]) -> tuple[str, list[object]]:
    """The condition that joins the tests which have a value, and those values.

    A test with several marks takes a list.
    """
    given = {test: value for test, value in tests.items() if value is not None}
    lists = (value if isinstance(value, list) else [value] for value in given.values())
    return " AND ".join(given) or "TRUE", [value for values in lists for value in values]
