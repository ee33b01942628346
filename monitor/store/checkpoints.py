"""The engine's state on disk: a checkpoint, its models, and a journal of the inputs since.

The engine is deterministic, so going through the journal again brings a checkpoint up to date.
That lets a commit be one appended row, however many stations its messages are from. A checkpoint
is written over many commits, under a new generation, and counts only once it is whole.
"""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import msgpack

from monitor.store.records import CheckpointRecord, Entry, StationRecord
from monitor.store.sql import NO_LIMIT, Database, listed, newest_seq, readable, upsert

_ENTRIES = msgpack.Decoder(list[Entry])
_STATION = msgpack.Decoder(StationRecord)


def append(db: Database, entries: list[Entry], models: Mapping[str, bytes]) -> None:
    db.execute("INSERT INTO journal (entries) VALUES (?)", [msgpack.encode(entries)])
    if models:
        seq = newest_seq(db, "journal")
        rows = [(key, seq, data) for key, data in models.items()]
        db.executemany(upsert("models", "key", "seq, data"), rows)


def journal(db: Database, after: int) -> Iterator[Entry]:
    for (stored,) in db.execute("SELECT entries FROM journal WHERE seq > ? ORDER BY seq", [after]):
        with readable("the journal"):
            entries = _ENTRIES.decode(stored)
        yield from entries


def trim_journal(db: Database, until: int, most: int = NO_LIMIT) -> bool:
    """Deletes up to `most` rows that a checkpoint includes. False if there may be more."""
    oldest = "SELECT seq FROM journal WHERE seq <= ? LIMIT ?"
    return (
        db.execute(f"DELETE FROM journal WHERE seq IN ({oldest})", [until, most]).rowcount != most
    )


def latest(db: Database) -> CheckpointRecord | None:
    row = db.execute("SELECT value FROM meta WHERE key = 'checkpoint'").fetchone()
    with readable("its checkpoint"):
        return msgpack.decode(row[0], type=CheckpointRecord) if row else None


def complete(db: Database, checkpoint: CheckpointRecord) -> None:
    db.execute(upsert("meta", "key", "value"), ["checkpoint", msgpack.encode(checkpoint)])


def discard_unfinished(db: Database) -> None:
    """Deletes what a checkpoint had written before a crash. The journal still holds all of it."""
    whole = latest(db)
    newer = "SELECT origin, generation FROM stations WHERE generation > ?"  # reads only the index
    query = f"DELETE FROM stations WHERE (origin, generation) IN ({newer})"
    db.execute(query, [whole.generation if whole else 0])
    db.execute("DELETE FROM history WHERE id > ?", [whole.history if whole else 0])


def write_stations(
    db: Database, generation: int, records: Mapping[int, StationRecord | None]
) -> None:
    """By origin; None for a retired one. The last records stay until the checkpoint is complete."""
    before = "SELECT max(generation) FROM stations WHERE origin = this.origin AND generation < ?"
    older = f"origin IN ({listed(records)}) AND generation < ({before})"
    db.execute(f"DELETE FROM stations AS this WHERE {older}", [generation])
    rows = [(origin, generation, r and msgpack.encode(r)) for origin, r in records.items()]
    db.executemany(upsert("stations", "origin, generation", "record"), rows)


def stations(db: Database, generation: int) -> Iterator[tuple[int, StationRecord]]:
    """By origin, as they stood at that checkpoint."""
    newest = "SELECT max(generation) FROM stations WHERE origin = this.origin AND generation <= ?"
    query = f"SELECT origin, record FROM stations AS this WHERE generation = ({newest})"
    for origin, stored in db.execute(query + " ORDER BY origin", [generation]):
        if stored is not None:
            with readable("a station's state"):
                record = _STATION.decode(stored)
            yield origin, record


def forget_station(db: Database, origin: int) -> None:
    db.execute("DELETE FROM stations WHERE origin = ?", [origin])


def models(db: Database) -> Iterator[tuple[str, int, bytes]]:
    """Each one's key, the journal row that took it in, and its bytes."""
    return iter(db.execute("SELECT key, seq, data FROM models"))


def model_keys(db: Database) -> list[str]:
    return [key for (key,) in db.execute("SELECT key FROM models")]


def delete_models(db: Database, keys: Iterable[str]) -> None:
    db.executemany("DELETE FROM models WHERE key = ?", ([key] for key in keys))
