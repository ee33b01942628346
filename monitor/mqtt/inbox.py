"""Messages between their arrival and their acknowledgement."""

import time
from collections.abc import Callable, Sequence
from typing import Any
from zlib import crc32

from paho.mqtt.client import Client, MQTTMessage

from monitor.mqtt.redelivery import Receipts, Redeliveries
from monitor.records import Message

DROPPED_TOPIC = "$SYS/broker/publish/messages/dropped"
MAX_MESSAGES = 50_000
MAX_BYTES = 64 * 2**20

Packet = tuple[bytes, bytes, int, int]  # topic, payload, packet id (0 at QoS 0), header flags
_RETAIN, _DUP = 1, 8


class Inbox:
    """When it is full, QoS 0 messages are dropped and QoS 1 messages are left to the broker."""

    def __init__(self, stored: Receipts | None = None) -> None:
        self.select: Callable[[str], str | None] | None = None  # see `filters.selector`
        self.ignored = frozenset([DROPPED_TOPIC])  # topics that hold no readings
        self.redeliveries = Redeliveries(stored or Receipts())
        self.receipts = Receipts()  # of the messages last taken
        self.received = 0
        self.dropped = 0
        self.broker_dropped: int | None = None
        self.gets_qos_0 = False
        self.full = False
        self.needs_resend = False  # a QoS 1 message was passed over on this connection
        self.taken: list[int] = []  # packet ids to acknowledge
        # In step with each other. None is a message not to hand on; 0 is no id, or no receipt.
        self._messages: list[Message | None] = []
        self._ids: list[int] = []
        self._receipts: list[int] = []
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._ids)

    @property
    def room(self) -> int:
        return 0 if self.full else MAX_MESSAGES - len(self._ids)

    def on_message(self, _client: Client, _data: Any, packet: MQTTMessage) -> None:
        try:
            name = packet.topic.encode()
        except UnicodeDecodeError as error:
            name = bytes(error.object)
        flags = packet.retain * _RETAIN | packet.dup * _DUP
        self.add([(name, bytes(packet.payload), packet.mid, flags)])

    def add(self, packets: Sequence[Packet]) -> None:
        """Runs for every message, so it calls little. The bounds are checked once, at the end."""
        self.received += len(packets)
        now, check, select = time.time(), self.redeliveries.check, self.select
        for name, payload, packet_id, flags in packets:
            message, receipt = None, 0
            if packet_id:
                if self.full or self.needs_resend:
                    self.needs_resend = True  # and for all after it, to keep their order
                    continue
                receipt = check(packet_id, crc32(payload, crc32(name)), flags & _DUP)
            try:
                topic = name.decode()
            except UnicodeDecodeError:
                self.dropped += 1
            else:
                if topic in self.ignored:
                    self._read_statistic(topic, payload)
                elif self.full:
                    self.dropped += 1
                elif (receipt or not packet_id) and (chosen := select(topic) if select else topic):
                    message = Message(chosen, payload, now, flags & _RETAIN == 1)
                    self._bytes += len(chosen) + len(payload)
                    if not packet_id:
                        self.gets_qos_0 = True
            if message or packet_id:
                self._messages.append(message)
                self._ids.append(packet_id)
                self._receipts.append(receipt)
        self.full = len(self._ids) >= MAX_MESSAGES or self._bytes >= MAX_BYTES

    def _read_statistic(self, topic: str, payload: bytes) -> None:
        if topic == DROPPED_TOPIC:
            self.broker_dropped = int(payload[:20]) if payload.isdigit() else None

    def take(self, limit: int) -> list[Message]:
        messages = list(filter(None, self._messages[:limit]))
        self.taken += filter(None, self._ids[:limit])
        self.receipts = self.redeliveries.note_taken(filter(None, self._receipts[:limit]))
        del self._messages[:limit], self._ids[:limit], self._receipts[:limit]
        if self._ids:
            self._bytes -= sum(len(message.topic) + len(message.payload) for message in messages)
        else:
            self._bytes = 0
        self.full = len(self._ids) >= MAX_MESSAGES or self._bytes >= MAX_BYTES
        return messages

    def forget_ids(self) -> None:
        """Packet ids mean nothing on a new connection. The messages stay, as the broker may have
        lost its session."""
        self._ids = [0] * len(self._ids)
        self.taken = []
        self.needs_resend = False

    def connected(self, session_present: bool) -> None:
        if not session_present:
            self._receipts = [0] * len(self._receipts)
        self.redeliveries.connected(session_present, self._receipts)
