"""Opens and ends a session at the broker, for a client that is not running."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing

from monitor.config.broker import Broker
from monitor.mqtt.connection import ANSWER_SECONDS, Connection
from monitor.mqtt.filters import disjoint
from monitor.mqtt.inbox import Inbox


def open_session(broker: Broker, client_id: str, filters: Sequence[str]) -> None:
    """From now on, and not from before, the broker queues for it. Raises ConnectionError."""
    end_session(broker, client_id)
    with closing(Connection(broker, client_id, Inbox())) as connection:
        connection.dial()
        _wait(connection, lambda: connection.accepted)
        connection.subscribe(disjoint(filters))
        _wait(connection, lambda: connection.subscribed)


def end_session(broker: Broker, client_id: str) -> None:
    with closing(Connection(broker, client_id, Inbox(), persistent=False)) as connection:
        connection.dial()
        _wait(connection, lambda: connection.accepted)


def _wait(connection: Connection, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 2 * ANSWER_SECONDS
    while not done():
        if connection.ended or time.monotonic() > deadline:
            why = connection.ended or connection.complaint or "the broker did not answer"
            raise ConnectionError(why)
        connection.wait_and_pump()
