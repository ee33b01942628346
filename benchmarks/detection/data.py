"""What goes into a method under test, and what comes out."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.records import Sample, format_time

Array = NDArray[np.float64]
Flags = NDArray[np.bool_]
HOUR, DAY, MONTH = 3600.0, 86400.0, 30 * 86400.0


class Series(NamedTuple):
    """One station's rows, in the order of their file."""

    times: Array
    channels: tuple[str, ...]
    values: Array


class Job(NamedTuple):
    """A table to run alone."""

    path: Path
    window: int  # rows in the baselines' rolling features
    warmup: int  # rows before the baselines' first fit
    fit_once: bool = False  # every method fits on `warmup` rows, and never again
    listed_from: float | None = None  # the time from which days on the work list are counted


class Firing(NamedTuple):
    """The start of an alert."""

    time: float
    station: str | None
    kind: str = "anomaly"
    cause: str | None = None  # the channel named first
    faults: tuple[str, ...] = ()  # the likely faults, likeliest first


class Outcome(NamedTuple):
    alerts: list[Firing]
    states: dict[str, tuple[Array, Flags]]  # by station: the scored times, and whether it fired
    refused_fits: int = 0
    listed: tuple[bool, ...] = ()  # by day, whether the station was on the work list


class Figure(NamedTuple):
    value: float
    format: str = ".2f"


Figures = dict[str, Figure]


@dataclass(frozen=True)
class Benchmark:
    jobs: list[Job]
    judge: Callable[[Sequence[Outcome]], Figures]  # of the jobs' outcomes


def sets_of(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """A folder is a set of tables, and so is a table on its own."""
    return {path.name.partition(".")[0]: sorted(path.glob("*.csv*")) or [path] for path in paths}


def starts_of(outcome: Outcome) -> Array:
    """When the alerts began that say something is wrong with the plant."""
    return np.array([alert.time for alert in outcome.alerts if alert.kind != "silent"])


def within(times: Array, spans: Array) -> Flags:
    """By time and span. `spans` has a row for each: its start and its end."""
    return (times[:, None] >= spans[:, 0]) & (times[:, None] <= spans[:, 1])


def state_at(times: Array, outcome: Outcome) -> Flags:
    """Whether the one station was firing at each time. Before its first score it is not."""
    if not outcome.states:
        return np.zeros(len(times), dtype=bool)
    ((scored, firing),) = outcome.states.values()
    return np.append(False, firing)[scored.searchsorted(times, side="right")]


def parse_time(text: str) -> float:
    moment = datetime.fromisoformat(text)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def read_rows(path: Path, delimiter: str = ",") -> list[dict[str, str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, delimiter=delimiter))


def write_rows(path: Path, rows: Sequence[Mapping[str, str]]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return path


def to_series(rows: Iterable[Mapping[str, str]], time: str, channels: Sequence[str]) -> Series:
    """A missing value is the one before it, or else the first, since a baseline needs them all."""
    table = np.array(
        [[parse_time(row[time]), *(float(row[c] or "nan") for c in channels)] for row in rows]
    )
    known = ~np.isnan(table)
    newest = np.maximum.accumulate(np.where(known, np.arange(len(table))[:, None], -1))
    table = np.take_along_axis(table, np.where(newest < 0, known.argmax(axis=0), newest), 0)
    return Series(table[:, 0], tuple(channels), np.nan_to_num(table[:, 1:]))


def to_fleet(samples: Iterable[Sample]) -> dict[str, Series]:
    stations = defaultdict(list)
    for sample in samples:
        stations[sample.station].append(sample)
    return {
        name: Series(
            np.array([s.time for s in own]), own[0].channels, np.array([s.values for s in own])
        )
        for name, own in stations.items()
    }


def by_station(path: Path) -> dict[str, list[dict[str, str]]]:
    stations = defaultdict(list)
    for row in read_rows(path):
        stations[row.pop("station")].append(row)
    return dict(stations)


def read_table(path: Path) -> dict[str, Series]:
    return {
        station: to_series(rows, "time", [name for name in rows[0] if name != "time"])
        for station, rows in by_station(path).items()
    }


def write_table(path: Path, fleet: Mapping[str, Series]) -> Path:
    """Merges the stations by time. Each keeps its own order, also where its clock runs back."""
    rows = [
        (latest, [format_time(time), station, *values])
        for station, series in sorted(fleet.items())
        for latest, time, values in zip(
            np.maximum.accumulate(series.times).tolist(),
            series.times.tolist(),
            series.values.tolist(),
            strict=True,
        )
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time", "station", *next(iter(fleet.values())).channels])
        writer.writerows(row for _, row in sorted(rows, key=lambda pair: pair[0]))
    return path
