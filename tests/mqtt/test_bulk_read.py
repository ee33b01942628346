"""Our own packet reader against paho's."""

import socket
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

from monitor.mqtt.bulk_read import read_publishes


def sized(data):
    """With its length in front, as a variable integer."""
    high, low = divmod(len(data), 128)
    return (bytes([low | 128, high]) if high else bytes([low])) + data


def blob(*sizes):
    return st.sampled_from(sizes).flatmap(lambda size: st.binary(min_size=size, max_size=size))


@st.composite
def packet(draw, v5):
    if draw(st.integers(0, 5)) == 0:
        return b"\xd0\x00"  # the answer to a ping
    qos, topic = draw(st.integers(0, 1)), draw(st.text("a/é", min_size=1, max_size=9)).encode()
    body = len(topic).to_bytes(2) + topic + draw(st.integers(1, 65535)).to_bytes(2) * qos
    if v5:
        data = draw(st.none() | blob(0, 3, 130))
        body += sized(b"" if data is None else b"\x09" + len(data).to_bytes(2) + data)
    flags = draw(st.integers(0, 1)) | qos << 1 | qos * draw(st.sampled_from([0, 8]))
    return bytes([0x30 | flags]) + sized(body + draw(blob(0, 1, 5, 120, 140)))


@contextmanager
def reading(v5, bulk):
    """Yields `feed(bytes)`, which reads as `Connection.pump` does, and the messages so far."""
    client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5 if v5 else MQTTv311)
    client.manual_ack_set(True)
    got = []
    client.on_message = lambda _, __, m: got.append(
        (m.topic.encode(), bytes(m.payload), m.mid, 0x30 | m.dup << 3 | m.qos << 1 | m.retain)
    )

    def feed(data):
        theirs.sendall(data)
        for _ in range(10):  # more than there are packets
            before = len(got)
            assert client.loop_read() == 0
            if bulk and len(got) > before:
                got.extend(read_publishes(ours, 100, v5))

    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        client._sock = ours  # paho takes no socket of ours in any other way
        yield feed, got


@pytest.mark.parametrize("v5", [True, False])
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.data())
def test_packets_split_at_any_byte_are_read_as_paho_reads_them(v5, data):
    packets = data.draw(st.lists(packet(v5), min_size=3, max_size=5))
    stream = b"".join(packets)
    with reading(v5, bulk=False) as (feed, expected):
        feed(stream)
    assert len(expected) == sum(each[0] != 0xD0 for each in packets)
    with reading(v5, bulk=True) as (feed, got):
        for cut in range(len(stream)):
            feed(stream[:cut])
            feed(stream[cut:])
            assert got == expected, cut
            got.clear()


PLAIN = b"\x32\x08\x00\x01t\x00\x07\x0042"  # MQTT 5, QoS 1, packet id 7
OTHERS = {
    "QoS 2": b"\x34" + PLAIN[1:],
    "a topic past the packet's end": b"\x30\x04\x00\x09t\x00" + PLAIN,
    "properties past the packet's end": b"\x30\x04\x00\x01t\x09" + PLAIN,
    "no room for properties": b"\x30\x03\x00\x01t" + PLAIN,
    "an endless length": b"\x30\xff\xff\xff\xff\xff",
}


@pytest.mark.parametrize("rest", OTHERS.values(), ids=OTHERS)
def test_what_is_no_plain_message_is_left_for_paho(rest):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(PLAIN + rest)
        assert read_publishes(ours, 100, v5=True) == [(b"t", b"42", 7, 0x32)]
        assert ours.recv(1000) == rest
