"""Writes the stored history as a table."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from itertools import repeat
from math import inf
from typing import NamedTuple, TextIO

import numpy as np

from monitor.config.root import Config
from monitor.files.csv_out import CsvWriter
from monitor.records import UserError
from monitor.runtime.archive import Archive
from monitor.runtime.restore import restore
from monitor.series import Array
from monitor.steps.channels import RATE_MARK
from monitor.store.shards import read_shards

_EXPECTED_MARK = " (expected)"
# A table with more columns than both of these would be mostly empty cells, and grow with the
# square of the fleet. It is written long.
_MOST_COLUMNS, _TIMES_THE_WIDEST = 1000, 5
_ROWS_AT_ONCE = 1000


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
            archive.engine.stop_judging()  # so that no step waits for a model
            archive.engine.finish()
            archive.engine.drain()
            for name, own_names in archive.channels().items():
                if name not in known or name in archive.engine.fleet.stations:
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
            table = _table(archives[name], name, own_channels, len(rates), selection)
            for part in np.split(table, range(_ROWS_AT_ONCE, len(table), _ROWS_AT_ONCE)):
                starts, values = part[:, 0], part[:, 1:]
                if long:
                    rows, cells = np.nonzero(np.isfinite(values))
                    names = ((name, columns[cell]) for cell in cells.tolist())
                    writer.write_many(starts[rows], names, values[rows, cells, None])
                else:
                    wide = np.full((len(part), len(header)), np.nan)
                    wide[:, [places[column] for column in columns]] = values
                    writer.write_many(starts, repeat((name,)), wide)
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


def _table(
    archive: Archive, station: str, channels: tuple[str, ...], rates: int, selection: Selection
) -> Array:
    """For each step with a reading: its start, then its values in the order of `_header`."""
    series = archive.between(station, selection.first, selection.end).with_channels(channels)
    series = series[np.flatnonzero((series.count > 0).any(axis=1))]
    settings = archive.engine.config.settings_for(station)
    computed = np.array([c in settings.derived or c in settings.borrowed for c in channels], bool)
    parts: list[Array] = [
        series.start,
        np.where((series.count > 0) | computed, series.mean, np.nan),
    ]
    parts += [_as_stored(series.expected)] if selection.expected else []
    parts += [_as_stored(series.score), _as_stored(series.threshold)] if selection.scores else []
    return np.column_stack([*parts, np.ones((len(series), rates))])


def _as_stored(values: Array) -> Array:
    """These are kept in float32, and further digits would be noise."""
    return values.astype(np.float32).astype(str).astype(float)
