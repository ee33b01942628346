"""The delivery loop of one receiver.

An entry leaves the outbox only after the receiver has answered, so a crash repeats and never
loses. One thread sends both queued entries and repeats, and it repeats only alerts whose resolve
is not yet queued, so a repeat cannot come after its resolve.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass

from monitor.config.receivers import Receiver
from monitor.notify.notice import Notice
from monitor.notify.queue import Queue
from monitor.notify.services import SERVICES
from monitor.notify.transport import Failure, Transport
from monitor.records import Alert

log = logging.getLogger(__name__)

Firing = Callable[[], list[tuple[Alert, bool]]]  # each alert still firing, and if it is quiet

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 60.0
_LOOK_SECONDS = 10.0  # for repeats that are due


@dataclass(slots=True)
class Tally:
    name: str
    delivered: int = 0
    failed: int = 0
    refused: int = 0
    last_error: str | None = None

    def fail(self, error: str) -> None:
        if error != self.last_error:
            log.warning("cannot deliver to %s: %s", self.name, error)
        self.last_error = error
        self.failed += 1  # last, so that whoever sees the count sees its error

    def succeed(self, count: int) -> None:
        self.delivered += count
        if self.last_error:
            log.info("delivering to %s again", self.name)
        self.last_error = None


class Lane:
    def __init__(
        self,
        name: str,
        receiver: Receiver,
        outbox: Queue,
        external_url: str | None,
        firing: Firing,
        stopping: threading.Event,
    ) -> None:
        self.tally = Tally(name)
        self.woken = threading.Event()
        self._name = name
        self._receiver = receiver
        self._service = SERVICES[receiver.type]
        self._outbox = outbox
        self._external_url = external_url
        self._firing = firing
        self._stopping = stopping
        self._transport = Transport(receiver, stopping)
        self._batch = self._service.batch
        self._backoff = 0.0
        self._next_look = -math.inf
        # Progress that the outbox has yet to record. It carries us through a full disk.
        self._done: set[int] = set()
        self._sent: dict[str, float] = {}

    def run(self) -> None:
        with closing(self._transport):
            with suppress(Failure):  # loading certificates now spares the first alert the wait
                self._transport.open()
            while not self._stopping.is_set():
                self.woken.clear()
                try:
                    pause = self._step()
                except Exception as error:  # the thread must outlive even a bug
                    # Only the outbox's own errors are known to hold no secret.
                    self.tally.fail(str(error) if type(error) is OSError else type(error).__name__)
                    pause = self._back_off()
                self._save()
                if pause is not None:
                    self._stopping.wait(pause)
                elif not self._stopping.is_set():
                    self.woken.wait(min(1.0, self._receiver.repeat_seconds or 1.0))
            self._save()

    def _step(self) -> float | None:
        """Sends one request. Returns the seconds until the next, or None if nothing waits."""
        notices = [
            Notice(alert, f"{alert.id}/{alert.status}/{seq}", self._external_url, seq)
            for seq, alert in self._outbox.waiting(self._name, self._batch, self._done)
        ] or self._repeats()
        if not notices:
            return None
        service = self._service
        request, count = service.format(self._name, self._receiver, notices, time.time())
        try:
            service.check(self._transport.exchange(request))
        except Failure as failure:
            if self._stopping.is_set():
                return 0
            self.tally.fail(str(failure))
            if failure.blame != "message":
                self._batch = len(notices)  # so that the retry is the same message
                return max(self._back_off(), failure.retry_after, service.pause_seconds)
            if count > 1:
                self._batch = count // 2  # one bad alert must not take the others with it
                return service.pause_seconds
            self.tally.refused += 1
            log.error("%s refused alert %s for good: %s", self._name, notices[0].alert.id, failure)
        else:
            self.tally.succeed(count)
        for notice in notices[:count]:
            if notice.seq is not None:
                self._done.add(notice.seq)
            if notice.alert.status == "firing":
                self._sent[notice.alert.id] = time.time()
        self._batch, self._backoff = service.batch, 0.0
        return service.pause_seconds

    def _repeats(self) -> list[Notice]:
        period = self._receiver.repeat_seconds
        if not period or time.monotonic() < self._next_look:
            return []
        for_people, now, due = self._service.for_people, time.time(), []
        alerts = [alert for alert, quiet in self._firing() if not (quiet and for_people)]
        for alert, stored in self._outbox.told(self._name, alerts):
            sent = self._sent.get(alert.id, stored)
            if sent is not None and abs(now - sent) >= period:  # the clock may have been set back
                due.append(Notice(alert, f"{alert.id}/{sent}", self._external_url, repeat=True))
        if not due:
            self._next_look = time.monotonic() + min(_LOOK_SECONDS, period / 4)
        return due[: self._batch]

    def _back_off(self) -> float:
        self._backoff = min(max(2 * self._backoff, FIRST_RETRY_SECONDS), LAST_RETRY_SECONDS)
        return self._backoff

    def _save(self) -> None:
        if self._done or self._sent:
            with suppress(OSError):  # tried again at the next turn, within a second when idle
                self._outbox.settle(self._name, self._done, self._sent)
                self._done, self._sent = set(), {}
