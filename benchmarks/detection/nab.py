"""The Numenta Anomaly Benchmark, scored by its standard profile (Lavin and Ahmad, 2015)."""

import json
import math
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.detection.data import (
    Benchmark,
    Figure,
    Figures,
    Job,
    Outcome,
    Series,
    parse_time,
    read_rows,
    to_series,
    write_table,
)

_FALSE_WEIGHT = 0.11


class Labelled(NamedTuple):
    series: Series
    windows: list[tuple[int, int]]  # the first and last row of each anomaly

    @property
    def probation(self) -> int:
        """The leading rows, in which detections are free."""
        return min(int(0.15 * len(self.series.times)), 750)


class Tally(NamedTuple):
    points: float
    windows: int
    found: int
    false: int


def prepare(folder: Path, scratch: Path) -> Benchmark:
    files = load(folder)
    jobs = []
    for name, file in files.items():
        table = write_table(scratch / name.replace("/", "-"), {"series": file.series})
        jobs.append(Job(table, window=12, warmup=file.probation))
    return Benchmark(jobs, partial(judge, list(files.values())))


def load(folder: Path) -> dict[str, Labelled]:
    files = {}
    labels = json.loads((folder / "labels" / "combined_windows.json").read_text(encoding="utf-8"))
    for name, spans in labels.items():
        series = to_series(read_rows(folder / "data" / name), "timestamp", ["value"])
        ends = rows_at(series, [parse_time(end) for span in spans for end in span])
        files[name] = Labelled(series, list(zip(ends[::2], ends[1::2], strict=True)))
    return files


def rows_at(series: Series, times: Sequence[float]) -> list[int]:
    """The first row to reach each time. Some files repeat times."""
    return [int(row) for row in np.maximum.accumulate(series.times).searchsorted(times)]


def tally(file: Labelled, detections: Iterable[int]) -> Tally:
    earliest: dict[tuple[int, int], float] = {}
    penalties = []
    for row in sorted({row for row in detections if row >= file.probation}):
        begun = [window for window in file.windows if window[0] <= row]
        first, last = max(begun, default=(-1, -1))
        if row <= last:
            position = -(last - row + 1) / (last - first + 1)
            earliest.setdefault((first, last), _sigmoid(position) / _sigmoid(-1))
        else:
            penalties.append(_sigmoid((row - last) / max(last - first, 1)) if begun else -1.0)
    missed = len(file.windows) - len(earliest)
    points = sum(earliest.values()) - missed + _FALSE_WEIGHT * sum(penalties)
    return Tally(points, len(file.windows), len(earliest), len(penalties))


def normalised(tallies: Sequence[Tally]) -> float:
    """0 for never detecting, and 100 for detecting each window at its first row and no more."""
    windows = sum(each.windows for each in tallies)
    return 50 * (sum(each.points for each in tallies) + windows) / windows


def judge(files: Sequence[Labelled], outcomes: Sequence[Outcome]) -> Figures:
    tallies = [
        tally(file, rows_at(file.series, [a.time for a in outcome.alerts if a.kind != "silent"]))
        for file, outcome in zip(files, outcomes, strict=True)
    ]
    windows = sum(t.windows for t in tallies)
    return {
        "files": Figure(len(files), ".0f"),
        "score": Figure(normalised(tallies), ".1f"),
        f"windows found of {windows}": Figure(sum(t.found for t in tallies), ".0f"),
        "false detections": Figure(sum(t.false for t in tallies), ".0f"),
    }


def _sigmoid(position: float) -> float:
    return -1.0 if position > 3 else -math.tanh(2.5 * position)
