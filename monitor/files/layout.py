"""Gives each of a table's columns its role: time, station, channel, unit, quality or readings."""

import copy
import re
from collections import Counter
from dataclasses import dataclass
from datetime import tzinfo
from itertools import pairwise

from monitor.config.folder import TableSettings
from monitor.decode.units import Quantity, known_unit
from monitor.files import headers
from monitor.files.cells import is_text
from monitor.files.columns import Columns
from monitor.files.numbers import to_cell_number
from monitor.files.quality import Flag, find_flags
from monitor.files.series_columns import find_series, holds_ids, label_columns, names_devices
from monitor.files.table_times import TableTimes
from monitor.files.time_columns import find_times

_UNIT = headers.word_set("unit units uom einheit eenheid enhet enhed unité unidad jednostka 单位")
_ROW_NUMBER = re.compile(r"(?i)#|(?:\w*[_ ])?(?:id|no|nr)\.?|index|row|record")


@dataclass(frozen=True, slots=True)
class TableLayout:
    """Columns are given by index."""

    times: TableTimes
    station: list[int]  # their cells, joined, name the station
    in_file: bool  # whether those name it only within this file
    meter: list[int]  # their cells, joined, name the station's present meter
    channel: list[int]  # their cells, joined, go before the names of `values`
    values: dict[int, str]  # with what each adds to the channel's name
    unit: dict[int, int]  # for one of `values`, the column that has each row's unit
    flags: list[Flag]


def find_layouts(columns: Columns, options: TableSettings, zone: tzinfo) -> list[TableLayout]:
    """One, unless series stand side by side, each with its own time column."""
    for name in options.ignore_column:
        folded = headers.fold(name)  # one of several files may well lack it
        columns.take([i for i in columns.free if headers.fold(columns.names[i]) == folded])
    times = find_times(columns, options.time_column)
    edges = [0, *(min(time.indices) for time in times[1:]), len(columns.names)]
    layouts = []
    for time, (first, end) in zip(times, pairwise(edges), strict=True):
        block = copy.copy(columns)
        block.free = [index for index in columns.free if first <= index < end]
        layouts.append(_layout(block, TableTimes(block, time, options, zone), options))
    seen: Counter[str] = Counter()
    for layout in layouts:
        for index, name in layout.values.items():
            seen[name] += 1
            if name and seen[name] > 1:
                layout.values[index] = f"{name} ({seen[name]})"
    return layouts


def _layout(columns: Columns, times: TableTimes, options: TableSettings) -> TableLayout:
    station = columns.find("station", options.station_column, headers.STATION)
    customers = [i for i in columns.customers if i in columns.free and columns.cells(i)]
    if station is None and customers and not options.station:
        station = customers[0]
        columns.take([station])
    columns.take([index for index in columns.free if _numbers_rows(columns, index)][:1])
    value = _find_value(columns, options)
    flags = find_flags(columns, value, options.good_quality)
    channel = _find_channel(columns, value, options)
    labels = label_columns(columns)
    numeric = [
        index
        for index in columns.free
        if index not in labels and columns.names[index] and columns.mostly(index, _is_number, 0.1)
    ]
    one_value = len(numeric) == (value is None)
    # Beside a station's own name, `meter` may as well say what one column of values measures.
    meter = [
        index
        for index in labels
        if station is not None and columns.words[index] & headers.METER
        if station in customers or (holds_ids(columns, index) and not one_value)
    ]
    columns.take(meter)
    units = _find_units(columns, numeric if value is None else [value], one_value or bool(channel))
    stations = [] if station is None else [station]
    found = find_series(
        columns,
        stations + meter + channel,
        [index for index in labels if index in columns.free],
        times.roughly,
        value is not None,
    )
    columns.take(found)

    # What is measured goes into the channel's name, and so does all that the station leaves open.
    has_station = bool(stations or options.station)
    in_file = False
    for index in found:
        words = columns.words[index]
        place = bool(words & (headers.DEVICE | headers.PLACE))
        what = (
            channel
            or words & headers.QUANTITY
            or (value is not None and (one_value or words & headers.NAME))
        )
        if has_station or (what and not place):
            channel.append(index)
        else:
            stations.append(index)
            in_file |= not (names_devices(columns, index) or holds_ids(columns, index))
    columns.take([index for index in labels if holds_ids(columns, index)])
    values = _name_values(columns, value, numeric, bool(channel))
    if not values:
        raise columns.error("no column is left for readings")
    _check_abbreviated(columns, list(values), bool(channel))
    return TableLayout(times, stations, in_file, meter, channel, values, units, flags)


