"""The daemon's loop. One thread owns the engine and the database; others ask it through `call`."""

import gc
import importlib
import logging
import queue
import sqlite3
import sys
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from monitor.config.root import Config
from monitor.daemon import logs
from monitor.daemon.keeper import Keeper
from monitor.daemon.signals import Signals
from monitor.daemon.vitals import Vitals
from monitor.daemon.workers import Workers
from monitor.decode.decoder import Decoder
from monitor.engine.intake import REMEMBERED
from monitor.mqtt import Subscriber
from monitor.notify.dispatcher import Dispatcher
from monitor.records import Alert, Message, Sample, UserError
from monitor.runtime import archive, checkpoint
from monitor.runtime.settings import check_serving, load_settings
from monitor.store.database import FILE_NAME, get_meta, open_for_writing
from monitor.store.outbox import Outbox

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_WAITING_STEPS = 50_000  # for models; at this bound, nothing more is taken or acknowledged
_BATCH_MESSAGES = 2000
_BATCH_SAMPLES = REMEMBERED // 4  # so that a batch which comes again after a crash is recognised
# After a small batch, the next gathers for a moment. A broker's window may be just 20 messages.
_SMALL_BATCH, _GATHER_SECONDS = 16, 0.02
_TICK_SECONDS = 0.25
_MAX_CALLS = 100
_CALL_SECONDS = 10.0
_NEEDS_RESTART = ("mqtt", "state_dir", "shard")


