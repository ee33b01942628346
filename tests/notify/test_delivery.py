"""The delivery loop and the outbox, seen from a webhook."""

import logging
import time
from dataclasses import replace

import pytest

from monitor.config.receivers import Heartbeat, Receiver
from monitor.notify import refusals, worker
from monitor.notify.dispatcher import send_test
from monitor.notify.transport import parse_retry_after
from monitor.records import Cause, Fault, Finding, Report
from monitor.store import outbox
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer


def story(server):
    return [(alert["labels"]["station"], alert["status"]) for alert in server.alerts()]


def test_an_outage_and_a_restart_lose_nothing_and_keep_the_order(rig, webhook):
    webhook.stop()
    rig.configure({"url": webhook.url})
    a, b = rig.alert("a"), rig.alert("b")
    rig.send(a, rig.resolved(a), b)
    status = rig.until(lambda status: status.failed >= 2)
    assert (status.waiting, status.delivered) == (3, 0)
    assert status.oldest_waiting_seconds > 0
    assert "cannot connect" in status.last_error
    rig.configure({"url": webhook.url})
    webhook.start()
    status = rig.drain()
    assert story(webhook) == [("a", "firing"), ("a", "resolved"), ("b", "firing")]
    assert (status.delivered, status.last_error) == (3, None)


def test_a_hanging_receiver_delays_neither_another_nor_stopping(rig, webhook):
    with WebhookServer() as stuck:
        stuck.hang()
        rig.configure({"name": "stuck", "url": stuck.url, "timeout": "1h"}, {"url": webhook.url})
        rig.send(rig.alert())
        webhook.wait_for("firing")
        wait_until(lambda: stuck.attempts)
        rig.dispatcher.stop()
        assert rig.status("stuck").waiting == 1


def test_a_timeout_is_retried_under_the_same_id(rig, webhook):
    webhook.hang()
    rig.configure({"url": webhook.url, "timeout": "200ms"})
    rig.send(rig.alert("a"))
    assert "no answer" in rig.until(lambda status: status.failed).last_error
    rig.send(rig.alert("b"))
    webhook.start()
    rig.drain()
    assert webhook.attempts[0].headers["webhook-id"] == webhook.requests[0].headers["webhook-id"]


def test_retry_after_is_honoured(rig, webhook):
    times = []

    def respond(_):
        times.append(time.monotonic())
        return (429, "", {"Retry-After": "1"}) if len(times) == 1 else (200, "")

    webhook.respond = respond
    rig.configure({"url": webhook.url})
    rig.send(rig.alert())
    rig.drain()
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Thu, 01 Jan 1970 00:02:00 GMT", 20), ("soon", 0), ("", 0), ("9" * 400, 3600)],
    ids=["seconds", "date", "words", "absent", "huge"],
)
def test_retry_after_forms(header, seconds):
    assert parse_retry_after(header, now=100) == seconds


@pytest.mark.parametrize("code", [400, 500])
def test_a_refused_alert_is_kept_and_blocks_no_other(rig, webhook, monkeypatch, code):
    monkeypatch.setattr(worker, "PATIENCE_SECONDS", 0.05)
    webhook.respond = lambda request: (code if b"Too low" in request.body else 200, "")
    rig.configure({"url": webhook.url})
    a, b, c = (rig.alert(name, summary="fine") for name in "abc")
    rig.send(a, bad := rig.alert("bad"), rig.resolved(bad, summary="fine"), b)
    webhook.wait_for(station="b")
    rig.send(c)
    status = rig.until(lambda status: status.delivered == 3 and status.waiting == 2)
    assert status.refusing and f"HTTP {code}" in status.problem
    webhook.respond = lambda _: (200, "")
    assert rig.drain().problem is None
    assert story(webhook) == [*((n, "firing") for n in ("a", "b", "c", "bad")), ("bad", "resolved")]


def test_an_alert_is_given_up_only_while_others_are_accepted(rig, webhook, monkeypatch):
    monkeypatch.setattr(refusals, "GIVE_UP_SECONDS", 0)
    webhook.respond = lambda _: (400, "")
    rig.configure({"url": webhook.url})
    rig.send(rig.alert("bad"), rig.alert("0"))
    assert rig.until(lambda status: status.failed >= 9).waiting == 2
    webhook.respond = lambda request: (400 if b"id-bad" in request.body else 200, "")
    for count in (1, 2, 3):
        failed = rig.until(lambda status: status.delivered == count).failed  # noqa: B023
        rig.until(lambda status: status.failed > failed or status.refused)  # noqa: B023
        rig.send(rig.alert(str(count)))
    status = rig.drain()
    assert (status.refused, status.delivered, status.problem) == (1, 4, None)
    assert status.last_refused == "FIRING critical limit: bad"


