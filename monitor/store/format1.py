"""The migration from format 1, which 0.1.0 wrote. It handles plain maps, and no engine class.

Models are dropped, and fitted again from the history. Firing alerts stay in their table, from which
the engine takes them over. Names get one Unicode form.
"""

import json
import unicodedata
from collections.abc import Mapping
from itertools import groupby
from math import inf, nan, sqrt
from typing import Any

import numpy as np
from msgspec import msgpack

from monitor.series import FIXED, Series, blank, concatenate, merge
from monitor.store import checkpoints, history
from monitor.store.sql import readable
from monitor.store.sqlite import Sqlite

Map = dict[str, Any]

_BLOCK_STEPS = 64
_BLOCKS_AT_ONCE = 2048
_TABLES = """
DROP TABLE journal; DROP TABLE stations; DROP TABLE models;
CREATE TABLE journal (seq INTEGER PRIMARY KEY AUTOINCREMENT, entries BLOB NOT NULL);
CREATE TABLE receipts (count INTEGER PRIMARY KEY, doubt INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE stations (
    origin INTEGER NOT NULL, generation INTEGER NOT NULL, record BLOB,
    PRIMARY KEY (origin, generation)
);
CREATE TABLE models (key TEXT PRIMARY KEY, seq INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE origins (origin INTEGER PRIMARY KEY, station TEXT NOT NULL);
CREATE INDEX origins_by_station ON origins (station);
CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT, origin INTEGER NOT NULL, row INTEGER,
    first REAL NOT NULL, last REAL NOT NULL, steps INTEGER NOT NULL,
    channels TEXT NOT NULL, data BLOB NOT NULL
);
CREATE INDEX history_by_time ON history (origin, last, first, row, steps);
ALTER TABLE alerts ADD COLUMN slot TEXT NOT NULL DEFAULT '';
CREATE INDEX alerts_by_end ON alerts (resolved);
CREATE INDEX actions_by_station ON actions (station);
DELETE FROM meta WHERE key = 'fleet'
"""


def migrate(db: Sqlite) -> None:
    with readable("a station's state"):
        stored = db.execute("SELECT value FROM meta WHERE key = 'fleet'").fetchone()
        fleet: Map = _load(stored[0])[0] if stored else {}
        rows = db.execute("SELECT name, state FROM stations")
        stations = [(_normal(name), _load(state)[0]) for name, state in rows]
    with readable("the journal"):
        rows = db.execute("SELECT entry FROM journal ORDER BY seq")
        batches = [[_batch(*entry) for entry in _load(stored)] for (stored,) in rows]
    for statement in _TABLES.split(";"):
        db.execute(statement)
    db.create_function("normal", 1, lambda name: name and _normal(name))
    for table in ("alerts", "actions"):
        db.execute(f"UPDATE {table} SET station = normal(station) WHERE station != normal(station)")
    db.execute("INSERT OR IGNORE INTO origins SELECT DISTINCT origin, normal(station) FROM blocks")
    with readable("a station's state"):
        _write_stations(db, stations, fleet.get("now", 0.0))
        _give_slots(db, fleet.get("alerts", {}))
        _write_checkpoint(db, fleet)
    db.executemany("INSERT INTO journal VALUES (NULL, ?)", ([msgpack.encode(b)] for b in batches))