def _is_number(cell: str) -> bool:
    return not is_text(cell)


def _numbers_rows(columns: Columns, index: int) -> bool:
    cells = columns.cells(index)
    if not _ROW_NUMBER.fullmatch(columns.names[index]) or not all(map(str.isdecimal, cells)):
        return False
    words = columns.words[index]
    steps = {int(b[:20]) - int(a[:20]) for a, b in pairwise(cells)}
    counts = len(cells) > 2 and steps in ({1}, {-1})
    return counts and not words & (headers.DEVICE | headers.PLACE | headers.QUANTITY)


def _find_value(columns: Columns, options: TableSettings) -> int | None:
    """Takes the column whose header says no more than that it holds the values."""
    if options.value_column:
        return columns.find("value", options.value_column, headers.VALUE)
    found = columns.named(headers.VALUE)
    labels = label_columns(columns)
    if len(found) > 1:  # `reading` may hold the name of what `value` is
        found = [index for index in found if index not in labels]
    if not found and any(columns.words[i] & (headers.QUANTITY | headers.NAME) for i in labels):
        found = [index for index in columns.free if columns.words[index] & headers.VALUE]
        found = found or columns.named(frozenset({"state"}))
    if len(found) != 1:
        return None
    columns.take(found)
    return found[0]


def _find_channel(columns: Columns, value: int | None, options: TableSettings) -> list[int]:
    """Takes the columns that name the channel by their header, even if they never change."""
    if options.channel_column or (value is not None and len(columns.named(headers.CHANNEL)) == 1):
        index = columns.find("channel", options.channel_column, headers.CHANNEL)
        return [] if index is None else [index]
    labels = label_columns(columns)
    numeric = [i for i in columns.free if i not in labels and columns.mostly(i, _is_number)]
    if value is None and len(numeric) != 1:
        return []
    names = headers.QUANTITY if value is None else headers.QUANTITY | headers.CHANNEL
    found = [
        index for index in labels if columns.words[index] & names and columns.mostly(index, is_text)
    ]
    measurement, field = (columns.named(frozenset({word})) for word in ("measurement", "field"))
    found = measurement + field if measurement and field else found[:1]  # as in line protocol
    columns.take(found)
    return found


def _find_units(columns: Columns, values: list[int], long: bool) -> dict[int, int]:
    """For a column of values, the column of units after it. `unit` may as well name a machine."""
    found = {
        max((value for value in values if value < index), default=values[0]): index
        for index in reversed(columns.free)
        if columns.words[index] & _UNIT and columns.mostly(index, known_unit, 0.2) and values
        if long or index - 1 in values
    }
    columns.take(list(found.values()))
    return found


def _name_values(
    columns: Columns, value: int | None, numeric: list[int], long: bool
) -> dict[int, str]:
    if not long:
        indices = columns.free if value is None else [value, *columns.free]
        return {index: columns.names[index] for index in indices if columns.names[index]}
    if value is None:
        later = [i for i in columns.free if columns.names[i] and not columns.cells(i)]
        named = {index: columns.names[index] for index in (*numeric, *later)}
        return named | ({numeric[0]: ""} if len(numeric) == 1 else {})
    # Beside a `value`, other numbers are the exporter's own; beside a `state`, further readings.
    others = numeric if columns.meanings[value] == "state" else []
    return {value: ""} | {index: columns.names[index] for index in others}


def _check_abbreviated(columns: Columns, values: list[int], long: bool) -> None:
    """Dashboards shorten 1200 to 1.2 K, which would pass for kelvins."""
    for index in [] if long else values:
        numbers = (to_cell_number(cell) for cell in columns.cells(index))
        if {n.unit if isinstance(n, Quantity) else "" for n in numbers if n} == {"", "K"}:
            name = columns.listing([index])
            raise columns.error(f"the column {name} shortens thousands to K; export plain numbers")
