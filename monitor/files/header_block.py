"""Finds a table's header, which may be several rows of names and a row of units."""

import re
from dataclasses import dataclass
from itertools import accumulate, takewhile

from monitor.config.folder import TableSettings
from monitor.decode.units import known_unit, split_header, stated_unit
from monitor.files import headers
from monitor.files.cells import is_date, is_epoch, is_text
from monitor.files.grid import Grid, Row

MAX_ROWS = 8  # of the header, on either side of its main row

_BRACKETED = re.compile(r"\[.*\]|\(.*\)")
# Loggers say in a row of its own how each column was recorded.
_RECORDING = headers.word_set(
    "analog digital counter status avg average mean smp sample min max tot total sum"
)


@dataclass(frozen=True, slots=True)
class Header:
    line: int  # of its last row
    main_row: list[str]  # as it would recur above a further table in the file
    names: list[str]
    units: list[str | None]
    texts: list[str]  # all that stands above each column, where a zone or a format may be stated
    titles: list[list[str]]  # the rows above the main row


def find_header(grid: Grid, options: TableSettings) -> Header:
    time_words = headers.TIME | {headers.meaning(options.time_column or "time")}
    place = _main_row(grid, time_words)
    if place is None:
        names = [f"column {number}" for number, _ in enumerate(grid.head[0][1], 1)]
        return Header(0, [], names, [None] * len(names), names, [])
    main = grid.head[place][1]
    above, below = _rows_above(grid.head, place), _rows_below(grid.head, place)
    width = max(len(cells) for _, cells in (grid.head[place], *below))
    block = [
        [_name(cell) for cell in cells[:width]] + [""] * (width - len(cells))
        for _, cells in (*above, grid.head[place], *below)
    ]
    unit_row = _unit_row(block, len(above), time_words)
    name_rows = [row for row in block if row is not unit_row and _holds_names(row)]
    names = _join_names(name_rows or [block[len(above)]], time_words)
    units = [split_header(name)[1] for name in names]
    for index, cell in enumerate(unit_row or ()):
        units[index] = stated_unit(cell) or units[index]
        if not names[index] and not is_unit(cell):
            names[index] = cell
    names = [
        f"{name} ({unit})" if unit_row and name and unit and names.count(name) > 1 else name
        for name, unit in zip(names, units, strict=True)
    ]
    texts = [" ".join(column) for column in zip(*block[len(above) :], strict=True)]
    titles = [cells for _, cells in grid.head[:place]]
    return Header(grid.head[place + len(below)][0], main, names, units, texts, titles)


def is_unit(cell: str) -> bool:
    return bool(known_unit(cell) or _BRACKETED.fullmatch(cell))


def _name(cell: str) -> str:
    return re.sub(r"\s*[\r\n]\s*", " ", headers.unescape(cell))


def _main_row(grid: Grid, time_words: frozenset[str]) -> int | None:
    """Among the rows above the data, the one that names a time, or else the fullest.

    A row above a single row of data may well belong to the title. None if data comes first.
    """
    best: tuple[tuple[bool, bool, int, bool], int] | None = None
    best_time, block_end, block_rows = None, 0, 0
    for place, (line, cells) in reversed(list(enumerate(grid.head))):
        filled = [cell for cell in cells if cell.strip()]
        time = next((cell for cell in filled if headers.meaning(cell) in time_words), None)
        if any(map(is_date, filled)) or not (time or _mostly_text(filled)):
            block_rows = block_rows + 1 if block_end == place + 1 else 1  # a row of data
            block_end = place
        elif block_end and len(cells) > 1 and (time or not any(map(is_epoch, filled))):
            adjoins_data = grid.head[block_end][0] - line == block_end - place
            rank = (time is not None, block_rows > 1, len(filled), adjoins_data)
            earlier_table = time and time == best_time and len(filled) > 1 and adjoins_data
            if best is None or rank >= best[0] or earlier_table:
                best, best_time = (rank, place), time
    if best is None and not grid.head:
        raise grid.error("the file is empty")
    first = grid.head[0][1]
    if best is None and not (first[1:] and (any(map(is_date, first)) or is_epoch(first[0]))):
        raise grid.error(
            "found no header row with data below it; a table needs a time column and readings, "
            "separated by commas, semicolons, tabs or what --delimiter names, in UTF-8 or what "
            "--encoding names"
        )
    return best and best[1]