def has_old_history(db: Sqlite) -> bool:
    return bool(db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'blocks'").fetchone())


def move_some_history(db: Sqlite) -> None:
    """Rewrites the next old blocks. Their pages are used again, so the file hardly grows."""
    query = "SELECT rowid, origin, number, channels, exact, rough FROM blocks"
    rows = db.execute(query + " ORDER BY origin, number LIMIT ?", [_BLOCKS_AT_ONCE]).fetchall()

    def run_of(entry: tuple[int, Any]) -> tuple[int, int | None]:
        place, (_, origin, number, *_) = entry
        return origin, None if number is None else number - place

    for (origin, _), entries in groupby(enumerate(rows), run_of):
        run = [row for _, row in entries]
        with readable("a block of history"):
            parts = [_series(*row[3:]) for row in run]
        if (number := run[0][2]) is None:
            history.write(db, origin, None, merge(parts))
        else:
            history.write(db, origin, number * _BLOCK_STEPS, concatenate(parts))
    db.executemany("DELETE FROM blocks WHERE rowid = ?", [row[:1] for row in rows])
    if not rows:
        db.execute("DROP TABLE blocks")
    if checkpoint := checkpoints.latest(db):
        checkpoint.history = db.last_id("history")
        checkpoints.complete(db, checkpoint)


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _load(stored: bytes) -> Any:
    return json.loads(_normal(stored.decode()))


def _series(channels: str, exact: bytes, rough: bytes) -> Series:
    names = tuple(json.loads(_normal(channels)))
    means = np.frombuffer(exact, "<f8").reshape(-1, 1 + len(names))
    rest = np.frombuffer(rough, "<f4").reshape(len(means), 2 + 2 * len(names))
    series = blank(names, len(means))
    series.start[:], series.mean[:], series.table[:, 1:FIXED] = (
        means[:, 0],
        means[:, 1:],
        rest[:, :2],
    )
    series.spread[:], series.count[:] = rest[:, 2::2], rest[:, 3::2]
    if len(set(names)) == len(names):
        return series
    width = (series.table.shape[1] - FIXED) // len(names)  # two forms of a name are one channel
    columns = (
        np.r_[:FIXED, FIXED + width * n : FIXED + width * (n + 1)] for n in range(len(names))
    )
    return merge([Series((n,), series.table[:, c]) for n, c in zip(names, columns, strict=True)])


def _batch(now: float, listened: float, samples: list[Any]) -> Map:
    return {"type": "batch", "now": now, "listened": listened, "samples": samples}


def _interval(rhythm: Map) -> Map:
    return {"longest": rhythm["longest"], "usual": rhythm["longest"], "gaps": rhythm["gaps"]}


def _write_stations(db: Sqlite, stations: list[tuple[str, Map]], now: float) -> None:
    """Writes the stations. If two names normalise to one, the last to report is kept."""
    newest = dict(sorted(stations, key=lambda pair: (pair[1]["seen"], pair[1]["newest"])))
    for name, state in stations:
        origin = state["origin"]
        history.name_origin(db, origin, name)
        if state is newest[name]:
            first = db.execute(
                "SELECT min(first) FROM blocks WHERE origin = ?", [origin]
            ).fetchone()
            record = msgpack.encode(_station(name, state, first[0], now))
            db.execute("INSERT INTO stations VALUES (?, 1, ?)", [origin, record])
        elif parts := _unclosed(state):
            history.write(db, origin, None, merge(parts))


def _unclosed(state: Map) -> list[Series]:
    """The readings of a station that are in no step of its history yet."""
    cells = [
        (step["start"], name, first + total / n, sqrt(max(squares / n - (total / n) ** 2, 0)), n)
        for step in state["open"]
        for name, (n, first, total, squares, _) in step["cells"].items()
    ]
    for _, time, names, values, *_ in state["early"]:
        cells += [(time, name, value, 0, 1) for name, value in zip(names, values, strict=True)]
    return [Series((name,), np.array([[at, nan, nan, *rest, nan]])) for at, name, *rest in cells]


def _station(name: str, state: Map, first: float | None, now: float) -> Map:
    kept = ("value", "time", "held", "held_since", "unheard", "on_change", "meter")
    tracks: Mapping[str, Map] = state["tracks"]
    stream = {
        "arrivals": {key: state[key] for key in ("seen", "heard", "live", "dead")}
        | {"interval": _interval(state["arrivals"])},
        "channels": {
            channel: {key: track[key] for key in kept} | {"interval": _interval(track["rhythm"])}
            for channel, track in tracks.items()
        },
        "steps": {key: state[key] for key in ("early", "closed", "newest")}
        | {
            "size": state["step"],
            "open": [{"sums": step.pop("cells"), **step} for step in state["open"]],
            "spacing": _interval(state["spacing"]),
            "backlog": {"covered": [] if first is None else [[first, state["closed"]]]},
        },
    }
    holding = {name: track["limit"] for name, track in tracks.items() if track["limit"]}
    breaches = {n: {"since": hold["since"]} for n, hold in holding.items() if hold["since"]}
    return {
        "name": name,
        "stream": stream,
        "alerts": _alerts(state, now),
        "training": _training(state["learner"], state["step"], state["closed"]),
        "rules": {"limit": {"breaches": breaches}},
        "rows": state["rows"],
    }


def _training(learner: Map, step: float | None, time: float) -> Map:
    kept = {key: learner[key] for key in ("steps", "seconds", "model", "since")}
    return kept | {"step": step, "time": time}


def _alerts(state: Map, now: float) -> Map:
    past, ongoing = [], {}
    for old in state.get("episodes", ()):
        cause, channel = old["cause"], old["channel"]
        episode = {key: old[key] for key in ("cause", "start", "end", "alert")}
        episode["channels"] = [channel] if channel else []
        if cause == "relearned":
            episode |= {"cause": "anomaly", "resolution": cause}
        if old["end"] < inf:
            past.append(episode)
        else:
            ongoing[f"{cause}:{channel}" if channel else cause] = episode
    for action in state["actions"]:
        if action["type"] == "silence" and action["start"] < now:
            past.append(
                {"cause": "silence", "start": action["start"], "end": min(action["end"], now)}
            )
        elif action["channel"] and action["end"]:  # a verdict on a stuck channel
            action["pattern"] = {f"stuck:{action['channel']}": 1.0}
    return {"episodes": {"past": past, "ongoing": ongoing}, "actions": state["actions"]}


def _give_slots(db: Sqlite, monitor_alerts: Mapping[str, Map]) -> None:
    keys = {a["id"]: "context:" * ("@" in key) + key for key, a in monitor_alerts.items()}
    for id, text in db.execute("SELECT id, alert FROM alerts WHERE resolved IS NULL").fetchall():
        alert = _load(text.encode())
        key = alert["channel"] and _normal(alert["channel"])
        if alert["kind"] == "fleet":
            key = "change" if alert["causes"] else "silent"
        elif alert["kind"] == "monitor":
            key = keys.get(id, "outage")
        slot = f"{alert['kind']}:{key}" if key else alert["kind"]
        db.execute("UPDATE alerts SET slot = ? WHERE id = ?", [slot, id])


def _write_checkpoint(db: Sqlite, fleet: Map) -> None:
    state = {
        "sequence": fleet.get("sequence", 0),
        "listened": fleet.get("clock", 0.0),
        "now": fleet.get("now", 0.0),
        "feeds": {
            key: {"readings": feed["readings"], "interval": _interval(feed["rhythm"])}
            for key, feed in fleet.get("feeds", {}).items()
        },
        "recent": {key: fleet.get(key, []) for key in ("recent", "earlier")},
    }
    groups = {
        name: {
            "alerts": _alerts(group, fleet["now"]),
            "training": _training(group["learner"], None, group["learner"]["time"]),
            "rules": {},
        }
        for name, group in fleet.get("groups", {}).items()
    }
    marks = {"generation": 1, "journal": 0, "history": db.last_id("history")}
    record = msgpack.encode(marks | {"fleet": state, "groups": groups})
    db.execute("REPLACE INTO meta VALUES ('checkpoint', ?)", [record])
