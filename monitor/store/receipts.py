"""The receipts by which the subscriber recognises a message that the broker sends again."""

import sqlite3


def add(db: sqlite3.Connection, total: int, doubt: int, data: bytes, keep: int) -> None:
    """Keeps the rows that hold the last `keep` receipts."""
    db.execute("REPLACE INTO receipts VALUES (?, ?, ?)", [total, doubt, data])
    db.execute("DELETE FROM receipts WHERE count <= ?", [total - keep])


def read(db: sqlite3.Connection) -> tuple[int, int, bytes] | None:
    rows = db.execute("SELECT count, doubt, data FROM receipts ORDER BY count").fetchall()
    return (rows[-1][0], rows[-1][1], b"".join(row[2] for row in rows)) if rows else None
