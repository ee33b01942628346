"""Numbers as spreadsheets write them: decimal commas, grouped digits, odd minus signs, units."""

import re
from collections.abc import Iterable

from monitor.decode.units import split_unit
from monitor.decode.values import to_number, with_unit
from monitor.files.grid import Grid
from monitor.records import DecimalMark

_PLAIN_SIGNS = str.maketrans("−－．，", "--.,")
_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}'’\s]\d{{3}}){{1,3}})"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_JSON_VALUE = re.compile(r'\{(?:[^{}]*,)?\s*"value"\s*:\s*"?([^",{}]+)')
_LIST = re.compile(r"-?\d+(?:[, ]\d+){2,}")


def to_cell_number(cell: str, mark: str = ".") -> float | None:
    """The number in a cell, with any unit. `mark` decides only what 1.234 and 1,234 mean."""
    if member := _JSON_VALUE.match(cell):
        cell, mark = member[1], "."
    text, unit = _tidy(cell)
    for decimal in (mark, "," if mark == "." else "."):
        if _WRITTEN_WITH[decimal].fullmatch(text):
            text = re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", ".")
            break
    return with_unit(to_number(text), unit)


def are_lists(cells: Iterable[str]) -> bool:
    """Whether a series' cells such as 230,231,229 are lists, and not grouped digits."""
    lists = [cell for cell in cells if len(cell) < 1000 and _LIST.fullmatch(cell)]
    parts = [[int(part) for part in re.split("[, ]", cell)] for cell in lists]
    alike = bool(parts) and all(max(part) <= 1.25 * min(part) for part in parts)
    return alike or any(to_cell_number(cell) is None for cell in lists)


def find_mark(grid: Grid, option: DecimalMark | None, cells: Iterable[tuple[int, str]]) -> str:
    """The decimal mark, from the first of the numbered cells that shows it. Else empty."""
    if option:
        return "," if option == "comma" else "."
    unclear = None
    for line, cell in cells:
        if "." not in cell and "," not in cell:
            continue
        text, _ = _tidy(cell)
        if _EITHER_WAY.fullmatch(text):
            # Points group digits only where semicolons separate cells.
            if "," in text or grid.delimiter == ";":
                unclear = unclear or (line, text)
        elif to_cell_number(text) is not None and (
            marks := [mark for mark, form in _WRITTEN_WITH.items() if form.fullmatch(text)]
        ):
            return marks[0]
    if unclear:
        raise grid.ambiguity(
            f"{unclear[1]} could be a decimal or a whole number",
            "name the decimal mark with --decimal point or --decimal comma",
            unclear[0],
        )
    return ""


def _tidy(cell: str) -> tuple[str, str | None]:
    text, unit = split_unit(cell.strip().translate(_PLAIN_SIGNS))
    negative = _NEGATIVE.fullmatch(text)
    return f"-{negative[1] or negative[2]}" if negative else text, unit
