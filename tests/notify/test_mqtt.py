"""The MQTT receiver, against Mosquitto."""

import json

import pytest

from monitor.config.broker import Broker
from monitor.mqtt import Subscriber
from monitor.records import Report
from tests.support.brokers import Mosquitto
from tests.support.programs import wait_until


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_alerts_wait_for_the_broker_and_arrive_in_order(rig, mosquitto, version):
    listener = Subscriber(Broker(url=mosquitto.url), "listener", ["out/#"])
    listener.start()
    wait_until(lambda: listener.status().subscribed)
    listener.stop()
    mosquitto.stop()
    rig.configure({"type": "mqtt", "url": mosquitto.url, "topic": "out/a", "version": version})
    rig.send(alert := rig.alert("line\nbreak"), rig.resolved(alert))
    rig.send_report(Report("Week 1", "All is well", "<p>"))
    assert "cannot reach" in rig.until(lambda status: status.failed).problem
    mosquitto.start()
    assert rig.drain().problem is None
    listener, got = Subscriber(Broker(url=mosquitto.url), "listener", ["out/#"]), []
    listener.start()
    wait_until(lambda: got.extend(listener.take(9, 0.05)) or len(got) >= 3)
    listener.stop()
    fired, resolved, report = (json.loads(message.payload) for message in got)
    assert [message.topic for message in got] == ["out/a", "out/a", "out/a/report"]
    assert (fired["station"], fired["status"]) == (alert.station, "firing")
    assert (resolved["id"], resolved["status"], report["title"]) == (alert.id, "resolved", "Week 1")


def test_a_forbidden_topic_is_no_delivery(rig, tmp_path):
    (acl := tmp_path / "acl").write_text("topic read #\n")
    with Mosquitto(tmp_path, acl_file=acl) as broker:
        rig.configure({"type": "mqtt", "url": broker.url})
        rig.send(rig.alert())
        status = rig.until(lambda status: status.failed)
        assert status.waiting == 1 and "Not authorized" in status.problem
