"""Saves an engine, and brings it back as it was at its last commit."""

import logging
import sqlite3
from collections.abc import Mapping

from monitor.config.root import Config
from monitor.engine.engine import Engine
from monitor.engine.model import Model
from monitor.engine.station import first_row_needed
from monitor.records import UserError
from monitor.runtime import archive
from monitor.store import history, snapshot, tickets
from monitor.store.database import get_meta, set_meta

log = logging.getLogger(__name__)


def apply(engine: Engine, entry: snapshot.Entry) -> None:
    """Outlives a bug: the input that met it would come again at every start, and stop that too."""
    engine.fleet.now = entry.now
    for sample in entry.samples:
        try:
            engine.ingest(sample)
        except Exception:
            note_bug(engine)
    try:
        engine.tick(entry.now, entry.listened)
    except Exception:
        note_bug(engine)


def drain(engine: Engine) -> None:
    """After a bug, the steps that wait become history without a score."""
    try:
        engine.drain()
    except Exception:
        note_bug(engine)
        engine.only_gather()
        engine.drain()
        engine.gatherer.alerting = True


def note_bug(engine: Engine) -> None:
    counts = engine.ledger.counts
    counts["internal_errors"] += 1
    if counts["internal_errors"].bit_count() == 1:  # ever more seldom
        log.exception("an input was passed over after an internal error; please report it")


def restore(
    db: sqlite3.Connection, config: Config, models: Mapping[str, Model], judging: bool = True
) -> Engine:
    """Alerts that the journal raises again are in the engine's ledger; most are on record."""
    fleet, states = snapshot.load(db)
    stations = []
    for name, state in states.items():
        model = models.get(state.learner.model or "")
        reach = model.windows.reach if model else 0
        first = first_row_needed(state, config.settings_for(name), reach)
        stations.append((name, state, history.read_recent(db, state.origin, first)))
    engine = Engine(config, fleet, stations, models)
    for entry in snapshot.journal(db):
        apply(engine, entry)
        if judging:
            drain(engine)
    return engine


def save(db: sqlite3.Connection, engine: Engine) -> None:
    """Within a transaction. Once that is committed, call `saved`."""
    archive.store_steps(db, engine, engine.config.retention)
    states = {n: s.state if (s := engine.stations.get(n)) else None for n in engine.changed}
    snapshot.save(db, engine.fleet_to_store(), states)
    snapshot.keep_models(db, engine.models_in_use())
    set_meta(db, "shard", [engine.config.shard.index, engine.config.shard.count])
    if abs(engine.fleet.now - (get_meta(db, "swept") or 0)) > 86400:
        _sweep(db, engine)


def saved(engine: Engine) -> None:
    archive.steps_stored(engine)
    in_use = engine.models_in_use()
    for results in (engine.schedule.models, engine.schedule.failures):
        for key in results.keys() - in_use:
            del results[key]


def _sweep(db: sqlite3.Connection, engine: Engine) -> None:
    """Ages out old alerts, and the history of retired stations."""
    # By the readings' time too, so that a clock which jumps ahead deletes nothing.
    newest = max((station.state.newest for station in engine.stations.values()), default=0)
    before = min(engine.fleet.now, newest) - engine.config.retention
    tickets.prune(db, before)
    for name in history.stations(db):
        if name not in engine.stations:
            history.prune(db, name, before, (0, 0))
    set_meta(db, "swept", engine.fleet.now)


def check_shard(db: sqlite3.Connection, config: Config) -> None:
    """A shard that quietly took on other stations would start their warm-up again."""
    shard = [config.shard.index, config.shard.count]
    stored = get_meta(db, "shard") or shard
    names = (name for (name,) in db.execute("SELECT name FROM stations"))
    strays = [name for name in names if not config.watches(name)]
    if stored != shard or strays:
        what = f"shard {stored[0]} of {stored[1]}" if stored != shard else f"station {strays[0]}"
        raise UserError(
            f"{config.state_dir} holds {what}, which is not this shard's under this config."
            " Move the stations with `stationwatch reshard`."
        )
