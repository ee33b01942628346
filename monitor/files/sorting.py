"""Puts any number of records in time order, in bounded memory."""

import heapq
import marshal
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import IO

from monitor.files.table import Record

RUN_CELLS = 2_000_000  # sorted in memory at once: about 80 MB
BLOCKS_PER_RUN = 1_000  # merging holds one block of each run

_RECORD_CELLS = 8  # a record's own weight, in cells
_order = itemgetter(0, 1)


def sort_records(records: Iterable[Record], spill: IO[bytes]) -> tuple[int, Iterator[Record]]:
    """Their number, and the records by time and station. Ties keep their order."""
    runs: list[Iterator[Record]] = []
    run: list[Record] = []
    count = cells = 0
    for record in records:
        run.append(record)
        count += 1
        cells += _RECORD_CELLS + len(record[3])
        if cells >= RUN_CELLS:
            runs.append(_read_run(spill, _write_run(spill, sorted(run, key=_order))))
            run, cells = [], 0
    return count, heapq.merge(*runs, sorted(run, key=_order), key=_order)


def _write_run(spill: IO[bytes], run: list[Record]) -> list[tuple[int, int]]:
    step = len(run) // BLOCKS_PER_RUN + 1
    blocks = (marshal.dumps(run[start : start + step]) for start in range(0, len(run), step))
    return [(spill.tell(), spill.write(block)) for block in blocks]


def _read_run(spill: IO[bytes], blocks: list[tuple[int, int]]) -> Iterator[Record]:
    for offset, size in blocks:
        spill.seek(offset)
        yield from marshal.loads(spill.read(size))