class Daemon:
    def __init__(
        self, path: Path | None, config: Config, db: sqlite3.Connection, signals: Signals
    ) -> None:
        self.config, self._path, self._signals = config, path, signals
        self.keeper, self.vitals = Keeper(db, config), Vitals()
        self.counts: Counter[str] = Counter()
        self.fired: Counter[str] = Counter()
        self.reloaded = True  # whether the last reload worked
        self._calls: queue.Queue[tuple[Callable[[Keeper], Any], Future[Any]]] = queue.Queue(
            _MAX_CALLS
        )
        self._ticked = 0.0
        self._limit, self._taken = _SMALL_BATCH, 0  # messages in the next batch, and in the last
        self.decoder = self._new_decoder(get_meta(db, "decoder"))
        self.dispatcher = self._new_dispatcher()
        self.workers = Workers()

        own_id = get_meta(db, "client_id") or f"stationwatch-{uuid.uuid4().hex[:10]}"
        self.keeper.remember("client_id", own_id)
        # The broker's session still holds the last run's filters, and must be told to drop them.
        self._stored_filters: list[str] = get_meta(db, "filters") or []
        self.subscriber = Subscriber(
            config.mqtt, config.mqtt.client_id or own_id, self._stored_filters or self._filters
        )
        self.subscriber.set_filters(self._filters)
        if since := self.keeper.engine.fleet.now:
            self.vitals.report_outage(self.keeper, since, time.time() - since, "was not running")

    def call(self, function: Callable[[Keeper], T]) -> T:
        """Runs it on the engine's thread, and returns once what it changed is committed."""
        future: Future[T] = Future()
        if self._signals.stop:
            raise TimeoutError("the daemon is stopping")
        try:
            self._calls.put_nowait((function, future))
            return future.result(_CALL_SECONDS)
        except (queue.Full, TimeoutError):
            future.cancel()
            raise TimeoutError(self.vitals.problem() or "the daemon is too busy") from None

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._refuse_calls)
            stack.enter_context(closing(self.workers)).start()
            stack.callback(lambda: self.dispatcher.stop())
            stack.callback(self.subscriber.stop)
            self.dispatcher.start()
            if self._commit():  # the client id is stored before the broker hears it
                self.subscriber.start()
            while not self._signals.stop:
                self._turn()
                self._answer_calls()
                if self._signals.reload:
                    self._signals.reload = False
                    self._reload()
            self.keeper.wants_checkpoint = True
            self._commit()

    def _turn(self) -> None:
        keeper, vitals = self.keeper, self.vitals
        results = self._exchange_with_workers()
        vitals.backpressure = keeper.engine.waiting >= MAX_WAITING_STEPS
        limit, messages = self._limit, []
        if vitals.backpressure:
            time.sleep(0.01)
        else:
            if self._taken < _SMALL_BATCH and not results:
                time.sleep(max(self._ticked + _GATHER_SECONDS - time.monotonic(), 0))
            messages = self.subscriber.take(limit, 0.01 if len(self.workers) else 0.05)
        if not (messages or results) and time.monotonic() - self._ticked < _TICK_SECONDS:
            return
        self._ticked, self._taken = time.monotonic(), len(messages)
        samples, broker = self._decode(messages), self.subscriber.status()
        behind = vitals.backpressure or len(messages) >= limit
        keeper.turn(samples, time.time(), vitals.listened(broker.subscribed and not behind))
        vitals.watch(keeper, broker)
        if self.decoder.state_changed:
            keeper.remember("decoder", self.decoder.state())
            self.decoder.state_changed = False
        if broker.subscribed and self._stored_filters != self._filters:
            if gone := sorted(set(self._stored_filters) - set(self._filters)):
                log.warning(
                    "no longer reading %s. If another shard is to watch those stations,"
                    " `stationwatch reshard` moves their history and models there",
                    ", ".join(gone),
                )
            self._stored_filters = self._filters
            keeper.remember("filters", self._filters)
        if self._commit() and messages:
            self.subscriber.ack()
            self.counts["messages"] += len(messages)
        for topic, payload in self.decoder.take_publishes():
            self.subscriber.publish(topic, payload)

    def _decode(self, messages: list[Message]) -> list[Sample]:
        samples: list[Sample] = []
        for message in messages:
            try:
                samples += self.decoder.decode(message)
            except Exception:  # left unacknowledged, it would come back for ever
                checkpoint.note_bug(self.keeper.engine)
        if messages:
            fitting = _BATCH_SAMPLES * len(messages) // max(len(samples), len(messages))
            self._limit = min(max(fitting, 1), 2 * self._limit, _BATCH_MESSAGES)
        return samples

    def _exchange_with_workers(self) -> bool:
        keeper, results = self.keeper, self.workers.collect()
        for key, result in results.items():
            keeper.fitted(key, result)
        requests = keeper.engine.schedule.requests
        while requests and self.workers.has_room:
            request = requests.pop(next(iter(requests)))
            if request.key not in self.workers:  # a reload asks again for those under way
                self.workers.submit(request, archive.for_fit(keeper.db, keeper.engine, request))
        return bool(results)

    def _commit(self) -> bool:
        """Keeps trying, and takes nothing new meanwhile. False only when told to stop."""
        since, began = time.time(), time.monotonic()
        while True:
            try:
                news = self.keeper.commit(self.dispatcher.route)
                break
            except sqlite3.OperationalError as error:
                self.vitals.storage_problem = str(error)
                self.counts["failed_commits"] += 1
                if self.vitals.throttle.allows("storage"):
                    log.error("%s", self.vitals.problem())
                if self._signals.stop:
                    return False
                time.sleep(0.5)
        if self.vitals.storage_problem:
            log.info("the database can be written again")
            self.vitals.storage_problem = None
            stalled = time.monotonic() - began
            self.vitals.report_outage(self.keeper, since, stalled, "could not store anything")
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
                answer = partial(future.set_result, function(self.keeper))
            except Exception as error:  # its earlier actions, if any, still stand
                answer = partial(future.set_exception, error)
            if self.keeper.wants_checkpoint and not self._commit():
                answer = partial(future.set_exception, TimeoutError("the daemon is stopping"))
            answer()

    def _refuse_calls(self) -> None:
        self._signals.stop = True
        while not self._calls.empty():
            if (future := self._calls.get()[1]).set_running_or_notify_cancel():
                future.set_exception(TimeoutError("the daemon is stopping"))

    def _reload(self) -> None:
        try:
            config = load_settings(self._path)
            check_serving(config)
            fixed = [
                key for key in _NEEDS_RESTART if getattr(config, key) != getattr(self.config, key)
            ]
            fixed += ["http.listen"] * (config.http.listen != self.config.http.listen)
            if fixed:
                raise UserError(f"{', '.join(fixed)} can change only with a restart")
            if strays := [name for name in self.keeper.engine.stations if not config.watches(name)]:
                raise UserError(f"{strays[0]} would move to another shard; see `reshard`")
        except (UserError, OSError) as error:
            self.reloaded = False
            log.error("the config was not reloaded, and the old one stays in use: %s", error)
            return
        self.keeper.wants_checkpoint = True
        if not self._commit():
            return
        old, self.config, decoder = self.config, config, self.decoder
        logs.set_up(config.log)
        with _long_lived():
            self.keeper.reconfigure(config)
        self.decoder = self._new_decoder(decoder.state())
        self.decoder.rejections.update(decoder.rejections)
        self.decoder.wrong_clocks = decoder.wrong_clocks
        self.subscriber.set_filters(self._filters)
        if (old.notify, old.heartbeat, old.http) != (config.notify, config.heartbeat, config.http):
            self.dispatcher.stop()
            self.dispatcher = self._new_dispatcher()
            self.dispatcher.start()
        self.reloaded = True
        self._commit()
        log.info("the config was reloaded")

    @property
    def _filters(self) -> list[str]:
        return [source.filter for source in self.config.inputs]

    def _new_decoder(self, state: dict[str, Any] | None) -> Decoder:
        def on_reject(reason: str, topic: str, detail: str) -> None:
            if self.vitals.throttle.allows(reason):
                log.warning("rejected: %s", detail, extra={"reason": reason, "topic": topic})

        decoder = Decoder(self.config, state)
        decoder.on_reject = on_reject
        return decoder

    def _new_dispatcher(self) -> Dispatcher:
        config = self.config
        return Dispatcher(
            config.notify,
            config.heartbeat,
            Outbox(config.state_dir / FILE_NAME),
            config.http.external_url,
            self._firing,
            lambda: self.vitals.problem() is None,
        )

    def _firing(self) -> list[tuple[Alert, bool]]:
        """Each with whether people are spared its repeats."""
        keeper, now = self.keeper, time.time()
        stations = keeper.engine.stations
        return [
            (
                alert,
                alert.id in keeper.acknowledged
                or bool((station := stations.get(alert.station or "")) and station.silenced(now)),
            )
            for alert in keeper.engine.firing()
        ]


@contextmanager
def _long_lived() -> Iterator[None]:
    """Keeps a large fleet's state from being walked again at every garbage collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.unfreeze()  # the engine that this one replaces
        gc.collect()
        gc.freeze()
        gc.enable()


def serve(path: Path | None, signals: Signals) -> None:
    from monitor.daemon.backend import Backend
    from monitor.web.server import bind, serving

    config = load_settings(path)
    check_serving(config)
    logs.set_up(config.log)
    with open_for_writing(config.state_dir) as db, bind(config.http) as socket:
        with _long_lived():
            daemon = Daemon(path, config, db, signals)
        # Each of paho's system calls hands the interpreter to any busy thread for this long.
        sys.setswitchinterval(0.001)
        # River takes seconds to import: neither while catching up, nor in the middle of scoring.
        preload = threading.Timer(30, importlib.import_module, ["river.drift"])
        preload.daemon = True
        preload.start()
        with serving(Backend(daemon), socket):
            fields = {"http": config.http.listen, "stations": len(daemon.keeper.engine.stations)}
            log.info("started", extra=fields | {"broker": config.mqtt.address})
            if not config.notify:
                log.warning("there is no receiver under `notify`, so alerts will page no one")
            daemon.run()
    log.info("stopped")
