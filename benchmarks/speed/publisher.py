"""Publishes at QoS 1 over a bare socket. paho would cost as much as the daemon under test."""

import socket
import struct
import threading
from collections.abc import Iterable
from itertools import cycle

from tests.support.programs import wait_until

_CONNECT = b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00"  # 3.1.1, clean, no keep-alive
_ANSWER_BYTES = 4  # of a CONNACK, and of a PUBACK


class Publisher:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._ids, self._unanswered, self._answered = cycle(range(1, 65536)), _ANSWER_BYTES, 0
        self._socket.sendall(_CONNECT)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, messages: Iterable[tuple[str, bytes]]) -> None:
        packets = []
        for topic, payload in messages:
            body = struct.pack(f"!H{len(topic)}sH", len(topic), topic.encode(), next(self._ids))
            high, low = divmod(len(body) + len(payload), 128)
            packets.append(bytes([0x32, low | 128, high] if high else [0x32, low]) + body + payload)
        self._unanswered += _ANSWER_BYTES * len(packets)
        self._socket.sendall(b"".join(packets))

    def close(self) -> None:
        """Returns once the broker has everything."""
        wait_until(lambda: self._answered >= self._unanswered, 120, "the broker")
        self._socket.sendall(b"\xe0\x00")
        self._reader.join()
        self._socket.close()

    def _read(self) -> None:
        while data := self._socket.recv(65536):
            self._answered += len(data)
