"""What reaches the caller, and what the broker keeps."""

import threading
import time

import pytest

from monitor.mqtt import inbox
from monitor.mqtt.redelivery import Receipts
from simulators.embedded_broker import embedded_broker
from tests.support.brokers import Mosquitto, ScriptedBroker, publish
from tests.support.programs import is_listening, wait_until

both_versions = pytest.mark.parametrize("version", ["5", "3.1.1"])


def texts(start, end):
    return [str(n) for n in range(start, end)]


def numbered(start, end):
    return [("plant/a", text) for text in texts(start, end)]


@both_versions
def test_only_acknowledged_messages_leave_the_broker(mosquitto, subscribe, version):
    first = subscribe(mosquitto.url, version=version).ready()
    mosquitto.publish_all(numbered(0, 2000))
    assert first.payloads(900) == texts(0, 900)
    assert first.payloads(50, ack=False) == texts(900, 950)
    first.stop()
    assert subscribe(mosquitto.url, version=version).payloads(1100) == texts(900, 2000)


@both_versions
def test_what_was_stored_but_not_acknowledged_counts_once(mosquitto, subscribe, version):
    first = subscribe(mosquitto.url, version=version).ready()
    mosquitto.publish("plant/a", "same")
    first.payloads(1)
    mosquitto.publish_all([("plant/a", "same")] * 15 + [("plant/a", "last")])
    first.payloads(10, ack=False)
    first.stop()
    second = subscribe(mosquitto.url, version=version, stored=first.stored)
    assert second.payloads(6) == ["same"] * 5 + ["last"]
    assert (second.status().redelivered, second.status().sessions_lost) == (10, 0)
    second.stop()
    mosquitto.publish("plant/a", "next")
    assert subscribe(mosquitto.url, version=version).payloads(1) == ["next"]


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ([1, 2, 3], [(3, "5", True), (4, "5", True)], 1),
        ([65534, 65535, 1], [(65535, "5", True), (1, "5", True), (2, "5", True)], 1),
        ([1, 2, 3], [(1, "5", True), (2, "5", True)], 2),
        ([1, 2, 3], [(3, "5", False)], 1),
        ([1, 2, 3], [(3, "6", True)], 1),
        ([1, 2, 3], [(4, "5", True), (2, "5", True)], 2),
        ([2, 2, 3], [(2, "5", True)], 1),
        ([2], [(2, "5", True)], 1),
    ],
    ids=["a copy", "wrap", "renumbered", "no DUP", "other", "after news", "reused", "unknown"],
)
def test_a_true_repeat_is_never_taken_for_a_copy(subscribe, before, after, kept):
    with ScriptedBroker() as broker:
        first = subscribe(broker.url).ready()
        for packet_id in before:
            broker.send("plant/a", b"5", packet_id)
            first.payloads(1)
        first.stop()
        second = subscribe(broker.url, stored=first.stored).ready()
        for packet_id, text, dup in after:
            broker.send("plant/a", text.encode(), packet_id, dup)
        broker.send("plant/a", b"end", 9)
        assert second.payloads(kept + 1)[-1] == "end"
        wait_until(lambda: broker.acks[len(before) :] == [*(each[0] for each in after), 9])


def test_a_session_lost_between_runs_is_counted(mosquitto, subscribe):
    assert subscribe(mosquitto.url, stored=Receipts()).ready().status().sessions_lost == 1


def test_ignored_topics_are_not_handed_on(mosquitto, subscribe):
    reader = subscribe(mosquitto.url).ready()
    reader.ignore(["plant/alerts"])
    mosquitto.publish_all([("plant/alerts", "ours"), ("plant/a", "theirs")])
    assert reader.payloads(1) == ["theirs"]


def test_a_message_carries_its_topic_arrival_and_retain_flag(mosquitto, subscribe):
    mosquitto.publish("plant/å", b"\xff", retain=True)
    before = time.time()
    (message,) = subscribe(mosquitto.url).take(10, 20)
    assert (message.topic, message.payload, message.retain) == ("plant/å", b"\xff", True)
    assert before <= message.arrival <= time.time()


def test_the_default_window_of_twenty_does_not_stall(tmp_path, subscribe):
    with Mosquitto(tmp_path, max_inflight_messages=None) as broker:
        reader = subscribe(broker.url, version="3.1.1").ready()
        broker.publish_all(numbered(0, 500))
        assert reader.payloads(500) == texts(0, 500)


def test_the_shipped_queue_outlasts_a_broker_restart(mosquitto, subscribe):
    subscribe(mosquitto.url).ready().stop()
    mosquitto.publish_all(numbered(0, 3000))  # three times the default queue
    mosquitto.publish_all(numbered(3000, 3010), qos=0)
    mosquitto.restart()
    assert sorted(subscribe(mosquitto.url).payloads(3010), key=int) == texts(0, 3010)


