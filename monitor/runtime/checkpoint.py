"""Writes the engine's state as it was at one instant, in parts, while the engine goes on.

A station that is about to change is first captured as it was. So no turn waits for more than a few
stations, however large the fleet.
"""

import time
from collections import deque
from itertools import islice
from math import inf

from msgspec import Struct, structs

from monitor.engine.station import Station
from monitor.runtime import state
from monitor.runtime.archive import Archive
from monitor.series import merge
from monitor.store import actions, alerts, checkpoints, history
from monitor.store.records import StationRecord
from monitor.store.sql import get_meta, set_meta

# Steps wait in their station's record, which holds about as many for the model anyway, until so
# many make a block of history.
_STEPS_PER_WRITE = 24
_MOST_COPIED = 1024  # values of steps in a record; more would cost each checkpoint too much
_AT_ONCE = 100  # stations
_SWEEP_SECONDS = 86400.0


class Captured(Struct, gc=False):
    station: Station
    record: StationRecord | None  # None for one that has been retired
    judged: int  # the number of its rows that have been judged
    late: int  # how many parts of late steps it had
    stored: int = 0  # the number of its rows in the history, once this is written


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
        self._written: list[Captured] = []  # the first of those: written, and not yet committed
        self._complete = False
        engine.fleet.before_change = self._before_change

    def write(self, seconds: float = inf) -> None:
        """Writes for about so long, in the caller's transaction. Then call `committed`."""
        deadline, self._written, self._complete = time.monotonic() + seconds, [], False
        while len(self._written) < len(self._captured) or self._pending:
            end = len(self._written) + _AT_ONCE
            while self._pending and len(self._captured) < end:
                self._capture(self._pending.popitem()[1])
            self._write_stations(batch := [*islice(self._captured, len(self._written), end)])
            self._written += batch
            if time.monotonic() > deadline:
                return
        if not self._history_only:
            self._write_rest()
        self._complete = True

    def committed(self) -> bool:
        """Frees the memory of what was written. Returns whether the checkpoint is now whole."""
        archive, fleet = self._archive, self._archive.engine.fleet
        for captured in self._written:
            station = self._captured.popleft().station
            present = fleet.stations.get(station.name, station)  # a reload may have replaced it
            first = min(
                captured.judged - archive.engine.scoring.look_back(present), captured.stored
            )
            station.rows.mark_stored(captured.stored, captured.late, first)
            if captured.record is None:
                fleet.gone[station.name].remove(station)
                if not fleet.gone[station.name]:
                    del fleet.gone[station.name]
        self._written, archive.newest = [], history.EVERY_BLOCK
        if self._complete:
            fleet.before_change = None
        return self._complete

    def _before_change(self, station: Station) -> None:
        if self._pending.pop(station.origin, None):
            self._capture(station)

    def _capture(self, station: Station) -> None:
        engine, rows, record = self._archive.engine, station.rows, None
        if engine.fleet.stations.get(station.name) is station:
            record = state.station_record(station, engine.schedule.models)
        self._captured.append(Captured(station, record, rows.judged, len(rows.late)))

    def _write_stations(self, batch: list[Captured]) -> None:
        records = {captured.station.origin: self._write_steps(captured) for captured in batch}
        if not self._history_only:
            checkpoints.write_stations(self._archive.db, self.record.generation, records)

    def _write_steps(self, captured: Captured) -> StationRecord | None:
        """Writes to the history those that are due. Returns the record, with the others in it.

        Judged rows never change, so they need not have been captured.
        """
        db, look_back = self._archive.db, self._archive.engine.scoring.look_back
        station, record, end = captured.station, captured.record, captured.judged
        origin, rows = station.origin, station.rows
        # Adding the origin, the station's id, spreads a fleet's blocks over the checkpoints.
        is_due = (end + origin) // _STEPS_PER_WRITE > (rows.stored + origin) // _STEPS_PER_WRITE
        captured.stored = end
        if record and record.channels == rows.channels and not self._history_only:
            stored = end if is_due else rows.stored
            judged = rows.flat(min(end - look_back(station), stored), end)
            if len(judged) <= _MOST_COPIED:
                captured.stored = stored
                record = structs.replace(record, judged=judged.tobytes(), unstored=end - stored)
        if not rows.stored:
            history.name_origin(db, origin, station.name)
        if captured.stored > rows.stored:
            history.write(db, origin, rows.stored, rows.series(rows.stored, end))
        if captured.late:
            history.write(db, origin, None, merge(rows.late[: captured.late]))
        if (is_due or captured.late) and not self._history_only:
            history.compact(db, origin, self._whole)
            self._prune(station)
        return record

    def _prune(self, station: Station) -> None:
        engine, rows = self._archive.engine, station.rows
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
        newest = {station.origin: station.newest for station in engine.fleet.stations.values()}
        before = min(engine.state.now, max(newest.values(), default=0)) - engine.config.retention
        alerts.prune(db, before)
        actions.prune(db, before)
        for origin, _ in history.origins(db):
            if origin not in newest and origin not in engine.fleet.changed:
                checkpoints.forget_station(db, origin)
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
