import socket

import pytest

from monitor.mqtt.inbox import Inbox
from monitor.mqtt.skim import skim

PLAIN = b"\x32\x08\x00\x01t\x00\x07\x0042"  # MQTT 5, QoS 1, packet id 7
LONG = b"\x31\xce\x01\x00\x01u\x02\x01\x01" + b"x" * 200  # retained, QoS 0, with a property
OTHERS = {
    "a ping's answer": b"\xd0\x00" + PLAIN,
    "QoS 2": b"\x34" + PLAIN[1:],
    "a topic past the packet's end": b"\x30\x04\x00\x09t\x00" + PLAIN,
    "properties past the packet's end": b"\x30\x04\x00\x01t\x09" + PLAIN,
    "an endless length": b"\x30\xff\xff\xff\xff\xff",
    **{f"cut at {size}": LONG[:size] for size in (1, 2, 3, 5, len(LONG) - 1)},
}


@pytest.mark.parametrize("rest", OTHERS.values(), ids=OTHERS)
def test_whole_messages_are_taken_and_the_rest_is_left_for_paho(rest):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(PLAIN + LONG + rest)
        skim(ours, inbox := Inbox(), 100, v5=True)
        assert ours.recv(1000) == rest
    messages = [(m.topic, m.payload, m.retain) for m in inbox.take(100)]
    assert messages == [("t", b"42", False), ("u", b"x" * 200, True)] and inbox.taken == [7]