def test_an_alert_about_a_receiver_goes_to_the_others(rig, webhook):
    rig.configure({"name": "a", "url": webhook.url}, {"name": "b", "url": f"{webhook.url}/b"})
    assert rig.dispatcher.route(rig.alert(None, kind="monitor", info={"receiver": "a"})) == ["b"]


def test_a_notification_says_what_was_measured_since_when_and_what_to_check(rig, webhook):
    causes = (Cause("flow", 8.08, 0.32, "roughness", "m³/h"),)
    fault = Fault("hunting", "Likely a hunting valve", "the controller's gain")
    finding = Finding("anomaly", 1.6e9, causes)
    alert = rig.alert(kind="anomaly", causes=causes, finding=finding, faults=(fault,))
    rig.configure({"url": webhook.url, "repeat": "20ms"})
    rig.send(alert)
    rig.firing[alert.id] = replace(alert, causes=(causes[0]._replace(observed=9.5),))
    first = webhook.wait_for()[0]["annotations"]
    assert first["description"].splitlines() == [
        "flow (fluctuation): observed 8.08 m³/h, expected 0.32 m³/h",
        "Since 2020-09-13T12:26:40Z",
        "Likely a hunting valve",
        "Check first: the controller's gain",
    ]
    assert (first["onset"], first["faults"]) == ("2020-09-13T12:26:40Z", "hunting")
    wait_until(lambda: "Now flow (fluctuation): observed 9.5" in str(webhook.alerts()))


def test_a_limit_is_not_called_the_expected_value(rig, webhook):
    rig.configure({"url": webhook.url})
    rig.send(rig.alert(causes=(Cause("pressure", 12.0, 10.0, unit="bar"),)))
    description = webhook.wait_for()[0]["annotations"]["description"]
    assert description.startswith("pressure: observed 12 bar, limit 10 bar\n")


def test_a_second_firing_of_one_id_is_no_copy_of_the_first(rig, webhook):
    rig.configure({"url": webhook.url})
    rig.send(alert := rig.alert(), rig.resolved(alert), rig.fired_again(alert))
    first, second = webhook.wait_for("firing", 2)
    assert first["startsAt"] < second["startsAt"]
    assert len({request.headers["webhook-id"] for request in webhook.requests}) == 3


@pytest.mark.usefixtures("either_database")
def test_a_report_keeps_its_place_among_alerts(rig, webhook):
    rig.configure({"url": webhook.url}, start=False)
    rig.send(rig.alert("a"))
    rig.send_report(report := Report("Week 1", "All is well", "<p>"))
    rig.send(rig.alert("b"))
    rig.dispatcher.start()
    rig.drain()
    assert [r.json.get("report") for r in webhook.requests] == [None, report._asdict(), None]


@pytest.mark.parametrize("code", [302, 403, 410])
def test_alerts_wait_for_a_revoked_url_to_be_replaced(rig, webhook, code, caplog):
    caplog.set_level(logging.DEBUG)
    refusal = (code, "no /hook/hunter2 here", {"Location": "/hook/hunter2/"})
    webhook.respond = lambda request: refusal if "hunter2" in request.path else (200, "")
    rig.configure({"url": f"{webhook.url}/hunter2"})
    rig.send(rig.alert())
    status = rig.until(lambda status: status.failed >= 2)
    assert f"HTTP {code}" in status.last_error
    rig.configure({"url": f"{webhook.url}/new"})
    webhook.wait_for("firing")
    assert "hunter2" not in caplog.text + repr(status)


@pytest.mark.usefixtures("either_database")
def test_a_resolve_goes_where_its_firing_went_under_the_same_labels(rig, webhook):
    with WebhookServer() as newcomer:
        rig.configure({"name": "old", "url": webhook.url})
        alert = rig.alert(info={"district": "north"})
        rig.send(alert)
        rig.drain()
        rig.configure({"name": "old", "url": webhook.url, "kinds": "fleet"}, {"url": newcomer.url})
        rig.send(rig.resolved(alert, severity="info", info={}), rig.alert("next"))
        rig.drain("old")
        rig.drain("webhook")
        assert story(newcomer) == [("next", "firing")]
    fired, resolved = webhook.alerts()
    assert (resolved["status"], resolved["labels"]) == ("resolved", fired["labels"])


