"""Brief connections: to open or end an absent client's session, or under an id of their own."""

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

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


@contextmanager
def temporary_connection(
    broker: Broker, inbox: Inbox, section: str = "mqtt."
) -> Iterator[Connection]:
    """Under a new id, with no lasting session. It has been `accepted`, or has `ended`."""
    client_id = f"stationwatch-{uuid.uuid4().hex[:10]}"
    with closing(Connection(broker, client_id, inbox, False, section)) as connection:
        connection.dial()
        while not (connection.accepted or connection.ended):
            connection.wait_and_pump()
        yield connection


def _wait(connection: Connection, done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 2 * ANSWER_SECONDS
    while not done():
        if connection.ended or time.monotonic() > deadline:
            why = connection.ended or connection.complaint or "the broker did not answer"
            raise ConnectionError(why)
        connection.wait_and_pump()
