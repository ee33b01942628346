"""Steps on disk, in compressed blocks.

A checkpoint appends a station's new steps as a small block, and small blocks are later joined
into full ones. Blocks belong to an origin, a station's permanent id, so a rename changes one row.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import ceil, inf
from typing import NamedTuple

import numpy as np
import orjson

from monitor.series import Series, concatenate, merge
from monitor.store import blocks
from monitor.store.sql import Database, insert, listed, readable, upsert

BLOCK_STEPS = 1024
_MOST_SMALL = 16  # blocks, before they are joined
_BLOCK_SECONDS, _FEWEST_STEPS = 7 * 86400, 32  # retention deletes whole blocks, so none is long
EVERY_BLOCK = 2**62
_COLUMNS = "origin, row, first, last, steps, channels, data"
_OF_STATION = "origin IN (SELECT origin FROM origins WHERE station = ?) AND id <= ?"


class _Block(NamedTuple):
    id: int
    row: int | None
    steps: int
    first: float
    last: float


@lru_cache(maxsize=256)
def _names(channels: str) -> tuple[str, ...]:
    return tuple(orjson.loads(channels))


def _decode(steps: int, channels: str, data: bytes) -> Series:
    with readable("a block of history"):
        return blocks.decode(steps, _names(channels), data)


def _read(db: Database, ids: Sequence[int]) -> list[Series]:
    """Reads these blocks, in order. It uses one query, to save round trips to PostgreSQL."""
    query = f"SELECT id, steps, channels, data FROM history WHERE id IN ({listed(ids)})"
    found = {id: _decode(*block) for id, *block in db.execute(query)} if ids else {}
    return [found[id] for id in ids]


def _full_size(steps: int, span: float) -> int:
    """How many steps at this pace make a full block."""
    fitting = _BLOCK_SECONDS * (steps - 1) / span if span else BLOCK_STEPS
    return int(min(max(fitting, _FEWEST_STEPS), BLOCK_STEPS))


def write(
    db: Database, origin: int, row: int | None, series: Series, ids: Sequence[int] = ()
) -> None:
    """Stores steps from number `row` on, or late ones. `ids` are the blocks that it replaces."""
    names, free = orjson.dumps(series.channels).decode(), iter(ids)
    size = _full_size(
        len(series), float(np.ptp(series.start)) if len(series) > _FEWEST_STEPS else 0
    )
    if ids:  # a block with a new id would count as unfinished after a crash, and be deleted
        size = max(size, ceil(len(series) / len(ids)))
    for first in range(0, len(series), size):
        block = series[first : first + size]
        starts, number = block.start.tolist(), None if row is None else row + first
        encode = blocks.encode_full if len(block) == size else blocks.encode_growing
        fields = origin, number, min(starts), max(starts), len(block), names, encode(block)
        if id := next(free, None):
            db.execute(upsert("history", "id", _COLUMNS), (id, *fields))
        else:
            db.execute(insert("history", _COLUMNS), fields)
    db.executemany("DELETE FROM history WHERE id = ?", [[id] for id in free])


def compact(db: Database, origin: int, newest: int) -> None:
    """Joins the small blocks at the end of a station's history, up to the one with id `newest`.

    That writes their steps again, so it waits until they are many, or fill a block.
    """
    query = "SELECT id, row, steps, first, last FROM history WHERE origin = ? AND id <= ?"
    found = db.execute(query + " ORDER BY row DESC, id DESC", [origin, newest]).fetchall()
    for late in (False, True):
        small: list[_Block] = []
        for block in (_Block(*fields) for fields in found if (fields[1] is None) == late):
            apart = small and block.row is not None and block.row + block.steps != small[0].row
            if apart or _fill_a_block([block]):
                break
            small.insert(0, block)
        if len(small) > 1 and (late or len(small) >= _MOST_SMALL or _fill_a_block(small)):
            ids = [block.id for block in small]
            write(db, origin, small[0].row, (merge if late else concatenate)(_read(db, ids)), ids)


def _fill_a_block(run: Sequence[_Block]) -> bool:
    steps = sum(block.steps for block in run)
    return steps >= _full_size(steps, run[-1].last - run[0].first)


def read_rows(db: Database, origin: int, first: int, end: int, newest: int) -> Series:
    """A station's own steps by number, as the engine held them, as far back as they are kept."""
    query = "SELECT row, steps, channels, data FROM history"
    query += " WHERE origin = ? AND row + steps > ? AND id <= ? ORDER BY row DESC"
    parts: list[Series] = []
    for row, steps, channels, data in db.execute(query, [origin, first, newest]):
        if row + steps != end:
            break
        parts.insert(0, _decode(steps, channels, data))
        end = row
    return concatenate(parts)[max(first - end, 0) :]


