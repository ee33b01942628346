"""Takes a database from format 2 to 3."""

import sqlite3


def migrate(db: sqlite3.Connection) -> None:
    db.execute("ALTER TABLE actions ADD COLUMN job TEXT")
