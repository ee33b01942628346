"""What the daemon says of itself, and what it adds to the engine's alerts."""

import json
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from benchmarks.durability.losses import STOCK, number_told, reporting
from monitor.backend import reports
from monitor.config.root import Config
from monitor.daemon import overflow
from monitor.daemon.health import why_idle
from monitor.daemon.service import Daemon
from monitor.daemon.workers import Pool
from monitor.mqtt import Subscriber
from monitor.notify import refusals, worker
from monitor.records import Action, Report
from monitor.store.database import SqliteFile
from monitor.store.sql import get_meta
from tests.support.brokers import Mosquitto, ScriptedBroker
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer

LIMIT = {"x": {"max": 10}}


@pytest.fixture
def run(tmp_path, webhook, monkeypatch):
    """Runs the daemon's loop on a thread, in place of the one before."""
    monkeypatch.setattr("monitor.daemon.health._RECEIVERS_SECONDS", 0)
    monkeypatch.setattr(worker, "FIRST_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(worker, "LAST_RETRY_SECONDS", 0.05)

    def start(broker, notify=({"url": webhook.url},), **settings):
        stack.close()
        data = {"mqtt": {"url": broker.url}, "state_dir": tmp_path / "state", "notify": notify}
        config, made = Config.model_validate(data | settings), []
        signals = SimpleNamespace(stop=False, reload=False)

        def serve():
            with (store := SqliteFile(config.state_dir)).writing() as db:
                made.append(Daemon(config, store, db, Pool(), signals))  # which fits nothing
                made[0].run()

        (thread := threading.Thread(target=serve)).start()
        stack.callback(thread.join)
        stack.callback(setattr, signals, "stop", True)
        wait_until(lambda: made and made[0].subscriber.status().subscribed)
        made[0].call(lambda _: None)  # answered after a turn
        return made[0]

    with ExitStack() as stack:
        start.stop = stack.close
        yield start


def summaries(server, status="firing"):
    return [alert["annotations"]["summary"] for alert in server.alerts(status, kind="monitor")]


def test_a_lost_session_is_reported(run, tmp_path, webhook):
    with Mosquitto(tmp_path / "broker", persistence="false") as broker:
        daemon = run(broker)
        broker.publish("plant/a/x", "1")
        wait_until(lambda: daemon.counts["messages"])
        assert not daemon.recorder.view.firing()
        run.stop()
        broker.restart()
        run(broker)
        wait_until(lambda: summaries(webhook))
    assert "had lost our session" in summaries(webhook)[0]


def test_a_twin_with_our_client_id_pages_at_once(run, mosquitto, webhook):
    daemon = run(mosquitto, mqtt={"url": mosquitto.url, "client_id": "same"})
    twin = Subscriber(daemon.config.mqtt, "same", ["plant/#"])
    twin.start()
    try:
        assert "change mqtt.client_id" in wait_until(lambda: summaries(webhook))[0]
    finally:
        twin.stop()


def report_drops(broker, daemon, count):
    broker.send("$SYS/broker/publish/messages/dropped", str(count).encode(), 60_000 + count)
    wait_until(lambda: get_meta_of(daemon, "broker_dropped")[0] == count)


def get_meta_of(daemon, key):
    return daemon.call(lambda recorder: get_meta(recorder.db, key)) or [None]


@pytest.mark.parametrize(("counts", "told"), [([7], [500]), ([0, 7], [])], ids=["ours", "others'"])
def test_drops_are_ours_only_if_the_count_stands_still_while_we_keep_up(
    run, webhook, monkeypatch, counts, told
):
    monkeypatch.setattr(overflow, "SETTLE_SECONDS", 60)
    with ScriptedBroker() as broker:
        daemon = run(broker)
        for count in counts:
            report_drops(broker, daemon, count)
        daemon = run(broker)
        for n in range(1, 21):
            broker.send("plant/a/x", b"1", n)
        broker.send("$SYS/broker/publish/messages/dropped", b"507", 21)
        wait_until(lambda: daemon.subscriber.status().broker_dropped == 507)
        monkeypatch.setattr(overflow, "SETTLE_SECONDS", 0)
        wait_until(lambda: get_meta_of(daemon, "broker_dropped")[0] == 507)
        assert len(daemon.recorder.view.firing()) == len(told)
        alerts = webhook.wait_for(count=len(told))
    assert [number_told(alert) for alert in alerts] == told
    assert all("max_queued_messages" in summary for summary in summaries(webhook))


def test_without_a_count_the_hole_in_the_readings_pages(run, tmp_path, webhook, monkeypatch):
    monkeypatch.setattr(overflow, "SETTLE_SECONDS", 0.5)
    settings = STOCK | {"max_queued_messages": 120, "sys_interval": 0}
    with Mosquitto(tmp_path / "broker", **settings) as broker:
        daemon = run(broker)
        with reporting(broker, 30, 0.1, topics=("x", "y")) as sent:
            wait_until(lambda: len(sent) >= 600)
            run.stop()
            wait_until(lambda: len(sent) >= daemon.counts["messages"] + 900)
            run(broker)
            (alert,) = webhook.wait_for(kind="monitor")
    assert number_told(alert) > 300 and "max_mqueue_len" in summaries(webhook)[0]


def test_a_shortened_expiry_is_reported_until_it_is_accepted(run, webhook):
    with ScriptedBroker() as broker:
        broker.greeting = b"\x20\x08\x01\x00\x05\x11" + (3600).to_bytes(4)
        run(broker)
        assert "session for only 1h" in wait_until(lambda: summaries(webhook))[0]
        run(broker, mqtt={"url": broker.url, "session_expiry": "3600s"})
        wait_until(lambda: summaries(webhook, "resolved"))


def test_a_lasting_problem_is_reported_although_we_are_subscribed(run, webhook, monkeypatch):
    monkeypatch.setattr("monitor.daemon.delivery_watch.OUTAGE_SECONDS", 0)
    with ScriptedBroker(lambda _: 0) as broker:
        run(broker)
        assert "granted only QoS 0" in wait_until(lambda: summaries(webhook))[0]


def test_a_refusal_and_an_alert_given_up_are_told_to_the_others(
    run, mosquitto, webhook, monkeypatch
):
    monkeypatch.setattr("monitor.daemon.delivery_watch.OUTAGE_SECONDS", 0.1)
    with WebhookServer(lambda request: (400 if b"bad:" in request.body else 200, "")) as picky:
        notify = [{"url": webhook.url}, {"name": "picky", "url": picky.url}]
        daemon = run(mosquitto, notify, channels=LIMIT)
        mosquitto.publish("plant/bad/x", "11")
        assert "picky is failing" in wait_until(lambda: summaries(webhook))[0]
        monkeypatch.setattr(refusals, "GIVE_UP_SECONDS", 0)
        for count in (1, 2, 3):
            mosquitto.publish(f"plant/{count}/x", "11")
            picky.wait_for(count=count)
            tried = len(picky.attempts)
            wait_until(lambda: len(picky.attempts) > tried or len(summaries(webhook)) > 1)  # noqa: B023
        wait_until(lambda: len(summaries(webhook)) == 2 and summaries(webhook, "resolved"))
        assert "1 given up" in summaries(webhook)[1] and "limit: bad/x" in summaries(webhook)[1]
        assert summaries(webhook)[1] in [alert.summary for alert in daemon.recorder.view.firing()]
        assert not picky.alerts(kind="monitor")


def test_reminders_tell_the_present_value_until_someone_takes_the_alert(run, mosquitto, webhook):
    def act(type):
        action = Action(type=type, time=time.time(), by="ann", alert=alert["fingerprint"])
        daemon.call(lambda recorder: recorder.act(action))

    def reminders(station):
        return [a["annotations"]["description"] for a in webhook.alerts(station=station)[1:]]

    daemon = run(mosquitto, [{"url": webhook.url, "repeat": "50ms"}], channels=LIMIT)
    mosquitto.publish_all([("plant/a/x", "11"), ("plant/b/x", "11")])
    alert = webhook.wait_for(station="a")[0]
    act("false_alarm")
    mosquitto.publish("plant/a/x", "15")
    wait_until(lambda: "Now x: observed 15" in str(reminders("a")))
    act("acknowledge")
    webhook.wait_for(station="b", count=len(reminders("b")) + 3)  # any on its way has come
    before = len(reminders("a"))
    webhook.wait_for(station="b", count=len(reminders("b")) + 4)
    assert len(reminders("a")) == before


def test_a_stored_message_that_comes_again_counts_once(run, mosquitto, monkeypatch):
    daemon = run(mosquitto)
    mosquitto.publish("plant/a/x", "5")
    wait_until(lambda: daemon.counts["messages"] == 1)
    monkeypatch.setattr(daemon.subscriber, "ack", lambda: None)  # as in a crash after the commit
    mosquitto.publish_all([("plant/a/x", "5")] * 7)
    wait_until(lambda: daemon.counts["messages"] == 8)
    run.stop()
    mosquitto.publish_all([("plant/a/x", "5"), ("plant/b/x", "1")])
    daemon = run(mosquitto)
    wait_until(lambda: daemon.counts["messages"] >= 2 and daemon.recorder.view.station("b"))
    assert (daemon.counts["messages"], daemon.subscriber.status().redelivered) == (2, 7)


def test_alerts_go_to_our_own_broker_and_are_not_read_back(run, mosquitto):
    notify = [{"type": "mqtt", "topic": "plant/alerts"}]
    daemon = run(mosquitto, notify, channels=LIMIT)
    listener = Subscriber(daemon.config.mqtt, "listener", ["plant/alerts"])
    listener.start()
    try:
        wait_until(lambda: listener.status().subscribed)
        mosquitto.publish("plant/a/x", "11")
        assert json.loads(listener.take(1, 20)[0].payload)["station"] == "a"
    finally:
        listener.stop()
    mosquitto.publish("plant/b/x", "1")
    wait_until(lambda: daemon.counts["messages"] >= 2 and daemon.recorder.view.station("b"))
    assert daemon.counts["messages"] == 2


def test_each_week_has_one_report_also_across_a_restart(run, mosquitto, webhook):
    notify = [{"url": webhook.url, "report": "mon 07:00", "alerts": False}]
    monday, day = 1_767_596_400.0, 86400  # 07:00 UTC
    for now in (monday - 1, monday, monday + day, monday + 9 * day):
        daemon = run(mosquitto, notify)
        reports.queue_due_reports(daemon, lambda _: Report(f"{now - monday:g}", "", "<p>"), now)  # noqa: B023
    wait_until(lambda: len(webhook.requests) >= 2)
    assert [r.json["report"]["title"] for r in webhook.requests] == ["0", str(9 * day)]


def test_the_log_does_not_blame_a_warm_up_that_is_over():
    assert why_idle(None, "plant/+") == "no reading has come on plant/+"
    assert why_idle(0.999, "plant/+") == "warm-up is at 99%"
    assert "next steps on plant/+" in why_idle(1.0, "plant/+")