def read_between(
    db: Database,
    station: str,
    first: float = -inf,
    end: float = inf,
    newest: int = EVERY_BLOCK,
    most: float = inf,
) -> list[Series]:
    """The blocks that overlap [first, end). Beyond `most` steps, an even choice of them."""
    query = f"SELECT id, steps FROM history WHERE {_OF_STATION} AND last >= ? AND first < ?"
    found = db.execute(query + " ORDER BY last", [station, newest, first, end]).fetchall()
    stride = int(sum(steps for _, steps in found) // most) + 1
    return _read(db, [id for id, _ in found[::-stride][::-1]])


def read_latest(
    db: Database,
    station: str,
    until: float,
    wanted: int,
    gaps: Sequence[tuple[float, float]],
    older: Sequence[tuple[float, float]],
    newest: int,
) -> list[Series]:
    """Enough blocks to hold the `wanted` newest steps up to `until` that lie outside the gaps.

    Those of the `older` stretches are added. A gap or a stretch is its start and its end.
    """
    query = f"SELECT id, first, last, steps, row FROM history WHERE {_OF_STATION} AND first <= ?"
    ids = []
    found = db.execute(query + " ORDER BY last DESC", [station, newest, until]).fetchall()
    for id, first, last, steps, row in found:
        if wanted <= 0:
            ids += [id] * any(start <= last and first < end for start, end in older)
            continue
        touching = [gap for gap in gaps if gap[0] <= last and first < gap[1]]
        if not any(start <= first and last < end for start, end in touching):
            ids.append(id)
        if not touching and last <= until and row is not None:
            wanted -= steps
    return _read(db, ids[::-1])


def name_origin(db: Database, origin: int, station: str) -> None:
    """Stores the station's name for this origin, unless a rename has stored one already."""
    db.execute("INSERT INTO origins VALUES (?, ?) ON CONFLICT DO NOTHING", [origin, station])


def rename(db: Database, origin: int, old: str, new: str) -> None:
    db.execute("UPDATE origins SET station = ? WHERE station = ?", [new, old])
    db.execute(upsert("origins", "origin", "station"), [origin, new])


def origins(db: Database) -> Iterator[tuple[int, str]]:
    return iter(db.execute("SELECT origin, station FROM origins").fetchall())


def channels(db: Database) -> dict[str, set[str]]:
    """By station."""
    known: dict[str, set[str]] = {}
    query = "SELECT DISTINCT station, channels FROM history JOIN origins USING (origin)"
    for station, names in db.execute(query):
        known.setdefault(station, set()).update(_names(names))
    return known


def prune(db: Database, origin: int, before: float, kept: tuple[float, float]) -> None:
    """Deletes steps from before that time, but not those in the span that a model learnt from."""
    query = "DELETE FROM history WHERE origin = ? AND last < ? AND NOT (last >= ? AND first <= ?)"
    db.execute(query, [origin, before, *kept])


def forget_origin(db: Database, origin: int) -> None:
    """Deletes a retired station's name once none of its history is left."""
    unused = "NOT EXISTS (SELECT 1 FROM history WHERE origin = ?1)"
    db.execute(f"DELETE FROM origins WHERE origin = ?1 AND {unused}", [origin])
