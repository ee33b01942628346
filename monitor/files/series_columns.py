"""Finds the columns that tell a table's series apart, whatever their headers.

A column of text either names a series or describes the state of one. Named series overlap in
time: they share instants, take turns, or come one after the other with the clock starting again.
States follow each other. A header decides only where the rows do not.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise
from statistics import median

from monitor.decode.units import Quantity
from monitor.files import headers
from monitor.files.cells import is_placeholder
from monitor.files.columns import Columns
from monitor.files.numbers import are_lists, to_cell_number
from monitor.records import UserError

FIRST_ROWS = 2_000  # are all judged; of later ones...
ROWS_PER_LABEL = 20  # ...the first few that have each label,
MAX_LABELS = 1_000  # for this many labels of a column

_IDENTIFIER = re.compile(
    r"(?:^|[\W_])(?i:id|no|number|serial)\W*$|[a-z]I[Dd]$|(?:\b|_|er|ar)(?i:nr|nummer)\W*$"
    r"|^(?i:item|tag|sensor|device|meter)id$"
)
_NAMING = headers.QUANTITY | headers.DEVICE | headers.PLACE | headers.NAME
_NUMBERED = headers.word_set("sensor probe node device channel kanal site")
_STATE_HEADERS = headers.word_set(
    "status state mode flag flags comment comments note notes remark remarks event "
    "alarm message condition conditions weather direction dir batch operator zustand bemerkung"
)
_STATES = headers.word_set(
    "running run stopped stop idle standby open opened closed auto manual ok normal alarm fault "
    "heating cooling active inactive yes no high low ein aus"
)

Timed = tuple[float, list[str]]


def label_columns(columns: Columns) -> list[int]:
    """The columns that hold names or ids, and not readings."""
    return [index for index in columns.free if _holds_labels(columns, index)]


def names_devices(columns: Columns, index: int) -> bool:
    """Whether the header says so. Every logger has a `sensor` 1, which may also be a reading."""
    numbered = columns.meanings[index] in _NUMBERED and columns.mostly(index, str.isdigit)
    return bool(columns.words[index] & headers.DEVICE) and not numbered


def holds_ids(columns: Columns, index: int) -> bool:
    """Whether a column's whole numbers are surely no readings."""
    cells = columns.cells(index)
    digits = min(map(len, cells), default=0) if all(map(str.isdigit, cells)) else 0
    if index in columns.customers:
        return bool(digits)
    if _IDENTIFIER.search(columns.names[index]):
        return digits >= 6 or bool(digits and columns.words[index] & headers.DEVICE)
    return digits >= 11 and 1 == len(set(cells)) < len(cells)


def _holds_labels(columns: Columns, index: int) -> bool:
    cells = [cell for cell in columns.cells(index) if not is_placeholder(cell)]
    if not cells or not columns.names[index] or are_lists(cells):
        return False
    numbered = columns.meanings[index] in _NUMBERED and len(columns.free) > 1
    if holds_ids(columns, index) or (numbered and all(map(str.isdigit, cells))):
        return True
    if _IDENTIFIER.search(columns.names[index]):
        return all(not re.fullmatch(r"-?\d+[.,]\d+", cell) for cell in cells)
    numbers = [to_cell_number(cell) for cell in cells]
    units = {number.unit for number in numbers if isinstance(number, Quantity)}
    rooms = len(units) > 1 and units <= set("ABCF")  # 1A, 1B and 2C are no quantities
    return rooms or 2 * numbers.count(None) > len(numbers)


def find_series(
    columns: Columns,
    known: list[int],
    candidates: list[int],
    time_of: Callable[[list[str]], float | None],
    has_value: bool,
) -> list[int]:
    """The candidates that tell series apart, beyond what the `known` columns do.

    `has_value` says that a column is called just `value`, as in a long table.
    """
    rows = _sample(columns, candidates, time_of) if candidates else []
    found: list[int] = []

    def priority(index: int) -> tuple[bool, bool, int]:
        names = bool(columns.words[index] & _NAMING)
        return not names, _describes_state(columns, index), len({row[index] for _, row in rows})

    undecided = []
    for index in sorted(candidates, key=priority):
        verdict = _names_series(columns, index, _groups(rows, known + found), has_value)
        if verdict:
            found.append(index)
        elif verdict is None:
            undecided.append(index)
    for index in undecided:  # a column found later may have settled it
        if _names_series(columns, index, _groups(rows, known + found), has_value) is not False:
            raise _ambiguous_column(columns, index)
    _check_numbered_series(columns, known + found, time_of)
    return sorted(found)


