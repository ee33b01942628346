"""Scoring and `replay`, beside the libraries that a user would call."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.detection import heating
from benchmarks.detection.baselines import textbook
from benchmarks.detection.compare import measure
from benchmarks.detection.data import Benchmark
from benchmarks.detection.product import replay as stationwatch
from monitor.config.detector import Detector
from monitor.model.detectors.choose import fit_detector, score_many

_STATIONS, _ROWS, _WIDTH = 1000, 800, 6
_HEATING = Path(__file__).parents[2] / "configs/heating.yaml"


def scoring() -> dict[str, dict[str, str]]:
    """A step of each station, each with a model of its own."""
    from pyod.models.cblof import CBLOF  # type: ignore[import-untyped]
    from sklearn.cluster import KMeans
    from sklearn.neighbors import LocalOutlierFactor

    def cblof(rows: Any) -> Callable[[Any], Any]:
        model = CBLOF(clustering_estimator=KMeans(8, n_init=1, random_state=0)).fit(rows)
        return lambda row: model.decision_function(row)

    def lof(rows: Any) -> Callable[[Any], Any]:
        model = LocalOutlierFactor(15, novelty=True).fit(rows)
        return lambda row: -model.score_samples(row)

    random = np.random.default_rng(0)
    # PyOD fits only where clusters differ clearly in size.
    centres = np.repeat(np.arange(8), [260, 260, 255, 5, 5, 5, 5, 5])
    tables = [
        random.normal(0, 30, (8, _WIDTH))[centres] + random.normal(size=(_ROWS, _WIDTH))
        for _ in range(_STATIONS)
    ]
    fresh = np.array([table[0] for table in tables]) + random.normal(size=(_STATIONS, _WIDTH))
    columns = {}
    for title, method, fit in (("CBLOF, PyOD", "cblof", cblof), ("LOF, scikit-learn", "lof", lof)):
        settings = Detector.model_validate({"detector": method})
        ours = partial(score_many, [fit_detector(table, settings, 0) for table in tables], fresh)
        theirs = partial(_row_by_row, [fit(table) for table in tables], fresh)
        own, other = _best_of(30, ours), _best_of(3, theirs)
        columns[title] = {
            "Stationwatch, CPU µs per step": f"{own / _STATIONS * 1e6:.2f}",
            "library, CPU µs per step": f"{other / _STATIONS * 1e6:.0f}",
            "times as fast": f"{other / own:.0f}",
            "scores equal to 0.1%": f"{np.isclose(ours(), theirs(), rtol=1e-3).mean():.1%}",
        }
    return columns


def replay(source: Path, folder: Path) -> dict[str, dict[str, str]]:
    """Each in a new process, from reading the table to its alerts, imports included."""
    clean = Benchmark(heating.prepare(source, folder).jobs[:1], _no_figures)
    seconds = {
        name: float(measure(clean, method, 1)["wall seconds, clean.csv"])
        for name, method in (
            ("Stationwatch", partial(stationwatch, _HEATING)),
            ("textbook LOF", textbook),
        )
    }
    return {
        name: {"seconds": f"{took}", "over Stationwatch's": f"{took / seconds['Stationwatch']:.2f}"}
        for name, took in seconds.items()
    }


def _no_figures(_outcomes: object) -> dict[str, str]:
    return {}


def _row_by_row(models: list[Callable[[Any], Any]], rows: Any) -> Any:
    return np.concatenate([score(row[None]) for score, row in zip(models, rows, strict=True)])


def _best_of(times: int, job: Callable[[], object]) -> float:
    def timed() -> float:
        began = time.process_time()
        job()
        return time.process_time() - began

    return min(timed() for _ in range(times))
