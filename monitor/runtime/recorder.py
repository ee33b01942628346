"""The engine and its database, kept in step.

1. `turn` gives the engine a batch, and notes it for the journal.
2. `commit` writes the batch, new models, alerts and their outbox entries in one transaction.
3. Only then may the caller acknowledge the batch.

A crash before 2 leaves the batch with the broker. After it, the journal brings it back, and the
broker's second copy is known for a duplicate. A failed commit changes nothing, and is tried again.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from monitor.alerts.owner import Alerts
from monitor.alerts.verdicts import VERDICTS
from monitor.config.root import Config
from monitor.engine import actions
from monitor.engine.publishing import publish
from monitor.model.fitting import FitRequest
from monitor.model.model import Model
from monitor.records import Action, Alert, ConflictError, Sample, UserError
from monitor.runtime import restore
from monitor.runtime.checkpoint import Checkpoint
from monitor.runtime.conflicts import check_seen
from monitor.series import Series
from monitor.store import actions as action_records
from monitor.store import alerts, checkpoints, history, outbox
from monitor.store.records import Acted, Batch, Entry, Fitted, Undone
from monitor.store.sql import Database, set_meta

log = logging.getLogger(__name__)

# These bound the journal, and so the time that a restart takes.
CHECKPOINT_SAMPLES = 300_000
_CHECKPOINT_SAMPLES_EACH = 15  # per station, where that comes to more
_SAMPLES_PER_STEP = 8  # to judge a step again takes as long as to take in so many
_CHECKPOINT_SECONDS = 900.0
_BACKLOG_SECONDS = 60.0  # by which a backlog may put off a checkpoint that is only due by time
_WRITE_SECONDS = 0.03  # spent on a checkpoint in each commit
_TRIMMED_ROWS = 50  # old journal rows deleted in one commit
_PUBLISHED = 1000  # stations that get a new snapshot at a commit
_PUBLISHED_WHEN_BUSY = 50
_IDLE_TURNS = 20  # so many turns without samples may go uncommitted
_DOUBLE_TAP_SECONDS = 10.0


class Recorder:
    def __init__(self, db: Database, config: Config) -> None:
        self.db = db
        self.is_behind = False  # the caller has a backlog, so what can wait should
        self.taken = action_records.taken(db)  # ids of the alerts that someone has taken on
        self._news: list[Alert] = []
        self._recover(config)

    def _recover(self, config: Config) -> None:
        """Goes back to the last commit."""
        db = self.db
        self.archive = restore.restore(db, config)
        self._engine = engine = self.archive.engine
        restore.check_shard(db, engine)
        for counts in (engine.counts, engine.fleet.rejections):  # the journal's were counted before
            counts.subtract(Counter({k: n for k, n in counts.items() if k != "internal_errors"}))
        engine.drop_unused_models(checkpoints.model_keys(db))
        self.view = self.archive.view
        self.wants_checkpoint = False  # a whole one, with the next commit
        self._checkpoint: Checkpoint | None = None
        self._samples = self._trim_until = 0
        self._checkpoint_at = self._resume_at = time.monotonic()  # the next one, and its next part
        self._entries: list[Entry] = []
        self._models: dict[str, bytes] = {}
        self._alerts: list[Alert] = []
        self._writes: list[Callable[[], object]] = [partial(checkpoints.discard_unfinished, db)]

    @property
    def monitor(self) -> Alerts:
        """For alerts about the daemon itself. They are stored with the next commit."""
        return self._engine.monitor

    @property
    def busy(self) -> bool:
        """Whether there is work for another turn, even if no message comes."""
        engine, fleet = self._engine, self._engine.fleet
        has_work = engine.queues.any_ready or engine.next_due < 0
        return bool(has_work or self._checkpoint or fleet.outdated or fleet.unpublished)

    def turn(self, samples: list[Sample], now: float, listened: float) -> None:
        if self._engine.config.shard.count > 1:
            samples = self._without_others(samples)
        self._entries.append(entry := Batch(now, listened, samples))
        steps = self._engine.counts["steps"]
        self.archive.fill_look_back()  # early enough, since new models arrive only between turns
        restore.apply(self._engine, entry, {})
        self._samples += len(samples) + _SAMPLES_PER_STEP * (self._engine.counts["steps"] - steps)

    def _without_others(self, samples: list[Sample]) -> list[Sample]:
        """Drops other shards' samples, so that the journal does not hold the whole fleet's."""
        fleet, kept, others = self._engine.fleet, [], 0
        for sample in samples:
            name = sample.station
            if (
                name in fleet.stations
                or name in fleet.context.lenders
                or fleet.config.watches(name)
            ):
                kept.append(sample)
            else:
                others += len(sample.values)
        self._engine.counts["other_shard"] += others
        return kept

    def next_fit(self) -> tuple[FitRequest, list[Series]] | None:
        """A request that no one has taken yet, with its histories."""
        requests = self._engine.schedule.requests
        request = requests.pop(next(iter(requests))) if requests else None
        return (request, self.archive.for_fit(request)) if request else None

    def fitted(self, key: str, result: bytes | str) -> None:
        """Takes a packed model, or the reason why there is none."""
        if isinstance(result, bytes):
            self._models[key] = result
        self._entries.append(Fitted(key, result if isinstance(result, str) else None))
        self._engine.fitted(key, result if isinstance(result, str) else Model.unpack(result))

    def note_error(self) -> None:
        """Counts the exception that is being handled as an internal error."""
        self._engine.note_error()

    def with_commit(self, write: Callable[[], object]) -> None:
        """Runs `write` in the next commit's transaction, and again if that commit is retried."""
        self._writes.append(write)

    def remember(self, key: str, value: Any) -> None:
        self.with_commit(partial(set_meta, self.db, key, value))

    def commit(self, route: Callable[[Alert], list[str]]) -> list[Alert]:
        """Returns the alerts that changed. Raises `sqlite3.OperationalError` on a full disk."""
        acted = any(isinstance(entry, Acted | Undone) for entry in self._entries)
        steps_wait = self._engine.queues.any_ready
        most = _PUBLISHED_WHEN_BUSY if self.is_behind or steps_wait else _PUBLISHED
        publish(self._engine, self.view, None if acted else most)
        self._alerts += self._engine.log.take()
        due = self.wants_checkpoint or (not self._checkpoint and self._is_checkpoint_due())
        idle = all(isinstance(entry, Batch) and not entry.samples for entry in self._entries)
        if due or self._alerts or self._writes or not idle or len(self._entries) >= _IDLE_TURNS:
            self._write_inputs(route)
        if acted:
            self.taken = action_records.taken(self.db)
        if self._checkpoint and self.wants_checkpoint:
            self._go_on_with_checkpoint(self._checkpoint, inf)
        if due:
            self._checkpoint = Checkpoint(self.archive)
            self._samples, self._checkpoint_at = 0, time.monotonic() + _CHECKPOINT_SECONDS
        if self._checkpoint and self.wants_checkpoint:
            self._go_on_with_checkpoint(self._checkpoint, inf)
        elif self._checkpoint:
            # Write a part only when no steps wait, and then rest for as long as that took. Once the
            # journal is long, write at every commit.
            is_long = self._samples > self._most_samples
            if is_long or (time.monotonic() >= self._resume_at and not steps_wait):
                self._go_on_with_checkpoint(self._checkpoint, _WRITE_SECONDS * (1 + 3 * is_long))
        news, self._news, self.wants_checkpoint = self._news, [], False
        return news

    def _write_inputs(self, route: Callable[[Alert], list[str]]) -> None:
        db = self.db
        with db.transaction():
            news = [alert for alert in self._alerts if alerts.record(db, alert)]
            for alert in news:
                outbox.enqueue(db, route(alert), alert)
            if self._entries:
                checkpoints.append(db, self._entries, self._models)
            for write in self._writes:
                write()
            trimmed = self._trim_until and checkpoints.trim_journal(
                db, self._trim_until, _TRIMMED_ROWS
            )
        self._trim_until *= not trimmed
        self._news += news
        self._entries, self._models, self._alerts, self._writes = [], {}, [], []

    def _go_on_with_checkpoint(self, checkpoint: Checkpoint, seconds: float) -> None:
        began = time.monotonic()
        with self.db.transaction():
            checkpoint.write(seconds)
            if seconds == inf:
                checkpoints.trim_journal(self.db, checkpoint.record.journal)
        if checkpoint.committed():
            self._checkpoint, self._trim_until = None, checkpoint.record.journal
        self._resume_at = 2 * time.monotonic() - began

    def _is_checkpoint_due(self) -> bool:
        if self.view.reloading:
            return False
        is_old = time.monotonic() >= self._checkpoint_at + _BACKLOG_SECONDS * self.is_behind
        return is_old or self._samples >= self._most_samples

    @property
    def _most_samples(self) -> int:
        return max(CHECKPOINT_SAMPLES, _CHECKPOINT_SAMPLES_EACH * len(self.view))

    def act(self, action: Action, job: str | None = None) -> Action:
        """Does what an operator asks, once. Commit before the next action.

        `job` is the record of the work-list entry that it is about. An action comes with an id
        if another shard has done it already.
        """
        db, alert = self.db, None
        if action.id and (known := action_records.find_actions(db, id=action.id)):
            return known[0].action
        if action.type in VERDICTS:
            alert = next(iter(alerts.find_alerts(db, id=action.alert or "")), None)
            if alert is None:
                raise UserError(f"there is no alert {action.alert}")
            action = replace(action, station=alert.station, group=alert.group)
        subject = {"alert": action.alert} if alert else {"station": action.station}
        entries = action_records.find_actions(db, **subject, limit=100)  # type: ignore[arg-type]
        if entries and not entries[0].undone and _is_repeat(action, entries[0].action):
            return entries[0].action
        check_seen(db, action, action.by, action.seen)
        action = replace(action, id=action.id or db.new_id("actions"))
        with self._all_or_nothing():
            done = actions.apply(self._engine, action, alert)
        self._entries.append(Acted(action, alert))
        self.with_commit(partial(action_records.add, db, done, job))
        if done.type == "rename" and done.station and done.new_name:
            origin, names = (
                self._engine.fleet.stations[done.new_name].origin,
                (done.station, done.new_name),
            )
            self.with_commit(partial(history.rename, db, origin, *names))
            self.with_commit(partial(alerts.rename, db, *names))
            self.with_commit(partial(action_records.rename, db, *names))
        owner = {"station": done.station} if done.station else {"group": done.group}
        log.info("%s by %s", done.type, done.by, extra=owner)
        return done

    def undo(self, id: int, by: str, now: float, seen: int | None = None) -> None:
        entry = next(iter(action_records.find_actions(self.db, id=id)), None)
        if not by.strip():
            raise UserError("give your name, so that colleagues know who did this")
        if entry and entry.undone_by == by and now - (entry.undone or 0) < _DOUBLE_TAP_SECONDS:
            return
        if entry and entry.undone and seen is not None:
            raise ConflictError(f"{entry.undone_by} has undone this already", id)
        if entry is None or entry.undone:
            raise UserError(f"there is no action {id} to undo")
        check_seen(self.db, entry.action, by, None if seen is None else max(seen, id))
        action = entry.action
        with self._all_or_nothing():
            actions.undo(self._engine, action, now)
        self._entries.append(Undone(action, now))
        self.with_commit(partial(action_records.mark_undone, self.db, action.id, now, by))

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        try:
            yield
        except UserError:  # raised before any change
            raise
        except Exception:  # half an action must not reach a checkpoint
            self._recover(self._engine.config)
            self.note_error()
            raise

    def reconfigure(self, config: Config) -> None:
        """Applies new settings. A checkpoint follows, so no old input is replayed under them."""
        self._engine.reconfigure(config)
        self._checkpoint_at = -inf


def _is_repeat(action: Action, last: Action) -> bool:
    """Whether this is the last action again, as from a double tap."""

    def essence(each: Action) -> tuple[object, ...]:
        return each.type, each.by, each.note, each.station, each.group, each.alert, each.new_name

    if essence(action) != essence(last) or action.time - last.time > _DOUBLE_TAP_SECONDS:
        return False
    ends = abs((action.end or last.end or 0) - (last.end or action.end or 0))
    return ends <= _DOUBLE_TAP_SECONDS and (
        action.type != "reset" or action.channel == last.channel
    )
