"""Turns the rows of a wide or long table into readings, in file order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from math import isfinite
from pathlib import Path

from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.config.values import normal_name
from monitor.decode.decoder import Decoder
from monitor.decode.filter import Readings, Units
from monitor.decode.units import Quantity, split_header, stated_unit
from monitor.decode.values import excerpt
from monitor.files.columns import Columns
from monitor.files.grid import Grid, Row
from monitor.files.header_block import find_header
from monitor.files.headers import fold, unescape, whole_id
from monitor.files.layout import TableLayout, find_layouts
from monitor.files.numbers import are_lists, find_mark, to_cell_number
from monitor.files.text import unpacked

MAX_SERIES = 100_000  # whose missing cells are kept track of
MAX_TABLES = 100  # in one file, each under a header of its own
_SWAP_SECONDS = 2 * 86400  # for which an old meter and its successor may both be listed
OTHERS = ("(others)", "(others)")  # takes the missing cells of further stations and channels

Record = tuple[float, str, str, Readings, int]  # time, station, meter, readings and line


@dataclass
class Reader:
    """Reads tables, and keeps what holds across all of them."""

    config: Config
    options: TableSettings
    decoder: Decoder
    missing_cells: Counter[tuple[str, str]] = field(default_factory=Counter)

    def tables(self, path: Path, lookahead: int | None = None) -> Iterator["Table"]:
        """Read each before asking for the next: only that shows where the next one starts."""
        grid = whole = Grid(path, self.options)
        for _ in range(MAX_TABLES):
            columns = Columns(grid, find_header(grid, self.options), lookahead)
            for layout in find_layouts(columns, self.options, self.config.timezone):
                yield Table(self, columns, layout)
            if columns.next_table is None:
                return
            grid = whole.starting_at(columns.next_table)
        raise whole.error(f"holds more than {MAX_TABLES} tables; export them with one header")


def with_several_meters(spans: Iterable[tuple[str, float, float]]) -> set[str]:
    """From each meter's station, first and last time: the stations whose meters run at once."""
    return {
        station
        for (station, since, until), (other, first, last) in pairwise(sorted(spans))
        if station == other
        if (since, until) == (first, last)
        or min(until, last) - first > min(_SWAP_SECONDS, (last - since) / 2)
    }


