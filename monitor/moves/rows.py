"""Reads and writes whole tables, a part at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from monitor.store.schema import NUMBERED, TABLES
from monitor.store.sql import Database, insert

Row = dict[str, Any]

_AT_ONCE, _BYTES_AT_ONCE = 500, 4 << 20


def rows_of(db: Database, table: str) -> Iterator[Row]:
    """Those of a numbered table, which may be larger than the memory, come in order."""
    id, after = NUMBERED.get(table), 0
    while True:
        part = f" WHERE {id} > ? ORDER BY {id} LIMIT {_AT_ONCE}" if id else ""
        cursor = db.execute(f"SELECT * FROM {table}{part}", [after] if id else [])
        names = [column[0] for column in cursor.description]
        rows = [dict(zip(names, row, strict=True)) for row in cursor]
        if not (id and rows):
            yield from rows
            return
        after = rows[-1][id]
        yield from rows


class Inserts:
    """Rows on their way into a database. One whose key is taken is left out."""

    def __init__(self, db: Database) -> None:
        self._db, self._bytes = db, 0
        self._waiting = defaultdict[str, list[list[Any]]](list)  # by statement

    def add(self, table: str, row: Row) -> None:
        self._waiting[insert(table, ", ".join(row))].append([*row.values()])
        self._bytes += sum(len(v) if isinstance(v, bytes | str) else 50 for v in row.values())
        if self._bytes > _BYTES_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        for statement, rows in self._waiting.items():
            self._db.executemany(statement + " ON CONFLICT DO NOTHING", rows)
        self._waiting.clear()
        self._bytes = 0


def copy_tables(source: Database, target: Database) -> None:
    """All of a shard, as it is, into empty tables."""
    inserts = Inserts(target)
    for table in TABLES:
        for row in rows_of(source, table):
            inserts.add(table, row)
    inserts.flush()
    for table in NUMBERED:
        target.reserve_ids(table, source.last_id(table))
