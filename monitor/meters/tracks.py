"""Many stations' readings in flat arrays: about 12 bytes a row, and 8 for each channel."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, zip_longest
from typing import NamedTuple

import numpy as np

from monitor.decode.filter import Readings, Units
from monitor.files.table import with_several_meters
from monitor.series import Array

Column = tuple[str, str | None]  # a channel, and the unit that its input states


class Full(Exception):
    """There are more readings than may be kept. Those so far can still be used."""


class Track(NamedTuple):
    """Readings of one channel of one meter, in no order. NaN is missing."""

    meter: str
    channel: str
    unit: str | None
    times: Array
    values: Array


@dataclass
class Block:
    """Rows that have the same columns."""

    owners: "array[int]" = field(default_factory=lambda: array("i"))
    rows: "array[float]" = field(default_factory=lambda: array("d"))  # a time, then the values


class Tracks:
    """Collects readings by station and meter. `wanted` picks the channels to keep of a row."""

    def __init__(
        self, wanted: Callable[[str, tuple[str, ...]], tuple[bool, ...]], most_bytes: int
    ) -> None:
        self._wanted, self._room = wanted, most_bytes
        self._owners: dict[tuple[str, str], int] = {}  # by station and meter
        self._blocks: defaultdict[tuple[Column, ...], Block] = defaultdict(Block)
        self.place = lru_cache(maxsize=200_000)(self._place)

    def __len__(self) -> int:
        return len(self._owners)

    def _place(
        self, station: str, meter: str, channels: tuple[str, ...], units: Units
    ) -> tuple[int, Block, tuple[bool, ...]]:
        """Where a row of these channels goes: its owner, its block, and which values are kept."""
        kept = self._wanted(station, channels)
        block = self._blocks[tuple(compress(zip_longest(channels, units), kept))]
        return self._owners.setdefault((station, meter), len(self._owners)), block, kept

    def add(self, time: float, station: str, meter: str, readings: Readings) -> None:
        channels, values, units = readings
        owner, block, kept = self.place(station, meter, channels, units)
        if any(kept):
            block.owners.append(owner)
            block.rows.extend(row := (time, *compress(values, kept)))
            self._count(4 + 8 * len(row))

    def extend(self, block: Block, owners: np.ndarray, rows: Array) -> None:
        block.owners.frombytes(owners.astype(np.int32).tobytes())
        block.rows.frombytes(rows.tobytes())
        self._count(4 * len(owners) + rows.nbytes)

    def _count(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise Full

    def by_station(self) -> Iterator[tuple[str, list[Track]]]:
        """Every station that was met. Meters that run at once are stations of their own."""
        owners, parts = list(self._owners), []
        first, last = np.full(len(owners), np.inf), np.full(len(owners), -np.inf)
        for columns, block in self._blocks.items():
            ids = np.frombuffer(block.owners, np.int32)
            rows = np.frombuffer(block.rows).reshape(-1, 1 + len(columns))
            np.minimum.at(first, ids, rows[:, 0])
            np.maximum.at(last, ids, rows[:, 0])
            edges = np.concatenate([[0], np.cumsum(np.bincount(ids, minlength=len(owners)))])
            parts.append((columns, rows, np.argsort(ids, kind="stable"), edges))
        spans = zip(owners, first.tolist(), last.tolist(), strict=True)
        several = with_several_meters((who[0], a, b) for who, a, b in spans if who[1] and a <= b)
        stations: defaultdict[str, list[int]] = defaultdict(list)
        for owner, (station, meter) in enumerate(owners):
            name = f"{station}/{meter}" if meter and station in several else station
            stations[name].append(owner)
        for station, own in stations.items():
            tracks = []
            for owner in own:
                for columns, rows, order, edges in parts:
                    if edges[owner] < edges[owner + 1]:
                        times, *values = rows.take(order[edges[owner] : edges[owner + 1]], 0).T
                        tracks += [
                            Track(owners[owner][1], *column, times, read)
                            for column, read in zip(columns, values, strict=True)
                        ]
            yield station, tracks
