"""Takes a database from format 2 to 3."""

import sqlite3

from monitor.store import format2_state, spool


def migrate(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE actions ADD COLUMN job TEXT")
    for statement in spool.TABLES:
        db.execute(statement)
    format2_state.migrate(db)
