"""Running methods on a benchmark's jobs, and setting their figures side by side."""

import multiprocessing
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks.detection.data import Benchmark, Job, Outcome

Method = Callable[[Job], Outcome]


def measure(benchmark: Benchmark, method: Method, workers: int) -> dict[str, str]:
    # New processes, so that each method pays for its own imports. Unlike those of
    # multiprocessing.Pool, they may start workers of their own.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        outcomes, seconds = zip(*pool.map(partial(_timed, method), benchmark.jobs), strict=True)
    figures = benchmark.judge(outcomes)
    if refused := sum(outcome.refused_fits for outcome in outcomes):
        figures["fits refused"] = str(refused)
    if len(seconds) > 2:
        return figures | {"wall seconds, summed over files": f"{sum(seconds):.1f}"}
    names = (f"wall seconds, {job.path.name}" for job in benchmark.jobs)
    return figures | {name: f"{took:.1f}" for name, took in zip(names, seconds, strict=True)}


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
    start = time.perf_counter()
    return method(job), time.perf_counter() - start
