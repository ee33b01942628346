"""One connection to the broker, from dialling to its end, and why it ended.

Nothing here runs by itself or is thread-safe: its owner calls `pump`.
"""

import select
import socket
import ssl
import struct
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from monitor.config.broker import Broker
from monitor.mqtt.bulk_read import read_publishes
from monitor.mqtt.inbox import DROPPED_TOPIC, Inbox
from monitor.mqtt.redelivery import WINDOW

ANSWER_SECONDS = 5.0  # for the broker to accept a connection

_CLOSE_SECONDS = 2.0
_WRITE_BYTES = 1024  # brokers differ in the WebSocket frames they take
_FILTERS_PER_PACKET = 8  # the most that AWS IoT takes
_PUBACK = struct.Struct("!BBH")
_UNSPECIFIED, _WRONG_VERSION, _BAD_LOGIN, _NOT_AUTHORIZED = 0x80, 0x84, 0x86, 0x87
_TAKEN_OVER = 0x8E


class Connection:
    """`section` is what stands before the keys that an error tells the user to check."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        inbox: Inbox,
        persistent: bool = True,
        section: str = "mqtt.",
    ) -> None:
        self.accepted = False  # stays true after the end
        self.session_present = False
        self.shortened_expiry: int | None = None  # seconds, if the broker grants less than asked
        self.ended: str | None = None  # why
        self.unexplained = False  # it ended, and the broker gave no reason
        self.taken_over = False  # the broker said that another client has our id
        self.subscribed = False
        self.complaint: str | None = None  # about the subscriptions
        self.statistics_pending = False
        self._broker = broker
        self._inbox = inbox
        self._tls = broker.tls
        self._acks = bytearray()
        self._writing = b""  # acks that the socket has taken only in part
        self._client_id = client_id
        self._persistent = persistent
        self._section = section
        self._try_3 = f"if it speaks only MQTT 3.1.1, set {section}version: 3.1.1"
        self._where = f"the broker at {broker.address}"
        self._v5 = broker.version == "5"
        self._answer_by = self._shown_at = 0.0
        self._requests: dict[int | None, Callable[[Any], None]] = {}  # by packet id
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._v5 else not persistent,
            protocol=MQTTv5 if self._v5 else MQTTv311,
            transport="websockets" if broker.websocket_path else "tcp",
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = client.on_unsubscribe = client.on_publish = self._on_answer
        client.on_message = inbox.on_message
        # With this hook set, paho writes only when told to, so never inside a run of our acks.
        client.on_socket_register_write = lambda *_: None

    def dial(self) -> None:
        """Blocks until the socket is open, or `ended` says why it is not."""
        broker, client = self._broker, self._client
        client.connect_timeout = ANSWER_SECONDS
        if broker.username:
            password = broker.password.get_secret_value() if broker.password else None
            client.username_pw_set(broker.username, password)
        if broker.websocket_path:
            client.ws_set_options(broker.websocket_path)
        session: dict[str, Any] = {}
        if self._v5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = int(broker.session_expiry) * self._persistent
            properties.ReceiveMaximum = WINDOW
            session = {"clean_start": not self._persistent, "properties": properties}
        try:
            if broker.tls:
                client.tls_set_context(broker.tls_context())
            client.connect(broker.host, broker.port, int(broker.keepalive), **session)
        except ssl.SSLCertVerificationError as error:
            self.end(
                f"the certificate of {self._where} is not trusted ({error.verify_message}): "
                f"check {self._section}ca_file and the host in {self._section}url"
            )
        except (ssl.SSLError, WebsocketConnectionError, ConnectionResetError) as error:
            self.end(f"the handshake with {self._where} failed ({error}): {self._hints()}")
        except (OSError, ValueError) as error:
            self.end(f"cannot reach {self._where}: {getattr(error, 'strerror', None) or error}")
        self._answer_by = time.monotonic() + ANSWER_SECONDS

    def pump(self, limit: int, even_if_full: bool = False) -> None:
        """Reads up to `limit` packets that have arrived, writes, and keeps the line alive."""
        inbox, client = self._inbox, self._client
        goal = inbox.received + limit
        try:
            for _ in range(limit):
                if self.ended or inbox.received >= goal or (inbox.full and not even_if_full):
                    break
                before = inbox.received
                client.loop_read()  # one packet, which also shows paho that the line is alive
                if inbox.received == before:
                    if not self.readable(0):
                        break
                elif type(sock := client.socket()) is socket.socket:  # not TLS or a WebSocket
                    room = min(goal - inbox.received, inbox.room)
                    inbox.add(read_publishes(sock, room, self._v5))
            self._write()
            client.loop_misc()
        except Exception as error:  # paho raises assorted errors on a malformed packet
            self.end(f"{self._where} sent something unreadable: {error!r}")
        if not self.accepted and time.monotonic() > self._answer_by:
            self.end(f"{self._where} did not answer: {self._hints()}")

    def wait_and_pump(self) -> None:
        """For an owner that has nothing else to do."""
        self._write()
        self.readable(0.05)
        self.pump(100)

    def readable(self, timeout: float) -> bool:
        """The one method that is safe without the lock."""
        sock: Any = self._client.socket()
        if sock is None:
            return False
        try:
            # `select` cannot see bytes that TLS has already decrypted.
            return bool((self._tls and sock.pending()) or select.select([sock], [], [], timeout)[0])
        except (OSError, ValueError):  # closed meanwhile
            return False

    def ack(self, packet_ids: list[int]) -> None:
        self._inbox.redeliveries.acknowledged()
        if not self._acks and time.monotonic() > self._shown_at + 1:
            # paho must see some traffic, or it pings and times out behind a long backlog.
            self._client.ack(packet_ids[0], 1)
            packet_ids, self._shown_at = packet_ids[1:], time.monotonic()
        # paho's `ack` makes a system call and a TCP segment of each PUBACK. These share one.
        self._acks += b"".join([_PUBACK.pack(0x40, 2, packet_id) for packet_id in packet_ids])
        self._write()

    def _write(self) -> None:
        while not self.ended and (sock := self._client.socket()):
            if not self._writing:
                self._client.loop_write()
                if self.ended or self._client.want_write() or not self._acks:
                    return
                self._writing = bytes(self._acks[:_WRITE_BYTES])
                del self._acks[:_WRITE_BYTES]
            try:
                self._writing = self._writing[sock.send(self._writing) :]
            except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                return
            except OSError:  # reading will find the end, after any reason that the broker gave
                self._writing, self._acks = b"", bytearray()

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)
        self._write()

    def publish_confirmed(
        self, topic: str, payload: bytes, answered: Callable[[ReasonCode], None]
    ) -> None:
        self._requests[self._client.publish(topic, payload, qos=1).mid] = answered

    def subscribe(self, filters: Collection[str], qos: int = 1) -> None:
        granted: dict[str, ReasonCode] = {}

        def answered(topics: list[str], codes: list[ReasonCode]) -> None:
            granted.update(zip(topics, codes, strict=True))
            if len(granted) == len(filters):
                self._judge_grants(granted, qos)

        self.subscribed = not filters
        # A resumed session has had its retained messages; more would crowd the broker's queue.
        once = SubscribeOptions(qos, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        for topics in _batches(filters):
            request: list[Any] = [(topic, once if self._v5 else qos) for topic in topics]
            self._requests[self._client.subscribe(request)[1]] = partial(answered, topics)

    def _judge_grants(self, granted: dict[str, ReasonCode], qos: int) -> None:
        refused = [f"{topic} ({code})" for topic, code in granted.items() if code.is_failure]
        weak = [topic for topic, code in granted.items() if code.value < qos]
        self.subscribed, self.complaint = not refused, None
        if refused:
            self.complaint = (
                f"{self._where} refused the subscription to {', '.join(refused[:5])}: "
                "check its access rules for this user"
            )
        elif weak:
            self.complaint = (
                f"{self._where} granted only QoS 0 for {', '.join(weak[:5])}, so readings "
                "sent during an outage are lost: allow QoS 1 there"
            )

    def subscribe_statistics(self) -> None:
        self.statistics_pending = True
        packet_id = self._client.subscribe(DROPPED_TOPIC)[1]
        self._requests[packet_id] = lambda _: setattr(self, "statistics_pending", False)

    def unsubscribe(self, filters: Collection[str], done: Callable[[list[str]], None]) -> None:
        """`done` is called for each batch of the filters that the broker has dropped."""
        for topics in _batches(filters):
            packet_id = self._client.unsubscribe(topics)[1]
            self._requests[packet_id] = partial(lambda topics, _: done(topics), topics)

    def close(self, why: str = "stopped") -> None:
        """Leaves once the broker has read our acks: a reset socket would make it resend."""
        if self.accepted and not self.ended and self._persistent:
            self._inbox.needs_resend = True  # what arrives from now on stays with the broker
            self._write()
            # The answer to this follows the acks.
            self.unsubscribe([DROPPED_TOPIC], lambda _: self._requests.clear())
            deadline = time.monotonic() + _CLOSE_SECONDS
            while self._requests and not self.ended and time.monotonic() < deadline:
                self.pump(1000, even_if_full=True)
                self.readable(0.01 if self._requests else 0)
        if self.accepted and not self.ended:
            self._client.on_disconnect = None
            self._client.disconnect()
            self._write()
        self.end(why)

    def end(self, why: str) -> None:
        self.ended = self.ended or why
        if sock := self._client.socket():
            with suppress(OSError):
                sock.close()

    def _hints(self) -> str:
        hints = [f"check the scheme and port in {self._section}url"]
        if self._tls and not self._broker.cert_file:
            hints.append(f"if it wants a client certificate, set {self._section}cert_file")
        elif self._tls:
            hints.append(f"check that it trusts {self._section}cert_file")
        return "; ".join([*hints, self._try_3] if self._v5 else hints)

    def _on_connect(self, _client: Client, _data: Any, flags: Any, code: Any, props: Any) -> None:
        section = self._section
        if not code.is_failure:
            self.accepted, self.session_present = True, flags.session_present
            self._inbox.connected(flags.session_present)
            granted = getattr(props, "SessionExpiryInterval", None)
            if granted is not None and granted < int(self._broker.session_expiry):
                self.shortened_expiry = granted
        elif code.value in (_BAD_LOGIN, _NOT_AUTHORIZED):
            keys = f"{section}username and {section}password"
            self.end(f"{self._where} refused the login: check {keys}")
        else:
            hint = f": {self._try_3}" if self._v5 and code.value == _WRONG_VERSION else ""
            self.end(f"{self._where} refused the connection ({_reason(code, props)}){hint}")

    def _on_disconnect(self, _client: Client, _: Any, flags: Any, code: Any, props: Any) -> None:
        if code.value == _TAKEN_OVER:
            self.taken_over = True
            self.end(f"another client took over the id {self._client_id}: change mqtt.client_id")
        elif flags.is_disconnect_packet_from_server:
            self.end(f"{self._where} closed the connection ({_reason(code, props)})")
        elif not self.accepted:
            self.end(f"{self._where} hung up without accepting us: {self._hints()}")
        elif not self.ended:
            self.unexplained = code.value in (0, _UNSPECIFIED)  # else it is our own time-out
            self.end(
                f"lost the connection to {self._where}" + f" ({code})" * (not self.unexplained)
            )

    def _on_answer(self, _client: Client, _data: Any, packet_id: int, codes: Any, _: Any) -> None:
        if answered := self._requests.pop(packet_id, None):
            answered(codes)


def _batches(filters: Collection[str]) -> list[list[str]]:
    topics, size = sorted(filters), _FILTERS_PER_PACKET
    return [topics[start : start + size] for start in range(0, len(topics), size)]


def _reason(code: ReasonCode, properties: Properties | None) -> str:
    words = getattr(properties, "ReasonString", "")[:200]
    return f"{code}: {words!r}" if words else str(code)
