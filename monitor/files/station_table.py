"""The station table: a row of facts about each station."""

import re
from collections.abc import Iterable
from pathlib import Path

from monitor.config.folder import TableSettings
from monitor.decode.units import Quantity, factor, split_header
from monitor.files import headers
from monitor.files.grid import AmbiguousTable, Grid
from monitor.files.header_block import is_unit
from monitor.files.numbers import find_mark, to_cell_number
from monitor.records import UserError

MAX_STATIONS = 100_000

_KNOWN = {
    "name": "name",
    "stationname": "name",
    "address": "address",
    "group": "group",
    "ratedload": "rated_load",
    "ratedloadkw": "rated_load",
    "runbook": "runbook",
    "runbooklink": "runbook",
    "runbookurl": "runbook",
}


def read_station_table(path: Path, numeric: Iterable[str] = ()) -> dict[str, dict[str, str]]:
    """The filled cells of each station's row, by column name. Formulas read the `numeric` ones."""
    try:
        return _read(path, numeric)
    except AmbiguousTable as error:  # a config has no place for the options that would settle it
        raise UserError(
            f"{error.problem}; save it as one sheet of UTF-8 CSV, with numbers such as 1250 or 1.25"
        ) from None


def _read(path: Path, numeric: Iterable[str]) -> dict[str, dict[str, str]]:
    grid = Grid(path, TableSettings())
    header_line, header, key = _find_header(grid)
    names = [
        _KNOWN.get(headers.meaning(split_header(cell)[0]), headers.unescape(cell))
        for cell in header
    ]
    names[key] = ""
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise grid.error(f"two columns are called {repeated[0]!r}; rename one", header_line)
    stations: dict[str, dict[str, str]] = {}
    rows: list[tuple[int, dict[str, str]]] = []
    for line, row in grid.rows():
        if line <= header_line or (len(row) == 1 and len(names) > 1):  # a title or a footnote
            continue
        cells = [headers.unescape(cell) for cell in row] + [""] * (len(names) - len(row))
        if headers.names_customers(header[key]):
            cells[key] = headers.whole_id(cells[key])
        if not stations and _is_unit_row(cells, key):
            continue
        if any(cells[len(names) :]):
            raise grid.error("more cells than the header; put text with commas in quotes", line)
        if not cells[key] or cells[key] in stations:
            problem = f"{cells[key]!r} has a row already" if cells[key] else "no station is named"
            raise grid.error(f"{problem}; give each station one row", line)
        if len(stations) == MAX_STATIONS:
            raise grid.error(f"more than {MAX_STATIONS} stations", line)
        facts = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
        if headers.fold(cells[key]) == "total":
            continue
        stations[cells[key]] = facts
        rows.append((line, facts))
    for column in sorted({"rated_load", *numeric}):
        _write_plainly(grid, column, [(line, facts) for line, facts in rows if column in facts])
    return stations


def _write_plainly(grid: Grid, column: str, rows: list[tuple[int, dict[str, str]]]) -> None:
    """Rewrites the column's numbers with a decimal point, no grouping, and in its first unit."""
    mark = find_mark(grid, None, ((line, facts[column]) for line, facts in rows))
    first_unit = None
    for line, facts in rows:
        number = to_cell_number(facts[column], mark or ".")
        if isinstance(number, Quantity):
            first_unit = first_unit or number.unit
            scale = factor(number.unit, first_unit)
            number = scale and number * scale
        if column == "rated_load" and (number is None or number <= 0):
            problem = f"the rated load {facts[column]!r} is not a number above zero"
            raise grid.error(f"{problem}; write all in one unit, or leave it empty", line)
        if number is not None:
            facts[column] = f"{number:.15g}"


def _is_unit_row(cells: list[str], key: int) -> bool:
    """Whether a row names no station, but units."""
    fillers = [headers.fold(cell) in ("", "unit", "units", "text") for cell in cells]
    others = [cell for cell, filler in zip(cells, fillers, strict=True) if not filler]
    return fillers[key] and (not others or any(map(is_unit, others)))


def _find_header(grid: Grid) -> tuple[int, list[str], int]:
    """The fullest row that names a station column, and that column."""
    rows = sorted(grid.head, key=lambda row: -sum(bool(cell.strip()) for cell in row[1]))
    ours, devices = "|".join(headers.STATION - {"stationname"}), "|".join(headers.DEVICE)
    billed = headers.INSTALLATION, headers.CUSTOMER
    for kind in ("station", ours, *billed, "id", "stationname", f"(?:{devices})(?:id|n.*)?"):
        for line, cells in rows:
            for index, cell in enumerate(cells):
                if re.fullmatch(kind, headers.meaning(cell)):
                    return line, cells, index
    raise grid.error("found no header row with a `station` column, or one such as `customer_id`")
