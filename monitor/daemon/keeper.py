"""The engine and its database, kept in step.

1. `turn` gives the engine a batch, and notes it for the journal.
2. `commit` writes the batch, new models, alerts and their outbox entries in one transaction.
3. Only then may the caller acknowledge the batch.

A crash before 2 leaves the batch with the broker. After it, the journal brings it back, and the
broker's second copy is known for a duplicate. A failed commit changes nothing, and is tried again.
"""

import logging
import sqlite3
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from monitor.config.root import Config
from monitor.engine import actions
from monitor.engine.ledger import resolved
from monitor.engine.model import Model
from monitor.engine.state import Action
from monitor.records import Alert, Sample, UserError
from monitor.runtime import checkpoint
from monitor.store import outbox, snapshot, tickets
from monitor.store.database import set_meta, transaction

log = logging.getLogger(__name__)

# These bound the journal, and so the time that a restart takes.
_CHECKPOINT_SAMPLES = 200_000
_CHECKPOINT_SECONDS = 600.0
_IDLE_TURNS = 240  # that hold nothing but time may wait for the next commit


class Keeper:
    def __init__(self, db: sqlite3.Connection, config: Config) -> None:
        checkpoint.check_shard(db, config)
        self.db = db
        self.engine = checkpoint.restore(db, config, snapshot.load_models(db))
        self.engine.ledger.counts.clear()  # the journal's steps were counted by the last process
        self.engine.ledger.rejections.subtract(self.engine.ledger.rejections.copy())
        self.acknowledged = tickets.acknowledged(db)
        self.wants_checkpoint = True
        self._entries: list[snapshot.Entry] = []
        self._models: dict[str, bytes] = {}
        self._alerts: list[Alert] = []
        self._writes: list[Callable[[], None]] = []
        self._samples = 0
        self._checkpointed = time.monotonic()
        self._reconciled = False

    def turn(self, samples: list[Sample], now: float, listened: float) -> None:
        entry = snapshot.Entry(now, listened, samples)
        checkpoint.apply(self.engine, entry)
        self.engine.drain()
        self._entries.append(entry)
        self._samples += len(samples)

    def fitted(self, key: str, result: bytes | str) -> None:
        if isinstance(result, bytes):
            self._models[key] = result
        self.engine.fitted(key, Model.unpack(result) if isinstance(result, bytes) else result)

    def remember(self, key: str, value: Any) -> None:
        """Stored with the next commit."""
        self._writes.append(partial(set_meta, self.db, key, value))

    def commit(self, route: Callable[[Alert], list[str]]) -> list[Alert]:
        """Returns the alerts that are news. Raises `sqlite3.OperationalError` on a full disk."""
        db, engine = self.db, self.engine
        self._alerts += engine.ledger.take_alerts()
        self.wants_checkpoint |= (
            self._samples >= _CHECKPOINT_SAMPLES
            or time.monotonic() - self._checkpointed > _CHECKPOINT_SECONDS
        )
        has_readings = any(entry.samples for entry in self._entries)
        urgent = has_readings or self._alerts or self._models or self._writes
        if not (urgent or self.wants_checkpoint or len(self._entries) >= _IDLE_TURNS):
            return []
        # Steps that wait for a model may yet raise again what is on record, so it must catch up.
        reconciling = not self._reconciled and not engine.waiting
        with transaction(db):
            news = [alert for alert in self._alerts if tickets.record(db, alert)]
            if reconciling:
                news += [alert for alert in self._forgotten() if tickets.record(db, alert)]
            for alert in news:
                outbox.enqueue(db, route(alert), alert)
            snapshot.save_models(db, self._models)
            if self.wants_checkpoint:
                checkpoint.save(db, engine)
            else:
                snapshot.append(db, self._entries)
            for write in self._writes:
                write()
        if self.wants_checkpoint:
            checkpoint.saved(engine)
            self.acknowledged = tickets.acknowledged(db)
            self._samples, self._checkpointed = 0, time.monotonic()
        self._entries, self._models, self._alerts, self._writes = [], {}, [], []
        self._reconciled |= reconciling
        self.wants_checkpoint = False
        return news

    def _forgotten(self) -> list[Alert]:
        """Resolves for what fires on record only, as after a crash and new settings."""
        known, now = {alert.id for alert in self.engine.firing()}, time.time()
        recorded = tickets.find_alerts(self.db, firing=True, renamed=False)
        return [resolved(alert, now, "reconfigured") for alert in recorded if alert.id not in known]

    def act(self, action: Action) -> Action:
        """An operator's action. A checkpoint stores its effect, so the journal holds none."""
        alert = None
        if action.type in actions.VERDICTS:
            alert = next(iter(tickets.find_alerts(self.db, id=action.alert or "")), None)
            if alert is None:
                raise UserError(f"there is no alert {action.alert}")
            action = replace(action, station=alert.station, group=alert.group)
        action = replace(action, id=tickets.next_action_id(self.db))
        action = actions.apply(self.engine, action, alert)
        self._writes.append(partial(tickets.add_action, self.db, action))
        if action.type == "rename" and action.station and action.new_name:
            self._writes.append(partial(snapshot.rename, self.db, action.station, action.new_name))
        self._changed_outside_the_journal()
        log.info("%s by %s", action.type, action.by, extra={"station": action.station})
        return action

    def undo(self, id: int, by: str) -> None:
        entry = next(iter(tickets.find_actions(self.db, id=id)), None)
        if entry is None or entry.undone:
            raise UserError(f"there is no action {id} to undo")
        actions.undo(self.engine, entry.action)
        self._writes.append(partial(tickets.mark_undone, self.db, id, time.time(), by))
        self._changed_outside_the_journal()

    def _changed_outside_the_journal(self) -> None:
        self.engine.drain()
        self.wants_checkpoint = True

    def reconfigure(self, config: Config) -> None:
        """Call right after a checkpoint: a reload is a restart that keeps the models in memory."""
        old = self.engine
        self.engine = checkpoint.restore(self.db, config, old.schedule.models)
        self.engine.ledger.counts.update(old.ledger.counts)
        self.engine.ledger.rejections.update(old.ledger.rejections)
        self.wants_checkpoint = True
