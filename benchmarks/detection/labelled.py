"""Tables whose `label` column marks events, judged event by event.

A label of 1 is an event, 0 is health, and rows labelled -1 are replayed but not counted.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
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
    Job,
    Outcome,
    parse_time,
    read_rows,
    state_at,
    write_rows,
)
from monitor.records import UserError

_WIDENING = HOUR / 2  # of an event, at each end


class Labels(NamedTuple):
    """A station's counted rows."""

    station: str
    times: Array
    events: Array  # a row for each event: its start and end, widened


def prepare(paths: Sequence[Path], scratch: Path) -> Benchmark:
    jobs, truth = [], []
    for path in (p for given in paths for p in sorted(given.glob("*.csv*")) or [given]):
        rows, station = read_rows(path), path.name.partition(".")[0]
        if not rows or not {"time", "label"} <= rows[0].keys():
            raise UserError(f"{path} needs a time and a label column")
        times = np.array([parse_time(row["time"]) for row in rows])
        truth.append(read_labels(station, times, np.array([float(r.pop("label")) for r in rows])))
        table = write_rows(
            scratch / f"{station}.table.csv", [r | {"station": station} for r in rows]
        )
        jobs.append(Job(table, window=8, warmup=int(times.searchsorted(times[0] + 7 * DAY))))
    return Benchmark(jobs, partial(judge, truth))


def read_labels(station: str, times: Array, labels: Array) -> Labels:
    edges = np.flatnonzero(np.diff(labels == 1, prepend=False, append=False))
    events = np.column_stack([times[edges[::2]] - _WIDENING, times[edges[1::2] - 1] + _WIDENING])
    return Labels(station, times[labels >= 0], events)


def judge(truth: Sequence[Labels], outcomes: Sequence[Outcome]) -> Figures:
    counts, firing = [], []
    for (_, times, events), outcome in zip(truth, outcomes, strict=True):
        starts = np.array([a.time for a in outcome.alerts if a.kind != "silent"])
        hits = _within(starts[starts >= times[0]], events)
        counts.append((len(events), hits.any(axis=0).sum(), (~hits.any(axis=1)).sum()))
        firing.append(state_at(times[~_within(times, events).any(axis=1)], outcome))
    total, found, false = np.sum(counts, axis=0)
    months = sum(labels.times[-1] - labels.times[0] for labels in truth) / MONTH
    figures = {
        "event F1": _f1(total, found, false),
        "false alerts per station-month": Figure(false / months),
        "healthy firing": Figure(np.concatenate(firing).mean(), ".1%"),
        f"found of {total}": Figure(found, ".3g"),
    }
    if len(truth) > 1:
        figures |= {f"F1: {t.station}": _f1(*own) for t, own in zip(truth, counts, strict=True)}
    return figures


def _within(times: Array, events: Array) -> Array:
    """By time and event."""
    return (times[:, None] >= events[:, 0]) & (times[:, None] <= events[:, 1])


def _f1(events: int, found: int, false: int) -> Figure:
    return Figure(2 * found / max(events + found + false, 1))
