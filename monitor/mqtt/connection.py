"""One connection to the broker, from dialling to its end, and why it ended.

Nothing here runs by itself or is thread-safe: the subscriber calls `pump` under its lock.
"""

import select
import socket
import ssl
import struct
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311, WebsocketConnectionError
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from monitor.config.broker import Broker
from monitor.mqtt.inbox import DROPPED_TOPIC, Inbox
from monitor.mqtt.skim import skim

WINDOW = 10_000  # unacknowledged messages that an MQTT 5 broker may send
ANSWER_SECONDS = 5.0  # for the broker to accept a connection

_CLOSE_SECONDS = 2.0
_WRITE_BYTES = 1024  # brokers differ in the WebSocket frames they take
_PUBACK = struct.Struct("!BBH")
_UNSPECIFIED, _WRONG_VERSION, _BAD_LOGIN, _NOT_AUTHORIZED = 0x80, 0x84, 0x86, 0x87
_TAKEN_OVER = 0x8E
_TRY_3 = "if it speaks only MQTT 3.1.1, set mqtt.version: 3.1.1"


class Connection:
    def __init__(self, broker: Broker, client_id: str, inbox: Inbox) -> None:
        self.accepted = False  # stays true after the end
        self.ended: str | None = None  # why
        self.subscribed = False
        self.complaint: str | None = None  # about the subscriptions
        self.statistics_pending = False
        self._broker = broker
        self._inbox = inbox
        self._tls = broker.tls
        self._acks = bytearray()
        self._writing = b""  # acks that the socket has taken only in part
        self._client_id = client_id
        self._where = f"the broker at {broker.address}"
        self._v5 = broker.version == "5"
        self._answer_by = self._shown_at = 0.0
        self._requests: dict[int | None, Callable[[list[ReasonCode]], None]] = {}
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._v5 else False,
            protocol=MQTTv5 if self._v5 else MQTTv311,
            transport="websockets" if broker.websocket_path else "tcp",
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect
        client.on_subscribe = client.on_unsubscribe = self._on_answer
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
            properties.SessionExpiryInterval = int(broker.session_expiry)
            properties.ReceiveMaximum = WINDOW
            session = {"clean_start": False, "properties": properties}
        try:
            if broker.tls:
                client.tls_set_context(broker.tls_context())
            client.connect(broker.host, broker.port, int(broker.keepalive), **session)
        except ssl.SSLCertVerificationError as error:
            self.end(
                f"the certificate of {self._where} is not trusted ({error.verify_message}): "
                "check mqtt.ca_file and the host in mqtt.url"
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
                    skim(sock, inbox, goal - inbox.received, self._v5)
            self._write()
            client.loop_misc()
        except Exception as error:  # paho raises assorted errors on a malformed packet
            self.end(f"{self._where} sent something unreadable: {error!r}")
        if not self.accepted and time.monotonic() > self._answer_by:
            self.end(f"{self._where} did not answer: {self._hints()}")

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
            except OSError as error:
                self.end(f"lost the connection to {self._where}: {error.strerror}")

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)
        self._write()

    def subscribe(self, filters: Collection[str]) -> None:
        topics, self.subscribed = sorted(filters), False

        def answered(codes: list[ReasonCode]) -> None:
            granted = list(zip(topics, codes, strict=True))
            refused = [f"{topic} ({code})" for topic, code in granted if code.is_failure]
            weak = [topic for topic, code in granted if code.value == 0]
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

        if not topics:
            return answered([])
        # A resumed session has had its retained messages; more would crowd the broker's queue.
        once = SubscribeOptions(qos=1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        request: list[Any] = [(topic, once if self._v5 else 1) for topic in topics]
        self._requests[self._client.subscribe(request)[1]] = answered

    def subscribe_statistics(self) -> None:
        self.statistics_pending = True
        packet_id = self._client.subscribe(DROPPED_TOPIC)[1]
        self._requests[packet_id] = lambda _: setattr(self, "statistics_pending", False)

    def unsubscribe(self, filters: Collection[str], done: Callable[[], None]) -> None:
        self._requests[self._client.unsubscribe(sorted(filters))[1]] = lambda _: done()

    def close(self, why: str = "stopped") -> None:
        """Leaves once the broker has read our acks: a reset socket would make it resend."""
        if self.accepted and not self.ended:
            self._inbox.needs_resend = True  # what arrives from now on stays with the broker
            self._write()
            self.unsubscribe([DROPPED_TOPIC], self._requests.clear)  # its answer follows the acks
            deadline = time.monotonic() + _CLOSE_SECONDS
            while self._requests and not self.ended and time.monotonic() < deadline:
                self.pump(1000, even_if_full=True)
                self.readable(0.01 if self._requests else 0)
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
        hints = ["check the scheme and port in mqtt.url"]
        if self._tls and not self._broker.cert_file:
            hints.append("if it wants a client certificate, set mqtt.cert_file")
        elif self._tls:
            hints.append("check that it trusts mqtt.cert_file")
        return "; ".join([*hints, _TRY_3] if self._v5 else hints)

    def _on_connect(self, _client: Client, _data: Any, _flags: Any, code: Any, _props: Any) -> None:
        if not code.is_failure:
            self.accepted = True
        elif code.value in (_BAD_LOGIN, _NOT_AUTHORIZED):
            self.end(f"{self._where} refused the login: check mqtt.username and mqtt.password")
        else:
            hint = f": {_TRY_3}" if self._v5 and code.value == _WRONG_VERSION else ""
            self.end(f"{self._where} refused the connection ({code}){hint}")

    def _on_disconnect(self, _client: Client, _data: Any, _flags: Any, code: Any, _: Any) -> None:
        if not self.accepted:
            self.end(f"{self._where} hung up without accepting us: {self._hints()}")
        elif code.value == _TAKEN_OVER:
            self.end(f"another client took over the id {self._client_id}: change mqtt.client_id")
        else:
            reason = "" if code.value in (0, _UNSPECIFIED) else f" ({code})"
            self.end(f"lost the connection to {self._where}{reason}")

    def _on_answer(self, _client: Client, _data: Any, packet_id: int, codes: Any, _: Any) -> None:
        if answered := self._requests.pop(packet_id, None):
            answered(codes)
