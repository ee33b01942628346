"""Finds a table's header, and which columns hold the time, the station and the readings."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from monitor.decode.times import CLOCK, parse_time
from monitor.files import headers
from monitor.files.grid import Grid, Row
from monitor.files.numbers import to_cell_number
from monitor.files.options import TableOptions

MIDNIGHT = " 00:00:00"  # that databases append to a plain date

_TIME_OF_DAY = re.compile(rf"(?=\d\d?:|\d\d?\.\d\d\.\d\d$){CLOCK}", re.VERBOSE | re.IGNORECASE)
_IDENTIFIER = re.compile(r"(?:^|[\W_])(?i:id|no|nr)\W*$|[a-z]I[Dd]$")
_EPOCH_FROM = 1e8  # 1973: a smaller number does not look like a time


@dataclass(frozen=True, slots=True)
class Layout:
    """Columns are given by index."""

    header_line: int
    names: list[str]
    time: list[int]  # one column, or a date and a time of day
    station: int | None
    channel: int | None  # set in a long table
    quality: int | None
    values: list[int]
    suspects: list[int]  # may name a station or a channel, under a header that we do not know


def find_layout(grid: Grid, options: TableOptions) -> Layout:
    line, header = _find_header(grid, options)
    columns = _Columns(grid, line, header)
    time = columns.find_time(options.time_column)
    station = columns.find("station", options.station_column, headers.STATION)
    channel = quality = None
    declared_long = options.channel_column or options.value_column
    if declared_long or (columns.named(headers.CHANNEL) and columns.named(headers.VALUE)):
        channel = columns.find("channel", options.channel_column, headers.CHANNEL)
        value = columns.find("value", options.value_column, headers.VALUE)
        if channel is None or value is None:
            raise columns.error("a long table needs both --channel-column and --value-column")
        quality = next(iter(columns.named(frozenset({"quality"}))), None)
        values = [value]
    else:
        values = [index for index in columns.free if columns.names[index]]
    if not values:
        raise columns.error("no column is left for readings")
    repeated = [n for n, count in Counter(columns.names[i] for i in values).items() if count > 1]
    if repeated:
        raise columns.error(f"two columns are called {repeated[0]!r}; rename one")
    suspects = [
        index
        for index in columns.free
        if index != quality
        and (_IDENTIFIER.search(columns.names[index]) or columns.mostly(index, _is_text, 0.99))
    ]
    if station is not None or options.station:
        # Only the channel is still in doubt, and only beside a single column of numbers.
        numeric = sum(not columns.mostly(index, _is_text) for index in values)
        if channel is not None or numeric > 1 or options.station:
            suspects = []
    return Layout(line, columns.names, time, station, channel, quality, values, suspects)


def _find_header(grid: Grid, options: TableOptions) -> Row:
    """Among the rows above the data, the one that names a time, or else the fullest."""
    time_words = headers.TIME | {headers.meaning(options.time_column or "time")}
    best: tuple[tuple[bool, int, bool], Row] | None = None
    block_end = 0
    for position, (line, cells) in reversed(list(enumerate(grid.head))):
        filled = [cell for cell in cells if cell.strip()]
        named = any(headers.meaning(cell) in time_words for cell in filled)
        texts = sum(map(_is_text, filled))
        if any(map(_is_date, filled)) or not (named or texts * 2 > len(filled)):
            block_end = position  # a row of data
        elif block_end and len(cells) > 1:
            adjoins_data = grid.head[block_end][0] - line == block_end - position
            rank = (named, len(filled), adjoins_data)
            if (named or not any(map(_is_epoch, filled))) and (best is None or rank >= best[0]):
                best = rank, (line, cells)
    if best is None:
        raise grid.error(
            "found no header row with data below it; a table needs a time column and readings, "
            "separated by commas, semicolons, tabs or what --delimiter names"
            if grid.head
            else "the file is empty"
        )
    return best[1]


class _Columns:
    """Hands out columns to their roles; `free` holds those not yet taken."""

    def __init__(self, grid: Grid, line: int, header: list[str]) -> None:
        self._grid, self._line = grid, line
        self._rows = [cells for number, cells in grid.head if number > line]
        self.names = [re.sub(r"\s*[\r\n]\s*", " ", headers.unescape(cell)) for cell in header]
        while not self.names[-1]:
            self.names.pop()
        self._meanings = [headers.meaning(cell) for cell in header]
        self.free = list(range(len(self.names)))

    def error(self, message: str) -> Exception:
        return self._grid.error(f"{message} (columns: {self._list(self.free)})", self._line)

    def named(self, words: frozenset[str]) -> list[int]:
        return [index for index in self.free if self._meanings[index] in words]

    def mostly(self, index: int, test: Callable[[str], object], share: float = 0.5) -> bool:
        cells = self._cells(index)
        return bool(cells) and sum(bool(test(cell)) for cell in cells) >= share * len(cells)

    def find(self, role: str, option: str | None, words: frozenset[str]) -> int | None:
        if option:
            found = [i for i in self.free if self.names[i] == option] or [
                i for i in self.free if headers.fold(self.names[i]) == headers.fold(option)
            ]
            if not found:
                raise self.error(f"--{role}-column {option!r} names no column")
        else:
            found = self.named(frozenset({role})) or self.named(words)
        return self._take(role, found) if found else None

    def find_time(self, option: str | None) -> list[int]:
        dates = [index for index in self.free if self.mostly(index, _is_date)]
        clocks = [i for i in self.free if i not in dates and self.mostly(i, _TIME_OF_DAY.fullmatch)]
        named = [i for i in self.named(headers.TIME) if i not in clocks and self._cells(i)]
        epochs = [index for index in self.free if self.mostly(index, _is_epoch)]
        found = sorted({*dates, *(index for index in named if index in epochs)})
        time = self.find("time", option, frozenset()) if option else None
        if time is None:
            # Another date is no rival to a column called just `time`, or if it never changes.
            likely = [i for i in found if i in named]
            if not any(self._meanings[i] == "time" for i in likely):
                likely = [i for i in found if i in named or len(set(self._cells(i))) > 1]
            if not (candidates := likely or found or named or epochs):
                raise self.error("found no time column; name it with --time-column")
            time = self._take("time", candidates)
        self.free = [index for index in self.free if index not in found]
        if time in clocks and len(dates) == 1:
            return [dates[0], time]
        days = (cell.removesuffix(MIDNIGHT) for cell in self._cells(time))
        if clocks and time in dates and not any(":" in day for day in days):
            return [time, self._take("time", clocks)]
        return [time]

    def _take(self, role: str, found: list[int]) -> int:
        if len(found) > 1:
            raise self._grid.error(
                f"{self._list(found)} could each be the {role}; choose one with --{role}-column",
                self._line,
            )
        self.free.remove(found[0])
        return found[0]

    def _cells(self, index: int) -> list[str]:
        return [cell for row in self._rows if index < len(row) and (cell := row[index].strip())]

    def _list(self, indices: list[int]) -> str:
        return ", ".join(repr(self.names[index][:40]) for index in indices[:20])


def _is_date(cell: str) -> bool:
    # Bare digits such as 20260101 may be a meter reading or a serial number.
    return not cell.strip().isdigit() and any(
        isinstance(parse_time(cell, day_first), datetime)
        for day_first in (lambda _: True, lambda _: False)
    )


def _is_epoch(cell: str) -> bool:
    time = parse_time(cell)
    return isinstance(time, datetime) or (time is not None and time >= _EPOCH_FROM)


def _is_text(cell: str) -> bool:
    return to_cell_number(cell) is None
