"""The engine's state on disk: a checkpoint, its models, and a journal of the inputs since.

The engine is deterministic, so going through the journal again brings a checkpoint up to date.
That lets a commit be one appended row, however many stations its messages are from. A checkpoint
is written over many commits, under a new generation, and counts only once it is whole.
"""

from collections.abc import Iterable, Iterator, Mapping

from msgspec import msgpack

from monitor.store.records import CheckpointRecord, Entry, StationRecord
from monitor.store.sql import NO_LIMIT, Database, newest_seq, readable, upsert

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
    db.execute("DELETE FROM stations WHERE generation > ?", [whole.generation if whole else 0])
    db.execute("DELETE FROM history WHERE id > ?", [whole.history if whole else 0])


def write_station(db: Database, origin: int, generation: int, record: bytes | None) -> None:
    """Writes a station's record. The previous one stays valid until the checkpoint is complete."""
    before = "SELECT max(generation) FROM stations WHERE origin = ?1 AND generation < ?2"
    db.execute(
        f"DELETE FROM stations WHERE origin = ?1 AND generation < ({before})", [origin, generation]
    )
    db.execute(upsert("stations", "origin, generation", "record"), [origin, generation, record])


def stations(db: Database, generation: int) -> Iterator[tuple[int, StationRecord]]:
    """By origin, as they stood at that checkpoint."""
    newest = "SELECT max(generation) FROM stations WHERE origin = this.origin AND generation <= ?"
    query = f"SELECT origin, record FROM stations AS this WHERE generation = ({newest})"
    for origin, stored in db.execute(query + " ORDER BY origin", [generation]):
        if stored is not None:
            with readable("a station's state"):
                record = _STATION.decode(stored)
            yield origin, record


def forget_retired(db: Database, generation: int) -> None:
    retired = "SELECT origin FROM stations WHERE record IS NULL AND generation <= ?"
    db.execute(f"DELETE FROM stations WHERE origin IN ({retired})", [generation])


def models(db: Database) -> Iterator[tuple[str, int, bytes]]:
    """Each one's key, the journal row that took it in, and its bytes."""
    return iter(db.execute("SELECT key, seq, data FROM models"))


def model_keys(db: Database) -> list[str]:
    return [key for (key,) in db.execute("SELECT key FROM models")]


def delete_models(db: Database, keys: Iterable[str]) -> None:
    db.executemany("DELETE FROM models WHERE key = ?", ([key] for key in keys))
