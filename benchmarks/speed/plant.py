"""A city's readings, and the state of a daemon that has watched it for four weeks.

Living through those weeks would take hours. So three stations are backfilled, fitted and scored for
real, and then copied under other names, each copy with its own history and model on disk.
"""

import copy
import math
import os
import random
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from monitor.engine.state import FleetState

from monitor.config.root import Config
from monitor.records import Sample, UserError
from monitor.runtime import transfer
from monitor.runtime.recorder import Recorder
from monitor.store import snapshot
from monitor.store.database import FILE_NAME, open_for_writing
from tests.support.recording import feed

STEP, INTERVAL, GROUP = 100, 10, 100
NOW = 1_700_000_000  # where history ends and live traffic begins
CHANNELS = ("outdoor_temp", "supply_temp", "return_temp")
_LIVE, _HISTORY = 30_000, 28 * 86400  # seconds that the originals are scored, and backfilled
_FAULTY, _FAULT_START = 2, NOW - 20_000


def name_of(number: int) -> str:
    return f"g{number // GROUP:03}-{number:05}"


def original_of(number: int) -> int:
    """Three stations in each group are faulty, and their alerts fall due in three steps running."""
    return _FAULTY if number % GROUP in (10, 50, 90) else number % 2


def settings(stations: int) -> dict[str, Any]:
    group = {"preset": "heating", "peers": True, "step": f"{STEP}s"}
    names = [f"g{number:03}" for number in range(-(-stations // GROUP))]
    return {"groups": {name: group | {"stations": [f"{name}-*"]} for name in names}}


def reading(original: int, time: float) -> tuple[float, ...]:
    day, noise = 2 * math.pi * time / 86400, random.gauss
    outdoor = 2 + 4 * math.sin(day) + 5 * math.sin(day / 5.3)
    supply = 70 + original - 1.2 * outdoor + 2 * math.sin(day + 1)
    back = 0.4 * supply + 15 + 15 * (original == _FAULTY and time >= _FAULT_START)
    return tuple(round(value + noise(0, 0.3), 2) for value in (outdoor, supply, back))


def message(number: int, time: float) -> tuple[str, bytes]:
    values = zip(CHANNELS, reading(original_of(number), time), strict=True)
    body = ", ".join(f'"{name}": {value}' for name, value in values)
    return f"plant/{name_of(number)}", f'{{"time": {time:.3f}, {body}}}'.encode()


def rounds(stations: int, first: int, end: int) -> Iterator[tuple[str, bytes]]:
    """In each round every station reports once, at its own moment of the interval."""
    for place in range(first * stations, end * stations):
        yield message(place % stations, NOW + place * INTERVAL / stations)


def build_originals(folder: Path) -> None:
    def samples(first: int, end: int) -> Iterator[Sample]:
        for moment in range(first, end, INTERVAL):
            for original in range(3):
                yield Sample(name_of(original), float(moment), CHANNELS, reading(original, moment))

    random.seed(1)
    data = settings(1) | {"state_dir": folder}
    data["groups"]["g000"]["alerts"] = {"hold": "100d"}  # the copies are to fire, later
    config = Config.model_validate(data)
    transfer.backfill(config, samples(NOW - _LIVE - _HISTORY, NOW - _LIVE))
    with open_for_writing(folder) as db:
        feed(Recorder(db, config), list(samples(NOW - _LIVE, NOW)), checkpoint=True)


def build(originals: Path, folder: Path, stations: int) -> None:
    source = originals / FILE_NAME
    needed = source.stat().st_size / 3 * stations * 1.2
    if shutil.disk_usage(originals).free < needed:
        raise UserError(f"this needs {needed / 1e9:.0f} GB free in {originals}; set TMPDIR")
    group = Config.model_validate(settings(1)).groups["g000"]
    with closing(sqlite3.connect(source)) as db:
        fleet, states = snapshot.load(db)
        models = dict(db.execute("SELECT key, data FROM models"))
    copies, copied_models = {}, {}
    for number in range(stations):
        state = copies[name_of(number)] = copy.deepcopy(states[name_of(original_of(number))])
        learner, state.origin, key = state.learner, number, f"{number}/copy"
        copied_models[key], learner.model, learner.order = models[learner.model], key, None
        # One in a hundred refits at the first step, which is many times the usual rate.
        learner.ordered = 0.0 if number % GROUP == 7 else state.newest
        if original_of(number) == _FAULTY:
            due = number % GROUP // 40 + 0.5
            state.anomaly.seconds = group.alerts.hold.seconds - due * STEP
    with open_for_writing(folder) as db:
        db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000;"
            "CREATE TEMP TABLE copies (name, origin, original);"
        )
        db.execute("ATTACH ? AS source", [str(source)])
        db.execute("BEGIN")
        rows = [(name_of(n), n, name_of(original_of(n))) for n in range(stations)]
        db.executemany("INSERT INTO copies VALUES (?, ?, ?)", rows)
        # The stations' blocks lie mixed in the file, as they would after a real month.
        db.execute(
            "INSERT INTO main.blocks SELECT name, copies.origin, number, first, last, steps,"
            " channels, exact, rough FROM source.blocks CROSS JOIN copies ON original = station"
        )
        snapshot.save_models(db, copied_models)
        snapshot.save(db, FleetState(stations + fleet.sequence, now=time.time()), copies)
        db.execute("COMMIT")
    with (folder / FILE_NAME).open("rb") as file:
        os.fsync(file.fileno())  # or the daemon's first commits would pay for it
