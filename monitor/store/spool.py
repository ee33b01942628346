"""The queue on disk for rows of dropped or posted tables, and the hashes of earlier rows.

A table is spooled in one transaction. The engine deletes each part in the commit that journals it,
so each row passes through exactly once. Every spooled row also leaves a hash, by which it is
skipped if it comes again: in an export that overlaps the last, a repeated request, or a file that a
crash left in its folder.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import compress, groupby, islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec import msgpack

from monitor.records import Sample
from monitor.store.sql import Database, newest_seq, readable

PART_ROWS = 2000  # that the engine takes in one turn
REMEMBERED_ROWS = 10_000_000  # 80 MB of hashes
_LEAST_WEIGHT = 20  # a part counts as at least so many rows, for its overhead on disk
_SAMPLES = msgpack.Decoder(list[Sample])

TABLES = (
    """CREATE TABLE spool (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    rows INTEGER NOT NULL,
    samples BLOB NOT NULL
)""",
    """CREATE TABLE spooled (
    total INTEGER PRIMARY KEY,  -- of the rows in all parts up to this one
    first REAL NOT NULL,
    last REAL NOT NULL,
    hashes BLOB NOT NULL
)""",
    "CREATE INDEX spooled_by_time ON spooled (last, first)",
)


class Part(NamedTuple):
    """Rows that are ready to be spooled."""

    rows: int
    first: float
    last: float
    hashes: bytes
    samples: bytes


def pack(samples: list[Sample]) -> bytes:
    return zlib.compress(msgpack.encode(samples), 1)


def unpack(packed: bytes) -> list[Sample]:
    return _SAMPLES.decode(zlib.decompress(packed))


class Batches:
    """Holds many samples in little memory."""

    def __init__(self) -> None:
        self._full: list[bytes] = []
        self._rest: list[Sample] = []

    def add(self, sample: Sample) -> None:
        self._rest.append(sample)
        if len(self._rest) == PART_ROWS:
            self._full, self._rest = self.packed(), []

    def packed(self) -> list[bytes]:
        return [*self._full, pack(self._rest)] if self._rest else self._full


def new_parts(db: Database, samples: Iterable[Sample]) -> list[Part]:
    """Packs samples into parts in time order, without duplicates or rows spooled before."""
    rows = _distinct(samples)
    batches = iter(lambda: dict(islice(rows, PART_ROWS)), {})
    return [part for batch in batches if (part := _new_part(db, batch))]


def _distinct(samples: Iterable[Sample]) -> Iterator[tuple[bytes, Sample]]:
    """The samples and their hashes, without the duplicates that overlapping tables bring."""
    for _, instant in groupby(samples, attrgetter("time")):
        seen = set()
        for sample in instant:
            row = msgpack.encode((sample.station, sample.time, sample.channels, sample.values))
            if (digest := blake2b(row, digest_size=8).digest()) not in seen:
                seen.add(digest)
                yield digest, sample


def _new_part(db: Database, by_hash: dict[bytes, Sample]) -> Part | None:
    samples, hashes = list(by_hash.values()), np.frombuffer(b"".join(by_hash), "<u8")
    first, last = samples[0].time, samples[-1].time
    query = "SELECT hashes FROM spooled WHERE last >= ? AND first <= ?"
    known = b"".join(blob for (blob,) in db.execute(query, [first, last]))
    is_new = ~np.isin(hashes, np.frombuffer(known, "<u8"))
    if not (new := list(compress(samples, is_new.tolist()))):
        return None
    packed = pack(new)
    return Part(len(new), first, last, hashes[is_new].tobytes(), packed)


def add(db: Database, parts: Sequence[Part]) -> int:
    """Returns the number of the last part."""
    remember(db, [(part.first, part.last, part.hashes) for part in parts])
    rows = [(part.rows, part.samples) for part in parts]
    db.executemany("INSERT INTO spool (rows, samples) VALUES (?, ?)", rows)
    return newest_seq(db, "spool") if parts else 0


def remember(db: Database, parts: Iterable[tuple[float, float, bytes]]) -> None:
    """Takes each part's span and hashes. The oldest hashes go, but never these."""
    before = total = db.execute("SELECT coalesce(max(total), 0) FROM spooled").fetchone()[0]
    for first, last, hashes in parts:
        total += max(len(hashes) // 8, _LEAST_WEIGHT)
        db.execute("INSERT INTO spooled VALUES (?, ?, ?, ?)", [total, first, last, hashes])
    db.execute("DELETE FROM spooled WHERE total <= ?", [min(total - REMEMBERED_ROWS, before)])


def memory(db: Database) -> list[tuple[float, float, bytes]]:
    return db.execute("SELECT first, last, hashes FROM spooled").fetchall()


def waiting_rows(db: Database) -> int:
    return int(db.execute("SELECT coalesce(sum(rows), 0) FROM spool").fetchone()[0])


def oldest(db: Database, rows: int, after: int = 0) -> tuple[int, list[Sample]]:
    """Whole parts, until they hold so many rows, and the number of the last of them."""
    last, samples = 0, list[Sample]()
    query = "SELECT seq, samples FROM spool WHERE seq > ? ORDER BY seq LIMIT 1"
    while len(samples) < rows and (part := db.execute(query, [last or after]).fetchone()):
        with readable("a table that waits for the engine"):
            samples += unpack(part[1])
        last = part[0]
    return last, samples


def remove(db: Database, until: int) -> None:
    db.execute("DELETE FROM spool WHERE seq <= ?", [until])
