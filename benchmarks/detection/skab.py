"""The Skoltech Anomaly Benchmark: a pump loop's experiments, judged row by row."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.detection.data import (
    Array,
    Benchmark,
    Figure,
    Figures,
    Flags,
    Job,
    Outcome,
    read_rows,
    state_at,
    to_series,
    write_table,
)
from monitor.records import UserError

_TRAINING_ROWS = 400


def prepare(folder: Path, scratch: Path) -> Benchmark:
    jobs, truth = [], []
    for path in sorted(folder.rglob("*.csv")):
        rows = read_rows(path, ";")
        if not rows or "anomaly" not in rows[0]:
            continue
        sensors = [name for name in rows[0] if name not in ("datetime", "anomaly", "changepoint")]
        table = scratch / f"{path.parent.name}-{path.name}"
        write_table(table, {"pump": to_series(rows, "datetime", sensors)})
        jobs.append(Job(table, window=10, warmup=_TRAINING_ROWS, fit_once=True))
        labels = to_series(rows[_TRAINING_ROWS:], "datetime", ["anomaly"])
        truth.append((labels.times, labels.values[:, 0] > 0))
    if not jobs:
        raise UserError(f"{folder} holds no CSV file with an anomaly column")
    return Benchmark(jobs, partial(judge, truth))


def judge(truth: Sequence[tuple[Array, Flags]], outcomes: Sequence[Outcome]) -> Figures:
    faulty = np.concatenate([labels for _, labels in truth])
    firing = np.concatenate([state_at(t, o) for (t, _), o in zip(truth, outcomes, strict=True)])
    return {
        "files": Figure(len(truth), ".0f"),
        "F1": Figure(2 * (firing & faulty).sum() / (firing.sum() + faulty.sum()), ".3f"),
        "false alarms": Figure(firing[~faulty].mean(), ".2%"),
        "missed": Figure(1 - firing[faulty].mean(), ".2%"),
    }
