"""Writes the stored history as a table."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from math import inf, isfinite
from typing import NamedTuple, TextIO

import numpy as np

from monitor.config.root import Config
from monitor.files.csv_out import CsvWriter
from monitor.records import UserError, format_time
from monitor.runtime.archive import Archive
from monitor.runtime.restore import restore
from monitor.series import Array
from monitor.steps.channels import RATE_MARK
from monitor.store.shards import read_shards

_EXPECTED_MARK = " (expected)"
# A table with more columns than both of these would be mostly empty cells, and grow with the
# square of the fleet. It is written long.
_MOST_COLUMNS, _TIMES_THE_WIDEST = 1000, 5


class Selection(NamedTuple):
    stations: tuple[str, ...] = ()  # names or patterns; none is all
    first: float = -inf
    end: float = inf
    scores: bool = False
    expected: bool = False
    derived: bool = False
    long: bool | None = None  # None chooses by the table's width


def export(config: Config, out: TextIO, selection: Selection) -> bool:
    """Returns whether the table is long.

    Works beside a running daemon, and includes all that it has acknowledged.
    """
    with read_shards(config) as shards:
        known, archives = {}, {}
        for archive in (restore(db, shard) for shard, db in shards):
            archive.engine.finish()
            for name, own_names in archive.channels().items():
                if name not in known or archive.view.station(name):
                    known[name], archives[name] = own_names, archive
        channels = {}
        for name in _chosen(known, selection.stations):
            own = config.settings_for(name)
            computed = () if selection.derived else (*own.derived, *own.borrowed)
            channels[name] = tuple(sorted(known[name].difference(computed)))
        every = sorted({channel for own in channels.values() for channel in own})
        widest = max(map(len, channels.values()), default=0)
        long = selection.long
        if long is None:
            long = len(every) > max(_MOST_COLUMNS, _TIMES_THE_WIDEST * widest)

        scores = [_unused(name, every) for name in ("score", "threshold") if selection.scores]
        settings = [config, *config.groups.values()]
        rates = [name for name in every if any(s.channel(name).counter for s in settings)]
        header = _header(every, rates, scores, selection)
        places = {column: place for place, column in enumerate(header)}
        own_columns = ["time", "station", "channel", "value"] if long else ["time", "station"]
        writer = CsvWriter(out, own_columns, () if long else header)
        for name, own_channels in channels.items():
            rates = [
                each for each in own_channels if config.settings_for(name).channel(each).counter
            ]
            columns = _header(own_channels, rates, scores, selection)
            for start, *values in _rows(archives[name], name, own_channels, len(rates), selection):
                time, cells = format_time(start), zip(columns, values, strict=True)
                if long:
                    for column, value in cells:
                        if isfinite(value):
                            writer.write([time, name, column, value])
                else:
                    row: list[float | None] = [None] * len(header)
                    for column, value in cells:
                        row[places[column]] = value
                    writer.write([time, name, *row])
    return long


def _chosen(known: Iterable[str], patterns: tuple[str, ...]) -> list[str]:
    names = set() if patterns else set(known)
    for pattern in patterns:
        matches = [pattern] if pattern in known else [n for n in known if fnmatchcase(n, pattern)]
        if not matches:
            raise UserError(f"there is no history of a station {pattern}")
        names.update(matches)
    return sorted(names)


def _unused(name: str, channels: list[str]) -> str:
    return _unused(f"anomaly {name}", channels) if name in channels else name


def _header(
    channels: Iterable[str], rates: list[str], scores: list[str], selection: Selection
) -> list[str]:
    expected = [name + _EXPECTED_MARK for name in channels if selection.expected]
    return [*channels, *expected, *scores, *(name + RATE_MARK for name in rates)]


def _rows(
    archive: Archive, station: str, channels: tuple[str, ...], rates: int, selection: Selection
) -> Iterable[list[float]]:
    """For each step with a reading: its start, then its values in the order of `_header`."""
    series = archive.between(station, selection.first, selection.end).with_channels(channels)
    series = series[np.flatnonzero((series.count > 0).any(axis=1))]
    settings = archive.view.config.settings_for(station)
    computed = np.array([c in settings.derived or c in settings.borrowed for c in channels], bool)
    parts: list[Array] = [
        series.start,
        np.where((series.count > 0) | computed, series.mean, np.nan),
    ]
    parts += [_as_stored(series.expected)] if selection.expected else []
    parts += [_as_stored(series.score), _as_stored(series.threshold)] if selection.scores else []
    return (row.tolist() + [1] * rates for row in np.column_stack(parts))


def _as_stored(values: Array) -> Array:
    """These are kept in float32, and further digits would be noise."""
    return values.astype(np.float32).astype(str).astype(float)
