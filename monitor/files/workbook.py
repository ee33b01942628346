"""Prints a workbook's sheet as JSON lines: `python workbook.py FILE MEGABYTES [SHEET]`.

It runs as a process of its own, under a memory limit, because the reader allocates the whole
rectangle of a sheet's cells and aborts if it cannot. One stray cell can make that gigabytes.
"""

import json
import re
import resource
import sys
from contextlib import suppress
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum


def _choose_sheet(path: str, name: str | None) -> Any:
    with CalamineWorkbook.from_path(path) as book:
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = shown if name is None else [n for n in book.sheet_names if n == name]
        loaded = (book.get_sheet_by_name(n, load_merged_cells=False) for n in names)
        sheets = [sheet for sheet in loaded if sheet.height]
    sheets = [sheet for sheet in sheets if _holds_figures(sheet)] or sheets
    if len(sheets) == 1:
        return sheets[0]
    problem = "found no such sheet with data" if name else "several sheets hold data"
    remedy = f"choose among {', '.join(shown)} with --sheet"
    sys.exit(f"{problem}; {remedy}" if sheets or name else "the file is empty")


def _holds_figures(sheet: Any) -> bool:
    """Tells a table from a sheet of notes."""
    rows = islice(sheet.iter_rows(), 200)
    return any(sum(bool(re.search(r"\d", str(cell))) for cell in row) > 1 for row in rows)


def _cell_text(cell: object) -> str:
    text = str(cell)
    if not isinstance(cell, float):
        return text
    # A true number must never pass for grouped digits, so 1.234 becomes 1.2340.
    return text + "0" if text[-4:-3] == "." else text.removesuffix(".0")


def main(path: str, megabytes: str, name: str | None = None) -> None:
    """Prints `[line, cells]` for each row, or exits with status 1 and a message."""
    for kind, size in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_AS, int(megabytes) << 20)):
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(kind, (size, size))
    try:
        sheet = _choose_sheet(path, name)
    except (CalamineError, OSError) as error:
        sys.exit(f"cannot be read as a spreadsheet ({error})")
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if cells.count("") < len(cells):
            print(json.dumps([line, [_cell_text(cell) for cell in cells]]))


if __name__ == "__main__":
    main(*sys.argv[1:])
