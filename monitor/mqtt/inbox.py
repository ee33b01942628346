"""Messages between their arrival and their acknowledgement."""

import time
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage

from monitor.records import Message

DROPPED_TOPIC = "$SYS/broker/publish/messages/dropped"
MAX_MESSAGES = 50_000
MAX_BYTES = 64 * 2**20


class Inbox:
    """When it is full, QoS 0 messages are dropped and QoS 1 messages are left to the broker."""

    def __init__(self) -> None:
        self.wanted: Callable[[str], object] | None = None  # by topic; None wants all
        self.received = 0
        self.dropped = 0
        self.broker_dropped: int | None = None
        self.full = False
        self.needs_resend = False  # a QoS 1 message was passed over on this connection
        self.taken: list[int] = []  # packet ids to acknowledge
        # In step with each other. None is a message not to hand on; id 0 needs no ack.
        self._messages: list[Message | None] = []
        self._ids: list[int] = []
        self._bytes = 0

    def __len__(self) -> int:
        return len(self._ids)

    def on_message(self, _client: Client, _data: Any, packet: MQTTMessage) -> None:
        try:
            name = packet.topic.encode()
        except UnicodeDecodeError as error:
            name = bytes(error.object)
        self.add(name, bytes(packet.payload), packet.mid, packet.retain)

    def add(self, name: bytes, payload: bytes, packet_id: int, retain: bool) -> None:
        """At QoS 0 the id is 0."""
        self.received += 1
        if packet_id and (self.full or self.needs_resend):
            self.needs_resend = True  # and for all after it, to keep their order
            return
        message = None
        try:
            topic = name.decode()
        except UnicodeDecodeError:
            self.dropped += 1
        else:
            if topic == DROPPED_TOPIC:
                self.broker_dropped = int(payload[:20]) if payload.isdigit() else None
            elif self.full:
                self.dropped += 1
            elif self.wanted is None or self.wanted(topic):
                message = Message(topic, payload, time.time(), retain)
                self._bytes += len(topic) + len(payload)
        if message or packet_id:
            self._messages.append(message)
            self._ids.append(packet_id)
            self.full = len(self._ids) >= MAX_MESSAGES or self._bytes >= MAX_BYTES

    def take(self, limit: int) -> list[Message]:
        messages = [message for message in self._messages[:limit] if message]
        self.taken += filter(None, self._ids[:limit])
        del self._messages[:limit], self._ids[:limit]
        if self._ids:
            self._bytes -= sum(len(message.topic) + len(message.payload) for message in messages)
        else:
            self._bytes = 0
        self.full = len(self._ids) >= MAX_MESSAGES or self._bytes >= MAX_BYTES
        return messages

    def forget_ids(self) -> None:
        """Packet ids mean nothing on a new connection. The messages stay: the broker may have
        lost its session, and a repeat is better than a loss."""
        self._ids = [0] * len(self._ids)
        self.taken = []
        self.needs_resend = False
