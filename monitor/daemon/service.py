"""The daemon's loop. One thread owns the engine and the database; others ask it through `call`."""

import gc
import logging
import queue
import sqlite3
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

from monitor.alerts.owner import Alerts
from monitor.config.root import Config
from monitor.daemon.health import Health
from monitor.daemon.intake import Spool
from monitor.daemon.overflow import OverflowWatch
from monitor.daemon.reminders import reminder
from monitor.daemon.signals import Flags
from monitor.daemon.workers import Pool, Workers
from monitor.daemon.worklist import WorkList
from monitor.decode.decoder import RECENT_REJECTIONS, Decoder
from monitor.mqtt import Subscriber
from monitor.mqtt.redelivery import WINDOW, Receipts
from monitor.notify.dispatcher import Dispatcher
from monitor.records import Message, Sample
from monitor.runtime.recorder import Recorder
from monitor.steps.duplicates import REMEMBERED
from monitor.store import decoder_state, receipts, session
from monitor.store.outbox import Outbox
from monitor.store.sql import (
    Database,
    Store,
    get_meta,
)

log = logging.getLogger(__name__)
T = TypeVar("T")
Reread = Callable[[Config], Config | None]  # what replaces a config at a reload; None if it stays

_BATCH_MESSAGES = 2000
_BATCH_SAMPLES = REMEMBERED // 4  # so that a batch which comes again after a crash is recognised
# After a small batch, the next gathers for a moment. A broker's window may be just 20 messages.
_SMALL_BATCH, _GATHER_SECONDS = 16, 0.02
_TICK_SECONDS = 0.25
_FREEZE_STATIONS = 1000  # new ones, after which the garbage collector is spared walking them
_IDLE_SECONDS, _KEPT_UP_SECONDS = 1.0, 10.0  # without a full batch, until a backlog is over
_MAX_CALLS = 100
_CALL_SECONDS = 10.0


