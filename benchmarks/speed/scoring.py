"""One step of each of many stations, from its readings to the rules' verdict.

The baseline takes rolling means and standard deviations, and calls scikit-learn's LOF, by station.
It is given its steps ready made, and runs no rule. They take turns, and each figure is a median.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from sklearn.neighbors import LocalOutlierFactor

from benchmarks.speed import plant
from benchmarks.speed.plant import CHANNELS, INTERVAL, NOW, STEP
from monitor.config.root import Config
from monitor.engine.engine import Engine
from monitor.records import Sample
from monitor.runtime.restore import restore
from monitor.series import Array
from monitor.store.database import open_for_reading

_STATIONS, _STEPS = 1000, 15
_FITTED_ROWS, _WINDOW = 320, 9


def measure(originals: Path, folder: Path) -> dict[str, dict[str, str]]:
    plant.build_city(originals, folder, _STATIONS)
    with open_for_reading(folder) as db:
        archive = restore(db, Config.model_validate(plant.settings(_STATIONS)))
        stations = []
        for station in archive.view.stations():
            history = archive.between(station.name).mean
            rows = _features(history)[-_FITTED_ROWS:]
            lof = LocalOutlierFactor(station.settings.model.neighbours, novelty=True).fit(rows)
            stations.append((history[-_WINDOW:], lof, rows[-1:]))
        turns = []
        for number in range(_STEPS):
            jobs = (
                partial(_step, archive.engine, _samples(float(NOW + number * STEP))),
                lambda: [lof.score_samples(_features(steps)) for steps, lof, _ in stations],
                lambda: [lof.score_samples(row) for *_, lof, row in stations],
            )
            turns.append([_cpu(job) for job in jobs])
        assert archive.engine.counts["scored"] == _STATIONS * _STEPS
    names = "Stationwatch", "features and scikit-learn", "scikit-learn alone"
    seconds = dict(zip(names, map(median, zip(*turns, strict=True)), strict=True))
    ours = seconds["Stationwatch"]
    return {
        name: {
            "CPU µs per step": f"{took / _STATIONS * 1e6:.0f}",
            "over Stationwatch's": f"{took / ours:.1f}",
        }
        for name, took in seconds.items()
    }


def _features(readings: Array) -> Array:
    windows = np.lib.stride_tricks.sliding_window_view(readings, _WINDOW, axis=0)
    return np.hstack([windows.mean(axis=2), windows.std(axis=2)])


def _samples(now: float) -> list[Sample]:
    readings = (plant.reading(number % 2, now, STEP // INTERVAL) for number in range(_STATIONS))
    return [Sample(plant.name_of(n), now, CHANNELS, values) for n, values in enumerate(readings)]


def _step(engine: Engine, samples: list[Sample]) -> None:
    for sample in samples:
        engine.ingest(sample, sample.time)
    engine.drain()


def _cpu(job: Callable[[], object]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began
