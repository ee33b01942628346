"""Finds the columns that say whether a reading is valid."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

from monitor.decode.quality import BAD_WORDS, OPC_DA_BAD, OPC_DA_GOOD, is_bad_status
from monitor.decode.units import split_header
from monitor.files import headers
from monitor.files.cells import is_text
from monitor.files.columns import Columns

MAX_CODES = 1_000  # of a column, that are told apart

_VALIDITY = headers.word_set("valid validity gültig gültigkeit")
_INVALIDITY = headers.word_set("invalid ungültig")
_QUALITY = headers.word_set(
    "quality qual qualität qualité kwaliteit kvalitet qc q reliability dataintegrity 质量"
)
_STATUS = headers.word_set("status statuscode flag flags")
_FILLERS = headers.word_set("is opc ua data code detail value signal validation")
_ANY = _VALIDITY | _INVALIDITY | _QUALITY | _STATUS

# Beside several channels, these may be the machine's state, when its readings matter most.
_FAILED = re.compile(r"(?i)\W*(?:fault|err|fail|fehler|offline|disconnected|not connected)")
_WHOLE = re.compile(r"-?[0-9]{1,10}")
_BOOLEANS = {"true": 1, "yes": 1, "false": 0, "no": 0}

Codes = range | tuple[int, ...] | frozenset[int]


@dataclass(frozen=True, slots=True)
class Flag:
    """A column that marks invalid readings."""

    index: int
    subject: int | None  # the one column that it is about, if not the whole row
    bad_codes: Codes
    about_readings: bool  # and not, perhaps, about the machine

    def marks_bad(self, cell: str) -> bool:
        return _is_bad(cell.strip(), self.bad_codes, self.about_readings)


@lru_cache(maxsize=1024)
def _is_bad(cell: str, bad_codes: Codes, about_readings: bool) -> bool:
    if (code := _to_code(cell)) is not None:
        return code in bad_codes or is_bad_status(code)
    return bool(BAD_WORDS.match(cell) or (about_readings and _FAILED.match(cell)))


def _to_code(cell: str) -> int | None:
    """A code is written as a whole number. 1.0 is a reading, as in our own exports."""
    return int(cell) if _WHOLE.fullmatch(cell) else _BOOLEANS.get(cell.lower())


def find_flags(columns: Columns, value: int | None, good: str | None) -> list[Flag]:
    """Takes the quality columns. `value` is the column called so, and `good` the code for good."""
    flags = []
    found = [i for i in columns.free if columns.words[i] & _ANY and not _holds_readings(columns, i)]
    rest = [index for index in (*columns.free, value) if index is not None and index not in found]
    opc = [index for index in found if "192" in columns.cells(index)]
    for index in found:
        words, cells = columns.words[index], columns.cells(index)
        about = words - _ANY - _FILLERS
        subject = next(
            (i for i in rest if about and about == _subject_words(columns.names[i])), None
        )
        if not about and columns.names.count(columns.names[index]) > 1 and index - 1 in rest:
            subject = index - 1
        if about and subject is None:
            continue  # `air quality` or `pump status`: a channel of its own
        judged = value if subject is None else subject
        codes: Codes = ()
        if words & (_VALIDITY | _INVALIDITY):
            codes = (0, 2) if words & _VALIDITY else (1,)  # panels log their own events as 2
        elif words & _QUALITY and (judged is not None or index in opc or not cells):
            if index in opc or not opc or subject is not None:  # else OPC's code says it all
                codes = _bad_codes(columns, index, judged, good)
        elif cells and not columns.mostly(index, is_text):  # numbers that may be readings
            flags += [Flag(index, subject, codes, False)] * (judged is not None)
            continue
        flags.append(Flag(index, subject, codes, value is not None or not words & _STATUS))
        if cells:
            columns.take([index])
    return flags


def _holds_readings(columns: Columns, index: int) -> bool:
    numbers = {cell for cell in columns.cells(index) if not is_text(cell)}
    return len(numbers) > 10 or any(_to_code(cell) is None for cell in numbers)


def _subject_words(name: str) -> frozenset[str]:
    return headers.words(split_header(name)[0]) - _FILLERS


def _bad_codes(columns: Columns, index: int, value: int | None, good: str | None) -> Codes:
    """Systems disagree: 0 is bad in OPC DA, and good in OPC UA and in several historians."""
    if good is not None:
        return range(1, 2**31) if good == "0" else (0,)
    if columns.mostly(index, is_text):
        return ()
    if {"true", "false"} & {cell.lower() for cell in columns.cells(index)}:
        return (0,)
    has_values: defaultdict[int, bool] = defaultdict(bool)  # by code
    for _, row in columns.sample():
        code = _to_code(row[index].strip())
        if code is not None and code in OPC_DA_GOOD:
            return OPC_DA_BAD
        if code is not None and value is not None and len(has_values) < MAX_CODES:
            has_values[code] |= bool(re.search("[1-9]", row[value]))
    if has_values.get(0) and has_values.get(1):
        raise columns.ambiguity(
            f"the column {columns.listing([index])} holds 0 and 1, and either could mean good",
            "pass --good-quality 0 or --good-quality 1",
        )
    # A code whose rows hold only zeros, while others hold values, is a bad one.
    empty = frozenset(code for code, some in has_values.items() if not some)
    return empty if any(has_values.values()) else ()
