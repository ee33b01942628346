"""Logins, TLS and WebSockets, and what the user is told when they fail."""

import subprocess
from itertools import pairwise

import pytest
from pydantic import ValidationError

from monitor.config.broker import Broker
from monitor.mqtt import connection
from tests.support.brokers import Mosquitto, ScriptedBroker
from tests.support.programs import free_port, make_certificates, require, wait_until


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


def second_listener(folder, scheme, certificates, *lines):
    port = free_port()
    lines = [f"listener {port} 127.0.0.1", *lines]
    if scheme.startswith("ws"):
        lines += ["protocol websockets", "socket_domain ipv4"]
    if scheme in ("mqtts", "wss"):
        lines += [f"certfile {certificates}/server.pem", f"keyfile {certificates}/server.key"]
        lines += [f"cafile {certificates}/client.pem"]
    return Mosquitto(folder, "\n".join(lines) + "\n"), f"{scheme}://127.0.0.1:{port}"


@pytest.mark.parametrize("scheme", ["mqtts", "ws", "wss"])
def test_each_transport_carries_messages_and_acks(tmp_path, certificates, subscribe, scheme):
    broker, url = second_listener(tmp_path, scheme, certificates)
    trust = {} if scheme == "ws" else {"ca_file": certificates / "server.pem"}
    with broker:
        reader = subscribe(url, **trust).ready()
        broker.publish_all([("plant/a", str(n)) for n in range(601)])
        assert reader.payloads(600) == [str(n) for n in range(600)]
        reader.stop()
        assert subscribe(url, **trust).payloads(1) == ["600"]


def test_certificates_are_verified_both_ways(tmp_path, certificates, subscribe):
    broker, url = second_listener(tmp_path, "mqtts", certificates, "require_certificate true")
    trust = {"ca_file": certificates / "server.pem"}
    own = {"cert_file": certificates / "client.pem", "key_file": certificates / "client.key"}
    with broker:
        assert not subscribe(url, **own).problem("is not trusted").connected
        assert not subscribe(url, **trust).problem("set mqtt.cert_file").connected
        assert not subscribe(url, ca_file=tmp_path / "absent").problem("set ca_file").connected
        wrong_host = url.replace("127.0.0.1", "localhost")
        assert not subscribe(wrong_host, **trust, **own).problem("mismatch").connected
        subscribe(url, verify=False, **own).ready().stop()
        assert subscribe(url, **trust, **own).ready().status().problem is None


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_login(tmp_path, subscribe, version, caplog):
    passwords = tmp_path / "passwords"
    subprocess.run([require("mosquitto_passwd"), "-c", "-b", passwords, "ann", "right"], check=True)
    with Mosquitto(tmp_path, allow_anonymous="false", password_file=passwords) as broker:
        refused = subscribe(broker.url, version=version, username="ann", password="hunter2")
        assert not refused.problem("refused the login").connected
        subscribe(broker.url, version=version, username="ann", password="right").ready()
    assert "hunter2" not in caplog.text


def test_a_broker_that_starts_late_is_reported_then_found(tmp_path, subscribe):
    broker = Mosquitto(tmp_path)
    reader = subscribe(broker.url)
    assert not reader.problem(f"cannot reach the broker at 127.0.0.1:{broker.port}").connected
    with broker:
        assert reader.ready().status().problem is None


def test_a_twin_with_the_same_id_is_reported(mosquitto, subscribe):
    reader = subscribe(mosquitto.url).ready()
    subscribe(mosquitto.url)
    assert "watcher" in reader.problem("change mqtt.client_id").problem


def test_an_older_broker_gives_the_version_hint(embedded_port, subscribe, monkeypatch):
    monkeypatch.setattr(connection, "ANSWER_SECONDS", 0.3)
    reader = subscribe(f"mqtt://127.0.0.1:{embedded_port}")
    assert not reader.problem("set mqtt.version: 3.1.1").connected


@pytest.mark.parametrize(
    ("code", "words", "subscribed"),
    [(0x80, "refused the subscription to plant/#", False), (0, "only QoS 0 for plant/#", True)],
)
def test_a_poor_subscription_is_reported(subscribe, code, words, subscribed):
    with ScriptedBroker(lambda _: code) as broker:
        status = subscribe(broker.url).problem(words)
        assert (status.connected, status.subscribed) == (True, subscribed)


@pytest.mark.parametrize(("code", "reconnects"), [(0x80, 0), (None, 1)])
def test_forbidden_statistics_are_no_problem(subscribe, code, reconnects):
    with ScriptedBroker(lambda topic: code if topic.startswith("$SYS") else 1) as broker:
        reader = subscribe(broker.url)
        wait_until(lambda: reader.status().reconnects == reconnects and reader.status().subscribed)
        reader.take(1, 0.3)
        status = reader.status()
        assert (status.subscribed, status.problem, status.reconnects) == (True, None, reconnects)


def test_many_filters_go_in_packets_of_eight(subscribe):
    old, new = ([f"{root}/{n}" for n in range(20)] for root in ("old", "new"))
    with ScriptedBroker() as broker:  # which hangs up on a ninth, as AWS IoT does
        assert subscribe(broker.url, old, then=new).ready().status().reconnects == 0
        assert broker.filters >= set(new)


def test_a_refusal_in_any_packet_is_reported(subscribe):
    with ScriptedBroker(lambda topic: 0x87 if topic == "a/0" else 1) as broker:
        reader = subscribe(broker.url, [f"a/{n}" for n in range(20)])
        assert not reader.problem("refused the subscription to a/0").subscribed


def test_the_brokers_reason_for_leaving_is_kept_and_we_back_off(subscribe):
    with ScriptedBroker() as broker:
        broker.greeting += b"\xe0\x0b\x97\x09\x1f\x00\x06unpaid"
        reader = subscribe(broker.url)
        wait_until(lambda: len(broker.connects) >= 4)
        assert "(Quota exceeded: 'unpaid')" in reader.status().problem
    gaps = [later - earlier for earlier, later in pairwise(broker.connects)]
    assert gaps[2] >= 0.8


def test_a_shortened_expiry_is_reported(subscribe):
    with ScriptedBroker() as broker:
        broker.greeting = b"\x20\x08\x00\x00\x05\x11" + (3600).to_bytes(4)
        accepting = subscribe(broker.url, session_expiry="1h")
        assert accepting.ready().status().shortened_expiry is None
        accepting.stop()
        assert subscribe(broker.url).ready().status().shortened_expiry == 3600


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"url": "broker:1883"}, "write mqtt://HOST:PORT"),
        ({"url": "mqtt://host:port"}, "write mqtt://HOST:PORT"),
        ({"url": "mqtt://ann:hunter2@host"}, "set username and password"),
        ({"url": "mqtt://host/plant"}, "topics go under inputs"),
        ({"password": "hunter2"}, "needs a username"),
        ({"ca_file": "ca.pem"}, "mqtts://"),
        ({"version": "4"}, "5 or 3.1.1"),
    ],
)
def test_bad_settings_name_the_fix(settings, fix):
    with pytest.raises(ValidationError, match=fix) as error:
        Broker(**settings)
    assert "hunter2" not in str(error.value)


def test_a_repr_holds_no_secret():
    broker = Broker(url="wss://host/mqtt?token=hunter2", username="ann", password="hunter2")
    assert "hunter2" not in repr(broker) + str(broker)
    assert (broker.port, broker.websocket_path) == (443, "/mqtt?token=hunter2")
