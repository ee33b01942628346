"""A connection to SQLite, as a `Database`."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Before 3.51.3, SQLite can lose commits when one connection writes while another checkpoints the
# WAL. A checkpoint follows a commit or a close, outside SQLite's own write lock. So this lock is
# held across all three, and the lock file in `state_dir` keeps other processes from writing.
WRITER = threading.RLock()


class Sqlite(sqlite3.Connection):
    @contextmanager
    def transaction(self) -> Iterator[None]:
        with WRITER, self:
            self.execute("BEGIN IMMEDIATE")
            yield

    def last_id(self, table: str) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?"
        return int(self.execute(query, [table]).fetchone()[0])

    def new_id(self, table: str) -> int:
        return self.last_id(table) + 1

    def reserve_ids(self, table: str, last: int) -> None:
        last = max(last, self.last_id(table))
        self.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])
        self.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table, last])


def connect(path: Path, mode: str = "rwc", timeout: float = 10.0) -> Sqlite:
    """`mode` is `ro`, `rw`, or `rwc` to create the file if need be."""
    uri = f"{path.resolve().as_uri()}?mode={mode}"
    return sqlite3.connect(uri, timeout=timeout, isolation_level=None, factory=Sqlite, uri=True)
