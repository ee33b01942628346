"""Reads a large CSV file column by column, dozens of times faster than row by row.

It decides nothing itself. The usual reader finds the layout in the first rows, interprets each
distinct name, time and flag once, and takes every row that holds more than plain numbers.
"""

import csv
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from monitor.files.cells import is_text
from monitor.files.grid import Progress, Row
from monitor.files.table import Table
from monitor.files.text import open_bytes, share_read
from monitor.meters.tracks import Block, Tracks
from monitor.series import Array, Indices, Mask

_BLOCK_BYTES = 8 << 20
_APART = "\x1f"  # the separator between joined cells
_CLOCK = (
    r"^(?P<hour>[^:]*\d:)(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"(?P<rest>Z?| ?[-+]\d\d(?::?\d\d)?| [A-Za-z ]+)$"
)
_NUMBER = r"^-?[0-9]+(?:[MARK][0-9]+)?$"
_is_missing = lru_cache(maxsize=200_000)(is_text)


class Irregular(Exception):
    """The file has to be read row by row. What has been taken from it so far is right."""


class _Series(dict[str, int]):
    """Numbers the combinations of naming cells, and knows where the rows of each go."""

    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self.table: Table
        self.targets: list[tuple[Block, tuple[bool, ...]]] = []
        self._target_numbers: dict[Hashable, int] = {}

    def __missing__(self, cells: str) -> int:
        """A series' code: owner in the high bits, target in the low 16; -1 for unusable names."""
        table = self.table
        self[cells] = -1
        row = _row(table, table.naming_columns, cells)
        station, meter, channels = table.series(*(row[index] for index in table.keys))
        if not table.decoder.filter.fault("station", station) and len(self.targets) < 1 << 16:
            owner, block, kept = self._tracks.place(station, meter, channels, table.units(row))
            target = self._target_numbers.setdefault((id(block), kept), len(self.targets))
            if target == len(self.targets):
                self.targets.append((block, kept))
            self[cells] = owner << 16 | target
        return self[cells]


class ColumnarReader:
    def __init__(self, tracks: Tracks) -> None:
        self._tracks = tracks
        self._series: dict[Hashable, _Series] = {}  # shared by files with the same layout

    def read(self, table: Table, progress: Progress) -> Iterator[Row]:
        """Adds the plain rows to the tracks, and yields the others."""
        columns, layout, grid = table.columns, table.layout, table.columns.grid
        if not grid.delimiter or columns.reshape or columns.next_table:
            raise Irregular
        stem = None if layout.station and not layout.in_file else grid.path
        key = stem, *columns.names, *columns.header.units, *table.naming_columns, *table.values
        series = self._series.setdefault(key, _Series(self._tracks))
        series.table = table
        for line, cells, ragged in _batches(table, progress):
            times = _times(table, cells)
            codes = _each_distinct(_joined(cells, table.naming_columns), series.__getitem__, int)
            plain, targets = np.isfinite(times) & (codes >= 0), codes & 0xFFFF
            for extra in cells[len(columns.names) :]:
                plain &= pc.equal(extra, "").to_numpy(False)
            for flag in layout.flags:
                plain &= ~_each_distinct(cells[flag.index], flag.marks_bad, bool)
            numbers: dict[int, tuple[Array, Mask]] = {}
            taken = []
            for target in np.flatnonzero(np.bincount(targets[plain])):
                block, kept = series.targets[target]
                for index in (indices := list(compress(table.values, kept))):
                    numbers[index] = numbers.get(index) or _numbers(table, cells[index])
                    plain &= numbers[index][1] | (targets != target)
                if indices:
                    taken.append((block, target, indices))
            places = np.flatnonzero(~plain)
            odd = zip(places.tolist(), *(c.take(places).to_pylist() for c in cells), strict=True)
            others = ragged + [(line + at, row) for at, *row in odd if any(map(str.strip, row))]
            if any(columns.is_other_header(row) for _, row in others):
                raise Irregular
            for block, target, indices in taken:
                rows = plain & (targets == target)
                values = np.column_stack([times, *(numbers[index][0] for index in indices)])
                self._tracks.extend(block, codes[rows] >> 16, values[rows])
            yield from others


