"""The receipts by which the subscriber recognises a message that the broker sends again."""

from monitor.store.sql import Database, upsert


def add(db: Database, total: int, doubt: int, data: bytes, keep: int) -> None:
    """Keeps the rows that hold the last `keep` receipts."""
    db.execute(upsert("receipts", "count", "doubt, data"), [total, doubt, data])
    db.execute("DELETE FROM receipts WHERE count <= ?", [total - keep])


def read(db: Database) -> tuple[int, int, bytes] | None:
    rows = db.execute("SELECT count, doubt, data FROM receipts ORDER BY count").fetchall()
    return (rows[-1][0], rows[-1][1], b"".join(row[2] for row in rows)) if rows else None
