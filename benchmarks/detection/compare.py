"""Running methods on a benchmark's jobs, and setting their figures side by side."""

import multiprocessing
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from math import isnan, nan
from statistics import fmean

from benchmarks.detection.data import Benchmark, Figure, Figures, Job, Outcome

Method = Callable[[Job], Outcome]


def measure(benchmark: Benchmark, runs: Sequence[Method], workers: int) -> dict[str, str]:
    """Each figure as its mean over the runs."""
    # New processes, so that each method pays for its own imports. Unlike those of
    # multiprocessing.Pool, they may start workers of their own.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        started = [[pool.submit(_timed, run, job) for job in benchmark.jobs] for run in runs]
        return mean([_judged(benchmark, [job.result() for job in jobs]) for jobs in started])


def mean(runs: Sequence[Figures]) -> dict[str, str]:
    """A figure that one of the runs could not give has no mean."""
    cells = {}
    for name, figure in runs[0].items():
        value = fmean(run[name].value if name in run else nan for run in runs)
        cells[name] = "-" if isnan(value) else format(value, figure.format)
    return cells


def _judged(benchmark: Benchmark, results: Sequence[tuple[Outcome, float]]) -> Figures:
    outcomes, seconds = zip(*results, strict=True)
    figures = benchmark.judge(outcomes)
    if refused := sum(outcome.refused_fits for outcome in outcomes):
        figures["fits refused"] = Figure(refused, ".0f")
    return figures | {"processor seconds": Figure(sum(seconds), ".1f")}


def table(columns: Mapping[str, Mapping[str, str]]) -> str:
    """Markdown, with a column per method and a row per figure."""
    names = dict.fromkeys(name for figures in columns.values() for name in figures)
    rows = [["", *columns], *([n, *(c.get(n, "-") for c in columns.values())] for n in names)]
    first, *widths = (max(map(len, cells)) for cells in zip(*rows, strict=True))
    rows.insert(1, ["-" * first, *(":".rjust(width, "-") for width in widths)])
    return "\n".join(
        "| " + " | ".join([name.ljust(first), *map(str.rjust, cells, widths)]) + " |"
        for name, *cells in rows
    )


def _timed(method: Method, job: Job) -> tuple[Outcome, float]:
    start = time.process_time()
    return method(job), time.process_time() - start
