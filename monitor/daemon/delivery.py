"""Tables that arrive together, read into one stream of samples in time order.

Each is read alone, so that a bad one spoils no other. They are then merged, so that a station meets
its peers and its weather at the right step although each may have a file of its own.
"""

import heapq
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import IO, NamedTuple

from msgspec import msgpack

from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.files.grid import Progress
from monitor.files.recordings import Recordings
from monitor.files.text import open_bytes
from monitor.records import Sample, UserError

MAX_ROWS = 10_000_000  # of one table
_BLOCK_ROWS = 200  # the merge holds one block of each table
_SAMPLES = msgpack.Decoder(list[Sample])
_OPTION = re.compile(r"(?<![\w-])--([a-z][a-z-]+)")


class TableRead(NamedTuple):
    rows: int
    stations: set[str]
    rejections: Counter[str]  # of rows, by reason
    left_out: list[str]  # the same, in words


class Delivery:
    """`spill` is a temporary file. `progress` is called often, and may raise to stop the work."""

    def __init__(self, config: Config, spill: IO[bytes], progress: Progress) -> None:
        self.rows = 0
        self._config, self._spill, self._progress = config, spill, progress
        self._tables: list[list[tuple[int, int]]] = []  # each block's offset and size

    def add(self, path: Path, settings: TableSettings) -> TableRead:
        """Adds all of the table, or raises UserError with the reason and adds nothing."""
        try:
            return self._add(path, settings)
        except UserError as error:  # there is no command line here, so name the keys
            text = _OPTION.sub(lambda match: f"`{match[1].replace('-', '_')}`", str(error))
            raise UserError(text.replace(f"{path.parent}/", "")) from None

    def samples(self) -> Iterator[Sample]:
        tables = (chain.from_iterable(map(self._read, blocks)) for blocks in self._tables)
        return heapq.merge(*tables, key=attrgetter("time"))

    def _add(self, path: Path, settings: TableSettings) -> TableRead:
        _check_size(path, self._config.bounds.table_bytes)
        recordings = Recordings([path], self._config, settings, self._progress, past_only=True)
        samples = (s.replace(from_table=True, own_time=True, stamp=None) for _, s in recordings)
        blocks, stations, rows = [], set[str](), 0
        while block := list(islice(samples, _BLOCK_ROWS)):
            if (rows := rows + len(block)) > MAX_ROWS:
                raise UserError(f"{path}: has over {MAX_ROWS:,} rows; split it")
            stations.update(sample.station for sample in block)
            blocks.append((self._spill.tell(), self._spill.write(msgpack.encode(block))))
        recordings.require_readings()
        self._tables.append(blocks)
        self.rows += rows
        return TableRead(rows, stations, recordings.rejections, recordings.left_out())

    def _read(self, block: tuple[int, int]) -> list[Sample]:
        self._progress(1.0)
        self._spill.seek(block[0])
        return _SAMPLES.decode(self._spill.read(block[1]))


def _check_size(path: Path, most: int) -> None:
    with open_bytes(path) as file:  # a packed file counts as unpacked
        file.seek(most)
        if file.read(1):
            raise UserError(
                f"{path}: is over `bounds.table_bytes`, {most:,}; split it, or use `backfill`"
            )
