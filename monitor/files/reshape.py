"""Rewrites two irregular shapes as plain rows, so that one set of rules reads every table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from monitor.files.cells import is_clock, is_date, is_text, period_start
from monitor.files.grid import Grid, Row
from monitor.files.header_block import Header

Reshape = Callable[[Iterator[Row]], Iterator[Row]]  # of the rows below the header

_HOUR = re.compile(r"(?i)(?:he?|hour|hora|stunde)?[ _]?(\d\d?)")


def plain_shape(grid: Grid, header: Header) -> tuple[Header, Reshape | None]:
    return _hours_across(grid, header) or _named_blocks(grid, header) or (header, None)


def _hours_across(grid: Grid, header: Header) -> tuple[Header, Reshape] | None:
    """A row for each day and a column for each time of day: each cell becomes a row."""
    names = list(enumerate(header.names))
    clocks = {index: period_start(name) for index, name in names if is_clock(name)}
    hours = {index: int(hour[1]) for index, name in names if (hour := _HOUR.fullmatch(name))}
    if list(hours.values())[:24] in (list(range(24)), list(range(1, 25))):
        clocks = {index: f"{hour}:00" for index, hour in hours.items()}
    dates = [c for line, row in grid.head[:20] if line > header.line for c in row if is_date(c)]
    if len(clocks) < 4 or not dates or any(re.search(r"[1-9]:|:0?[1-9]", date) for date in dates):
        return None
    kept = [index for index, name in names if index not in clocks and "total" not in name.lower()]

    def unpivot(rows: Iterator[Row]) -> Iterator[Row]:
        for line, row in rows:
            for index, clock in clocks.items():
                if row[index].strip():
                    yield line, [*(row[place] for place in kept), clock, row[index]]

    return _with_columns(header, kept, ["time of day", "value"]), unpivot


def _named_blocks(grid: Grid, header: Header) -> tuple[Header, Reshape] | None:
    """Lines that each hold only a name, and open a block of rows: the name becomes a column."""

    def title(row: Row) -> str:
        first, *rest = (cell.strip() for cell in row[1])
        alone = not any(rest) and first[:1] != "#" and not is_date(first) and is_text(first)
        return first if alone else ""

    above = [row for row in grid.head if row[0] <= header.line and title(row)]
    inside = any(map(title, [row for row in grid.head if row[0] > header.line][:1]))
    rows = pairwise(row for row in grid.rows() if row[0] > header.line)
    if not (above or inside) or not any(title(b) and not title(a) for a, b in rows):
        return None
    width = len(header.names)

    def labelled(rows: Iterator[Row]) -> Iterator[Row]:
        name = title(above[-1]) if above else ""
        for line, row in rows:
            name = title((line, row)) or name
            if not (inside and title((line, row))):
                yield line, [*row[:width], name, *row[width:]]

    # Above a header, a title may only number a page. A note names a series if the clock restarts.
    return _with_columns(header, list(range(width)), ["entity" if inside else "note"]), labelled


def _with_columns(header: Header, kept: list[int], added: list[str]) -> Header:
    return replace(
        header,
        names=[*(header.names[index] for index in kept), *added],
        units=[*(header.units[index] for index in kept), *[None] * len(added)],
        texts=[*(header.texts[index] for index in kept), *added],
    )
