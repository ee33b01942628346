"""Turns the rows of a wide or long table into readings, in file order."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC
from functools import lru_cache
from math import isfinite
from pathlib import Path

from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.decode.values import excerpt
from monitor.files.grid import Grid, Row
from monitor.files.headers import fold, unescape
from monitor.files.layout import MIDNIGHT, find_layout
from monitor.files.numbers import find_mark, to_cell_number
from monitor.files.options import TableOptions
from monitor.files.table_times import TableTimes

MAX_MISSING_KEYS = 100_000
OTHERS = ("(others)", "(others)")  # takes the missing cells of further stations and channels
WATCHED_INSTANTS = 1_000

_SAYS_UTC = re.compile(r"(?:utc|gmt)[)\]]?$", re.IGNORECASE)

Record = tuple[float, str, tuple[str, ...], tuple[float, ...]]  # time, station, channels, values


class Table:
    def __init__(
        self,
        path: Path,
        config: Config,
        options: TableOptions,
        decoder: Decoder,
        missing_cells: Counter[tuple[str, str]],
    ) -> None:
        self._config, self._decoder, self._missing_cells = config, decoder, missing_cells
        self._grid = grid = Grid(path, options)
        self._layout = layout = find_layout(grid, options)
        self._station = options.station or path.stem
        self._values = sorted(layout.values, key=layout.names.__getitem__)
        self._channels = tuple(layout.names[index] for index in self._values)
        cells = ((line, row[index]) for line, row in self._rows() for index in self._values)
        self._mark = find_mark(grid, options.decimal, cells)
        self._times = TableTimes(
            grid,
            options,
            UTC if _SAYS_UTC.search(layout.names[layout.time[-1]]) else config.timezone,
            lambda: ((line, self._time_text(row)) for line, row in self._rows()),
        )
        self._spelling = lru_cache(maxsize=50_000)(self._spell_as_configured)
        self._name = lru_cache(maxsize=50_000)(unescape)
        self._watched: dict[tuple[float, str, tuple[str, ...]], list[str]] = {}

    def records(self, progress: Callable[[float], None]) -> Iterator[Record]:
        layout, source = self._layout, str(self._grid.path)
        station, channels, width = self._station, self._channels, len(layout.names)
        usable, first_fault = False, None
        for line, row in self._rows(progress):
            if layout.station is not None:
                station = self._name(row[layout.station])
            if layout.channel is not None:
                channels = (self._name(row[layout.channel]),)
            time = self._times.read(text := self._time_text(row), (station, channels))
            if len(row) > width and any(map(str.strip, row[width:])):
                fault = "bad_row", "more cells than the header; is a comma in a number unquoted?"
            elif time is None:
                fault = "bad_time", f"{excerpt(text)} is not a time"
            elif not station:
                fault = "no_station", "the station's cell is empty"
            else:
                usable = True
                if layout.suspects:
                    self._watch_for_mixed_series((time, station, channels), line, row)
                readings = self._read_cells(station, self._spelling(station, channels), row)
                station, (names, values, _) = self._decoder.filter.apply(
                    station, (*readings, ()), source
                )
                if names:
                    yield time, station, names, values
                continue
            first_fault = first_fault or (fault[1], line)
            self._decoder.reject(fault[0], f"{self._grid.path.name}, line {line}", fault[1])
        if first_fault and not usable:
            raise self._grid.error(f"no row can be read: {first_fault[0]}", first_fault[1])

    def _rows(self, progress: Callable[[float], None] | None = None) -> Iterator[Row]:
        width = len(self._layout.names)
        for line, row in self._grid.rows(progress):
            if line > self._layout.header_line:
                yield line, row if len(row) >= width else row + [""] * (width - len(row))

    def _time_text(self, row: list[str]) -> str:
        time = self._layout.time
        if len(time) == 1:
            return row[time[0]]
        return f"{row[time[0]].strip().removesuffix(MIDNIGHT)} {row[time[1]].strip()}"

    def _read_cells(
        self, station: str, channels: tuple[str, ...], row: list[str]
    ) -> tuple[tuple[str, ...], tuple[float, ...]]:
        cells = [row[index] for index in self._values]
        quality = self._layout.quality
        if quality is not None and row[quality].strip().lower().startswith("bad"):
            cells = [""]
        text = "".join(cells)
        if "_" not in text and (self._mark == "." or "." not in text):
            try:  # the usual row: nothing but plain numbers
                plain = cells if self._mark == "." else [cell.replace(",", ".") for cell in cells]
                values = tuple(map(float, plain))
                if isfinite(sum(values)):
                    return channels, values
            except ValueError:
                pass
        readings = {}
        for channel, cell in zip(channels, cells, strict=True):
            if cell and (number := to_cell_number(cell, self._mark)) is not None:
                readings[channel] = number
            else:
                self._count_missing(station, channel)
        return tuple(readings), tuple(readings.values())

    def _count_missing(self, station: str, channel: str) -> None:
        counts, key = self._missing_cells, (station, channel)
        if key not in counts:
            screen = self._decoder.filter
            unusable = screen.fault("station", station) or screen.fault("channel", channel)
            if unusable or len(counts) >= MAX_MISSING_KEYS:
                key = OTHERS
        counts[key] += 1

    def _spell_as_configured(self, station: str, channels: tuple[str, ...]) -> tuple[str, ...]:
        """Lets the header `Outdoor Temp` find the settings of `outdoor_temp`."""
        configured = self._config.settings_for(station).channels
        known = {fold(name): name for name in configured if not set(name) & set("*?[")}
        spelt = tuple(n if n in configured else known.get(fold(n), n) for n in channels)
        return spelt if len(set(spelt)) == len(spelt) else channels

    def _watch_for_mixed_series(
        self, key: tuple[float, str, tuple[str, ...]], line: int, row: list[str]
    ) -> None:
        """Rows of one instant that differ in a name are several series, not repeats of one."""
        if earlier := self._watched.get(key):
            for index in self._layout.suspects:
                if row[index] != earlier[index]:
                    name = repr(self._layout.names[index])
                    raise self._grid.error(
                        f"rows with one time differ in the column {name}. If it names stations, "
                        f"pass --station-column {name}; if channels, --channel-column {name}; "
                        "if neither, --station NAME",
                        line,
                    )
        elif len(self._watched) < WATCHED_INSTANTS:
            self._watched[key] = row
