"""A subscription that acknowledges only when told to, and reconnects by itself.

`take` reads the socket on the caller's thread. A network thread would fight that thread for the
interpreter at each of paho's three system calls per message. A background thread only dials,
and reads in the caller's place when that stays away, so that keep-alives go on.
"""

import logging
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from monitor.config.broker import Broker
from monitor.mqtt.connection import Connection
from monitor.mqtt.filters import disjoint, selector
from monitor.mqtt.inbox import DROPPED_TOPIC, Inbox
from monitor.mqtt.redelivery import Receipts
from monitor.records import Message

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_AWAY_SECONDS = 0.5  # without a `take`, until the background thread reads
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.2, 5.0
_STABLE_SECONDS = 10.0  # a connection that ends sooner does not reset the back-off
# Two clients with one id evict each other in turn. So many connections in a row that end within
# so many seconds are called flapping, until one has lasted that long.
_FLAPPING_LOSSES, _FLAPPING_SECONDS = 3, 60.0
_REFETCH = "reconnecting for the messages that met a full inbox"


@dataclass(frozen=True, slots=True)
class BrokerStatus:
    connected: bool
    subscribed: bool  # to every filter
    problem: str | None
    flapping: bool  # the broker accepts us and hangs up, again and again
    reconnects: int
    waiting: int  # received and not yet taken
    dropped: int  # QoS 0 messages that met a full inbox, and any whose topic is not UTF-8
    broker_dropped: int | None  # the broker's own count, for all its clients, since its start
    gets_qos_0: bool  # some readings have come at QoS 0, which brokers need not queue
    redelivered: int  # copies that were recognised and skipped
    sessions_lost: int  # times that the broker had forgotten us, and with that our queue
    shortened_expiry: int | None  # seconds that it keeps our session, if less than we ask for


