"""Measures the real daemon on a real Mosquitto, and its rivals in the same run."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from benchmarks.detection.compare import table
from benchmarks.speed import city, cluster, cold, ingestion, plant, scoring, winter
from monitor.records import UserError

_PARTS = ("ingestion", "step", "city", "cold", "cluster", "winter")
_COPIES = """\
Stations have the heating preset and fitted models. Three were backfilled for four weeks and fitted
for real; the rest are copies of those, with 1% about to fire.
"""


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="stationwatch-") as folder:
        yield Path(folder)


def _show(title: str, columns: dict[str, dict[str, str]]) -> None:
    print(f"## {title}\n\n{table(columns)}\n", flush=True)


def _by_size(
    measure: Callable[[Path, Path, int], dict[str, float]], originals: Path, sizes: list[int]
) -> dict[str, dict[str, str]]:
    runs = {}
    for size in sizes:
        with _scratch() as folder:
            runs[f"{size:,} stations"] = measure(originals, folder, size)
    first, last = ([*runs.values()][place] for place in (0, -1))
    if len(runs) > 1:
        runs["last over first"] = {n: last[n] / first[n] for n in first if "per station" in n}
    return {
        title: {name: f"{value:,.{0 if value % 1 == 0 else 2}f}" for name, value in run.items()}
        for title, run in runs.items()
    }


def _run(parts: list[str], sizes: list[int], peers: list[int], heating: Path | None) -> None:
    with _scratch() as originals:
        if {*parts} - {"winter"}:
            print(_COPIES, flush=True)
            plant.build_originals(originals)
        if "ingestion" in parts:
            with _scratch() as folder:
                _show("Ingestion, 1,000 stations", ingestion.measure(originals, folder))
        if "step" in parts:
            with _scratch() as folder:
                _show("One step of 1,000 stations", scoring.measure(originals, folder))
        if "city" in parts:
            _show("A city for 210 s", _by_size(city.measure, originals, sizes))
        if "cold" in parts:
            _show("One group of peers from cold", _by_size(cold.measure, originals, peers))
        if "cluster" in parts:
            with _scratch() as folder:
                _show("A drain on each database", cluster.measure(originals, folder))
            with _scratch() as folder:
                _show("The takeover of 5,000 stations", cluster.takeover(originals, folder))
    if "winter" in parts and heating:
        with _scratch() as folder:
            _show("The heating winter", winter.measure(heating, folder))
    elif "winter" in parts:
        print("The heating winter was not measured: it needs --heating FOLDER.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"of {', '.join(_PARTS)} (all)")
    add("--heating", type=Path, metavar="FOLDER", help="a clone of github.com/xai4heat/xai4heat")
    add("--stations", type=int, nargs="+", default=[5000, 100_000], help="cities (5000 100000)")
    add("--peers", type=int, nargs="+", default=[500, 5000], help="cold groups (500 5000)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(_PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # for the rivals too
    try:
        with threadpool_limits(1):
            _run(
                arguments.parts or [*_PARTS], arguments.stations, arguments.peers, arguments.heating
            )
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
