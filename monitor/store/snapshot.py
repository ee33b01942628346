"""The engine's state on disk: a checkpoint, and a journal of the inputs since.

The engine is deterministic, so going through the journal again brings a checkpoint up to date.
That lets a commit be one appended row, however many stations its messages are from.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import orjson
from pydantic import ConfigDict, TypeAdapter

from monitor.engine.model import Model
from monitor.engine.state import FleetState, StationState
from monitor.records import Sample
from monitor.store.database import readable

_JSON = ConfigDict(ser_json_inf_nan="constants")
# In a list, as a dataclass alone takes no such settings.
_STATIONS = TypeAdapter(list[StationState], config=_JSON)
_FLEETS = TypeAdapter(list[FleetState], config=_JSON)


class Entry(NamedTuple):
    """One turn of the daemon's loop."""

    now: float
    listened: float
    samples: list[Sample]


def append(db: sqlite3.Connection, entries: list[Entry]) -> None:
    db.execute("INSERT INTO journal VALUES (NULL, ?)", [orjson.dumps(entries, default=tuple)])


def journal(db: sqlite3.Connection) -> Iterator[Entry]:
    for (stored,) in db.execute("SELECT entry FROM journal ORDER BY seq"):
        with readable("the journal"):
            entries = [
                Entry(now, listened, [_sample(*fields) for fields in samples])
                for now, listened, samples in orjson.loads(stored)
            ]
        yield from entries


def _sample(
    station: str, time: float, channels: list[str], values: list[float], *flags: bool
) -> Sample:
    return Sample(station, time, tuple(channels), tuple(values), *flags)


def save(
    db: sqlite3.Connection, fleet: FleetState, stations: Mapping[str, StationState | None]
) -> None:
    """A checkpoint. Stations that are left out have not changed, and None is one that has gone."""
    db.execute("REPLACE INTO meta VALUES ('fleet', ?)", [_FLEETS.dump_json([fleet])])
    db.executemany(
        "REPLACE INTO stations VALUES (?, ?)",
        ((name, _STATIONS.dump_json([state])) for name, state in stations.items() if state),
    )
    gone = ([name] for name, state in stations.items() if state is None)
    db.executemany("DELETE FROM stations WHERE name = ?", gone)
    db.execute("DELETE FROM journal")


def load(db: sqlite3.Connection) -> tuple[FleetState, dict[str, StationState]]:
    fleet = db.execute("SELECT value FROM meta WHERE key = 'fleet'").fetchone()
    rows = db.execute("SELECT name, state FROM stations ORDER BY name")
    with readable("a station's state"):
        stations = {name: _STATIONS.validate_json(state)[0] for name, state in rows}
        return _FLEETS.validate_json(fleet[0])[0] if fleet else FleetState(), stations


def save_models(db: sqlite3.Connection, models: Mapping[str, bytes]) -> None:
    db.executemany("REPLACE INTO models VALUES (?, ?)", models.items())


def load_models(db: sqlite3.Connection) -> dict[str, Model]:
    with readable("a model"):
        return {key: Model.unpack(data) for key, data in db.execute("SELECT key, data FROM models")}


def keep_models(db: sqlite3.Connection, keys: Iterable[str]) -> None:
    unused = {key for (key,) in db.execute("SELECT key FROM models")}.difference(keys)
    db.executemany("DELETE FROM models WHERE key = ?", ([key] for key in unused))


def rename(db: sqlite3.Connection, old: str, new: str) -> None:
    for table in ("blocks", "alerts", "actions"):
        db.execute(f"UPDATE {table} SET station = ? WHERE station = ?", [new, old])
