"""The spellings of a time, for messages and tables alike."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any

from monitor.decode.zones import AmbiguousZone, parse_zone

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EARLIEST, _LATEST = -1e10, 1e11  # 1653 to 5138, well inside what datetime can print
_YEAR_2000 = 946_684_800.0
AHEAD_SECONDS = 3600.0  # from which a time is in the future

CLOCK = r"""(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?
    \s*(?P<half>[ap]m)?"""
_SPELLING = re.compile(
    rf"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?P<a>\d{{1,4}}|[a-z]{{3,9}})(?P<mark>[-/.\ 年])\ ?(?P<b>\d\d?|[a-z]{{3,9}})[-/.\ 月,]\ ?
    (?P<c>\d{{4}}|\d\d?)[.日]?
    (?:(?:[t_]|,?\s+(?:@\s+|at\s+)?|(?<=日)){CLOCK})?
    \s*(?P<utc>z|utc|gmt)?
    (?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?
    (?:(?(sign)|(?(utc)|(?!)))  # after an offset, a zone's name or city adds nothing
    (?:\ [a-z][\w/+-]+|\[[\w/+-]+\]|\ \([\w ]+\)))?""",
    re.VERBOSE | re.IGNORECASE,
)
# Python's own reader is quick, but takes 10.30 for a fraction of a second past ten.
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d(?::|$)|\d{8}T")
_NAMED_ZONE = re.compile(r"(.*:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?) \(?([A-Z]{3,4}|\w+/[\w/+-]+)\)?")
_YEAR_LAST = re.compile(r"(\w{3} \w{3}) +(\d\d?) (\d\d:.*) (\d{4})")  # as C and Java print it
_NUMBER = re.compile(r"-?\d+(?:[.,]\d*)?(?:[eE]\+?\d+)?")
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:(\d\d)(\d\d)(\d\d)?)?")


def is_plausible(time: float, arrival: float) -> bool:
    """Whether a message that came at `arrival` can be of this time."""
    return _YEAR_2000 <= time <= arrival + AHEAD_SECONDS


def from_epoch(number: float) -> float | None:
    """Seconds, from seconds, ms, µs or ns by magnitude."""
    for per_second in (1, 1_000, 1_000_000, 1_000_000_000):
        if _EARLIEST < number < _LATEST * per_second:
            return number / per_second
    return None


def parse_time(
    text: str, day_first: Callable[[str], bool] | None = None, home: tzinfo = UTC
) -> datetime | float | None:
    """A datetime, a bare number, or None. `day_first` is asked about dates like 03/04/2026.

    Raises AmbiguousZone for an abbreviation such as CST, unless the zone `home` uses it.
    """
    text = text.strip()
    if len(text) > 80:
        return None
    if _ISO.match(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if compact := _COMPACT.fullmatch(text):
        text = "{}-{}-{} {}:{}:{}".format(*compact.groups("00"))
    elif _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if year_last := _YEAR_LAST.fullmatch(text):
        text = year_last.expand(r"\1 \2 \4 \3")
    if named := _NAMED_ZONE.fullmatch(text):
        moment = parse_time(named[1], day_first)
        if isinstance(moment, datetime) and not moment.tzinfo:
            zone = parse_zone(named[2], home)
            return moment.replace(tzinfo=zone) if zone else None
    match = _SPELLING.fullmatch(text)
    try:
        return match and _build(match, day_first)
    except (ValueError, OverflowError):
        return None


def _build(match: re.Match[str], day_first: Callable[[str], bool] | None) -> datetime:
    a, b, c = match.group("a", "b", "c")
    if a.isalpha():
        month, day, year = a, b, c
    elif len(a) == 4:
        year, month, day = a, b, c
    elif b.isalpha():
        day, month, year = a, b, c
    elif day_first:
        day, month, year = (a, b, c) if int(a) == int(b) or day_first(match[0]) else (b, a, c)
    elif match["mark"] == "." or int(a) > 12 or int(a) == int(b):
        day, month, year = a, b, c
    elif int(b) > 12:
        month, day, year = a, b, c
    else:
        raise ValueError("day and month could be either way round")
    if len(year) == 1:
        raise ValueError("a version number, not a date")
    zone = UTC if match["utc"] else None
    if match["sign"]:  # wins over Z: Mosquitto writes local time as 01:00:00Z+0100
        offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
        zone = timezone(-offset if match["sign"] == "-" else offset)
    hour, minute, second = (int(match[part] or 0) for part in ("hour", "minute", "second"))
    if hour > 24 or minute > 59 or second > 60:  # 24:00 and leap seconds are in use
        raise ValueError("no time of day")
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].lower() == "pm" else 0)
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    month_number = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
    midnight = datetime(century + int(year), month_number, int(day), tzinfo=zone)
    fraction = float(f"0.{match['fraction'] or 0}")
    return midnight + timedelta(hours=hour, minutes=minute, seconds=second + fraction)


def instants(moment: datetime, zone: tzinfo) -> tuple[float, float]:
    """The earlier and later instant it can mean: they differ when daylight saving ends."""
    if isinstance(moment.tzinfo, timezone):
        time = moment.timestamp()
        return time, time
    zone = moment.tzinfo or zone
    first = moment.replace(tzinfo=zone).timestamp()
    return first, max(first, moment.replace(tzinfo=zone, fold=1).timestamp())


def message_time(value: Any, zone: tzinfo, arrival: float) -> float | None:
    """The time in a JSON value. In a repeated hour, the one nearer to the arrival."""
    if isinstance(value, str):
        try:
            value = parse_time(value, home=zone)
        except AmbiguousZone:
            return None
        if isinstance(value, datetime):
            first, second = instants(value, zone)
            return first if arrival - first <= second - arrival else second
    return from_epoch(value) if type(value) in (int, float) else None
