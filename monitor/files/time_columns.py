"""Finds the columns that hold a table's time, and what the file states about them."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise

from monitor.decode.times import from_epoch, parse_time
from monitor.decode.zones import AmbiguousZone, parse_zone
from monitor.files import headers
from monitor.files.cells import is_clock, is_date, is_epoch, period_start
from monitor.files.columns import Columns

_MIDNIGHT = " 00:00:00"  # that databases append to a plain date
_START = headers.word_set(
    "from start begin beginning von beginn van vanaf fra från début debut desde od"
)
_END = headers.word_set("to until end ending stop bis ende tot eind einde til till fin hasta do")
_ZONE = headers.word_set("tz zone timezone zeitzone tijdzone offset utcoffset")
_SINCE_2001 = re.compile(r"1\d{9}(?:\d{3}){0,3}(?:[.,]\d*)?")
_DATE_AND_HOUR = re.compile(r"20[0-3]\d(?:0[1-9]|1[0-2])[0-3]\d[0-2]\d")  # as epoch, past 2033
_PART = re.compile(r"\d{1,4}|[A-Za-z]{3,9}")
_PARTS = (
    "year jahr",
    "month monat",
    "day",
    "hour hr stunde hora heure ora uur timme time",
    "minute",
)


@dataclass(frozen=True, slots=True)
class TimeColumns:
    indices: tuple[int, ...]  # one column, or a date and a time of day, or a date's parts
    template: str = "{}"
    zone: int | None = None

    def text(self, row: list[str]) -> str:
        if self.template == "{}":
            return row[self.indices[0]]
        date, *rest = (row[index].strip() for index in self.indices)
        return self.template.format(date.removesuffix(_MIDNIGHT), *map(period_start, rest))


def find_times(columns: Columns, option: str | None) -> list[TimeColumns]:
    """Takes the time columns. There are several where each series brings its own."""
    candidates = _candidates(columns)
    if option:
        [index, *_] = columns.called(option, "--time-column")
        chosen = [c for c in candidates if index in c.indices][:1] or [TimeColumns((index,))]
    elif len(chosen := _likely(columns, candidates)) > 1:
        chosen = _side_by_side(columns, candidates) or [_choose(columns, chosen)]
    columns.take([index for time in (*candidates, *chosen) for index in time.indices])
    if len(chosen[0].indices) == 1 and columns.mostly(
        chosen[0].indices[0], _DATE_AND_HOUR.fullmatch, 1.0
    ):
        chosen = [replace(time, template="{}00") for time in chosen]
    zones = [index for index in columns.free if _holds_zones(columns, index)][:1]
    columns.take(zones)
    return [replace(time, zone=zones[0]) for time in chosen] if zones else chosen


def _candidates(columns: Columns) -> list[TimeColumns]:
    free = columns.free
    dates = [index for index in free if columns.mostly(index, is_date)]
    clocks = [index for index in free if index not in dates and columns.mostly(index, is_clock)]
    named = [i for i in columns.named(headers.TIME) if i not in clocks and columns.cells(i)]
    small = [index for index in free if columns.mostly(index, _PART.fullmatch)]
    parts = [
        next((i for i in columns.named(headers.word_set(words)) if i in small), None)
        for words in _PARTS
    ]
    hour = [index for index in parts[3:] if index is not None] if parts[3] is not None else []
    clock_template = ("", " {}:00", " {}:{:0>2}")[len(hour)]
    found = []
    days = [i for i in dates if not any(":" in c.removesuffix(_MIDNIGHT) for c in columns.cells(i))]
    for date in dates:
        own = [
            c
            for c in clocks
            if date == max((d for d in days if d < c), default=min(days, default=None))
        ]
        found += [TimeColumns((date, clock), "{} {}") for clock in own]
        if not own:
            with_hour = TimeColumns((date, *hour), "{}" + clock_template)
            found.append(with_hour if date in days else TimeColumns((date,)))
    found += [TimeColumns((i,)) for i in named if i not in dates and columns.mostly(i, is_epoch)]
    if not found and len(date_parts := [index for index in parts[:3] if index is not None]) == 3:
        return [TimeColumns((*date_parts, *hour), "{}-{}-{}" + clock_template)]
    return found or [TimeColumns((i,)) for i in named or _epochs(columns)]


def _epochs(columns: Columns) -> list[int]:
    found = [index for index in columns.free if columns.mostly(index, is_epoch)]
    recent = [index for index in found if columns.mostly(index, _SINCE_2001.fullmatch, 1.0)]
    return [index for index in found if columns.words[index] & headers.TIME] or recent or found


def _likely(columns: Columns, candidates: list[TimeColumns]) -> list[TimeColumns]:
    """Another date is no rival to a column called just `time`, or if it never changes."""
    if not candidates:
        raise columns.error("found no time column; name it with --time-column")

    def called(words: frozenset[str]) -> list[TimeColumns]:
        return [c for c in candidates if any(columns.meanings[i] in words for i in c.indices)]

    named = called(headers.TIME)
    if called(frozenset({"time"})):
        return named
    changing = [c for c in candidates if c in named or len({*map(c.text, columns.head)}) > 1]
    return changing or candidates


def _side_by_side(columns: Columns, times: list[TimeColumns]) -> list[TimeColumns]:
    """The times, if the table repeats a block of a time and its values across the page."""
    starts = [min(time.indices) for time in times]
    widths = {after - before for before, after in pairwise(starts)}
    shared = frozenset.intersection(*(columns.words[start] for start in starts))
    repeats = len(widths) == 1 and min(widths) > len(times[0].indices) and starts[0] == 0
    return (
        times
        if repeats and shared & headers.TIME and len(columns.names) > max(times[-1].indices) + 1
        else []
    )


def _choose(columns: Columns, times: list[TimeColumns]) -> TimeColumns:
    """Of one instant written twice, the form with a zone. Of a period, its start."""

    def says(time: TimeColumns, words: frozenset[str]) -> bool:
        return any(columns.words[index] & words for index in time.indices)

    if any(says(time, _END) for time in times):
        times = [time for time in times if says(time, _START) and not says(time, _END)] or times
    readings = {time: [_instant(time.text(row)) for row in columns.head] for time in times}
    first, *others = ([moment for moment, _ in readings[time]] for time in times)
    gaps = {b - a for other in others for a, b in zip(first, other, strict=True) if a and b}
    if gaps <= {0} and (gaps or not others):
        return times[0]
    zoned = [
        time
        for time in times
        if says(time, frozenset({"utc", "gmt"})) or any(zone for _, zone in readings[time])
    ]
    # A local time is whole quarter hours from UTC, and may lack the fraction of a second.
    if len(zoned) == 1 and all(abs(gap) <= 14 * 3600 and (gap + 1) % 900 <= 2 for gap in gaps):
        return zoned[0]
    if len(others) == 1 and min(gaps, default=0) > 0:
        ends = set(others[0])
        if 2 * len(ends.intersection(first)) >= len(ends):  # one period ends as the next begins
            return times[0]
    raise columns.rivals("time", [time.indices[-1] for time in times])


def _instant(text: str) -> tuple[float | None, bool]:
    """A time in seconds, taken as UTC if it has no zone; and whether it has one."""
    try:
        time = parse_time(period_start(text)) or parse_time(period_start(text), lambda _: True)
    except AmbiguousZone:
        return None, False
    if isinstance(time, datetime):
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp(), time.tzinfo is not None
    return time and from_epoch(time), time is not None


def _holds_zones(columns: Columns, index: int) -> bool:
    words = columns.words[index]
    if words & {"utc", "gmt"} and "offset" in words:
        return columns.mostly(index, lambda cell: not cell.endswith(".0"))  # else a reading
    if not words & _ZONE and columns.names[index]:
        return columns.mostly(
            index, re.compile(r"UTC|GMT|[CEMPW]E?[SD]?T").fullmatch, 1.0
        ) and columns.mostly(index, _is_zone, 1.0)
    # A bare +1 under `offset` or `zone` may be anything.
    return columns.mostly(index, lambda cell: not cell[1:].isdigit() and _is_zone(cell))


def _is_zone(cell: str) -> bool:
    try:
        return parse_zone(cell, UTC) is not None
    except AmbiguousZone:
        return True