def _mostly_text(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    return sum(map(is_text, filled)) * 2 > len(filled)


def _rows_above(head: list[Row], place: int) -> list[Row]:
    """Those that adjoin the main row and reach over its columns, as a title does not."""
    width, first = len(head[place][1]), place
    while first > max(0, place - MAX_ROWS):
        line, cells = head[first - 1]
        spans = width - 1 <= len(cells) <= width + 1 and any(map(str.strip, cells[1:]))
        if not spans or line != head[first][0] - 1 or any(map(is_date, cells)):
            break
        first -= 1
    return head[first:place]


def _rows_below(head: list[Row], place: int) -> list[Row]:
    """The rows of text before the first time. Serial numbers may stand between them."""
    following = head[place + 1 :]
    dated = any(is_date(cell) for _, cells in following[:MAX_ROWS] for cell in cells)

    def before_data(row: Row) -> bool:
        if dated:
            return not any(map(is_date, row[1]))
        return all(is_text(cell) for cell in row[1])

    rows = list(takewhile(before_data, following[:MAX_ROWS]))
    while rows and not (_mostly_text(rows[-1][1]) and any(map(str.strip, rows[-1][1][1:]))):
        rows.pop()
    return rows


def _unit_row(block: list[list[str]], main: int, time_words: frozenset[str]) -> list[str] | None:
    for place, row in enumerate(block):
        columns = [
            index
            for index, cell in enumerate(row)
            if cell.strip("-") and not headers.words(cell) & time_words and (index or is_unit(cell))
        ]
        units = sum(is_unit(row[index]) for index in columns)
        if place != main:
            # A row that names what the main row leaves open is one of units only if all are.
            share = 0.3 if all(block[main][index] for index in columns) else 0.9
            found = units >= share * len(columns)
        else:  # `time,A,B` are names, unless other names stand above them
            found = units == len(columns) and any(
                all(upper[index] for index in columns[:1]) and _holds_names(upper)
                for upper in block[:main]
            )
        if units and found:
            return row
    return None


def _holds_names(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    return _mostly_text(row) and not all(headers.fold(cell) in _RECORDING for cell in filled)


def _join_names(rows: list[list[str]], time_words: frozenset[str]) -> list[str]:
    """The best row's names, joined with other rows' until each column has its own."""

    def rank(place: int) -> tuple[bool, int, int]:
        named = any(headers.meaning(cell) in time_words for cell in rows[place])
        return named, sum(map(bool, rows[place])), place

    best = max(range(len(rows)), key=rank)
    chosen, names = [best], rows[best]
    for place in sorted(range(len(rows)), key=lambda place: abs(place - best))[1:]:
        joined = _join([rows[p] for p in sorted([*chosen, place])], time_words)
        filled = [name for name in names if name]
        fills_gap = any(
            cell and not name for cell, name in list(zip(rows[place], names, strict=True))[1:]
        )
        if (fills_gap or len(set(filled)) < len(filled)) and len(set(joined) - {""}) > len(
            set(filled)
        ):
            chosen, names = [*chosen, place], joined
    return list(names)


def _join(rows: list[list[str]], time_words: frozenset[str]) -> list[str]:
    def spread(left: str, cell: str) -> str:  # a merged cell stands only in its first column
        return cell or ("" if headers.meaning(left) in time_words else left)

    upper = [accumulate(row, spread) for row in rows[:-1]]
    columns = zip(*upper, rows[-1], strict=True)
    return [".".join(dict.fromkeys(filter(None, column))) for column in columns]
