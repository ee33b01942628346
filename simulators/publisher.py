"""Sends samples to a broker as a station would, at a chosen pace."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import inf
from queue import Empty, SimpleQueue
from typing import Any

import orjson
from paho.mqtt.client import Client, MQTTv5, MQTTv311, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion

from monitor.config.broker import Broker
from monitor.records import Sample, UserError, format_time

_WINDOW = 20  # unacknowledged messages; Mosquitto's default allows no more
_CONNECT_SECONDS, _ACK_SECONDS = 5.0, 30.0
_NOT_IN_A_LEVEL = str.maketrans("/+#", "___")


def paced(
    samples: Iterable[Sample],
    speed: float,
    burst_until: float = -inf,
    clock: Callable[[], float] = time.time,
    sleep: Callable[[float], object] = time.sleep,
) -> Iterator[Sample]:
    """At once up to `burst_until`, then at `speed` times real time, never ahead of the clock."""
    began = None
    for sample in samples:
        if sample.time > burst_until:
            began = began or (clock(), sample.time)
            due = max(began[0] + (sample.time - began[1]) / speed, sample.time)
            if (wait := due - clock()) > 0:
                sleep(wait)
        yield sample


def messages(sample: Sample, pattern: str) -> Iterator[tuple[str, bytes]]:
    """The payload repeats the names, since a topic cannot hold every character."""
    head = {"time": format_time(sample.time), "station": sample.station}
    topic = pattern.replace("{station}", sample.station.translate(_NOT_IN_A_LEVEL))
    readings = dict(zip(sample.channels, sample.values, strict=True))
    if "{channel}" not in pattern:
        yield topic, orjson.dumps(head | {"values": readings})
        return
    for name, value in readings.items():
        payload = orjson.dumps(head | {"channel": name, "value": value})
        yield topic.replace("{channel}", name.translate(_NOT_IN_A_LEVEL)), payload


@contextmanager
def publisher(broker: Broker) -> Iterator[Callable[[str, bytes], None]]:
    """Yields a function that publishes at QoS 1. On leaving, the broker has every message."""
    where = f"the broker at {broker.address}"
    room, answers = threading.Semaphore(_WINDOW), SimpleQueue[Any]()
    refusals: list[str] = []

    def on_publish(_client: Client, _data: Any, _id: int, code: Any, _properties: Any) -> None:
        if code.is_failure:
            refusals.append(str(code))
        room.release()

    def make_room() -> None:
        if not room.acquire(timeout=_ACK_SECONDS):
            raise UserError(f"{where} has acknowledged nothing for {_ACK_SECONDS:g}s")
        if refusals:
            raise UserError(f"{where} refused a message ({refusals[0]}): check its access rules")

    def publish(topic: str, payload: bytes) -> None:
        make_room()
        client.publish(topic, payload, qos=1)

    client = _client(broker)
    client.on_publish = on_publish
    client.on_connect = lambda _client, _data, _flags, code, _properties: answers.put(code)
    try:
        if broker.tls:
            client.tls_set_context(broker.tls_context())
        client.connect(broker.host, broker.port, int(broker.keepalive))
    except (OSError, ValueError, WebsocketConnectionError) as error:
        why = getattr(error, "strerror", None) or error
        raise UserError(f"cannot reach {where}: {why}. Check the URL, and that it runs.") from None
    client.loop_start()
    try:
        try:
            code = answers.get(timeout=_CONNECT_SECONDS)
        except Empty:
            raise UserError(
                f"{where} did not answer: check the scheme, the port and mqtt.version"
            ) from None
        if code.is_failure:
            raise UserError(f"{where} refused us ({code}): give the login under `mqtt` in --config")
        yield publish
        for _ in range(_WINDOW):
            make_room()
    finally:
        client.disconnect()
        client.loop_stop()


def _client(broker: Broker) -> Client:
    client = Client(
        CallbackAPIVersion.VERSION2,
        protocol=MQTTv5 if broker.version == "5" else MQTTv311,
        transport="websockets" if broker.websocket_path else "tcp",
    )
    client.reconnect_delay_set(1, 5)
    if broker.username:
        password = broker.password.get_secret_value() if broker.password else None
        client.username_pw_set(broker.username, password)
    if broker.websocket_path:
        client.ws_set_options(broker.websocket_path)
    return client
