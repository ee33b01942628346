"""The delivery loop of one receiver.

An entry leaves the outbox only after the receiver has accepted it, so a crash repeats and never
loses. One thread sends both queued entries and reminders, and it reminds only of alerts whose
resolve is not yet queued, so a reminder cannot come after its resolve.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from monitor.config.receivers import Receiver
from monitor.notify.notice import Notice, ReportNotice
from monitor.notify.refusals import Refusals
from monitor.notify.services import SERVICES
from monitor.notify.transport import Failure
from monitor.records import Alert
from monitor.store.outbox import Outbox

log = logging.getLogger(__name__)

# From an id, and whether the receiver is people: the alert as it is now, or None for no reminder.
Reminder = Callable[[str, bool], Alert | None]
_Batch = Sequence[Notice] | Sequence[ReportNotice]

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 30.0
PATIENCE_SECONDS = 10.0  # with failures of unclear cause, until the message is suspected
_SPLIT_SECONDS = 0.05  # between requests that look for the refused alert
_LOOK_SECONDS = 10.0  # for reminders that are due
_STALE_ERROR_SECONDS = 90.0  # with nothing to send, until an error is no longer shown


@dataclass(slots=True)
class Counts:
    name: str
    delivered: int = 0
    failed: int = 0
    refused: int = 0
    last_error: str | None = None
    last_refused: str | None = None  # the title of the last notification given up

    def fail(self, error: str) -> None:
        if error != self.last_error:
            log.warning("cannot deliver to %s: %s", self.name, error)
        self.last_error = error
        self.failed += 1  # last, so that whoever sees the count sees its error

    def recover(self) -> None:
        if self.last_error:
            log.info("deliveries to %s no longer fail", self.name)
        self.last_error = None


class Worker:
    def __init__(
        self,
        name: str,
        receiver: Receiver,
        outbox: Outbox,
        external_url: str | None,
        reminder: Reminder,
        stopping: threading.Event,
    ) -> None:
        self.counts = Counts(name)
        self.refusals = Refusals()
        self.woken = threading.Event()
        self._name = name
        self._receiver = receiver
        self._service = SERVICES[receiver.type]
        self._outbox = outbox
        self._external_url = external_url
        self._reminder = reminder
        self._stopping = stopping
        self._transport = self._service.transport(receiver, stopping)
        self._batch = self._service.batch
        self._failing_since: float | None = None
        self._splitting = False  # a message is suspected
        self._idle = True  # nothing new was waiting at the last look
        self._retries: list[str] = []  # refused alerts to try next
        self._failed_at = self._next_retry = self._next_look = self._paced_until = -math.inf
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
                    text = str(error) if type(error) is OSError else type(error).__name__
                    pause = _backoff(self._fail(text))
                self._save()
                if pause is not None:
                    self._stopping.wait(pause)
                elif not self._stopping.is_set():
                    soonest = (
                        FIRST_RETRY_SECONDS if self.refusals else self._receiver.repeat_seconds
                    )
                    self.woken.wait(min(1.0, soonest or 1.0))
            self._save()

    def _step(self) -> float | None:
        """Sends one request. Returns the seconds until the next, or None if nothing waits."""
        notices = self._queued() or self._reminders()
        if not notices:
            self._batch, self._splitting = self._service.batch, bool(self.refusals)
            if not self.refusals and time.monotonic() - self._failed_at > _STALE_ERROR_SECONDS:
                self._failing_since = None
                self.counts.recover()
            return None
        count, now = 1, self._transport.now()
        try:
            request, count = self._service.request(self._name, self._receiver, notices, now)
            self._transport.send(request)
        except Failure as failure:
            if self._stopping.is_set():
                return 0
            return max(self._failed(notices, count, failure), self._pace())
        self.refusals.accepted(notice.id for notice in notices[:count])
        self.counts.delivered += count
        if not self.refusals:
            self.counts.recover()
        self._finish(notices[:count])
        self._batch, self._failing_since = self._service.batch, None
        return self._pace()

    def _failed(self, notices: _Batch, count: int, failure: Failure) -> float:
        """Returns the seconds to wait."""
        lasted, notice = self._fail(str(failure)), notices[0]
        suspect = failure.blame == "message" or (
            failure.blame == "unclear" and (self._splitting or lasted >= PATIENCE_SECONDS)
        )
        if failure.retry_after or not suspect:
            self._batch = len(notices)  # so that the retry is the same message
            return max(_backoff(lasted), failure.retry_after)
        self._batch, self._splitting = count // 2 or 1, True  # to find the alert at fault
        if count > 1:
            return _SPLIT_SECONDS
        if notice.seq is None:  # a reminder, which is made to come due again soon
            early = max(self._receiver.repeat_seconds - 2 * LAST_RETRY_SECONDS, 0)
            self._sent[notice.id] = time.time() - early
        elif self.refusals.refused(notice.id, notice.seq):
            log.error("%s will not take %s, which is given up: %s", self._name, notice.id, failure)
            self.counts.last_refused = notice.title
            self.counts.refused += 1
            self._finish(notices[:1])
            if not self.refusals:
                self.counts.recover()
        else:
            self._next_retry = time.monotonic() + _backoff(self.refusals.age())
        return _SPLIT_SECONDS

    def _fail(self, error: str) -> float:
        """Returns for how long every request has failed."""
        self._failed_at = time.monotonic()
        self._failing_since = self._failing_since or self._failed_at
        self.counts.fail(error)
        return self._failed_at - self._failing_since

    def _finish(self, notices: _Batch) -> None:
        for notice in notices:
            if notice.seq is not None:
                self._done.add(notice.seq)
            if isinstance(notice, Notice) and notice.alert.status == "firing":
                self._sent[notice.id] = time.time()

    def _queued(self) -> _Batch:
        """What was refused is retried on a timer, and once ahead of anything new."""
        new = self._waiting(self._batch)
        if self.refusals and not self._retries:
            due = self._idle if new else time.monotonic() >= self._next_retry
            self._retries = self.refusals.to_retry() if due else []
        self._idle = not new
        while self._retries:
            id = self._retries.pop(0)
            if (again := self._waiting(1, id)) and again[0].id == id:
                return again
            self.refusals.forget(id)  # it has left the outbox, or is back in line
        return new

    def _waiting(self, limit: int, retry: str | None = None) -> _Batch:
        """The oldest alerts that are not set aside, or one report."""
        while True:
            skip = self._done | self.refusals.entries(but=retry)
            alerts: list[Notice] = []
            held = False
            for seq, item in self._outbox.waiting(self._name, limit, skip):
                if not isinstance(item, Alert):
                    return alerts or [ReportNotice(item, seq, self._external_url)]
                if item.id != retry and self.refusals.holds_back(item.id, seq):
                    held = True
                else:
                    key = f"{item.id}/{item.status}/{seq}"
                    alerts.append(Notice(item, key, self._external_url, seq))
            if alerts or not held:
                return alerts

    def _reminders(self) -> list[Notice]:
        period = self._receiver.repeat_seconds
        if not period or time.monotonic() < self._next_look:
            return []
        now, alerts, last_sent = time.time(), [], {}
        for id, stored in self._outbox.overdue(self._name, now, period):
            last_sent[id] = self._sent.get(id, stored)
            if abs(now - last_sent[id]) < period:
                continue
            if alert := self._reminder(id, self._service.for_people):
                alerts.append(alert)
            if len(alerts) == self._batch:
                break
        if not alerts:
            self._next_look = time.monotonic() + min(_LOOK_SECONDS, period / 4)
            return []
        return [
            Notice(alert, f"{alert.id}/{last_sent[alert.id]}", self._external_url, repeat=True)
            for alert in self._outbox.told(self._name, alerts)
        ]

    def _pace(self) -> float:
        """Counts a request against the service's rate, and returns the wait until the next."""
        service, now = self._service, time.monotonic()
        self._paced_until = max(self._paced_until, now) + service.pause_seconds
        return max(self._paced_until - now - (service.burst - 1) * service.pause_seconds, 0)

    def _save(self) -> None:
        if self._done or self._sent:
            with suppress(OSError):  # tried again at the next turn, within a second when idle
                self._outbox.settle(self._name, self._done, self._sent)
                self._done, self._sent = set(), {}


def _backoff(lasted: float) -> float:
    """Waiting as long as the trouble has lasted doubles the time between attempts."""
    return min(max(lasted, FIRST_RETRY_SECONDS), LAST_RETRY_SECONDS)
