"""Recognises the messages that a broker sends again because it missed our acknowledgements.

A copy has the DUP flag, has the packet id and content of a message that we hold, and comes before
any new message on its connection. A true repeat of a reading can look the same only if the broker
has reused the packet id. So copies are skipped only while the broker is seen to count its ids up.
"""

from array import array
from collections.abc import Iterable
from typing import NamedTuple

WINDOW = 10_000  # unacknowledged messages that an MQTT 5 broker may send
_IDS = 65_535


class Receipts(NamedTuple):
    """Stands for a run of QoS 1 messages, and is stored in the same commit as they are."""

    total: int = 0  # the number of the last; those over `WINDOW` before it are of no more use
    doubt: int = 1  # how many more ids must count up before copies are skipped
    data: bytes = b""  # 64 bits each: the packet id, and a checksum of the topic and payload


class Redeliveries:
    def __init__(self, stored: Receipts) -> None:
        self.skipped = 0
        self._total, self._doubt = stored.total, stored.doubt
        self._recent = array("Q", stored.data)
        self._expected: set[int] = set()
        self._last_id = 0
        self._acknowledged = False

    def connected(self, session_present: bool, waiting: Iterable[int]) -> None:
        """`waiting` are the receipts of messages that have arrived and are not yet taken."""
        if not session_present:  # its ids start anew, and the broker may be another
            self._recent, self._doubt = array("Q"), 1
            self._total += WINDOW  # so that the next commit deletes the stored receipts
        self._expected = set() if self._doubt else {*self._recent[-WINDOW:], *waiting}
        self._last_id, self._acknowledged = 0, False

    def acknowledged(self) -> None:
        self._acknowledged = True

    def check(self, packet_id: int, checksum: int, dup: int) -> int:
        """The receipt of a new message, or 0 for a copy."""
        receipt = packet_id << 32 | checksum
        if self._expected:
            # RabbitMQ numbers each connection's messages from 1, the resent ones too.
            if dup and receipt in self._expected and (packet_id > 1 or self._last_id):
                self._last_id = packet_id
                self._expected.remove(receipt)
                self.skipped += 1
                return 0
            self._expected = set()
        if self._last_id and (self._last_id - packet_id) % _IDS < 2 * WINDOW:
            self._doubt = _IDS
        elif self._doubt and self._acknowledged:  # only then has the broker an id to reuse
            self._doubt -= 1
        self._last_id = packet_id
        return receipt

    def note_taken(self, receipts: Iterable[int]) -> Receipts:
        new = array("Q", receipts)
        self._recent += new
        self._total += len(new)
        del self._recent[:-WINDOW]
        return Receipts(self._total, self._doubt, new.tobytes())
