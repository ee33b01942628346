"""One step of each of many stations, from its readings to the rules' verdict."""

import time
from pathlib import Path

from benchmarks.speed import plant
from benchmarks.speed.plant import CHANNELS, NOW, STEP
from monitor.config.root import Config
from monitor.records import Sample
from monitor.runtime.restore import restore
from monitor.store.database import open_for_reading

_STATIONS, _STEPS = 1000, 30


def measure(originals: Path, folder: Path) -> dict[str, dict[str, str]]:
    plant.build_city(originals, folder, _STATIONS)
    config, took = Config.model_validate(plant.settings(_STATIONS)), []
    with open_for_reading(folder) as db:
        archive = restore(db, config)
        for step in range(_STEPS):
            now = float(NOW + step * STEP)
            batch = [
                Sample(plant.name_of(n), now, CHANNELS, plant.reading(n % 2, now))
                for n in range(_STATIONS)
            ]
            began = time.process_time()
            for sample in batch:
                archive.engine.ingest(sample, now)
            archive.engine.drain()
            took.append(time.process_time() - began)
        assert archive.view.counts["scored"] == _STATIONS * _STEPS
    return {"Stationwatch": {"CPU µs per step": f"{min(took) / _STATIONS * 1e6:.0f}"}}
