"""What the formats share: numbers, text, and the ways to report what was found or refused."""

import re
from collections.abc import Callable
from math import isfinite
from typing import Any, NamedTuple

from monitor.config.inputs import Input
from monitor.decode.units import Quantity, split_unit

REASONS = (
    "unmatched_topic",
    "too_large",
    "too_deep",
    "malformed",
    "no_reading",
    "unclear_number",
    "no_station",
    "bad_name",
    "retained",
    "unknown_alias",
    "outdated_death",
    "alias_overflow",
)

# Control characters and lone surrogates in a name would break logs, metrics or the database.
UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_SWITCH = {"true": 1.0, "on": 1.0, "false": 0.0, "off": 0.0}

# Station, time, whether the time is the message's own, and the readings (None for a death).
# A reading may be a Quantity, or NaN where the device says that it has no valid value.
Found = tuple[str, float, bool, dict[str, float] | None]
Reject = Callable[[str, str, str], None]  # reason, topic, detail


class Rejected(Exception):
    """Refuses a whole message. The arguments are a reason and a detail."""


class Route(NamedTuple):
    """What a topic says. A name that it does not give is empty."""

    input: Input
    station: str
    channel: str
    on_change: bool


def to_number(value: Any) -> float | None:
    """A finite number, or None for anything that must count as missing."""
    if isinstance(value, str):
        if "_" in value:  # Python would read 1_2 as 12
            return None
        value = _SWITCH.get(value.strip().lower(), value)
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if isfinite(number) else None


def to_reading(text: str, decimal: str | None = None) -> float | None:
    """The number in a payload's text, which may have a decimal comma and a unit.

    Raises ValueError for 1,234 unless `decimal` says whether that is about 1 or about 1000.
    """
    if (number := to_number(text)) is not None:
        return number
    digits, unit = split_unit(text.strip().replace("−", "-"))
    if _GROUPED.fullmatch(digits) and decimal != "comma":
        if decimal is None:
            raise ValueError(digits)
        digits = digits.replace(",", "")
    elif _DECIMAL_COMMA.fullmatch(digits):
        digits = digits.replace(",", ".")
    return with_unit(to_number(digits), unit)


def with_unit(number: float | None, unit: str | None) -> float | None:
    return Quantity(number, unit) if unit and number is not None else number


def to_text(payload: bytes) -> str:
    try:
        return payload.decode("utf-8-sig").rstrip("\0 \t\r\n")
    except UnicodeDecodeError:
        raise Rejected("malformed", f"not UTF-8 text: {excerpt(payload)}") from None


def join_name(prefix: str, name: str, limit: int) -> str:
    """A dotted name, cut just past the limit so that a long prefix cannot multiply in memory."""
    return (f"{prefix}.{name}" if prefix and name else prefix or name)[: limit + 1]


def excerpt(value: str | bytes) -> str:
    """The start of some input, safe to log."""
    return repr(value[:60]).removeprefix("b") + ("..." if len(value) > 60 else "")