class Subscriber:
    """One thread calls `take` and `ack`; any may call the rest. Not restartable after `stop`.

    `stored` is what the last run kept of its `receipts`, and None if no run has subscribed yet.
    """

    def __init__(
        self, broker: Broker, client_id: str, filters: Sequence[str], stored: Receipts | None = None
    ) -> None:
        self._broker = broker
        self._client_id = client_id
        self._inbox = Inbox(stored)
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)
        self._connection: Connection | None = None
        self._filters: frozenset[str] = frozenset()
        self._stale: set[str] = set()  # filters that the broker's session may still hold
        self._asked = False  # for the current filters, on the current connection
        self._statistics_safe = True
        self._last_take = 0.0
        self._previous: Connection | None = None  # the last that ended
        self._connects = self._sessions_lost = 0
        self._has_session = stored is not None
        self._shortened_expiry: int | None = None
        self._losses, self._lost_at = 0, 0.0  # of connections in a row, and of the last
        self.set_filters(filters)

    def start(self) -> None:
        """With no filter it never connects, and counts as subscribed."""
        self._last_take = time.monotonic() - _AWAY_SECONDS
        if self._filters:
            self._thread.start()

    def stop(self) -> None:
        """What is not acknowledged stays with the broker."""
        self._stopping.set()
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None
        if self._thread.is_alive():
            self._thread.join(4 * _TICK_SECONDS)  # one that is dialling ends when the dial does

    def take(self, max_messages: int, timeout: float) -> list[Message]:
        """What has arrived, in order. Waits up to `timeout` only if that is nothing."""
        deadline = time.monotonic() + timeout
        while True:
            with self._lock:
                self._pump(max_messages - len(self._inbox))
                all_acknowledged = not self._inbox.taken
                messages = self._inbox.take(max_messages)
                if all_acknowledged and not messages:
                    self._ack()  # unwanted topics, for which the caller has nothing to commit
                self._last_take = time.monotonic()
                connection = self._connection
            wait = min(deadline - self._last_take, _TICK_SECONDS)
            if messages or wait <= 0 or self._stopping.is_set():
                return messages
            if connection and not connection.ended:
                connection.readable(0 if self._inbox else wait)
            else:
                self._stopping.wait(wait)

    @property
    def receipts(self) -> Receipts:
        """Of the last `take`. Stored with its messages, they let the next run skip copies."""
        return self._inbox.receipts

    def ack(self) -> None:
        """Acknowledges everything taken so far from the current connection."""
        with self._lock:
            self._ack()

    def publish(self, topic: str, payload: bytes) -> bool:
        """At QoS 0, and only while connected. False if it was not sent."""
        with self._lock:
            connection = self._connection
            if not connection or not connection.accepted or connection.ended:
                return False
            connection.publish(topic, payload)
            return True

    def set_filters(self, filters: Sequence[str]) -> None:
        """The broker keeps subscriptions between runs. To drop those of the last run, build the
        subscriber with that run's filters, and call this before `start`."""
        cover = disjoint(filters)
        with self._lock:
            self._inbox.select = selector(filters)
            if cover != self._filters:
                self._stale = (self._stale | self._filters) - cover
                self._filters, self._asked = cover, False

    def ignore(self, topics: Collection[str]) -> None:
        """Messages on these topics, such as our own alerts, are acknowledged and not handed on."""
        self._inbox.ignored = frozenset([DROPPED_TOPIC, *topics])

    def status(self) -> BrokerStatus:
        connection, inbox = self._connection, self._inbox
        last = connection if connection and connection.ended else self._previous
        problem, connected, subscribed = last.ended if last else None, False, not self._filters
        recent = time.monotonic() - self._lost_at < _FLAPPING_SECONDS
        flapping = recent and self._losses >= _FLAPPING_LOSSES
        if flapping and last and last.unexplained:
            # Only some brokers say that a twin evicted us; the others just keep hanging up.
            problem = (
                f"the broker at {self._broker.address} keeps closing the connection: if another "
                f"client uses the id {self._client_id}, change mqtt.client_id"
            )
        if connection and connection.accepted and not connection.ended:
            connected, problem = True, connection.complaint or (problem if flapping else None)
            subscribed = connection.subscribed and self._asked and not self._stale
        return BrokerStatus(
            connected,
            subscribed,
            problem,
            flapping,
            reconnects=max(self._connects - 1, 0),
            waiting=len(inbox),
            dropped=inbox.dropped,
            broker_dropped=inbox.broker_dropped,
            gets_qos_0=inbox.gets_qos_0,
            redelivered=inbox.redeliveries.skipped,
            sessions_lost=self._sessions_lost,
            shortened_expiry=self._shortened_expiry,
        )

    def _ack(self) -> None:
        if self._connection and self._inbox.taken:
            self._connection.ack(self._inbox.taken)
        self._inbox.taken = []

    def _pump(self, limit: int, even_if_full: bool = False) -> None:
        connection = self._connection
        if not connection or connection.ended:
            return
        was_accepted, complaint = connection.accepted, connection.complaint
        connection.pump(limit, even_if_full)
        if connection.accepted and not was_accepted:
            self._connects += 1
            self._sessions_lost += self._has_session and not connection.session_present
            self._has_session, self._shortened_expiry = True, connection.shortened_expiry
            log.info("connected to the broker at %s", self._broker.address)
        if connection.complaint and connection.complaint != complaint:
            log.warning("%s", connection.complaint)
        if connection.accepted and not connection.ended and not self._asked:
            self._asked = True
            connection.subscribe(self._filters)  # first, so that a change leaves no gap
            connection.unsubscribe(self._stale, lambda gone: self._stale.difference_update(gone))
            if self._statistics_safe:
                connection.subscribe_statistics()
            connection.pump(0)

    def _keep_connected(self) -> None:
        delay = 0.0
        while not self._stopping.wait(delay):
            connection = Connection(self._broker, self._client_id, self._inbox)
            connection.dial()
            dialled = time.monotonic()
            with self._lock:
                if self._stopping.is_set():
                    return connection.close()
                self._inbox.forget_ids()
                self._connection, self._asked = connection, False
            while not connection.ended:
                self._stand_in(connection)
                self._stopping.wait(_TICK_SECONDS)
            if self._stopping.is_set():
                return
            previous, self._previous = self._previous, connection
            if connection.accepted or not previous or connection.ended != previous.ended:
                log.warning("%s", connection.ended)
            self._count_loss(connection, time.monotonic() - dialled)
            if connection.accepted:
                # Some brokers hang up on a forbidden subscription in place of refusing it.
                self._statistics_safe &= not connection.statistics_pending
            stable = connection.accepted and time.monotonic() - dialled > _STABLE_SECONDS
            delay = 0 if stable else 2 * delay
            delay = min(max(delay, _FIRST_RETRY_SECONDS), _LAST_RETRY_SECONDS)

    def _count_loss(self, connection: Connection, lasted: float) -> None:
        if connection.taken_over:
            self._losses = _FLAPPING_LOSSES
        elif not connection.accepted or lasted > _FLAPPING_SECONDS or connection.ended == _REFETCH:
            self._losses = 0  # a broker that is down or restarts is not flapping
        else:
            self._losses += 1
        self._lost_at = time.monotonic()

    def _stand_in(self, connection: Connection) -> None:
        inbox = self._inbox
        if time.monotonic() - self._last_take < _AWAY_SECONDS and not inbox.needs_resend:
            return
        with self._lock:
            away = time.monotonic() - self._last_take
            if inbox.needs_resend and not inbox and not inbox.taken:
                # Only a new connection makes the broker send unacknowledged messages again.
                connection.close(_REFETCH)
            elif away >= _AWAY_SECONDS:
                # A full inbox holds the broker back through TCP, until a ping needs its answer.
                self._pump(1000, even_if_full=away > self._broker.keepalive / 2)
