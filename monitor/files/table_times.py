"""Reads a table's time column, settling by the whole file what one cell leaves open."""

from collections.abc import Callable, Hashable, Iterator
from datetime import datetime, timedelta, tzinfo
from functools import cached_property, lru_cache
from itertools import groupby, islice, pairwise

from monitor.decode.times import SPELLING, from_epoch, instants, parse_time
from monitor.files.grid import Grid
from monitor.files.options import DateOrder, TableOptions, TimeUnit

MAX_SERIES = 500_000  # followed through a repeated hour at once

_PER_SECOND = {TimeUnit.S: 1, TimeUnit.MS: 1e3, TimeUnit.US: 1e6, TimeUnit.NS: 1e9}
_EXCEL_DAY_ZERO = datetime(1899, 12, 30)
_EXCEL_DAYS = (32_874, 73_051)  # 1990 to 2100


class TableTimes:
    def __init__(
        self,
        grid: Grid,
        options: TableOptions,
        zone: tzinfo,
        column: Callable[[], Iterator[tuple[int, str]]],
    ) -> None:
        self._grid, self._options, self._zone, self._column = grid, options, zone, column
        self._instants = lru_cache(maxsize=1024)(self._parse)
        self._repeats: dict[Hashable, tuple[float, bool]] = {}
        numbers = [(line, parse_time(text)) for line, text in islice(column(), 100)]
        days = [(line, n) for line, n in numbers if isinstance(n, float)]
        low, high = _EXCEL_DAYS
        if days and not options.time_unit and all(low < n < high for _, n in days):
            raise grid.error(
                f"the time {days[0][1]:g} could be a spreadsheet's day number or seconds; "
                "pass --time-unit excel or --time-unit s",
                days[0][0],
            )

    def read(self, text: str, series: Hashable) -> float | None:
        """Call in file order: that tells the two passes through a repeated hour apart."""
        both = self._instants(text)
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

    def _parse(self, text: str) -> tuple[float, float] | None:
        time = parse_time(text, self._day_first)
        unit = self._options.time_unit
        if isinstance(time, float) and unit == TimeUnit.EXCEL:
            if not 0 <= time < 1e6:
                return None
            time = _EXCEL_DAY_ZERO + timedelta(milliseconds=round(time * 86_400_000))
        if isinstance(time, datetime):
            # Databases write "no date" as the year 1 or 9999.
            return instants(time, self._zone) if 1700 < time.year < 5000 else None
        if time is None:
            return None
        seconds = time / _PER_SECOND[unit] if unit else from_epoch(time)
        return (
            (seconds, seconds) if seconds is not None and from_epoch(seconds) == seconds else None
        )

    def _day_first(self, text: str) -> bool:
        order = self._options.date_order or self._date_order
        if order is None:
            raise self._grid.error(
                f"in dates such as {text!r} the day and the month could be either way round; "
                "pass --date-order dmy or --date-order mdy"
            )
        match = SPELLING.fullmatch(text)
        if match and 12 < int(match["b" if order == DateOrder.DMY else "a"]) <= 31:
            raise self._grid.error(
                f"{text!r} does not fit the date order {order}; "
                "write all dates alike, and check any --date-order"
            )
        return order == DateOrder.DMY

    @cached_property
    def _date_order(self) -> DateOrder | None:
        dotted = False
        for _, text in self._column():
            match = SPELLING.fullmatch(text.strip())
            if match and len(match["a"]) < 3 and match["b"].isdigit():
                if max(int(match["a"]), int(match["b"])) > 12:
                    return DateOrder.DMY if int(match["a"]) > 12 else DateOrder.MDY
                dotted = match["mark"] == "."
        return DateOrder.DMY if dotted else None  # no country writes month.day.year

    @cached_property
    def _newest_first(self) -> bool:
        times = (both[0] for _, text in self._column() if (both := self._instants(text)))
        moves = islice(pairwise(time for time, _ in groupby(times)), 1000)
        return sum(1 if later < earlier else -1 for earlier, later in moves) > 0
