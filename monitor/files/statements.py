"""Reads the time zone and the date order that a table states in its header or titles."""

import re
from datetime import timedelta, timezone, tzinfo
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

from monitor.decode.zones import abbreviations, parse_zone
from monitor.records import DateOrder

_ABOUT_ZONES = re.compile(
    r"(?i)time[ _]?zone|zeitzone|(?:utc|gmt)[ _]offset|tijdzone|\btz\b|time(?:stamp)?s (?:are|in)\b"
)
_ZONE_FORMS = (
    r"[A-Z][a-z]+(?:/[A-Z][\w+-]+){1,2}",
    r"(?i:utc|gmt) ?[-+−] ?\d\d?(?::?\d\d)?|(?<![\w:])[-+]\d\d:?\d\d",
    r"(?<![A-Z])[A-Z]{3,4}(?![A-Z])",
)
_UTC = re.compile(r"(?i)(?<![a-z])(?:utc|gmt)(?![a-z]|.offset)")
_SUMMER_TIME = {"CEST": "CET", "MESZ": "CET", "EEST": "EET", "BST": "Europe/London"}
_SUMMER_TIME |= {"EDT": "EST5EDT", "CDT": "CST6CDT", "MDT": "MST7MDT", "PDT": "PST8PDT"}
_CITIES = re.compile(r"\((?:UTC|GMT)[-+\d:]*\) (\w.*)")  # as Windows lists its zones
_ORDERS: dict[str, DateOrder] = {"m": "mdy", "y": "ymd"}
_FORMAT = re.compile(r"(?i)(?<![a-z])(dd?|tt|jj|mm?|y{2,4})[-/.](mm?|dd?)[-/.](?:[yja]{2,4}|dd?)")


def stated_zone(header: str, titles: list[list[str]], home: tzinfo) -> tzinfo | None:
    """From the time's header, or else from a title about the zone, or the cell below one."""
    texts = [header]
    for row, below in pairwise([*titles, []]):
        for place, cell in enumerate(row):
            if _ABOUT_ZONES.search(cell):
                texts += [", ".join(row[place:]), *below[place : place + 1]]
    return next(filter(None, (_zone_in(text, home) for text in texts)), None)


def stated_order(header: str, titles: list[list[str]]) -> DateOrder | None:
    """From a format such as DD.MM.YYYY, in the time's header or else in a title."""
    match = _FORMAT.search(" ".join([header, *(cell for row in titles for cell in row)]))
    return match and _ORDERS.get(match[1][0].lower(), "dmy")


def _zone_in(text: str, home: tzinfo) -> tzinfo | None:
    text = re.sub(r"(?i)(?<=utc|gmt).offset[:=, ]*(?=[-+])", "", text)
    if bias := re.search(r"Time\)\((-?\d{1,3})\)", text):  # Windows counts minutes behind UTC
        return timezone(-timedelta(minutes=int(bias[1])))
    if cities := _CITIES.search(text):  # the offset is only that of their winter
        by_city = {name.rpartition("/")[2]: name for name in sorted(available_timezones())}
        for city in cities[1].replace(" Time", "").split(" (")[0].split(", "):
            if name := by_city.get(city.strip()):
                return ZoneInfo(name)
    if (pair := re.search(r"[A-Z]{3}/([A-Z]{3,4})", text)) and pair[1] in _SUMMER_TIME:
        return ZoneInfo(_SUMMER_TIME[pair[1]])
    for form in _ZONE_FORMS:
        for word in re.findall(form, text):
            if word in abbreviations(home) and not _UTC.match(word):
                return home  # people write CET for their local time, all year round
            if zone := parse_zone(word, home):
                return zone
    return ZoneInfo("UTC") if _UTC.search(text) else None