def _batches(table: Table, progress: Progress) -> Iterator[tuple[int, list[Any], list[Row]]]:
    """A batch's first line, its columns of text, and the rows that have another width."""
    grid, header = table.columns.grid, table.columns.header
    line, first_row = next(row for row in grid.head if row[0] > header.line)
    width = max(len(first_row), len(header.names))
    names, ragged = [str(index) for index in range(width)], list[Row]()

    def set_aside(row: Any) -> str:
        cells = next(csv.reader([row.text], delimiter=grid.delimiter, skipinitialspace=True), [])
        if any(map(str.strip, cells)):
            ragged.append((row.number, cells + [""] * (width - len(cells))))
        return "skip"

    options = (
        pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=line - 1,
            column_names=names,
            encoding=grid.encoding,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=grid.delimiter, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    try:
        with open_bytes(grid.path) as file:
            if file.read(2) in (b"\xff\xfe", b"\xfe\xff") or len(first_row) < width:
                raise Irregular  # UTF-16, or rows that are all shorter than the header
            file.seek(0)
            for batch in pyarrow.csv.open_csv(file, *options):
                others, ragged[:] = ragged[:], []
                yield line, batch.columns, others
                line += batch.num_rows + len(others)
                progress(share_read(file))
    except (pa.ArrowInvalid, UnicodeError):
        raise Irregular from None
    if ragged:
        yield line, [pa.array([], pa.string())] * width, ragged


def _row(table: Table, indices: list[int], joined: str) -> list[str]:
    """A row that is empty but for these cells."""
    row = [""] * len(table.columns.names)
    for index, cell in zip(indices, joined.split(_APART), strict=False):
        row[index] = cell.strip()
    return row


def _joined(cells: list[Any], indices: list[int]) -> Any:
    if not indices:
        return pa.repeat("", len(cells[0]))
    return pc.binary_join_element_wise(*(cells[index] for index in indices), _APART)


def _each_distinct(texts: Any, read: Callable[[str], Any], kind: type) -> np.ndarray:
    encoded = texts.dictionary_encode()
    distinct: np.ndarray = np.fromiter(map(read, encoded.dictionary.to_pylist()), kind)
    places: Indices = encoded.indices.to_numpy()
    return distinct[places]


def _times(table: Table, cells: list[Any]) -> Array:
    """NaN where there is none. Meters report at any second, so only whole hours are looked up."""
    times = table.layout.times

    def read(text: str) -> float:
        time = times.roughly(_row(table, times.indices, text))
        return np.nan if time is None else time

    encoded = _joined(cells, times.indices).dictionary_encode()
    parts = pc.extract_regex(encoded.dictionary, _CLOCK)
    hour, minute, second, rest = parts.flatten()
    whole = pc.binary_join_element_wise(hour, "00", rest, "")
    found = _each_distinct(pc.coalesce(whole, encoded.dictionary), read, float)
    for part, seconds in ((minute, 60), (second, 1)):
        digits = pc.binary_join_element_wise("0", part.fill_null(""), "")
        found += seconds * digits.cast(pa.float64()).to_numpy()
    places: Indices = encoded.indices.to_numpy()
    return found[places]


def _numbers(table: Table, texts: Any) -> tuple[Array, Mask]:
    """A column of readings, and which of its cells are plain numbers or hold none."""
    unclear = "," if table.columns.grid.delimiter == "," else "[.,]"
    if not table.mark and pc.match_substring_regex(texts, unclear).true_count:
        raise Irregular  # the first rows did not show the decimal mark
    numeric = pc.match_substring_regex(texts, _NUMBER.replace("MARK", table.mark or "."))
    plain = numeric.to_numpy(False, writable=True)
    plain[~plain] = _each_distinct(texts.filter(pc.invert(numeric)), _is_missing, bool)
    texts = texts if numeric.true_count == len(texts) else pc.if_else(numeric, texts, None)
    texts = pc.replace_substring(texts, ",", ".") if table.mark == "," else texts
    return texts.cast(pa.float64()).to_numpy(False), plain
