"""Reads a table's time column, settling by the whole file what one cell leaves open."""

import re
from collections.abc import Hashable, Iterator
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cached_property, lru_cache
from itertools import groupby, islice, pairwise
from zoneinfo import ZoneInfo

from monitor.config.folder import TableSettings
from monitor.decode.times import from_epoch, instants, parse_time
from monitor.decode.values import to_number
from monitor.decode.zones import AmbiguousZone, abbreviations, parse_zone
from monitor.files.cells import is_text, period_start
from monitor.files.columns import Columns
from monitor.files.statements import stated_order, stated_zone
from monitor.files.time_columns import TimeColumns
from monitor.records import DateOrder, UserError

MAX_SERIES = 500_000  # followed through a repeated hour at once

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EXCEL_DAY_ZERO = datetime(1899, 12, 30)
_EXCEL_DAYS = (32_874, 73_051)  # 1990 to 2100
_NUMERIC_DATE = re.compile(r"(?:[A-Za-z]+,? +)?(?P<a>\d\d?)(?P<mark>[-/. ]) ?(?P<b>\d\d?)[-/. ]")


class TableTimes:
    def __init__(
        self, columns: Columns, time: TimeColumns, options: TableSettings, home: tzinfo
    ) -> None:
        self._columns, self._grid, self._options, self._home = columns, columns.grid, options, home
        self.text = time.text
        self.indices = [index for index in (*time.indices, time.zone) if index is not None]
        header, titles = columns.header, columns.header.titles
        stated = " ".join(header.texts[index] for index in time.indices)
        self._order = options.date_order or stated_order(stated, titles)
        try:
            own = stated_zone(stated, [], home)
            self._zone = own or stated_zone("", titles, home) or home
        except AmbiguousZone as unclear:
            raise self._zone_error(unclear) from None
        self._zone_column = None if own else time.zone
        self._instants = lru_cache(maxsize=1024)(self._parse)
        self._repeats: dict[Hashable, tuple[float, bool]] = {}
        texts = [text for row in columns.head if not is_text(text := time.text(row))]
        days = [number for number in map(parse_time, texts) if isinstance(number, float)]
        low, high = _EXCEL_DAYS
        if days and not options.time_unit and all(low < number < high for number in days):
            raise columns.ambiguity(
                f"the time {days[0]:g} could be a spreadsheet's day number or seconds",
                "pass --time-unit excel or --time-unit s",
            )

    def roughly(self, row: list[str]) -> float | None:
        """A row's time, or the earlier of the two that it can mean."""
        both = self._both(row)
        return both and both[0]

    def read(self, row: list[str], series: Hashable) -> float | None:
        """Call in file order: that tells the two passes through a repeated hour apart."""
        both = self._both(row)
        if both is None:
            return None
        if both[0] == both[1]:
            return both[0]
        direction = -1 if self._newest_first else 1
        position = both[0] * direction
        last, turned = self._repeats.get(series, (None, False))
        if last is None or abs(position - last) > 86_400:
            last, turned = None, False
        turned = turned or (last is not None and position < last)
        if len(self._repeats) >= MAX_SERIES:
            self._repeats.clear()
        self._repeats[series] = position, turned
        second_pass = turned or position == last
        return both[second_pass != self._newest_first]

    def _both(self, row: list[str]) -> tuple[float, float] | None:
        zone = "" if self._zone_column is None else row[self._zone_column].strip()
        return self._instants(self.text(row), zone)

    def _texts(self) -> Iterator[str]:
        return (self.text(row).strip() for _, row in self._columns.rows())

    def _parse(self, text: str, zone_cell: str) -> tuple[float, float] | None:
        if len(text) > 10 and not text.endswith("Z"):
            text = period_start(text)
        if self._order == "ymd" and _NUMERIC_DATE.match(text):
            text = "20" + text
        try:
            home = self._zone_of_cst if "CST" in text or zone_cell == "CST" else self._home
            time = parse_time(text, self._day_first, home)
            zone = _zone_in_cell(zone_cell, home) if zone_cell else self._zone
        except AmbiguousZone as unclear:
            raise self._zone_error(unclear) from None
        unit = self._options.time_unit
        if isinstance(time, float) and unit == "excel":
            if not 0 <= time < 1e6:
                return None
            time = _EXCEL_DAY_ZERO + timedelta(milliseconds=round(time * 86_400_000))
        if isinstance(time, datetime):
            # Databases write "no date" as the year 1 or 9999.
            return instants(time, zone) if zone and 1700 < time.year < 5000 else None
        if time is None:
            return None
        seconds = time / _PER_SECOND[unit] if unit else from_epoch(time)
        return (
            (seconds, seconds) if seconds is not None and from_epoch(seconds) == seconds else None
        )

    def _zone_error(self, unclear: AmbiguousZone) -> UserError:
        name, zones = unclear.args
        return self._grid.error(
            f"several zones are called {name}; set `timezone` in the config, such as {zones}"
        )

    @cached_property
    def _zone_of_cst(self) -> tzinfo:
        """Beside CDT, CST is the American one."""
        if "CST" not in abbreviations(self._home) and any(
            "CDT" in cell for _, row in self._columns.rows() for cell in row
        ):
            return ZoneInfo("America/Chicago")
        return self._home

    def _day_first(self, text: str) -> bool:
        order = self._order or self._evident_order
        if order is None:
            raise self._grid.ambiguity(
                f"in dates such as {text!r} the day and the month could be either way round",
                "pass --date-order dmy or --date-order mdy",
            )
        match = _NUMERIC_DATE.match(text)
        if match and 12 < int(match["b" if order == "dmy" else "a"]) <= 31:
            raise self._grid.error(
                f"{text!r} does not fit the date order {order}; "
                "write all dates alike, and check any --date-order"
            )
        return order == "dmy"

    @cached_property
    def _evident_order(self) -> DateOrder | None:
        dotted = False
        for text in self._texts():
            if match := _NUMERIC_DATE.match(text):
                if max(int(match["a"]), int(match["b"])) > 12:
                    return "dmy" if int(match["a"]) > 12 else "mdy"
                dotted = match["mark"] == "."
        return "dmy" if dotted else None  # no country writes month.day.year

    @cached_property
    def _newest_first(self) -> bool:
        times = (both[0] for _, row in self._columns.rows() if (both := self._both(row)))
        moves = islice(pairwise(time for time, _ in groupby(times)), 1000)
        return sum(1 if later < earlier else -1 for earlier, later in moves) > 0


def _zone_in_cell(cell: str, home: tzinfo) -> tzinfo | None:
    """Also a bare offset from UTC, in hours, minutes or seconds by its size."""
    number = to_number(cell)
    if number is None or re.fullmatch(r"[-+][01]\d{3}", cell):
        return parse_zone(cell, home)
    seconds = number * (3600 if abs(number) <= 14 else 60 if abs(number) <= 840 else 1)
    return timezone(timedelta(seconds=seconds)) if abs(seconds) <= 14 * 3600 else None
