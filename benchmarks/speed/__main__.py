"""Measures the real daemon on a real Mosquitto, and its rivals in the same run."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

from benchmarks.detection.compare import table
from benchmarks.speed import city, ingestion, libraries, plant
from monitor.records import UserError

_PARTS = ("ingestion", "scoring", "city", "replay")
_COPIES = """\
Stations have the heating preset, four weeks of history and fitted models. Three were backfilled and
fitted for real; the rest are copies of those, with 1% due a refit and 3% about to fire.
"""


@contextmanager
def _scratch() -> Iterator[Path]:
    with TemporaryDirectory(prefix="stationwatch-") as folder:
        yield Path(folder)


def _show(title: str, columns: dict[str, dict[str, str]]) -> None:
    print(f"## {title}\n\n{table(columns)}\n", flush=True)


def _city(originals: Path, sizes: list[int]) -> dict[str, dict[str, str]]:
    runs = {}
    for size in sizes:
        with _scratch() as folder:
            runs[f"{size:,} stations"] = city.measure(originals, folder, size)
    first, last = ([*runs.values()][place] for place in (0, -1))
    if len(runs) > 1:
        runs["last over first"] = {n: last[n] / first[n] for n in first if "per station" in n}
    return {
        title: {name: f"{value:,.{0 if value % 1 == 0 else 2}f}" for name, value in run.items()}
        for title, run in runs.items()
    }


def _run(parts: list[str], sizes: list[int], heating: Path | None) -> None:
    with _scratch() as originals:
        if {"ingestion", "city"} & {*parts}:
            print(_COPIES, flush=True)
            plant.build_originals(originals)
        if "ingestion" in parts:
            with _scratch() as folder:
                _show("Ingestion, 1,000 stations", ingestion.measure(originals, folder))
        if "scoring" in parts:
            _show("Scoring a step of 1,000 stations", libraries.scoring())
        if "city" in parts:
            _show("A city for 210 s, after one message from each station", _city(originals, sizes))
    if "replay" in parts and heating:
        with _scratch() as folder:
            _show("Replay of the heating winter", libraries.replay(heating, folder))
    elif "replay" in parts:
        print("Replay was not measured: it needs --heating FOLDER.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"of {', '.join(_PARTS)} (all)")
    add("--heating", type=Path, metavar="FOLDER", help="a clone of github.com/xai4heat/xai4heat")
    add("--stations", type=int, nargs="+", default=[1000, 10_000], help="cities (1000 10000)")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(_PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")  # for the rivals too
    try:
        with threadpool_limits(1):
            _run(arguments.parts or [*_PARTS], arguments.stations, arguments.heating)
    except UserError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
