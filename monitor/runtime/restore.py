"""Brings an engine back as it was at its last commit."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from monitor.config.root import Config
from monitor.engine import actions, recovery
from monitor.engine.engine import Engine
from monitor.model.model import Model
from monitor.records import UserError
from monitor.runtime import state
from monitor.runtime.archive import Archive
from monitor.store import alerts, checkpoints
from monitor.store.records import Acted, Batch, Entry, Fitted
from monitor.store.sql import Database, get_meta

log = logging.getLogger(__name__)

# Steps that one turn judges. A large fleet's all close within seconds. They are then judged in
# small parts, and in smaller ones while messages pile up, so that no limit has to wait for them.
_STEPS_PER_TURN, _STEPS_IN_A_LARGE_FLEET, _STEPS_AFTER_A_LARGE_BATCH = 5000, 1200, 200
_LARGE_FLEET, _LARGE_BATCH = 10_000, 1000
_VISITS_PER_TURN = 2000  # after a start or an outage, a whole fleet is due at once


def restore(db: Database, config: Config) -> Archive:
    """The engine, with its history. The database is only read.

    Changes to alerts wait in the engine's log.
    """
    stored = checkpoints.latest(db)
    journal = stored.journal if stored else 0
    earlier, later = _load_models(db, journal)
    if stored is None:
        engine = Engine(config)
    else:
        records = checkpoints.stations(db, stored.generation)
        stations = (state.station_parts(origin, record, earlier) for origin, record in records)
        engine = Engine(config, *state.fleet_parts(stored), stations, earlier)
    archive = Archive(db, engine, stored.history if stored else 0)
    archive.fill_look_back()
    for entry in checkpoints.journal(db, journal):
        apply(engine, entry, later)
    recovery.adopt(engine, alerts.as_told(db), lambda id: alerts.exists(db, id))
    return archive


def apply(engine: Engine, entry: Entry, models: Mapping[str, Model]) -> None:
    """Gives the engine one input, as it came or from the journal."""
    if isinstance(entry, Batch):
        for sample in entry.samples:
            engine.ingest(sample, entry.now)
        engine.tick(entry.now, entry.listened, _VISITS_PER_TURN)
        engine.drain(_steps_to_judge(engine, entry))
    elif isinstance(entry, Fitted):
        if result := entry.failure or models.get(entry.key):  # else it is asked for again
            engine.fitted(entry.key, result)
    else:
        with suppress(UserError):  # under other settings, its station or group may be gone
            if isinstance(entry, Acted):
                actions.apply(engine, entry.action, entry.alert)
            else:
                actions.undo(engine, entry.action, entry.now)


def _steps_to_judge(engine: Engine, batch: Batch) -> int:
    if engine.judging.is_crowded or len(engine.fleet.stations) < _LARGE_FLEET:
        return _STEPS_PER_TURN
    is_large = len(batch.samples) >= _LARGE_BATCH
    return _STEPS_AFTER_A_LARGE_BATCH if is_large else _STEPS_IN_A_LARGE_FLEET


def check_shard(db: Database, engine: Engine) -> None:
    """Refuses another shard's database, as taking on other stations would restart their warm-up."""
    config = engine.config
    shard = [config.shard.index, config.shard.count]
    stored = get_meta(db, "shard") or shard
    strays = [name for name in engine.fleet.stations if not config.watches(name)]
    if stored != shard or strays:
        what = f"shard {stored[0]} of {stored[1]}" if stored != shard else f"station {strays[0]}"
        raise UserError(
            f"{config.state_dir} holds {what}, which is not this shard's under this config."
            " To change the layout, merge the shards' backups with `stationwatch restore`."
        )


def _load_models(db: Database, journal: int) -> tuple[dict[str, Model], dict[str, Model]]:
    """Loads the checkpoint's models, and those that arrived in the journal."""
    earlier: dict[str, Model] = {}
    later: dict[str, Model] = {}
    unreadable = 0
    for key, seq, data in checkpoints.models(db):
        try:
            (later if seq > journal else earlier)[key] = Model.unpack(data)
        except Exception:  # a model can be fitted again from history
            unreadable += 1
    if unreadable:
        log.warning("%d models cannot be read, and are fitted again from history", unreadable)
    return earlier, later