class Daemon:
    """Runs one shard: the only one on SQLite, or one of those that a cluster's node holds."""

    def __init__(
        self,
        config: Config,
        store: Store,
        db: Database,
        pool: Pool,
        signals: Flags,
        reread: Reread = lambda config: config,
    ) -> None:
        self.config, self.store, self.signals, self._reread = config, store, signals, reread
        self.reviews: list[Callable[[Alerts, float], None]] = []  # of others' trouble, at each turn
        self._filters = config.filters
        self.recorder = Recorder(db, config)
        self.recorder.is_behind = True  # the broker may hold a backlog
        self.worklist = WorkList(self.recorder, store, self.call)
        self.health = Health(self.recorder.view.now or time.time(), config)
        self.counts: Counter[str] = Counter()
        self.fired: Counter[str] = Counter()
        self.reloaded = True  # whether the last reload worked
        self._calls: queue.Queue[tuple[Callable[[Recorder], Any], Future[Any]]] = queue.Queue(
            _MAX_CALLS
        )
        self._ticked = 0.0
        self._was_behind, self._was_idle = time.monotonic(), 0.0  # when, at the latest
        self._frozen = len(self.recorder.view)
        self._limit, self._taken = _SMALL_BATCH, 0  # messages in the next batch, and in the last
        self.decoder = self._new_decoder(decoder_state.read(db))
        self.dispatcher = self._new_dispatcher()
        self.workers = Workers(pool)
        self.spool = Spool(db, store)
        self._reasons: deque[str] = deque(maxlen=RECENT_REJECTIONS)  # of the latest rejections

        own_id = session.own_client_id(db)
        client_id = config.mqtt.client_id or own_id
        self.recorder.with_commit(partial(session.note_ids, db, own_id, client_id))
        # The broker's session still holds the last run's filters, and must be told to drop them.
        self._stored_filters: list[str] = get_meta(db, "filters") or []
        stored = (
            Receipts(*receipts.read(db) or ()) if self._stored_filters and config.filters else None
        )
        self.subscriber = Subscriber(
            config.mqtt, client_id, self._stored_filters or config.filters, stored
        )
        self._overflow = OverflowWatch(self.recorder, has_session=stored is not None)
        self._subscribe()
        if since := self.recorder.view.now:
            self.health.report_outage(self.recorder, since, time.time() - since, "was not running")

    def call(self, function: Callable[[Recorder], T]) -> T:
        """Runs it on the engine's thread, and returns once what it changed is committed."""
        future: Future[T] = Future()
        if self.signals.stop:
            raise TimeoutError("the daemon is stopping")
        try:
            self._calls.put_nowait((function, future))
            return future.result(_CALL_SECONDS)
        except (queue.Full, TimeoutError):
            future.cancel()
            raise TimeoutError(self.health.problem() or "the daemon is too busy") from None

    def take_message(self, message: Message) -> tuple[int, list[str]]:
        """For `call`: as if from the broker. Returns its rows, and why any were left out."""
        if self.health.backpressure:
            raise TimeoutError("too many steps wait for models; try again later")
        self._reasons.clear()
        samples = self.decoder.decode(message)
        self.recorder.turn(samples, time.time(), 0.0)
        self._store_decoder_changes()
        self.counts["messages"] += 1
        return len(samples), list(self._reasons)

    def has_caught_up(self, since: float) -> bool:
        """Whether it has had all that the broker held at that time of the monotonic clock.

        MQTT cannot tell, but a broker with a backlog keeps our batches from getting small.
        """
        since = max(since, self._was_behind)
        return self._was_idle > since + _IDLE_SECONDS or self._ticked > since + _KEPT_UP_SECONDS

    def run(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(self.worklist.running())  # first, so that it ends after the calls
            stack.callback(self._refuse_calls)
            stack.callback(lambda: self.dispatcher.stop())
            stack.callback(self.subscriber.stop)
            self.dispatcher.start()
            if self._commit():  # the client id is stored before the broker hears it
                self.subscriber.start()
            # A large config or station table takes seconds to read, and the engine goes on.
            reader, reading = stack.enter_context(ThreadPoolExecutor(1, "reload")), None
            while not self.signals.stop:
                self._turn()
                self._answer_calls()
                if self.signals.reload and not reading:
                    self.signals.reload = False
                    reading = reader.submit(self._reread, self.config)
                if reading and reading.done():
                    self._reload(reading.result())
                    reading = None
            self.recorder.wants_checkpoint = True
            self._commit()

    def _turn(self) -> None:
        recorder, health = self.recorder, self.health
        results = self._exchange_with_workers()
        health.backpressure = recorder.view.overloaded
        limit, messages = self._limit, []
        has_rows = self.spool.waiting > 0 and not health.backpressure
        if health.backpressure:
            time.sleep(0.01)
        elif has_rows:
            messages = self.subscriber.take(limit, 0)
        else:
            if self._taken < _SMALL_BATCH and not (results or recorder.busy):
                time.sleep(max(self._ticked + _GATHER_SECONDS - time.monotonic(), 0))
            messages = self.subscriber.take(
                limit, 0.01 if len(self.workers) or recorder.busy else 0.05
            )
        if (
            not (messages or has_rows or results or recorder.busy)
            and time.monotonic() - self._ticked < _TICK_SECONDS
        ):
            return
        self._process(messages, behind=health.backpressure or len(messages) >= limit)

    def _process(self, messages: list[Message], behind: bool) -> None:
        """Takes a batch through the engine, commits it, and acknowledges it."""
        recorder, health = self.recorder, self.health
        self._ticked, self._taken = time.monotonic(), len(messages)
        samples, broker = self._decode(messages), self.subscriber.status()
        if behind or not broker.subscribed:
            self._was_behind = self._ticked
        elif len(messages) < _SMALL_BATCH:
            self._was_idle = self._ticked
        self._overflow.review(broker, len(messages), samples, behind)
        rows, more = ([], False) if health.backpressure else self.spool.take(recorder)
        samples += map(self.decoder.filter.in_first_units, rows)
        # The listening clock stands still within a table, which so arrives at one instant.
        listened = health.listened(broker.subscribed and not (behind or more))
        if broker.subscribed:
            recorder.is_behind = behind or more
        recorder.turn(samples, time.time(), listened)
        health.watch(recorder, broker, self.dispatcher)
        for review in self.reviews:
            review(recorder.monitor, time.time())
        if len(recorder.view) > self._frozen + _FREEZE_STATIONS or recorder.view.reloading:
            self._frozen = len(recorder.view)
            gc.freeze()
        self._store_decoder_changes()
        if broker.connected and broker.subscribed and self._stored_filters != self._filters:
            if gone := sorted(set(self._stored_filters) - set(self._filters)):
                log.warning(
                    "no longer reading %s, whose stations keep their history and models here",
                    ", ".join(gone),
                )
            self._stored_filters = self._filters
            recorder.remember("filters", self._filters)
        if messages and (new := self.subscriber.receipts).data:
            recorder.with_commit(partial(receipts.add, recorder.db, *new, keep=WINDOW))
        if self._commit():
            self.spool.committed()
            if messages:
                self.subscriber.ack()
                self.counts["messages"] += len(messages)
        for topic, payload in self.decoder.take_publishes():
            self.subscriber.publish(topic, payload)

    def _store_decoder_changes(self) -> None:
        if changes := self.decoder.take_changes():
            self.recorder.with_commit(partial(decoder_state.write, self.recorder.db, changes))

    def _decode(self, messages: list[Message]) -> list[Sample]:
        samples: list[Sample] = []
        for message in messages:
            try:
                samples += self.decoder.decode(message)
            except Exception:  # left unacknowledged, it would come back for ever
                self.recorder.note_error()
        if messages:
            fitting = _BATCH_SAMPLES * len(messages) // max(len(samples), len(messages))
            self._limit = min(max(fitting, 1), 2 * self._limit, _BATCH_MESSAGES)
        return samples

    def _exchange_with_workers(self) -> bool:
        recorder, results = self.recorder, self.workers.collect()
        for key, result in results.items():
            recorder.fitted(key, result)
        while self.workers.has_room and (fit := recorder.next_fit()):
            if fit[0].key not in self.workers:  # a reload asks again for those under way
                self.workers.submit(*fit)
        return bool(results)

    def _commit(self) -> bool:
        """Keeps trying, and takes nothing new meanwhile. False only when told to stop."""
        since, began = time.time(), time.monotonic()
        while True:
            try:
                news = self.recorder.commit(self.dispatcher.route)
                break
            except sqlite3.OperationalError as error:
                self.health.storage_problem = str(error)
                self.counts["failed_commits"] += 1
                if self.health.throttle.allows("storage"):
                    log.error("%s", self.health.problem())
                if self.signals.stop:
                    return False
                time.sleep(0.5)
        if self.health.storage_problem:
            log.info("the database can be written again")
            self.health.storage_problem = None
            stalled = time.monotonic() - began
            self.health.report_outage(self.recorder, since, stalled, "could not store anything")
        if news:
            self.dispatcher.wake()
        for alert in news:
            self.fired[alert.kind] += alert.status == "firing"
            fields = {"id": alert.id, "kind": alert.kind, "resolution": alert.resolution}
            log.info("%s: %s", alert.status, alert.summary, extra=fields)
        return True

    def _answer_calls(self) -> None:
        for _ in range(self._calls.qsize()):
            function, future = self._calls.get()
            if not future.set_running_or_notify_cancel():
                continue
            try:
                answer = partial(future.set_result, function(self.recorder))
            except Exception as error:  # its earlier actions, if any, still stand
                answer = partial(future.set_exception, error)
            try:
                if self._commit():
                    answer()
            finally:
                if not future.done():
                    why = "the daemon is stopping, and may not have stored this"
                    future.set_exception(TimeoutError(why))

    def _refuse_calls(self) -> None:
        self.signals.stop = True
        while not self._calls.empty():
            if (future := self._calls.get()[1]).set_running_or_notify_cancel():
                future.set_exception(TimeoutError("the daemon is stopping"))

    def _reload(self, config: Config | None) -> None:
        names = self.recorder.archive.engine.fleet.stations
        if config and (strays := [name for name in names if not config.watches(name)]):
            log.error("the config was not reloaded: %s would move to another shard", strays[0])
            config = None
        if config is None:
            self.reloaded = False
            return
        old, self.config, decoder = self.config, config, self.decoder
        self._filters = config.filters
        self.recorder.reconfigure(config)
        self.decoder = self._new_decoder(decoder.state())
        self.decoder.rejections.update(decoder.rejections)
        self.decoder.wrong_clocks = decoder.wrong_clocks
        self._subscribe()
        if (old.notify, old.heartbeat, old.http) != (config.notify, config.heartbeat, config.http):
            self.dispatcher.stop()
            self.dispatcher = self._new_dispatcher()
            self.dispatcher.start()
        self.reloaded = True
        self._commit()
        log.info("the config was reloaded")

    def _subscribe(self) -> None:
        self.subscriber.set_filters(self._filters)
        self.subscriber.ignore([topic for r in self.config.notify for topic in r.topics])

    def _new_decoder(self, state: dict[str, Any] | None) -> Decoder:
        def on_reject(reason: str, topic: str, detail: str) -> None:
            self._reasons.append(f"{reason.replace('_', ' ')}: {detail}")
            if self.health.throttle.allows(reason):
                log.warning("rejected: %s", detail, extra={"reason": reason, "topic": topic})

        decoder = Decoder(self.config, state)
        decoder.on_reject = on_reject
        return decoder

    def _new_dispatcher(self) -> Dispatcher:
        config = self.config
        return Dispatcher(
            config.notify,
            config.heartbeat,
            Outbox(self.store),
            config.http.external_url,
            partial(reminder, self.recorder),
            lambda: self.health.problem() is None,
        )


@contextmanager
def long_lived() -> Iterator[None]:
    """Keeps a large fleet's state from being walked again at every garbage collection."""
    gc.unfreeze()  # any engine that has been given up
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
