"""Webhooks against the reference verifier, a real Alertmanager, and PagerDuty's written rules."""

import json
import time
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from standardwebhooks import Webhook

from monitor.notify import events, transport
from tests.support.programs import free_port, require, start_server, wait_until

INFO = {
    "name": "Mill",
    "address": "1 Weir Rd",
    "runbook": "https://wiki.example/l1",
    "on call": "b",
}


def test_a_webhook_gets_a_signed_version_4_body(rig, webhook):
    secret = "whsec_" + "MDAw" * 8
    rig.configure({"url": webhook.url, "secret": secret})
    alert = rig.alert("北区\r\nX: 1", id="a/1", info={**INFO, "severity": "forged"})
    rig.send(alert, rig.resolved(alert, resolution="relearned"))
    rig.drain()
    fired, resolved = (Webhook(secret).verify(r.body, dict(r.headers)) for r in webhook.requests)
    assert (fired["version"], fired["status"], resolved["status"]) == ("4", "firing", "resolved")
    (entry,), (closing,) = fired["alerts"], resolved["alerts"]
    assert entry["labels"] == fired["commonLabels"]
    assert entry["labels"] == {
        "alertname": "StationwatchLimit",
        "alert_id": "a/1",
        "station": alert.station,
        "kind": "limit",
        "severity": "critical",
        "on_call": "b",
    }
    assert entry["generatorURL"] == "https://watch.example/alerts/a%2F1"
    assert (entry["startsAt"], closing["endsAt"]) == (
        "2023-11-14T22:13:20Z",
        "2023-11-15T00:13:20Z",
    )
    assert "pressure: observed 1.25, limit 4.5" in entry["annotations"]["description"]
    assert entry["annotations"]["runbook_url"] == INFO["runbook"]
    assert "has not recovered" in closing["annotations"]["description"]


@pytest.fixture
def alertmanager(tmp_path, webhook):
    """With its default waits, passing each alert on to `webhook`."""
    program, port = require("prometheus-alertmanager"), free_port()
    config = tmp_path / "alertmanager.yml"
    receiver = {"name": "hook", "webhook_configs": [{"url": webhook.url}]}
    route = {"receiver": "hook", "group_by": ["..."]}
    config.write_text(json.dumps({"route": route, "receivers": [receiver]}))
    command = [
        program,
        f"--config.file={config}",
        f"--storage.path={tmp_path}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    process = start_server(command, port, tmp_path / "alertmanager.log")
    yield f"http://127.0.0.1:{port}"
    process.kill()
    process.wait()


def active_in(alertmanager):
    alerts = httpx.get(f"{alertmanager}/api/v2/alerts", verify=False).json()
    return {alert["labels"]["alert_id"]: alert["endsAt"] for alert in alerts}


@pytest.mark.parametrize("skew", [0.1, 1800, -1800])
def test_alertmanager_fires_and_resolves_whatever_our_clock(rig, alertmanager, monkeypatch, skew):
    clock = SimpleNamespace(time=lambda: time.time() + skew, monotonic=time.monotonic)
    monkeypatch.setattr(events, "time", clock)
    monkeypatch.setattr(transport, "time", clock)
    rig.configure({"type": "alertmanager", "url": alertmanager})
    rig.send(alert := rig.alert(time=(now := clock.time()), started=now))
    rig.drain()
    assert alert.id in active_in(alertmanager)
    rig.send(rig.resolved(alert))
    rig.drain()
    assert active_in(alertmanager) == {}


def test_alertmanager_pages_for_brief_alerts_and_for_a_second_firing(rig, alertmanager, webhook):
    rig.configure({"type": "alertmanager", "url": alertmanager})
    outage = rig.alert(None, kind="monitor", time=(now := time.time()), started=now)
    rig.send(outage, rig.resolved(outage), alert := rig.alert(time=now, started=now))
    webhook.wait_for("firing", kind="limit")  # sooner than `group_wait`
    rig.send(rig.resolved(alert), rig.fired_again(alert))
    webhook.wait_for("firing", 2, kind="limit")
    webhook.wait_for("firing", kind="monitor")
    assert outage.id in active_in(alertmanager)  # for a group that waits for its interval


def test_alertmanager_holds_alerts_of_any_age_until_they_resolve(rig, alertmanager):
    active = partial(active_in, alertmanager)
    ahead = time.time() + 1800
    alerts = [
        rig.alert("old", info={**INFO, "地区": "北", "2nd": "x"}),
        rig.alert("ahead", time=ahead, started=ahead),
        rig.alert(None, kind="fleet", members=("a", "b")),
    ]
    rig.quiet = True
    rig.configure({"type": "alertmanager", "url": alertmanager, "repeat": "100ms"})
    rig.send(*alerts)
    rig.drain()
    first = active()
    assert set(first) == {alert.id for alert in alerts}
    wait_until(lambda: active()["id-old"] > first["id-old"])  # refreshed, although quiet
    rig.send(*(rig.resolved(alert, info={}) for alert in alerts))
    assert rig.drain().failed == 0
    wait_until(lambda: not active(), what=active)


def test_pagerduty_opens_and_closes_one_incident(rig, webhook):
    incidents = {}

    def respond(request):
        event = request.json
        valid = event["routing_key"] == "key" and len(event["dedup_key"]) <= 255
        if event["event_action"] == "resolve":
            del incidents[event["dedup_key"]]
        else:
            payload = incidents[event["dedup_key"]] = event["payload"]
            valid &= 0 < len(payload["summary"]) <= 1024 and bool(payload["source"])
            valid &= payload["severity"] in ("critical", "error", "warning", "info")
        return (202 if valid and len(request.body) <= 512_000 else 400), {}

    webhook.respond = respond
    rig.configure({"type": "pagerduty", "url": webhook.url, "routing_key": "key"})
    members = tuple(f"{n:0200}" for n in range(5000))
    alert = rig.alert(None, kind="fleet", summary="x" * 5000, members=members, info=INFO)
    rig.send(alert, rig.alert("minor", severity="warning"))
    rig.drain()
    assert list(incidents) == [alert.id]
    assert "address: 1 Weir Rd" in incidents[alert.id]["custom_details"]["details"]
    rig.send(rig.resolved(alert))
    assert (rig.drain().failed, incidents) == (0, {})
