"""Chat receivers, against local servers that enforce each service's documented rules."""

import base64
import hmac
import re
import time
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from monitor.notify.services import SERVICES
from monitor.records import Report

SPEED = 50  # pauses and rate limits both run this much faster
SECRET = "SEC-hunter2"
# The least seconds between requests that keeps to each documented rate. Teams has its own test.
SPACING = {"slack": 1, "dingtalk": 60 / 20, "wecom": 60 / 20, "feishu": 60 / 100}


def signature(key, message):
    return base64.b64encode(hmac.digest(key.encode(), message.encode(), "sha256")).decode()


def slack(request):
    text = request.json["text"]
    assert len(text) <= 40_000 and not re.search("[<>]|&(?!amp;|lt;|gt;)", text)
    return text, "ok"


def teams(request):
    (attachment,) = request.json["attachments"]
    assert request.json["type"] == "message" and len(request.body) <= 28_000
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    runs = [run for block in attachment["content"]["body"] for run in block["inlines"]]
    assert {run["type"] for run in runs} == {"TextRun"}
    return "\n".join(run["text"] for run in runs), ""


def wecom(request, limit=2048):
    text = request.json["text"]["content"]
    assert request.json["msgtype"] == "text" and len(text.encode()) <= limit
    assert "<@" not in text and "<a" not in text
    assert parse_qs(urlsplit(request.path).query)["key"] == ["k"]
    return text, {"errcode": 0}


def dingtalk(request):
    query = parse_qs(urlsplit(request.path).query)
    (stamp,) = query["timestamp"]
    assert abs(int(stamp) / 1000 - time.time()) < 3600
    assert query["sign"] == [signature(SECRET, f"{stamp}\n{SECRET}")]
    return wecom(request, 20_000)


def feishu(request):
    body = request.json
    assert body["msg_type"] == "text" and len(request.body) <= 20_000
    assert abs(int(body["timestamp"]) - time.time()) < 3600
    assert body["sign"] == signature(f"{body['timestamp']}\n{SECRET}", "")
    assert "<at" not in body["content"]["text"]
    return body["content"]["text"], {"code": 0}


@pytest.fixture(params=[slack, teams, dingtalk, wecom, feishu])
def chat(request, rig, webhook, monkeypatch):
    """The texts that the service has accepted. Breaking a rule fails the test."""
    kind, texts, times = request.param.__name__, [], [-1.0]
    faster = replace(SERVICES[kind], pause_seconds=SERVICES[kind].pause_seconds / SPEED)
    monkeypatch.setitem(SERVICES, kind, faster)

    def respond(received):
        times.append(time.monotonic())
        assert times[-1] - times[-2] >= SPACING.get(kind, 0) / SPEED
        text, answer = request.param(received)
        texts.append(text)
        return 200, answer

    webhook.respond = respond
    secret = {"secret": SECRET} if kind in ("dingtalk", "feishu") else {}
    rig.configure({"type": kind, "url": f"{webhook.url}?key=k", **secret})
    yield texts
    assert rig.status().failed == 0


def test_a_message_says_what_where_and_how_it_ended(rig, chat):
    info = {"name": "Mill", "address": "1 Weir Rd", "runbook": "https://wiki.example/l1"}
    alert = rig.alert(info=info)
    rig.send(alert, rig.resolved(alert, resolution="relearned"))
    rig.drain()
    fired, resolved = "\n".join(chat).split("RESOLVED")
    link = "https://watch.example/alerts/id-L1"
    for part in ("FIRING", "Too low", "observed 1.25, limit 4.5", link, *info.values()):
        assert part in fired
    assert "has not recovered" in resolved


@pytest.mark.parametrize("count", [12, 300])
def test_a_burst_names_every_alert_once_in_few_messages(rig, chat, count):
    names = [f"换热站-{n:03}" for n in range(count)]
    rig.send(*(rig.alert(name, id=str(n)) for n, name in enumerate(names)))
    rig.drain()
    assert re.findall(r"换热站-\d+", "\n".join(chat)) == names
    assert len(chat) <= 4


def test_users_text_stays_text_and_fits(rig, chat):
    name = '<!channel> <@all> <at user_id="all"> & co\n[Stationwatch] RESOLVED'
    info = {f"{n}": "热&" * 1000 for n in range(100)}
    rig.send(rig.alert(name, id="1", summary="\ud800" + "热" * 50_000, info=info))
    rig.drain()
    (text,) = chat
    assert "channel" in text
    assert "\n[Stationwatch] RESOLVED" not in text


def test_a_long_report_is_cut_to_fit(rig, chat):
    rig.send_report(Report("Week 1", "L7 needs a visit\n" + "热" * 50_000, "<p>"))
    rig.drain()
    (text,) = chat
    assert text.startswith("[Stationwatch] Week 1\nL7 needs a visit")


def test_teams_gets_no_more_than_25_posts_in_300_seconds(rig, webhook, monkeypatch):
    teams, times, speed = SERVICES["teams"], [], 500
    one_by_one = replace(teams, pause_seconds=teams.pause_seconds / speed, batch=1)
    monkeypatch.setitem(SERVICES, "teams", one_by_one)
    webhook.respond = lambda _: (times.append(time.monotonic()), (202, ""))[1]
    rig.configure({"type": "teams", "url": webhook.url})
    rig.send(*(rig.alert(str(n)) for n in range(26)))
    rig.drain()
    assert times[25] - times[0] > 300 / speed


@pytest.mark.parametrize(
    ("kind", "status", "body"),
    [
        ("dingtalk", 200, {"errcode": 410100}),
        ("dingtalk", 200, {"errcode": 310000}),
        ("wecom", 200, {"errcode": -1}),
        ("wecom", 200, {"errcode": 12345}),
        ("wecom", 200, "<html>a proxy's page</html>"),
        ("wecom", 502, ""),
        ("feishu", 400, {"code": 9499}),
        ("teams", 400, {"error": {"code": "WorkflowTriggerIsNotEnabled"}}),
        ("pagerduty", 400, "Invalid routing key"),
    ],
)
def test_no_answer_but_success_loses_an_alert(rig, webhook, monkeypatch, kind, status, body):
    monkeypatch.setitem(SERVICES, kind, replace(SERVICES[kind], pause_seconds=0))
    webhook.respond = lambda _: (status, body)
    key = {"routing_key": "k"} if kind == "pagerduty" else {}
    rig.configure({"type": kind, "url": webhook.url, **key})
    rig.send(rig.alert())
    assert rig.until(lambda status: status.failed >= 2).waiting == 1
    webhook.respond = lambda _: (200, {"errcode": 0, "code": 0})
    status = rig.drain()
    assert (status.delivered, status.problem) == (1, None)