def _sample(
    columns: Columns, candidates: list[int], time_of: Callable[[list[str]], float | None]
) -> list[Timed]:
    """The first rows, and those in which a label appears for the first few times."""
    counts: dict[int, Counter[str]] = {index: Counter() for index in candidates}
    rows = []
    for number, (_, row) in enumerate(columns.sample()):
        wanted = number < FIRST_ROWS
        for index, seen in counts.items():
            count = seen.get(row[index])
            if len(seen) < MAX_LABELS if count is None else count < ROWS_PER_LABEL:
                seen[row[index]] += 1
                wanted = True
        if wanted and (time := time_of(row)) is not None:
            rows.append((time, [cell.strip() for cell in row]))
    return rows


def _groups(rows: list[Timed], keys: list[int]) -> list[list[Timed]]:
    groups: defaultdict[tuple[str, ...], list[Timed]] = defaultdict(list)
    for time, row in rows:
        groups[tuple(row[index] for index in keys)].append((time, row))
    return list(groups.values())


def _describes_state(columns: Columns, index: int) -> bool:
    return bool(columns.words[index] & _STATE_HEADERS) or columns.mostly(
        index, lambda cell: headers.fold(cell) in _STATES
    )


def _names_series(
    columns: Columns, index: int, groups: list[list[Timed]], has_value: bool
) -> bool | None:
    """None where the file cannot tell."""
    gaps: list[float] = []  # between neighbours in time
    change_gaps: list[float] = []  # between those whose labels differ
    rows = labels = blank = changes_in_file = 0
    for group in groups:
        series = [(time, row[index]) for time, row in group]
        rows, labels = rows + len(series), labels + len({label for _, label in series})
        blank += sum(label.lower() in ("", "-", "nan", "null") for _, label in series)
        changes_in_file += sum(a[1] != b[1] for a, b in pairwise(series))
        for (before, old), (after, new) in pairwise(sorted(series, key=lambda item: item[0])):
            gaps.append(after - before)
            if old != new:
                change_gaps.append(after - before)
    words, changes = columns.words[index], len(change_gaps)
    says_name = bool(words & headers.QUANTITY) or names_devices(columns, index)
    if not changes or (
        labels > 0.75 * rows and any(gaps) and (rows > 20 or not (says_name or "name" in words))
    ):
        return False  # constant, or each row's own
    if change_gaps.count(0) >= 0.2 * len(gaps) and 2 * blank < rows:
        return True
    clock_restarts = changes_in_file == labels - len(groups) < changes
    if blank > 0.2 * rows or (_describes_state(columns, index) and not clock_restarts):
        return False
    says_name |= has_value and bool(words & (headers.NAME | headers.PLACE))
    if says_name or clock_restarts or changes >= max(3, 0.9 * len(gaps)):
        return True
    usual = median(gaps)
    one_rhythm = sum(abs(gap - usual) <= 0.1 * usual for gap in change_gaps) >= 0.8 * changes
    long_runs = changes < 0.2 * len(gaps)
    one_series = (one_rhythm and long_runs) if has_value else (one_rhythm or long_runs)
    return False if one_series else None


def _check_numbered_series(
    columns: Columns, keys: list[int], time_of: Callable[[list[str]], float | None]
) -> None:
    """Stops where rows of one instant differ in whole numbers that recur at every instant."""
    instants = [(time_of(row), *(row[index] for index in keys)) for row in columns.head]
    most = max(Counter(instants).values(), default=0)
    if len(set(instants)) > 0.6 * len(instants) or len(columns.free) < 2:
        return
    for index in columns.free:
        cells = [row[index].strip() for row in columns.head]
        separates = len(set(zip(instants, cells, strict=True))) == len(cells) > most
        fraction = columns.meanings[index].startswith(("ms", "milli"))
        numbered = all(map(str.isdigit, cells)) and len(set(cells)) <= most and not fraction
        if separates and numbered and index not in keys:
            raise _ambiguous_column(columns, index)


def _ambiguous_column(columns: Columns, index: int) -> UserError:
    name = columns.listing([index])
    return columns.ambiguity(
        f"the column {name} may tell several series apart",
        f"if it names stations, pass --station-column {name}; if channels, --channel-column"
        f" {name}; if neither, --ignore-column {name}",
    )
