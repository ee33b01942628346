"""A subscription that acknowledges only when told to, and reconnects by itself.

`take` reads the socket on the caller's thread. A network thread would fight that thread for the
interpreter at each of paho's three system calls per message. The keeper thread only dials, and
reads in the caller's place when that stays away, so that keep-alives go on.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.config.broker import Broker
from monitor.mqtt.connection import Connection
from monitor.mqtt.filters import disjoint, pattern
from monitor.mqtt.inbox import Inbox
from monitor.records import Message

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.05
_AWAY_SECONDS = 0.5  # without a `take`, until the keeper reads
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.2, 5.0
_FLAPPING_SECONDS = 30.0


@dataclass(frozen=True, slots=True)
class BrokerStatus:
    connected: bool
    subscribed: bool  # to every filter
    problem: str | None
    reconnects: int
    waiting: int  # received and not yet taken
    dropped: int  # QoS 0 messages that met a full inbox, and any whose topic is not UTF-8
    broker_dropped: int | None  # the broker's own count, for all its clients, since its start


class Subscriber:
    """One thread calls `take` and `ack`; any may call the rest. Not restartable after `stop`."""

    def __init__(self, broker: Broker, client_id: str, filters: Sequence[str]) -> None:
        self._broker = broker
        self._client_id = client_id
        self._inbox = Inbox()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_connected, name="mqtt", daemon=True)
        self._connection: Connection | None = None
        self._filters: frozenset[str] = frozenset()
        self._stale: set[str] = set()  # filters that the broker's session may still hold
        self._asked = False  # for the current filters, on the current connection
        self._statistics_safe = True
        self._last_take = 0.0
        self._problem: str | None = None
        self._connects = 0
        self._losses = deque([-math.inf] * 3, maxlen=3)
        self.set_filters(filters)

    def start(self) -> None:
        self._last_take = time.monotonic() - _AWAY_SECONDS
        self._keeper.start()

    def stop(self) -> None:
        """What is not acknowledged stays with the broker."""
        self._stopping.set()
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None
        if self._keeper.is_alive():
            self._keeper.join(4 * _TICK_SECONDS)  # one that is dialling ends when the dial does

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
            self._inbox.wanted = None if cover <= set(filters) else pattern(filters).fullmatch
            if cover != self._filters:
                self._stale = (self._stale | self._filters) - cover
                self._filters, self._asked = cover, False

    def status(self) -> BrokerStatus:
        connection, inbox, problem = self._connection, self._inbox, self._problem
        connected = subscribed = False
        if connection and connection.accepted and not connection.ended:
            connected, problem = True, connection.complaint
            subscribed = connection.subscribed and self._asked and not self._stale
        elif connection:
            problem = connection.ended or problem
        # Only some brokers say that a twin evicted us; the others just keep hanging up.
        flapping = time.monotonic() - self._losses[0] < _FLAPPING_SECONDS
        if flapping and (problem is None or problem.startswith("lost")):
            problem = (
                f"the broker at {self._broker.address} keeps closing the connection: if another "
                f"client uses the id {self._client_id}, change mqtt.client_id"
            )
        reconnects = max(self._connects - 1, 0)
        counts = (reconnects, len(inbox), inbox.dropped, inbox.broker_dropped)
        return BrokerStatus(connected, subscribed, problem, *counts)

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
            log.info("connected to the broker at %s", self._broker.address)
        if connection.complaint and connection.complaint != complaint:
            log.warning("%s", connection.complaint)
        if connection.accepted and not connection.ended and not self._asked:
            self._asked = True
            connection.subscribe(self._filters)  # first, so that a change leaves no gap
            if stale := set(self._stale):
                connection.unsubscribe(stale, lambda: self._stale.difference_update(stale))
            if self._statistics_safe:
                connection.subscribe_statistics()
            connection.pump(0)

    def _keep_connected(self) -> None:
        delay = 0.0
        while not self._stopping.wait(delay):
            connection = Connection(self._broker, self._client_id, self._inbox)
            connection.dial()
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
            if connection.ended != self._problem or connection.accepted:
                log.warning("%s", connection.ended)
            self._problem = connection.ended
            if connection.accepted:
                self._losses.append(time.monotonic())
                # Some brokers hang up on a forbidden subscription in place of refusing it.
                self._statistics_safe &= not connection.statistics_pending
            delay = 0 if connection.accepted else 2 * delay
            delay = min(max(delay, _FIRST_RETRY_SECONDS), _LAST_RETRY_SECONDS)

    def _stand_in(self, connection: Connection) -> None:
        inbox = self._inbox
        if time.monotonic() - self._last_take < _AWAY_SECONDS and not inbox.needs_resend:
            return
        with self._lock:
            away = time.monotonic() - self._last_take
            if inbox.needs_resend and not inbox and not inbox.taken:
                # Only a new connection makes the broker send unacknowledged messages again.
                connection.close("reconnecting for the messages that met a full inbox")
            elif away >= _AWAY_SECONDS:
                # A full inbox holds the broker back through TCP, until a ping needs its answer.
                self._pump(1000, even_if_full=away > self._broker.keepalive / 2)