class Table:
    def __init__(self, reader: Reader, columns: Columns, layout: TableLayout) -> None:
        self._reader, self.columns, self.layout = reader, columns, layout
        self._grid, self.decoder = columns.grid, reader.decoder
        self.values = sorted(layout.values, key=layout.values.__getitem__)
        self.keys = [*layout.station, *layout.channel, *layout.meter]
        self.naming_columns = [*self.keys, *layout.unit.values()]
        self._units = self.units([""] * len(columns.names))
        self._stem = normal_name(unpacked(self._grid.path).stem)
        self._lists = self._find_lists()
        cells = ((line, cell) for line, row in columns.sample() for cell in self._usable_cells(row))
        self.mark = find_mark(self._grid, reader.options.decimal, cells)
        self.series = lru_cache(maxsize=50_000)(self._name_series)

    def units(self, row: list[str]) -> Units:
        stated = {index: stated_unit(row[unit]) for index, unit in self.layout.unit.items()}
        units = tuple(stated.get(i) or self.columns.header.units[i] for i in self.values)
        return units if any(units) else ()

    def records(self, rows: Iterator[Row], whole: bool = True) -> Iterator[Record]:
        times, keys, name = self.layout.times, self.keys, self._grid.path.name
        width, apply = len(self.columns.names), self.decoder.filter.apply
        first = last = first_fault = None
        title_line = restart_line = 0
        for line, row in rows:
            station, meter, channels = series = self.series(*[row[index] for index in keys])
            time = times.read(row, series)
            if time is None and self.columns.is_header(row):
                restart_line = line if line - title_line <= 2 and not keys else 0
                continue
            if time is None and self._is_remark(row):
                title_line = line
                continue
            if len(row) > width and any(map(str.strip, row[width:])):
                fault = "bad_row", "more cells than the header; is a comma in a number unquoted?"
            elif time is None:
                fault, title_line = ("bad_time", f"{excerpt(times.text(row))} is not a time"), line
            elif not station:
                fault = "no_station", "the station's cell is empty"
            else:
                if restart_line and first and last and min(first, last) <= time < max(first, last):
                    problem = "another table of the same period starts here; give each its own file"
                    raise self._grid.error(problem, restart_line)
                first, last, restart_line = first or time, time, 0
                station, readings = apply(station, self._read_cells(station, channels, row), name)
                if readings[0]:
                    yield time, station, meter, readings, line
                continue
            first_fault = first_fault or (fault[1], line)
            self.decoder.reject(fault[0], f"{name}, line {line}", fault[1])
        if first_fault and last is None and whole:
            raise self._grid.error(f"no row can be read: {first_fault[0]}", first_fault[1])

    def _is_remark(self, row: list[str]) -> bool:
        """A comment, or the blank below the shorter of two series that stand side by side."""
        own = (self.layout.times.text(row), *(row[index] for index in self.values))
        return row[0].startswith("#") or not any(map(str.strip, own))

    def _name_series(self, *cells: str) -> tuple[str, str, tuple[str, ...]]:
        """The station, meter and channels of a row that has these cells in its naming columns."""
        layout, stem = self.layout, self._stem
        labels = [unescape(cell) for cell in cells]
        if layout.station and layout.station[0] in self.columns.customers:
            labels[0] = whole_id(labels[0])
        station = "/".join(filter(None, labels[: len(layout.station)]))
        if not layout.station:
            station = normal_name(self._reader.options.station or stem)
        elif layout.in_file and station:
            station = f"{stem}/{station}"
        prefix = labels[len(layout.station) :][: len(layout.channel)]
        meter = "/".join(filter(None, labels[len(layout.station) + len(prefix) :]))
        channels = tuple(".".join(filter(None, [*prefix, layout.values[i]])) for i in self.values)
        configured = tuple(self._reader.config.settings_for(station).channels)
        return station, meter, _spell_as_configured(channels, configured)

    def _find_lists(self) -> set[tuple[object, ...]]:
        """The series whose cells are lists of numbers, by column and naming cells."""
        cells: dict[tuple[object, ...], list[str]] = {}
        for row in self.columns.head:
            for index in self.values:
                key = index, *(row[place] for place in self.layout.channel)
                cells.setdefault(key, []).append(row[index].strip())
        return {key for key, found in cells.items() if are_lists(found)}

    def _usable_cells(self, row: list[str]) -> list[str]:
        """The row's cells of readings, emptied where they are flagged as bad or hold lists."""
        cells = [row[index] for index in self.values]
        for flag in self.layout.flags:
            if flag.marks_bad(row[flag.index]):
                bad = (flag.subject in (None, index) for index in self.values)
                cells = ["" if is_bad else cell for cell, is_bad in zip(cells, bad, strict=True)]
        if self._lists:
            channel = [row[index] for index in self.layout.channel]
            for place, index in enumerate(self.values):
                if (index, *channel) in self._lists and not cells[place].strip().isdigit():
                    cells[place] = ""
        return cells

    def _read_cells(self, station: str, channels: tuple[str, ...], row: list[str]) -> Readings:
        cells, units = self._usable_cells(row), self.units(row) if self.layout.unit else self._units
        text = "".join(cells)
        if "_" not in text and (self.mark != "," or "." not in text):
            try:  # the usual row: nothing but plain numbers
                plain = cells if self.mark != "," else [cell.replace(",", ".") for cell in cells]
                values = tuple(map(float, plain))
                if isfinite(sum(values)):
                    return channels, values, units
            except ValueError:
                pass
        found: list[tuple[str, float, str | None]] = []
        for channel, cell, unit in zip(channels, cells, units or [None] * len(cells), strict=True):
            if cell and (number := to_cell_number(cell, self.mark or ".")) is not None:
                found.append(
                    (channel, float(number), number.unit if isinstance(number, Quantity) else unit)
                )
            else:
                self._count_missing(station, channel)
        if not found:
            return (), (), ()
        channels, values, units = zip(*found, strict=True)
        return channels, values, units if any(units) else ()

    def _count_missing(self, station: str, channel: str) -> None:
        counts, key = self._reader.missing_cells, (station, channel)
        if key not in counts:
            fault = self.decoder.filter.fault
            if fault("station", station) or fault("channel", channel) or len(counts) >= MAX_SERIES:
                key = OTHERS
        counts[key] += 1


@lru_cache(maxsize=4096)
def _spell_as_configured(channels: tuple[str, ...], configured: tuple[str, ...]) -> tuple[str, ...]:
    """Lets the header `Outdoor Temp (°C)` find the settings of `outdoor_temp`."""
    known = {fold(name): name for name in configured if not set(name) & set("*?[")}
    known |= {name: name for name in configured}
    spelt = tuple(
        known.get(name) or known.get(fold(name)) or known.get(fold(split_header(name)[0]), name)
        for name in channels
    )
    return spelt if len(set(spelt)) == len(spelt) else channels
