"""What kind of thing a single cell holds."""

import re
from datetime import datetime

from monitor.decode.times import CLOCK, parse_time
from monitor.decode.zones import AmbiguousZone
from monitor.files.numbers import to_cell_number

_EPOCH_FROM = 1e8  # 1973: a smaller number does not look like a time
_CLOCK = re.compile(
    rf"(?=\d\d?:|\d\d?\.\d\d\.\d\d$){CLOCK}(?:\ ?(?:[a-z]{{1,5}}|[-+]\d\d:?\d\d))?",
    re.VERBOSE | re.IGNORECASE,
)
_UNTIL = re.compile(
    r"(.*\d:\d\d\D{0,8}?)(?: [-–] | to | bis |–)\d.*:\d\d.*"  # 15.01.2026 10:00 - 10:15
    r"|(\d\d?:\d\d)-\d\d?:\d\d|(\S+T\S+)/\d{4}-\S+"
)
_NO_VALUE = re.compile(r"(?i)\W*(?:nan|null|none|n/?a|unavailable|unknown|bad|error|)\W*")


def period_start(cell: str) -> str:
    """The start of a period such as `10:00 - 10:15`. Any other text comes back whole."""
    match = _UNTIL.fullmatch(cell) if len(cell) < 100 else None
    return (match[1] or match[2] or match[3]) if match else cell


def is_date(cell: str) -> bool:
    # Bare digits such as 20260101 may be a meter reading or a serial number.
    text = period_start(cell.strip())
    try:
        return not text.isdigit() and any(
            isinstance(parse_time(text, day_first), datetime)
            for day_first in (lambda _: True, lambda _: False)
        )
    except AmbiguousZone:
        return True


def is_clock(cell: str) -> bool:
    return bool(_CLOCK.fullmatch(period_start(cell)))


def is_epoch(cell: str) -> bool:
    time = None if is_text(cell) else parse_time(cell)
    return isinstance(time, datetime) or (time is not None and time >= _EPOCH_FROM)


def is_text(cell: str) -> bool:
    return to_cell_number(cell) is None


def is_placeholder(cell: str) -> bool:
    """A word that stands where a number is missing."""
    return len(cell) < 40 and bool(_NO_VALUE.fullmatch(cell))
