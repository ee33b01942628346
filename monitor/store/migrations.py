"""Brings a database of an earlier format up to the present one."""

import logging
from collections.abc import Callable

from monitor.store import format1, format2
from monitor.store.sqlite import Sqlite

log = logging.getLogger(__name__)

# By the format that each starts from, in order.
MIGRATIONS: dict[int, Callable[[Sqlite], None]] = {
    1: format1.migrate,
    2: format2.migrate,
}


def format_of(db: Sqlite) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def is_needed(db: Sqlite) -> bool:
    return format_of(db) in MIGRATIONS or format1.has_old_history(db)


def migrate(db: Sqlite) -> None:
    """All migrations are one transaction. Only history is too large for that, and follows in parts.

    After a kill, the next call goes on from the last commit.
    """
    log.warning("upgrading the database from an earlier release; this can take minutes")
    with db.transaction():
        while migration := MIGRATIONS.get(version := format_of(db)):
            migration(db)
            db.execute(f"PRAGMA user_version = {version + 1}")
    while format1.has_old_history(db):
        with db.transaction():
            format1.move_some_history(db)
