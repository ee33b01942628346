"""Steps on disk, in blocks, as a row per reading would halve the ingestion rate."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

import numpy as np
import orjson

from monitor.engine.station import BLOCK_ROWS, Block
from monitor.engine.training import Source
from monitor.features.series import FIXED, PER_CHANNEL, START, Indices, Series, merge
from monitor.store.database import readable

_Stored = tuple[str, bytes, bytes]
# A block still in memory is newer than its copy on disk.
_STORED = "station = ? AND (origin != ? OR number IS NULL OR number < ?)"
_NEXT_STATION = "SELECT min(station) FROM blocks WHERE station > ?"


@lru_cache(maxsize=256)
def _columns(channels: int) -> tuple[Indices, Indices]:
    every = np.arange(FIXED + PER_CHANNEL * channels)
    exact = np.r_[START, every[FIXED::PER_CHANNEL]]
    return exact, np.setdiff1d(every, exact)


def write(db: sqlite3.Connection, blocks: Iterable[Block]) -> None:
    def rows() -> Iterator[tuple[object, ...]]:
        for station, origin, number, series in blocks:
            table, (exact, rough) = series.table, _columns(len(series.channels))
            yield (
                *(station, origin, number, float(table[0, START]), float(table[-1, START])),
                *(len(table), orjson.dumps(series.channels).decode()),
                table[:, exact].astype("<f8").tobytes(),
                table[:, rough].astype("<f4").tobytes(),
            )

    db.executemany("REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows())


@readable("a block of history")
def _decoded(stored: Iterable[_Stored]) -> list[Series]:
    parts = []
    for names, alike in groupby(stored, itemgetter(0)):
        channels = tuple(orjson.loads(names))
        _, exact_bytes, rough_bytes = zip(*alike, strict=True)
        exact, rough = _columns(len(channels))
        values = np.frombuffer(b"".join(exact_bytes), "<f8").reshape(-1, len(exact))
        table = np.empty((len(values), len(exact) + len(rough)))
        table[:, exact] = values
        table[:, rough] = np.frombuffer(b"".join(rough_bytes), "<f4").reshape(-1, len(rough))
        parts.append(Series(channels, table))
    return parts


def read_recent(db: sqlite3.Connection, origin: int, first_row: int) -> Series:
    """A station's own steps from that row's block on, as the engine held them."""
    query = "SELECT channels, exact, rough FROM blocks WHERE origin = ? AND number >= ?"
    parts = _decoded(db.execute(query + " ORDER BY number", [origin, first_row // BLOCK_ROWS]))
    channels = tuple(sorted({name for part in parts for name in part.channels}))
    tables = [part.with_channels(channels).table for part in parts]
    return Series(channels, np.concatenate(tables or [np.empty((0, FIXED))]))


def read_between(
    db: sqlite3.Connection, station: str, held: Sequence[int], first: float, end: float
) -> list[Series]:
    """Blocks that overlap [first, end). `held` is the origin and first block held in memory."""
    query = f"SELECT channels, exact, rough FROM blocks WHERE {_STORED} AND last >= ? AND first < ?"
    return _decoded(db.execute(query + " ORDER BY last", [station, *held, first, end]))


def read_for_fit(db: sqlite3.Connection, source: Source, held: Sequence[int]) -> list[Series]:
    """Enough blocks to give the source its healthy steps, wherever the blocks' bounds lie."""
    query = "SELECT first, last, steps, number, channels, exact, rough FROM blocks"
    query += f" WHERE {_STORED} AND first <= ? ORDER BY last DESC"
    gaps = [gap for gap in source.gaps if gap.channel is None]
    wanted, stored = source.steps, []
    cursor = db.execute(query, [source.station, *held, source.until])
    for first, last, steps, number, *block in cursor:
        touching = [gap for gap in gaps if gap.start <= last and first < gap.end]
        if not any(gap.start <= first and last < gap.end for gap in touching):
            stored.append(tuple(block))
        if not touching and last <= source.until and number is not None:
            wanted -= steps
        if wanted <= 0:
            break
    cursor.close()
    return _decoded(reversed(stored))


def stations(db: sqlite3.Connection) -> Iterator[str]:
    """Skips through the index, where DISTINCT would read an entry for every block."""
    name = ""
    while name := db.execute(_NEXT_STATION, [name]).fetchone()[0]:
        yield name


def channels(db: sqlite3.Connection) -> dict[str, set[str]]:
    """By station."""
    known: dict[str, set[str]] = {}
    for station, names in db.execute("SELECT DISTINCT station, channels FROM blocks"):
        known.setdefault(station, set()).update(orjson.loads(names))
    return known


def prune(db: sqlite3.Connection, station: str, before: float, kept: tuple[float, float]) -> None:
    """Deletes steps from before that time, but not those in the span that a model learnt from."""
    query = "DELETE FROM blocks WHERE station = ? AND last < ? AND NOT (last >= ? AND first <= ?)"
    db.execute(query, [station, before, *kept])


def late_block(station: str, origin: int, late: Sequence[Series]) -> Block:
    return Block(station, origin, None, merge(late))
