"""Tables whose `label` column marks events, judged event by event.

A label of 1 is an event, 0 is health, and rows labelled -1 are replayed but not counted.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.detection.data import (
    DAY,
    HOUR,
    MONTH,
    Array,
    Benchmark,
    Figure,
    Figures,
    Flags,
    Job,
    Outcome,
    parse_time,
    read_rows,
    sets_of,
    starts_of,
    state_at,
    within,
    write_rows,
)
from monitor.records import UserError

_WIDENING = HOUR / 2  # of an event, at each end; at least a step


class Labels(NamedTuple):
    set: str
    times: Array
    labels: Array
    events: Array  # a row for each event: its start and end, widened

    def is_healthy(self, times: Array) -> Flags:
        rows = np.maximum(self.times.searchsorted(times, "right") - 1, 0)
        return (self.labels[rows] == 0) & ~within(times, self.events).any(axis=1)


def prepare(paths: Sequence[Path], scratch: Path) -> Benchmark:
    jobs, truth = [], []
    for name, path in ((name, path) for name, own in sets_of(paths).items() for path in own):
        rows = read_rows(path)
        if not rows or not {"time", "label"} <= rows[0].keys():
            raise UserError(f"{path} needs a time and a label column")
        times = np.array([parse_time(row["time"]) for row in rows])
        truth.append(read_labels(name, times, np.array([float(r.pop("label")) for r in rows])))
        table = write_rows(scratch / f"{len(jobs)}.csv", [r | {"station": "input"} for r in rows])
        warmup = min(int(times.searchsorted(times[0] + 7 * DAY)), len(times) // 5)
        jobs.append(Job(table, window=8, warmup=warmup))
    return Benchmark(jobs, partial(judge, truth))


def read_labels(name: str, times: Array, labels: Array) -> Labels:
    """Events that overlap once they are widened are one."""
    widening, faulty = max(_WIDENING, float(np.median(np.diff(times)))), times[labels == 1]
    firsts = np.diff(faulty, prepend=-np.inf) > 2 * widening
    events = np.column_stack([faulty[firsts] - widening, faulty[np.roll(firsts, -1)] + widening])
    return Labels(name, times, labels, events)


def judge(truth: Sequence[Labels], outcomes: Sequence[Outcome]) -> Figures:
    tallies = defaultdict(list)
    for labels, outcome in zip(truth, outcomes, strict=True):
        starts, times = starts_of(outcome), labels.times
        found, false = within(starts, labels.events).any(axis=0), labels.is_healthy(starts)
        firing = state_at(times[labels.is_healthy(times)], outcome)
        months = np.ptp(times) * (labels.labels >= 0).mean() / MONTH
        tallies[labels.set].append(
            (len(found), found.sum(), false.sum(), months, firing.sum(), len(firing))
        )
    figures = {}
    for name, own in tallies.items():
        events, hits, misfires, months, fired, rows = np.sum(own, axis=0)
        figures[f"{name}: event F1"] = Figure(2 * hits / max(events + hits + misfires, 1))
        figures[f"{name}: found of {events:.0f}"] = Figure(hits, ".3g")
        figures[f"{name}: false alerts per station-month"] = Figure(misfires / months)
        figures[f"{name}: healthy firing"] = Figure(fired / rows, ".1%")
    mean = fmean(figures[f"{name}: event F1"].value for name in tallies)
    return {"mean event F1": Figure(mean, ".3f")} | figures
