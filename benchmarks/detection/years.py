"""Unlabelled plant through its seasons, run as recorded and with a fault written in each month."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import fmean, stdev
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
    sets_of,
    starts_of,
    state_at,
    within,
    write_rows,
)

Rows = list[dict[str, str]]


class Year(NamedTuple):
    set: str
    times: Array
    faults: Array  # a row for each: its start and its end


def prepare(paths: Sequence[Path], scratch: Path) -> Benchmark:
    """Each table makes two jobs: as recorded, then with the faults."""
    jobs, years = [], []
    for name, path in ((name, path) for name, own in sets_of(paths).items() for path in own):
        rows = [row | {"station": "input"} for row in read_rows(path)]
        times = np.array([parse_time(row["time"]) for row in rows])
        warmup = int(times.searchsorted(times[0] + 14 * DAY))
        table = write_rows(scratch / f"{len(jobs)}.csv", rows)
        jobs.append(Job(table, window=4, warmup=warmup, listed_from=times[0] + MONTH))
        years.append(Year(name, times, write_faults(rows, times)))
        jobs.append(Job(write_rows(scratch / f"{len(jobs)}.csv", rows), window=4, warmup=warmup))
    return Benchmark(jobs, partial(judge, years))


def write_faults(rows: Rows, times: Array) -> Array:
    """Every 30 days from day 45, one channel in turn reads high for a day.

    That is by three times its standard deviation over the 28 days before. The weather and
    channels with few values are spared, and so is a month with too few readings.
    """
    names = [
        n for n in rows[0] if n != "time" and "out" not in n and len({r[n] for r in rows}) > 50
    ]
    starts = np.arange(times[0] // DAY * DAY + 45 * DAY + 9 * HOUR, times[-1] - 2 * DAY, MONTH)
    faults = []
    for start, name in zip(starts.tolist(), cycle(names)):
        before, first, end = times.searchsorted(start + DAY * np.array([-28, 0, 1]))
        past = [float(row[name]) for row in rows[before:first] if row[name]]
        hit = [row for row in rows[first:end] if row[name]]
        if len(past) > 500 and len(hit) >= 20 and (size := 3 * stdev(past)):
            faults.append((start, start + DAY))
            for row in hit:
                row[name] = f"{float(row[name]) + size:.5g}"
    return np.reshape(faults, (-1, 2))


def judge(years: Sequence[Year], outcomes: Sequence[Outcome]) -> Figures:
    tallies = defaultdict(list)
    for year, recorded, faulty in zip(years, outcomes[::2], outcomes[1::2], strict=True):
        first = year.times[0] + MONTH
        firing = state_at(year.times[year.times >= first], recorded)
        tallies[year.set].append(
            [
                (
                    (starts_of(recorded) >= first).sum(),
                    len(firing) * np.median(np.diff(year.times)) / MONTH,
                ),
                (firing.sum(), len(firing)),
                (within(starts_of(faulty), year.faults).any(axis=0).sum(), len(year.faults)),
                (sum(recorded.listed), len(recorded.listed) or np.nan),
            ]
        )
    names = "alerts per station-month", "firing", "recall", "days on the work list"
    figures = {}
    for name, own in tallies.items():
        shares = zip(names, np.sum(own, axis=0), (".2f", ".1%", ".2f", ".0%"), strict=True)
        figures |= {f"{name}: {n}": Figure(part / whole, f) for n, (part, whole), f in shares}
    return {"mean recall": Figure(fmean(figures[f"{n}: recall"].value for n in tallies))} | figures
