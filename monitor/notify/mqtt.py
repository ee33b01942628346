"""Alerts as MQTT messages: one JSON object each, at QoS 1 and not retained."""

import threading
from collections.abc import Sequence

from monitor.config.receivers import Receiver
from monitor.mqtt.publisher import publish
from monitor.notify.notice import Notice, ReportNotice
from monitor.notify.transport import Failure, Request, Transport, encode


def alerts(
    _name: str, receiver: Receiver, notices: Sequence[Notice], _now: float
) -> tuple[Request, int]:
    """The request's address is the topic, and each line of its body a message."""
    lines = [encode(n.alert.to_json() | {"reminder": n.repeat, "url": n.link}) for n in notices]
    return Request(receiver.topics[0], b"\n".join(lines)), len(notices)


def report(_name: str, receiver: Receiver, notice: ReportNotice, _now: float) -> Request:
    return Request(receiver.topics[1], encode({"title": notice.title, "text": notice.text}))


class MqttTransport(Transport):
    def __init__(self, receiver: Receiver, _stopping: threading.Event) -> None:
        self._receiver = receiver

    def send(self, request: Request) -> None:
        receiver, payloads = self._receiver, (request.body or b"").split(b"\n")
        section = "" if receiver.url else "mqtt."
        try:
            publish(receiver.broker, request.url, payloads, receiver.timeout, section)
        except PermissionError as error:
            raise Failure(f"{error}: check that we may publish to the topic", "unclear") from None
        except ConnectionError as error:
            raise Failure(str(error)) from None
