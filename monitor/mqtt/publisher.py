"""Publishes messages at QoS 1, on a connection that lasts only as long as that takes."""

import time
from collections.abc import Sequence

from paho.mqtt.reasoncodes import ReasonCode

from monitor.config.broker import Broker
from monitor.mqtt.inbox import Inbox
from monitor.mqtt.sessions import temporary_connection


def publish(
    broker: Broker, topic: str, payloads: Sequence[bytes], timeout: float, section: str
) -> None:
    """Returns once the broker has confirmed them all.

    Raises PermissionError if it refuses one, or hangs up on it, and else ConnectionError.
    """
    answers: list[ReasonCode] = []
    with temporary_connection(broker, Inbox(), section) as connection:
        if not connection.accepted:
            raise ConnectionError(connection.ended)
        # One at a time, as a broker may allow no more, and so that none passes a refused one.
        for count, payload in enumerate(payloads, 1):
            connection.publish_confirmed(topic, payload, answers.append)
            deadline = time.monotonic() + timeout
            while len(answers) < count:
                if connection.ended:
                    raise PermissionError(connection.ended)
                if time.monotonic() > deadline:
                    raise ConnectionError(f"no answer within {timeout:g} s")
                connection.wait_and_pump()
            if answers[-1].is_failure:
                raise PermissionError(f"the broker refused the message ({answers[-1]})")