@pytest.mark.usefixtures("either_database")
def test_repeats_stop_while_quiet_and_never_follow_the_resolve(rig, webhook):
    rig.quiet = True
    rig.configure({"url": webhook.url, "repeat": "20ms"})
    rig.send(alert := rig.alert())
    rig.drain()
    time.sleep(0.2)
    assert len(webhook.requests) == 1
    rig.quiet = False
    webhook.wait_for("firing", count=4)
    rig.send(rig.resolved(alert))
    rig.drain()
    time.sleep(0.2)
    assert story(webhook)[-1] == ("L1", "resolved")
    ids = [request.headers["webhook-id"] for request in webhook.requests]
    assert len(set(ids)) == len(ids)


def test_delivery_goes_on_once_each_while_the_database_cannot_be_written(rig, webhook):
    rig.configure({"url": webhook.url}, start=False)
    rig.send(alert := rig.alert(), rig.resolved(alert))
    rig.db.execute("BEGIN IMMEDIATE")
    rig.dispatcher.start()
    webhook.wait_for("resolved")
    time.sleep(0.6)
    assert rig.status().waiting == 2
    rig.db.rollback()
    rig.drain()
    assert story(webhook) == [("L1", "firing"), ("L1", "resolved")]


def test_an_unreadable_database_is_reported_and_outlived(rig, webhook, tmp_path):
    rig.configure({"url": webhook.url}, start=False)
    rig.send(rig.alert())
    rig.db.close()
    moved = rig.path.rename(tmp_path / "elsewhere")
    rig.dispatcher.start()
    assert "database is unavailable" in rig.until(lambda status: status.failed).last_error
    moved.rename(rig.path)
    webhook.wait_for("firing")


@pytest.mark.usefixtures("either_database")
def test_a_renamed_receiver_keeps_its_queue(rig, webhook):
    webhook.stop()
    rig.configure({"url": webhook.url})
    rig.send(alert := rig.alert())
    rig.configure({"name": "ops", "url": webhook.url})
    rig.send(rig.resolved(alert))
    assert [(row.name, row.waiting) for row in rig.dispatcher.status()] == [("ops", 2)]
    webhook.start()
    rig.drain()
    assert story(webhook) == [("L1", "firing"), ("L1", "resolved")]


@pytest.mark.usefixtures("either_database")
def test_a_removed_receivers_queue_is_shown_then_dropped_and_counted(rig, webhook, caplog):
    webhook.stop()
    rig.configure({"name": "ops", "url": webhook.url})
    rig.send(rig.alert())
    rig.configure()
    assert (rig.status("ops").type, rig.status("ops").waiting) == ("removed", 1)
    assert rig.status("ops").problem is None
    assert "no longer in the config" in caplog.text
    rig.outbox.register({}, time.time() + outbox.KEEP_SECONDS + 1)
    assert (rig.status("ops").waiting, rig.status("ops").dropped) == (0, 1)
    rig.outbox.register({}, time.time() + 2 * outbox.KEEP_SECONDS + 1)
    assert rig.dispatcher.status() == []


@pytest.mark.usefixtures("either_database")
def test_overflow_drops_whole_alerts_and_counts_them(rig, webhook, monkeypatch):
    for name, value in {"HEAD": 1, "CROWDED": 2, "FULL": 3}.items():
        monkeypatch.setattr(outbox, name, value)
    rig.configure({"url": webhook.url}, start=False)
    head, brief, lasting, last, late = map(rig.alert, ["head", "brief", "lasting", "last", "late"])
    rig.send(head, brief, rig.resolved(brief), lasting, last, late)
    rig.send(rig.resolved(late), rig.resolved(head))
    rig.dispatcher.start()
    assert rig.drain().dropped == 3
    fired = [(name, "firing") for name in ("head", "lasting", "last")]
    assert story(webhook) == [*fired, ("head", "resolved")]


def test_the_heartbeat_beats_only_while_healthy(rig, webhook):
    rig.healthy = False
    headers = {"Authorization": "Bearer key"}
    rig.configure(heartbeat=Heartbeat(url=webhook.url, interval="20ms", headers=headers))
    time.sleep(0.2)
    assert webhook.attempts == []
    rig.healthy = True
    rig.until(lambda status: status.delivered >= 2, "heartbeat")
    assert webhook.requests[0].headers["Authorization"] == "Bearer key"


def test_send_test_fires_resolves_and_reports_each_receiver(webhook, tmp_path):
    with WebhookServer(lambda _: (404, "")) as gone:
        results = send_test(
            [
                Receiver(name="good", url=webhook.url, kinds="fleet"),
                Receiver(name="gone", url=gone.url),
                Receiver(name="trust", url=gone.url, ca_file=tmp_path / "absent"),
            ]
        )
    assert results == [
        ("good", None),
        ("gone", "HTTP 404 Not Found: check the url and credentials"),
        ("trust", "cannot read ca_file: No such file or directory"),
    ]
    assert [status for _, status in story(webhook)] == ["firing", "resolved"]
