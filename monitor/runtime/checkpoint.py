"""Writes the engine's state as it was at one instant, in parts, while the engine goes on.

A station that is about to change is first captured as it was. So no turn waits for more than a few
stations, however large the fleet.
"""

import time
from collections import deque
from math import inf
from typing import NamedTuple

from monitor.engine.station import Station
from monitor.runtime import state
from monitor.runtime.archive import Archive
from monitor.series import merge
from monitor.store import actions, alerts, checkpoints, history
from monitor.store.records import StationRecord
from monitor.store.sql import (
    get_meta,
    set_meta,
)

_TIDY_STEPS = 32  # each time a station has so many more, its blocks are joined and pruned
_SWEEP_SECONDS = 86400.0


class Captured(NamedTuple):
    station: Station
    record: StationRecord | None  # None for one that has been retired
    end: int  # the number of its rows that have been judged
    late: int  # how many parts of late steps it had
    look_back: int


class Checkpoint:
    """Begin one only when every input so far is committed, or needs no journal."""

    def __init__(self, archive: Archive, history_only: bool = False) -> None:
        """With `history_only`, for a replay, no state is stored or pruned."""
        db, engine = archive.db, archive.engine
        self._archive, self._history_only, before = archive, history_only, checkpoints.latest(db)
        self._whole = before.history if before else 0  # later blocks may yet be discarded
        generation = before.generation + 1 if before else 1
        self.record = state.checkpoint_record(engine, generation, db.last_id("journal"))
        self._pending, engine.fleet.changed = engine.fleet.changed, {}
        self._dropped, engine.schedule.dropped = engine.schedule.dropped, []
        self._captured: deque[Captured] = deque()
        self._written = 0  # how many of those are written but not yet committed
        self._complete = False
        engine.fleet.before_change = self._before_change

    def write(self, seconds: float = inf) -> None:
        """Writes for about so long, in the caller's transaction. Then call `committed`."""
        deadline, self._written, self._complete = time.monotonic() + seconds, 0, False
        while self._written < len(self._captured) or self._pending:
            if self._written == len(self._captured):
                self._capture(self._pending.popitem()[1])
            self._write_station(self._captured[self._written])
            self._written += 1
            if time.monotonic() > deadline:
                return
        if not self._history_only:
            self._write_rest()
        self._complete = True

    def committed(self) -> bool:
        """Frees the memory of what was written. Returns whether the checkpoint is now whole."""
        archive, fleet = self._archive, self._archive.engine.fleet
        for _ in range(self._written):
            station, record, end, late, _ = self._captured.popleft()
            present = fleet.stations.get(station.name, station)  # a reload may have replaced it
            station.stream.rows.mark_stored(end, late, archive.engine.scoring.look_back(present))
            if record is None:
                fleet.gone[station.name].remove(station)
                if not fleet.gone[station.name]:
                    del fleet.gone[station.name]
        self._written, archive.newest = 0, history.EVERY_BLOCK
        if self._complete:
            fleet.before_change = None
        return self._complete

    def _before_change(self, station: Station) -> None:
        if self._pending.pop(station.origin, None):
            self._capture(station)

    def _capture(self, station: Station) -> None:
        engine, rows, record = self._archive.engine, station.stream.rows, None
        if engine.fleet.stations.get(station.name) is station:
            record = state.station_record(station, engine.schedule.models)
        look_back = engine.scoring.look_back(station)
        self._captured.append(Captured(station, record, rows.judged, len(rows.late), look_back))

    def _write_station(self, captured: Captured) -> None:
        db, (station, record, end, late, look_back) = self._archive.db, captured
        origin, rows = station.origin, station.stream.rows
        if not rows.stored:
            history.name_origin(db, origin, station.name)
        if end > rows.stored:
            history.write(db, origin, rows.stored, rows.series(rows.stored, end))
        if late:
            history.write(db, origin, None, merge(rows.late[:late]))
        if self._history_only:
            return
        stored = None if record is None else state.encoded(record, rows, end - look_back, end)
        checkpoints.write_station(db, origin, self.record.generation, stored)
        # Adding the origin, the station's id, spreads the joining of blocks over checkpoints.
        if (end + origin) // _TIDY_STEPS > (rows.stored + origin) // _TIDY_STEPS or late:
            history.compact(db, origin, self._whole)
            self._prune(station)

    def _prune(self, station: Station) -> None:
        engine, rows = self._archive.engine, station.stream.rows
        model, age = engine.schedule.model_of(station), engine.config.retention_at(station.step)
        age += 0 if model else station.settings.model.warmup_steps(station.step) * station.step
        # Use the earlier of the two clocks, so that one that jumps ahead deletes nothing.
        before = min(station.newest, engine.state.now) - age
        before = min(before, float(rows.series(0, rows.end).start.min(initial=inf)))
        learnt = (model.first, model.last) if model else (0, 0)
        history.prune(self._archive.db, station.origin, before, learnt)

    def _write_rest(self) -> None:
        db, engine = self._archive.db, self._archive.engine
        self.record.history = db.last_id("history")
        checkpoints.complete(db, self.record)
        checkpoints.delete_models(db, self._dropped)
        set_meta(db, "shard", [engine.config.shard.index, engine.config.shard.count])
        if abs(engine.state.now - (get_meta(db, "swept") or 0)) > _SWEEP_SECONDS:
            self._sweep()

    def _sweep(self) -> None:
        """Ages out old alerts and actions, and the history of retired stations."""
        db, engine = self._archive.db, self._archive.engine
        stations = engine.fleet.stations.values()
        newest = max((station.newest for station in stations), default=0)
        before = min(engine.state.now, newest) - engine.config.retention
        alerts.prune(db, before)
        actions.prune(db, before)
        checkpoints.forget_retired(db, self.record.generation)
        present = {station.origin for station in stations} | engine.fleet.changed.keys()
        for origin, _ in history.origins(db):
            if origin not in present:
                history.prune(db, origin, before, (0, 0))
                history.forget_origin(db, origin)
        set_meta(db, "swept", engine.state.now)


def write_whole(archive: Archive, history_only: bool = False) -> None:
    """Writes a whole checkpoint in the caller's transaction.

    If that transaction fails, the engine must not be used any further.
    """
    checkpoint = Checkpoint(archive, history_only)
    checkpoint.write()
    checkpoint.committed()
    checkpoints.trim_journal(archive.db, checkpoint.record.journal)
