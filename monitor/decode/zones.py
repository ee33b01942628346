"""Time zones as files and devices write them: offsets, abbreviations and names."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_BY_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT BRT",
    -2.5: "NDT",
    0: "UTC GMT Z WET",
    1: "CET MET MEZ WEST BST WAT",
    2: "CEST MEST MESZ EET SAST CAT",
    3: "EEST MSK EAT IDT",
    5: "PKT",
    7: "WIB ICT",
    8: "AWST HKT SGT PHT MYT",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _BY_HOURS.items() for name in names.split()}
_AMBIGUOUS = {
    "CST": "America/Chicago or Asia/Shanghai",
    "IST": "Asia/Kolkata, Europe/Dublin or Asia/Jerusalem",
    "AST": "America/Halifax or America/Puerto_Rico",
}
_OFFSET = re.compile(r"(?i:utc|gmt)? ?([-+−]) ?(\d\d?)(?::?(\d\d))?")
_NAME = re.compile(r"[A-Z][a-z]+(?:/[A-Z][\w+-]+){1,2}")


class AmbiguousZone(Exception):
    """An abbreviation that several zones use. The arguments are it and some of those zones."""


def abbreviations(zone: tzinfo) -> dict[str | None, timedelta | None]:
    """The offsets that a zone uses through a year, by their abbreviations."""
    seasons = (datetime(2025, month, 15, tzinfo=zone) for month in (1, 7))
    return {moment.tzname(): moment.utcoffset() for moment in seasons}


@lru_cache(maxsize=1024)
def parse_zone(text: str, home: tzinfo) -> tzinfo | None:
    """`+01:00`, `GMT-7`, `EST` or `Europe/Oslo`. An abbreviation that `home` uses is its own."""
    if offset := _OFFSET.fullmatch(text):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size) if size.days == 0 else None
    if _NAME.fullmatch(text):
        try:
            return ZoneInfo(text)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            return None
    if (own := abbreviations(home).get(text)) is not None:
        return timezone(own)
    if text in _AMBIGUOUS:
        raise AmbiguousZone(text, _AMBIGUOUS[text])
    return timezone(timedelta(hours=_HOURS[text])) if text in _HOURS else None
