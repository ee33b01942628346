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
from monitor.notify.lane import Firing, Lane, Tally
from monitor.notify.notice import Notice
from monitor.notify.queue import Queue
from monitor.notify.services import SERVICES
from monitor.notify.transport import Failure, Request, Transport, check_status
from monitor.records import Alert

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
    last_error: str | None  # cleared by the next success


class Dispatcher:
    """`firing` and `healthy` are called from its threads. Not restartable after `stop`."""

    def __init__(
        self,
        receivers: Sequence[Receiver],
        heartbeat: Heartbeat | None,
        outbox: Queue,
        external_url: str | None,
        firing: Firing,
        healthy: Callable[[], bool],
    ) -> None:
        self._receivers = by_name(receivers)
        self._outbox = outbox
        self._stopping = threading.Event()
        self._lanes = {
            name: Lane(name, receiver, outbox, external_url, firing, self._stopping)
            for name, receiver in self._receivers.items()
        }
        self._backlogs: dict[str, tuple[int, int, float | None]] = {}
        self._reported: dict[str, tuple[bool, int]] = {}
        self._registered = False
        self._rows: list[tuple[str, Tally]] = [
            (receiver.type, self._lanes[name].tally) for name, receiver in self._receivers.items()
        ]
        jobs: list[Callable[[], None]] = [self._watch, *(lane.run for lane in self._lanes.values())]
        if heartbeat:
            tally = Tally("heartbeat")
            self._rows.append(("heartbeat", tally))
            jobs.append(partial(self._beat, heartbeat, healthy, tally))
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
        for lane in self._lanes.values():
            lane.woken.set()

    def route(self, alert: Alert) -> list[str]:
        """Who takes the alert under this config. The outbox sends a resolve after its firing."""
        return [name for name, receiver in self._receivers.items() if receiver.takes(alert)]

    def status(self) -> list[ReceiverStatus]:
        with suppress(OSError):  # the last figures stand
            self._backlogs = self._outbox.backlogs()
        backlogs, rows, now = self._backlogs, list(self._rows), time.time()
        for name, (waiting, dropped, _) in backlogs.items():
            if name not in self._receivers and (waiting or dropped):
                rows.append(("removed", Tally(name, last_error="no longer in the config")))
        statuses = []
        for kind, tally in rows:
            waiting, dropped, oldest = backlogs.get(tally.name, (0, 0, None))
            age = max(now - oldest, 0.0) if oldest else 0.0
            counts = tally.delivered, tally.failed, tally.refused, dropped, waiting
            statuses.append(ReceiverStatus(tally.name, kind, *counts, age, tally.last_error))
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

    def _beat(self, heartbeat: Heartbeat, healthy: Callable[[], bool], tally: Tally) -> None:
        with closing(Transport(heartbeat, self._stopping)) as transport:
            pause = 0.0
            while not self._stopping.wait(pause):
                pause = min(heartbeat.interval, 1)
                try:
                    if healthy():
                        check_status(transport.exchange(Request(heartbeat.url.get_secret_value())))
                        tally.succeed(1)
                        pause = heartbeat.interval
                except Exception as error:  # a dead heartbeat thread would page someone
                    tally.fail(str(error) if isinstance(error, Failure) else type(error).__name__)
                    pause = min(heartbeat.interval, 10)


def send_test(receivers: Sequence[Receiver]) -> list[tuple[str, str | None]]:
    """Fires and resolves a test alert at each receiver, whatever its limits, without retrying.

    Returns each one's name, and its error or None.
    """
    named = by_name(receivers)
    with ThreadPoolExecutor(8) as pool:
        return list(zip(named, pool.map(_test, named, named.values()), strict=True))


def _test(name: str, receiver: Receiver) -> str | None:
    service, now = SERVICES[receiver.type], time.time()
    summary = "A test alert from Stationwatch. Nothing is wrong."
    fired = Alert(f"test-{uuid.uuid4().hex[:12]}", "firing", "monitor", "info", now, now, summary)
    resolved = replace(fired, status="resolved", resolution="test over")
    with closing(Transport(receiver, threading.Event())) as transport:
        for alert, pause in ((fired, 0.0), (resolved, service.pause_seconds)):
            time.sleep(pause)
            notice = Notice(alert, f"{alert.id}/{alert.status}")
            request, _ = service.format(name, receiver, [notice], time.time())
            try:
                service.check(transport.exchange(request))
            except Failure as failure:
                return str(failure)
    return None
