"""Turns the rows of a wide or long table into readings, in file order."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from math import isfinite
from pathlib import Path

from monitor.config.root import Config
from monitor.config.values import normal_name
from monitor.decode.decoder import Decoder
from monitor.decode.filter import Readings, Units
from monitor.decode.units import Quantity, factor, split_header, stated_unit
from monitor.decode.values import excerpt
from monitor.files.columns import Columns
from monitor.files.grid import Grid, Progress
from monitor.files.header_block import find_header
from monitor.files.headers import fold, unescape
from monitor.files.layout import Layout, find_layouts
from monitor.files.numbers import are_lists, find_mark, to_cell_number
from monitor.files.options import TableOptions

MAX_SERIES = 100_000  # whose missing cells and unit are kept track of
MAX_TABLES = 100  # in one file, each under a header of its own
OTHERS = ("(others)", "(others)")  # takes the missing cells of further stations and channels

# Time, station, channels, values, units; and the file and line, if the time is in the future.
Record = tuple[float, str, tuple[str, ...], tuple[float, ...], Units, str]


@dataclass
class Reader:
    """Reads tables, and keeps what holds across all of them."""

    config: Config
    options: TableOptions
    decoder: Decoder
    future: float  # the time from which a row is in the future
    missing_cells: Counter[tuple[str, str]] = field(default_factory=Counter)
    first_units: dict[tuple[str, str], str] = field(default_factory=dict)

    def records(self, path: Path, progress: Progress) -> Iterator[Record]:
        grid = whole = Grid(path, self.options)
        for _ in range(MAX_TABLES):
            columns = Columns(grid, find_header(grid, self.options))
            for layout in find_layouts(columns, self.options, self.config.timezone):
                yield from _Table(self, columns, layout).records(progress)
            if columns.next_table is None:
                return
            grid = whole.starting_at(columns.next_table)
        raise whole.error(f"holds more than {MAX_TABLES} tables; export them with one header")


class _Table:
    def __init__(self, reader: Reader, columns: Columns, layout: Layout) -> None:
        self._reader, self._columns, self._layout = reader, columns, layout
        self._grid, self._decoder = columns.grid, reader.decoder
        self._values = sorted(layout.values, key=layout.values.__getitem__)
        self._keys = [*layout.station, *layout.channel]
        units = tuple(columns.header.units[index] for index in self._values)
        self._units = units if any(units) else ()
        self._lists = self._find_lists()
        cells = ((line, cell) for line, row in columns.rows() for cell in self._usable_cells(row))
        self._mark = find_mark(self._grid, reader.options.decimal, cells)
        self._names = lru_cache(maxsize=50_000)(self._name_series)
        self._conversion = lru_cache(maxsize=50_000)(self._find_conversion)

    def records(self, progress: Progress) -> Iterator[Record]:
        times, keys, name = self._layout.times, self._keys, self._grid.path.name
        width, future, apply = (
            len(self._columns.names),
            self._reader.future,
            self._decoder.filter.apply,
        )
        first = last = first_fault = None
        title_line = restart_line = 0
        for line, row in self._columns.rows(progress):
            station, channels = series = self._names(*[row[index] for index in keys])
            time = times.read(row, series)
            if time is None and self._columns.is_header(row):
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
                    yield time, station, *readings, f"{name}, line {line}" if time > future else ""
                continue
            first_fault = first_fault or (fault[1], line)
            self._decoder.reject(fault[0], f"{name}, line {line}", fault[1])
        if first_fault and last is None:
            raise self._grid.error(f"no row can be read: {first_fault[0]}", first_fault[1])

    def _is_remark(self, row: list[str]) -> bool:
        """A comment, or the blank below the shorter of two series that stand side by side."""
        own = (self._layout.times.text(row), *(row[index] for index in self._values))
        return row[0].startswith("#") or not any(map(str.strip, own))

    def _name_series(self, *cells: str) -> tuple[str, tuple[str, ...]]:
        """The station and the channels of a row that has these cells in its naming columns."""
        layout, stem = self._layout, normal_name(self._grid.path.stem)
        labels = [unescape(cell) for cell in cells]
        station = "/".join(filter(None, labels[: len(layout.station)]))
        if not layout.station:
            station = normal_name(self._reader.options.station or stem)
        elif layout.in_file and station:
            station = f"{stem}/{station}"
        prefix = labels[len(layout.station) :]
        channels = tuple(".".join(filter(None, [*prefix, layout.values[i]])) for i in self._values)
        return station, self._spell_as_configured(station, channels)

    def _spell_as_configured(self, station: str, channels: tuple[str, ...]) -> tuple[str, ...]:
        """Lets the header `Outdoor Temp (°C)` find the settings of `outdoor_temp`."""
        configured = self._reader.config.settings_for(station).channels
        known = {fold(name): name for name in configured if not set(name) & set("*?[")}
        spelt = tuple(
            name
            if name in configured or not known
            else known.get(fold(name)) or known.get(fold(split_header(name)[0]), name)
            for name in channels
        )
        return spelt if len(set(spelt)) == len(spelt) else channels

    def _find_lists(self) -> set[tuple[object, ...]]:
        """The series whose cells are lists of numbers, by column and naming cells."""
        cells: dict[tuple[object, ...], list[str]] = {}
        for row in self._columns.head:
            for index in self._values:
                key = index, *(row[place] for place in self._layout.channel)
                cells.setdefault(key, []).append(row[index].strip())
        return {key for key, found in cells.items() if are_lists(found)}

    def _usable_cells(self, row: list[str]) -> list[str]:
        """The row's cells of readings, emptied where they are flagged as bad or hold lists."""
        cells = [row[index] for index in self._values]
        for flag in self._layout.flags:
            if flag.is_bad(row):
                bad = (flag.subject in (None, index) for index in self._values)
                cells = ["" if is_bad else cell for cell, is_bad in zip(cells, bad, strict=True)]
        if self._lists:
            channel = [row[index] for index in self._layout.channel]
            for place, index in enumerate(self._values):
                if (index, *channel) in self._lists and not cells[place].strip().isdigit():
                    cells[place] = ""
        return cells

    def _read_cells(self, station: str, channels: tuple[str, ...], row: list[str]) -> Readings:
        cells, units = self._usable_cells(row), self._units
        for index, unit_index in self._layout.unit.items():
            if unit := stated_unit(row[unit_index]):
                header = self._columns.header.units
                units = tuple(unit if other == index else header[other] for other in self._values)
        text = "".join(cells)
        if "_" not in text and (self._mark == "." or "." not in text):
            try:  # the usual row: nothing but plain numbers
                plain = cells if self._mark == "." else [cell.replace(",", ".") for cell in cells]
                values = tuple(map(float, plain))
                if isfinite(sum(values)):
                    return self._in_first_units(station, channels, values, units)
            except ValueError:
                pass
        found: list[tuple[str, float, str | None]] = []
        for channel, cell, unit in zip(channels, cells, units or [None] * len(cells), strict=True):
            if cell and (number := to_cell_number(cell, self._mark)) is not None:
                found.append(
                    (channel, float(number), number.unit if isinstance(number, Quantity) else unit)
                )
            else:
                self._count_missing(station, channel)
        if not found:
            return (), (), ()
        channels, values, units = zip(*found, strict=True)
        return self._in_first_units(station, channels, values, units if any(units) else ())

    def _in_first_units(
        self, station: str, channels: tuple[str, ...], values: tuple[float, ...], units: Units
    ) -> Readings:
        if units:
            channels, factors, units = self._conversion(station, channels, units)
            if factors:
                values = tuple(float(f"{v * f:.15g}") for v, f in zip(values, factors, strict=True))
                if not isfinite(sum(values)):
                    return (), (), ()
        return channels, values, units

    def _find_conversion(self, station: str, channels: tuple[str, ...], units: Units) -> Readings:
        """Channels, factors and units that put 950 W and 1.2 kW on one scale; no factors if all 1.

        A unit that differs from a channel's first in more than its prefix is another channel.
        """
        known, found = self._reader.first_units, []
        for channel, unit in zip(channels, units, strict=True):
            if unit and len(known) < MAX_SERIES:
                known.setdefault((station, channel), unit)
            first = known.get((station, channel), unit)
            scale = factor(unit, first) if unit and first else 1.0
            found.append((channel, scale, first) if scale else (f"{channel} ({unit})", 1.0, unit))
        channels, factors, units = zip(*found, strict=True)
        return channels, factors if set(factors) != {1.0} else (), units

    def _count_missing(self, station: str, channel: str) -> None:
        counts, key = self._reader.missing_cells, (station, channel)
        if key not in counts:
            fault = self._decoder.filter.fault
            if fault("station", station) or fault("channel", channel) or len(counts) >= MAX_SERIES:
                key = OTHERS
        counts[key] += 1
