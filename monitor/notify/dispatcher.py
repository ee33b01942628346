"""Runs a delivery thread per receiver, so that a dead one delays no other, and the heartbeat."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial

from monitor.config.receivers import Heartbeat, Receiver, by_name
from monitor.notify.notice import Notice
from monitor.notify.services import SERVICES
from monitor.notify.transport import Failure, HttpTransport, Request, WrongTime
from monitor.notify.worker import Counts, Reminder, Worker
from monitor.records import Alert
from monitor.store.outbox import Outbox

log = logging.getLogger(__name__)

_GRACE_SECONDS = 1.0  # for requests under way at `stop`, which would else be sent twice
_WATCH_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class ReceiverStatus:
    name: str
    type: str  # also `heartbeat`, and `removed` for the queue of one that left the config
    delivered: int  # alerts, repeats included; like the next two, since this dispatcher began
    failed: int  # attempts
    refused: int  # alerts given up because the receiver will never take them
    dropped: int  # entries that the outbox's bounds have ever cost
    waiting: int
    oldest_waiting_seconds: float
    last_error: str | None  # until it has recovered
    refusing: bool = False  # it answers, but turns some alerts down
    last_refused: str | None = None  # the title of the last alert given up

    @property
    def problem(self) -> str | None:
        """What is wrong, and what to do."""
        if not self.last_error:
            return None
        if self.type == "heartbeat":
            return f"the heartbeat is failing: {self.last_error}"
        return (
            f"the receiver {self.name} is failing, with {self.waiting} waiting: {self.last_error}."
            " They are kept and retried; `stationwatch check --notify` tests a mended config"
        )


class Dispatcher:
    """`reminder` and `healthy` are called from its threads. Not restartable after `stop`."""

    def __init__(
        self,
        receivers: Sequence[Receiver],
        heartbeat: Heartbeat | None,
        outbox: Outbox,
        external_url: str | None,
        reminder: Reminder,
        healthy: Callable[[], bool],
    ) -> None:
        self._receivers = by_name(receivers)
        self._outbox = outbox
        self._stopping = threading.Event()
        self._workers = {
            name: Worker(name, receiver, outbox, external_url, reminder, self._stopping)
            for name, receiver in self._receivers.items()
        }
        self._backlogs: dict[str, tuple[int, int, float | None]] = {}
        self._reported: dict[str, tuple[bool, int]] = {}
        self._registered = False
        self._rows: list[tuple[str, Counts]] = [
            (receiver.type, self._workers[name].counts)
            for name, receiver in self._receivers.items()
        ]
        jobs: list[Callable[[], None]] = [
            self._watch,
            *(worker.run for worker in self._workers.values()),
        ]
        if heartbeat:
            counts = Counts("heartbeat")
            self._rows.append(("heartbeat", counts))
            jobs.append(partial(self._beat, heartbeat, healthy, counts))
        self._threads = [threading.Thread(target=job, name="notify", daemon=True) for job in jobs]

    def start(self) -> None:
        self._registered = self._register()  # before any delivery, to keep a renamed queue's order
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Returns within about a second. A request that hangs is left to time out."""
        self._stopping.set()
        self.wake()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._threads:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def wake(self) -> None:
        """Call after committing entries to the outbox."""
        for worker in self._workers.values():
            worker.woken.set()

    def route(self, alert: Alert) -> list[str]:
        """Who takes the alert under this config. The outbox sends a resolve after its firing."""
        about = alert.info.get("receiver") if alert.kind == "monitor" else None
        return [name for name, r in self._receivers.items() if r.takes(alert) and name != about]

    def status(self) -> list[ReceiverStatus]:
        with suppress(OSError):  # the last figures stand
            self._backlogs = self._outbox.backlogs()
        backlogs, rows, now = self._backlogs, list(self._rows), time.time()
        for name, (waiting, dropped, _) in backlogs.items():
            if name not in self._receivers and (waiting or dropped):
                rows.append(("removed", Counts(name)))
        statuses = []
        for kind, counts in rows:
            waiting, dropped, oldest = backlogs.get(counts.name, (0, 0, None))
            age = max(now - oldest, 0.0) if oldest else 0.0
            totals = counts.delivered, counts.failed, counts.refused, dropped, waiting
            refusing = counts.name in self._workers and bool(self._workers[counts.name].refusals)
            trouble = counts.last_error, refusing, counts.last_refused
            statuses.append(ReceiverStatus(counts.name, kind, *totals, age, *trouble))
        return statuses

    def _register(self) -> bool:
        fingerprints = {name: receiver.fingerprint for name, receiver in self._receivers.items()}
        try:
            self._outbox.register(fingerprints, time.time())
        except OSError:
            return False
        for row in self.status():
            stranded = row.type == "removed" and row.waiting > 0
            was_stranded, dropped = self._reported.get(row.name, (False, 0))
            if stranded and not was_stranded:
                log.warning(
                    "%d notifications wait for %s, which is no longer in the config: to have "
                    "them sent, give a receiver that name within a week",
                    *(row.waiting, row.name),
                )
            if row.dropped > dropped:
                log.error("%d notifications for %s have been dropped so far", row.dropped, row.name)
            self._reported[row.name] = stranded, row.dropped
        return True

    def _watch(self) -> None:
        while not self._stopping.wait(_WATCH_SECONDS if self._registered else 1):
            self._registered = self._register()

    def _beat(self, heartbeat: Heartbeat, healthy: Callable[[], bool], counts: Counts) -> None:
        with closing(HttpTransport(heartbeat, self._stopping)) as transport:
            pause = 0.0
            while not self._stopping.wait(pause):
                pause = min(heartbeat.interval, 1)
                try:
                    if healthy():
                        transport.send(Request(heartbeat.url.get_secret_value()))
                        counts.recover()
                        counts.delivered += 1
                        pause = heartbeat.interval
                except Exception as error:  # a dead heartbeat thread would page someone
                    counts.fail(str(error) if isinstance(error, Failure) else type(error).__name__)
                    pause = min(heartbeat.interval, 10)


def send_test(receivers: Sequence[Receiver]) -> list[tuple[str, str | None]]:
    """Fires and resolves a test alert at each receiver, whatever its limits, without retrying.

    Returns each one's name, and its error or None.
    """
    named = by_name(receivers)
    with ThreadPoolExecutor(8) as pool:
        errors = pool.map(_test, named, named.values())
    titles = [f"{name} ({r.to[0]})" if r.to else name for name, r in named.items()]
    return list(zip(titles, errors, strict=True))


def _test(name: str, receiver: Receiver) -> str | None:
    service, now = SERVICES[receiver.type], time.time()
    summary = "A test alert from Stationwatch. Nothing is wrong."
    fired = Alert(f"test-{uuid.uuid4().hex[:12]}", "firing", "monitor", "info", now, now, summary)
    resolved = replace(fired, status="resolved", resolution="test over")
    with closing(service.transport(receiver, threading.Event())) as transport:

        def send(alert: Alert) -> None:
            notice = Notice(alert, f"{alert.id}/{alert.status}")
            transport.send(service.alerts(name, receiver, [notice], transport.now())[0])

        try:
            try:
                send(fired)
            except WrongTime:
                send(fired)
            time.sleep(service.pause_seconds if service.burst == 1 else 0)
            send(resolved)
        except Failure as failure:
            return str(failure)
    return None