def test_acks_of_an_earlier_connection_are_discarded(tmp_path, subscribe):
    # A broker that forgets its sessions gives the same packet ids to other messages.
    with Mosquitto(tmp_path, persistence="false") as broker:
        reader = subscribe(broker.url).ready()
        broker.publish_all(numbered(0, 5))
        reader.payloads(5, ack=False)
        broker.restart()
        wait_until(lambda: reader.status().reconnects == 1 and reader.status().subscribed)
        broker.publish_all(numbered(5, 10))
        wait_until(lambda: reader.status().waiting == 5)
        reader.ack()
        assert reader.status().sessions_lost == 1
        reader.stop()
        assert subscribe(broker.url).payloads(5) == texts(5, 10)


@both_versions
def test_overlapping_filters_give_one_copy_and_nothing_more(tmp_path, subscribe, version):
    with Mosquitto(tmp_path, max_inflight_messages=5) as broker:
        reader = subscribe(broker.url, ["p/+/x", "p/a/+"], version=version).ready()
        neither = [("p/b/y", "unwanted")] * 20  # enough to fill the window, if left unacknowledged
        broker.publish_all([("p/a/x", "both"), *neither, ("p/b/x", "one"), ("p/a/y", "other")])
        assert reader.payloads(3) == ["both", "one", "other"]


def test_changed_filters_unsubscribe_also_across_runs(mosquitto, subscribe):
    everywhere = [(f"{level}/x", level) for level in "abc"]
    reader = subscribe(mosquitto.url, ["a/#"]).ready()
    reader.set_filters(["b/#"])
    reader.ready()
    mosquitto.publish_all(everywhere)
    assert reader.payloads(1) == ["b"]
    reader.stop()
    reader = subscribe(mosquitto.url, ["b/#"], then=["c/#"]).ready()
    mosquitto.publish_all(everywhere)
    assert reader.payloads(1) == ["c"]


def test_publish(mosquitto, subscribe):
    reader = subscribe(mosquitto.url).ready()
    assert reader.publish("plant/command", b"rebirth")
    assert reader.payloads(1) == ["rebirth"]
    reader.stop()
    assert not reader.publish("plant/command", b"rebirth")


def test_a_stalled_caller_keeps_its_connection_and_every_qos_1_message(
    mosquitto, subscribe, monkeypatch
):
    monkeypatch.setattr(inbox, "MAX_MESSAGES", 100)
    reader = subscribe(mosquitto.url, keepalive="2s").ready()
    mosquitto.publish_all(numbered(0, 300))
    mosquitto.publish_all([("plant/a", "light")] * 40, qos=0)
    wait_until(lambda: reader.status().dropped == 40, what=reader.status)
    time.sleep(4)  # the broker gives up on a silent client after 3 s
    status = reader.status()
    assert (status.connected, status.reconnects, status.waiting) == (True, 0, 100)
    assert reader.payloads(300) == texts(0, 300)


def test_the_inbox_is_bounded_in_bytes(mosquitto, subscribe, monkeypatch):
    monkeypatch.setattr(inbox, "MAX_BYTES", 250_000)
    reader = subscribe(mosquitto.url).ready()
    mosquitto.publish_all([("plant/a", "x" * 100_000)] * 10)
    wait_until(lambda: reader.status().waiting == 3, what=reader.status)
    assert len(reader.take(100, 0)) == 3
    assert len(reader.payloads(7)) == 7


def test_the_brokers_own_drops_are_reported(tmp_path, subscribe):
    with Mosquitto(tmp_path, max_queued_messages=10, sys_interval=1) as broker:
        subscribe(broker.url).ready().stop()
        broker.publish_all(numbered(0, 25))
        reader = subscribe(broker.url)
        assert reader.payloads(10) == texts(0, 10)
        wait_until(lambda: (reader.status().broker_dropped or 0) >= 15, what=reader.status)
        assert reader.take(10, 0) == []


def test_the_embedded_broker_delivers_quietly_and_leaves_nothing(subscribe, caplog):
    threads = set(threading.enumerate())
    with embedded_broker() as port:
        reader = subscribe(f"mqtt://127.0.0.1:{port}", version="3.1.1").ready()
        publish(port, numbered(0, 300))
        assert reader.payloads(300) == texts(0, 300)
        assert reader.status().problem is None
    reader.stop()
    assert not is_listening(port)
    wait_until(lambda: set(threading.enumerate()) <= threads, what=threading.enumerate)
    assert all(record.name.startswith("monitor") for record in caplog.records)
