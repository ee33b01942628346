"""Finds the columns that say whether a reading is valid."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from monitor.decode.values import to_number
from monitor.files import headers
from monitor.files.cells import is_text
from monitor.files.columns import Columns

_VALIDITY = headers.word_set("valid validity gültig gültigkeit good")
_INVALIDITY = headers.word_set("invalid bad ungültig")
_QUALITY = headers.word_set("quality qual qualität qualité kwaliteit kvalitet qc q 质量")
_STATUS = headers.word_set("status statuscode flag flags")
_FILLERS = headers.word_set("is opc data code value signal validation ua")
_ANY = _VALIDITY | _INVALIDITY | _QUALITY | _STATUS

_BAD = re.compile(
    r"(?i)\W*(?:bad|invalid|not valid|ungültig|schlecht|stale|missing|no ?data"
    r"|comm\w*[ _]?(?:fail|err|los)|0x[89a-f][0-9a-f]{7}$)|\{.*(?:fault|down|stale|disabled|null)"
)
# Beside several channels, these may be the machine's state, when its readings matter most.
_FAILED = re.compile(r"(?i)\W*(?:fault|err|fail|fehler|offline|disconnected|not connected)")
_OPC_GOOD = range(192, 220)
_OPC_BAD = range(64)


@dataclass(frozen=True, slots=True)
class Flag:
    """A column that marks invalid readings."""

    index: int
    subject: int | None  # the one column that it is about, if not the whole row
    bad_numbers: range
    about_readings: bool  # and not, perhaps, about the machine

    def is_bad(self, row: list[str]) -> bool:
        return _is_bad(row[self.index].strip(), self.bad_numbers, self.about_readings)


@lru_cache(maxsize=1024)
def _is_bad(cell: str, bad_numbers: range, about_readings: bool) -> bool:
    number = {"yes": 1, "no": 0}.get(cell.lower(), to_number(cell))
    if number is not None:  # OPC UA sets the top bit of a bad status
        return (
            int(number) in bad_numbers or 2**31 <= number < 2**32 or -(2**31) <= number < -(2**30)
        )
    return bool(_BAD.match(cell) or (about_readings and _FAILED.match(cell)))


def find_flags(columns: Columns, value: int | None, good: str | None) -> list[Flag]:
    """Takes the quality columns. `value` is the column called so, and `good` the code for good."""
    flags = []
    found = [index for index in columns.free if columns.words[index] & _ANY]
    rest = [index for index in (*columns.free, value) if index is not None and index not in found]
    for index in found:
        words = columns.words[index]
        about = words - _ANY - _FILLERS
        subject = next((i for i in rest if about and about <= columns.words[i]), None)
        if not about and columns.names.count(columns.names[index]) > 1 and index - 1 in rest:
            subject = index - 1
        if about and subject is None:
            continue  # `air quality` or `pump status`: a channel of its own
        certain = value is not None or subject is not None
        cells = columns.cells(index)
        if words & (_VALIDITY | _INVALIDITY):
            bad = range(1) if words & _VALIDITY else range(1, 2)
        elif words & _QUALITY and (certain or {"192", "Good"} & set(cells) or not cells):
            bad = _bad_codes(columns, index, value if subject is None else subject, good)
        elif not cells or columns.mostly(index, is_text) or value is not None:
            bad = range(0)
        else:
            continue
        about_readings = value is not None or not words & _STATUS
        flags.append(Flag(index, subject, bad, about_readings))
        if cells:
            columns.take([index])
    return flags


def _bad_codes(columns: Columns, index: int, value: int | None, good: str | None) -> range:
    """Systems disagree: 0 is bad in OPC DA, and good in OPC UA and in several historians."""
    if good is not None:
        return range(1, 2**31) if good == "0" else range(1)
    if columns.mostly(index, lambda cell: to_number(cell) is None):
        return range(0)
    if {"true", "false"} & {cell.lower() for cell in columns.cells(index)}:
        return range(1)
    has_values: defaultdict[float | None, bool] = defaultdict(bool)  # by code
    for _, row in columns.rows():
        code = to_number(row[index])
        if code is not None and code in _OPC_GOOD:
            return _OPC_BAD
        if code in (0, 1) and value is not None:
            has_values[code] |= bool(re.search("[1-9]", row[value]))
    if len(has_values) < 2:
        return range(0)
    if has_values[0] != has_values[1]:  # bad rows hold only zeros, or nothing
        return range(1, 2) if has_values[0] else range(1)
    raise columns.doubt(
        f"the column {columns.listing([index])} holds 0 and 1, and either could mean good",
        "pass --good-quality 0 or --good-quality 1",
    )
