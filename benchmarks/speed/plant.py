"""A city's readings, and the state of a daemon that has watched it for four weeks.

Living through those weeks would take hours. So three stations are backfilled, fitted and scored for
real, and then copied under other names, each copy with a model of its own. To spare the disk, only
the copies that will refit get the whole history.
"""

import json
import math
import os
import random
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from monitor.config.root import Config
from monitor.engine.fleet import FleetState
from monitor.engine.training_state import TrainingState
from monitor.records import Sample
from monitor.runtime.backfill import backfill
from monitor.runtime.state import pack, unpack
from monitor.steps.stream import StreamState
from monitor.store import blocks, checkpoints, history
from monitor.store.database import FILE_NAME, open_for_writing
from monitor.store.records import CheckpointRecord
from tests.support.recording import feed, recording

STEP, INTERVAL, GROUP = 100, 10, 100
NOW = 1_700_000_000  # where history ends and live traffic begins
CHANNELS = ("outdoor_temp", "supply_temp", "return_temp")
LIMITS = {name: {"min": -50, "max": 150} for name in CHANNELS}  # that no reading breaks
_LIVE, _HISTORY = 30_000, 28 * 86400  # seconds that the originals are scored, and backfilled
_FAULTY = 2
_RECENT_STEPS = 256  # of history, which every copy gets


def name_of(number: int) -> str:
    return f"g{number // GROUP:03}-{number:05}"


def original_of(number: int) -> int:
    """One station in each group gets a gross fault just before the live traffic begins."""
    return _FAULTY if number % GROUP == 50 else number % 2


def settings(stations: int) -> dict[str, Any]:
    group = {"preset": "heating", "peers": True, "step": f"{STEP}s"}
    names = [f"g{number:03}" for number in range(-(-stations // GROUP))]
    groups = {name: group | {"stations": [f"{name}-*"]} for name in names}
    return {"groups": groups, "bounds": {"stations": 2 * stations + 100}}


def reading(original: int, time: float, averaged: int = 1) -> tuple[float, ...]:
    """With the noise of a mean of so many readings."""
    day, noise = 2 * math.pi * time / 86400, random.gauss
    outdoor = 2 + 4 * math.sin(day) + 5 * math.sin(day / 5.3)
    supply = 70 + original - 1.2 * outdoor + 2 * math.sin(day + 1)
    back = 0.4 * supply + 15 + 15 * (original == _FAULTY and time >= NOW - 2 * STEP)
    return tuple(
        round(value + noise(0, 0.3 / averaged**0.5), 2) for value in (outdoor, supply, back)
    )


def message(number: int, time: float) -> tuple[str, bytes]:
    values = zip(CHANNELS, reading(original_of(number), time), strict=True)
    body = ", ".join(f'"{name}": {value}' for name, value in values)
    return f"plant/{name_of(number)}", f'{{"time": {time:.3f}, {body}}}'.encode()


def rounds(stations: int, first: int, end: int) -> Iterator[tuple[str, bytes]]:
    """In each round every station reports once, at its own moment of the interval."""
    for place in range(first * stations, end * stations):
        yield message(place % stations, NOW + place * INTERVAL / stations)


def nested(messages: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    """The same readings in an inner object, beside some text."""
    for topic, payload in messages:
        values = json.loads(payload)
        document = {"time": values.pop("time"), "firmware": "v2-rc", "values": values}
        yield topic, json.dumps(document).encode()


def by_sensor(messages: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    """The same readings, each in a message on its own topic."""
    for topic, payload in messages:
        values = json.loads(payload)
        for name in CHANNELS:
            document = {"time": values["time"], "value": values[name]}
            yield f"{topic}/{name}", json.dumps(document).encode()


def group_settings() -> Any:
    return Config.model_validate(settings(1)).groups["g000"]


def samples(first: int, end: int, interval: int = INTERVAL) -> Iterator[Sample]:
    """Of the three originals."""
    for moment in range(first, end, interval):
        for original in range(3):
            yield Sample(name_of(original), float(moment), CHANNELS, reading(original, moment))


def build_originals(folder: Path) -> None:
    random.seed(1)
    config = Config.model_validate(settings(1) | {"state_dir": folder})
    backfill(config, samples(NOW - _LIVE - _HISTORY, NOW - _LIVE))
    with recording(config) as recorder:
        feed(recorder, list(samples(NOW - _LIVE, NOW)), checkpoint=True)


class Copy(NamedTuple):
    name: str
    source: Path  # the folder that holds its original
    original: str
    fits: bool  # whether it will be fitted, and so needs all of its history


def build_city(originals: Path, folder: Path, stations: int, refits: int = 0) -> None:
    """So many of the stations are due a refit at their next step."""
    due = set(range(7, stations, stations // refits)[:refits]) if refits else ()
    copies = [
        Copy(name_of(n), originals, name_of(original_of(n)), n in due) for n in range(stations)
    ]
    build(folder, copies)


def build(folder: Path, copies: Sequence[Copy]) -> None:
    with open_for_writing(folder) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        writers = {key: _copier(db, *key) for key in {copy[1:3] for copy in copies}}
        for origin, copy in enumerate(copies):
            writers[copy[1:3]](origin, copy)
        fleet = pack(FleetState(sequence=len(copies), now=time.time()))
        newest = db.last_id("history")
        checkpoints.complete(db, CheckpointRecord(1, 0, newest, fleet, {}))
        db.execute("COMMIT")
    with (folder / FILE_NAME).open("rb") as file:
        os.fsync(file.fileno())  # or the daemon's first commits would pay for it


def history_bytes(originals: Path) -> float:
    """Of one station's whole history on disk, for each step of each channel."""
    with closing(sqlite3.connect(originals / FILE_NAME)) as db:
        size, steps = db.execute("SELECT sum(length(data)), sum(steps) FROM history").fetchone()
    return float(size / steps / len(CHANNELS))


def _copier(db: sqlite3.Connection, folder: Path, name: str) -> Callable[[int, Copy], None]:
    with closing(sqlite3.connect(folder / FILE_NAME)) as source:
        stations = checkpoints.stations(source, history.EVERY_BLOCK)
        old, record = next(pair for pair in stations if pair[1].name == name)
        training = unpack(record.training, TrainingState)
        model = {key: data for key, _, data in checkpoints.models(source)}.get(training.model or "")
        query = "SELECT row, first, last, steps, channels, data FROM history WHERE origin = ?"
        whole = source.execute(query, [old]).fetchall()
        first = (end := record.rows - record.unstored) - _RECENT_STEPS
        recent = history.read_rows(source, old, first, end, history.EVERY_BLOCK)
    span = recent.start[0], recent.start[-1], len(recent)
    short = [(first, *span, whole[-1][-2], blocks.encode_growing(recent))]
    stream = unpack(record.stream, StreamState)
    stream.shift_listening_clock(-stream.arrivals.heard)
    record.stream = pack(stream)

    def write(origin: int, copy: Copy) -> None:
        own = structs.replace(training, planned=None)
        if model:
            own = structs.replace(own, model=f"{origin}/copy", urgent=copy.fits, steps=0, seconds=0)
            own.planned_at = NOW + 1e-3 - STEP  # so that no round of refits falls due
            db.execute("INSERT INTO models VALUES (?, 0, ?)", [own.model, model])
        stored = structs.replace(record, name=copy.name, training=pack(own))
        checkpoints.write_stations(db, 1, {origin: stored})
        history.name_origin(db, origin, copy.name)
        rows = [(origin, *block) for block in (whole if copy.fits else short)]
        db.executemany("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", rows)

    return write
