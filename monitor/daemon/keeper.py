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
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import exp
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

# These bound the journal, and so the time that a restart takes. A large fleet's checkpoint delays
# its alerts, so from half way there it is taken as soon as few steps are closing.
_CHECKPOINT_SAMPLES = 300_000
_CHECKPOINT_SECONDS = 900.0
_LULL_SHARE = 0.01  # of the stations, closing a step within about a second
_IDLE_TURNS = 20  # that hold nothing but time may wait for the next commit


class Keeper:
    def __init__(self, db: sqlite3.Connection, config: Config) -> None:
        checkpoint.check_shard(db, config)
        self.db = db
        self.acknowledged = tickets.acknowledged(db)
        self._samples = 0
        self._checkpointed = self._turned = time.monotonic()
        self._closing = 0.0
        self._recover(config)

    def _recover(self, config: Config) -> None:
        """Goes back to the last commit."""
        self.engine = checkpoint.restore(self.db, config, snapshot.load_models(self.db))
        ledger = self.engine.ledger  # what the journal holds has been counted before
        ledger.counts = Counter(internal_errors=ledger.counts["internal_errors"])
        ledger.rejections.subtract(ledger.rejections.copy())
        self.wants_checkpoint, self._reconciled = True, False
        self._next_action = tickets.next_action_id(self.db)
        self._entries: list[snapshot.Entry] = []
        self._models: dict[str, bytes] = {}
        self._alerts: list[Alert] = []
        self._writes: list[Callable[[], None]] = []

    def turn(self, samples: list[Sample], now: float, listened: float) -> None:
        entry, counts = snapshot.Entry(now, listened, samples), self.engine.ledger.counts
        steps = counts["steps"]
        checkpoint.apply(self.engine, entry)
        checkpoint.drain(self.engine)
        before, self._turned = self._turned, time.monotonic()
        self._closing = self._closing * exp(before - self._turned) + counts["steps"] - steps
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
        self.wants_checkpoint |= self._journal_is_long()
        has_readings = any(entry.samples for entry in self._entries)
        urgent = has_readings or self._alerts or self._models or self._writes
        if not (urgent or self.wants_checkpoint or len(self._entries) >= _IDLE_TURNS):
            return []
        # Steps that wait for a model may yet raise again what is on record, so it must catch up.
        reconciling = not self._reconciled and not engine.waiting
        with transaction(db):
            news = [alert for alert in self._alerts if tickets.record(db, alert)]
            if reconciling:
                news += [alert for alert in self._unrecorded() if tickets.record(db, alert)]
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

    def _journal_is_long(self) -> bool:
        now = time.monotonic()
        share = 0.5 if self._closing < 1 + _LULL_SHARE * len(self.engine.stations) else 1
        return (
            self._samples >= share * _CHECKPOINT_SAMPLES
            or now - self._checkpointed >= share * _CHECKPOINT_SECONDS
        )

    def _unrecorded(self) -> list[Alert]:
        """What brings the record in line with the engine, as after a crash and new settings."""
        firing, now = {alert.id: alert for alert in self.engine.firing()}, time.time()
        recorded = tickets.find_alerts(self.db, firing=True, renamed=False)
        ended = [resolved(old, now, "reconfigured") for old in recorded if old.id not in firing]
        return [*ended, *firing.values()]

    def act(self, action: Action) -> Action:
        """An operator's action. A checkpoint stores its effect, so the journal holds none."""
        alert = None
        if action.type in actions.VERDICTS:
            alert = next(iter(tickets.find_alerts(self.db, id=action.alert or "")), None)
            if alert is None:
                raise UserError(f"there is no alert {action.alert}")
            action = replace(action, station=alert.station, group=alert.group)
        with self._outside_the_journal():
            action = actions.apply(self.engine, replace(action, id=self._next_action), alert)
        self._next_action += 1
        self._writes.append(partial(tickets.add_action, self.db, action))
        if action.type == "rename" and action.station and action.new_name:
            self._writes.append(partial(snapshot.rename, self.db, action.station, action.new_name))
        log.info("%s by %s", action.type, action.by, extra={"station": action.station})
        return action

    def undo(self, id: int, by: str) -> None:
        entry = next(iter(tickets.find_actions(self.db, id=id)), None)
        if entry is None or entry.undone:
            raise UserError(f"there is no action {id} to undo")
        with self._outside_the_journal():
            actions.undo(self.engine, entry.action)
        self._writes.append(partial(tickets.mark_undone, self.db, id, time.time(), by))

    @contextmanager
    def _outside_the_journal(self) -> Iterator[None]:
        try:
            yield
        except UserError:  # raised before any change
            raise
        except Exception:  # half an action must not reach a checkpoint
            self._recover(self.engine.config)
            checkpoint.note_bug(self.engine)
            raise
        checkpoint.drain(self.engine)
        self.wants_checkpoint = True

    def reconfigure(self, config: Config) -> None:
        """Call right after a checkpoint: a reload is a restart that keeps the models in memory."""
        old = self.engine
        self.engine = checkpoint.restore(self.db, config, old.schedule.models)
        self.engine.ledger.counts.update(old.ledger.counts)
        self.engine.ledger.rejections.update(old.ledger.rejections)
        self.wants_checkpoint = True
