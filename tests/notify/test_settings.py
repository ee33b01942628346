from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from monitor.config.receivers import Receiver, by_name

URL = "https://chat.example/hunter2"
MAIL = {"type": "email", "url": "smtp://host", "from": "w@x.example", "to": "a@x.example"}
FLEET = {"station": None, "kind": "fleet", "members": ("P1", "L7")}


@pytest.mark.parametrize(
    ("limits", "alert", "taken"),
    [
        ({"kinds": "anomaly"}, {}, False),
        ({"severities": ["critical", "error"]}, {}, True),
        ({"groups": "north*"}, {"group": "north-2"}, True),
        ({"groups": "*"}, {}, False),
        ({"stations": "L*"}, {}, True),
        ({"stations": "P*"}, {}, False),
        ({"stations": "L*"}, FLEET, True),
        ({"stations": "X*"}, FLEET, False),
        ({"labels": {"crew": ["a", "b"]}}, {"info": {"crew": "b"}}, True),
        ({"labels": {"crew": "a"}}, {}, False),
        ({"labels": {"crew": "a"}}, FLEET, True),
        ({"labels": {"crew": "a"}}, {**FLEET, "info": {"crew": "b"}}, False),
        ({"stations": "L*", "groups": "north"}, {"station": None, "kind": "monitor"}, True),
        ({"type": "pagerduty", "routing_key": "k"}, {"severity": "warning"}, False),
        ({"type": "pagerduty", "routing_key": "k", "severities": "info"}, {"severity": "info"}, 1),
    ],
)
def test_routing(rig, limits, alert, taken):
    assert Receiver(url=URL, **limits).takes(rig.alert(**alert)) == taken


@pytest.mark.parametrize(
    ("now", "latest"),
    [
        ("2026-03-30T07:00+02:00", "2026-03-30T07:00+02:00"),
        ("2026-03-30T06:59+02:00", "2026-03-23T07:00+01:00"),
        ("2026-03-29T23:00+02:00", "2026-03-23T07:00+01:00"),
    ],
)
def test_the_report_keeps_its_local_time_when_the_clocks_change(now, latest):
    now, latest = (datetime.fromisoformat(text).timestamp() for text in (now, latest))
    schedule = Receiver(url=URL, report="Monday 7:00").report
    assert schedule.latest(now, ZoneInfo("Europe/Berlin")) == latest


def test_names_outlast_reordering_and_new_secrets():
    def slack(secret, **limits):
        return Receiver(type="slack", url=f"{URL}/{secret}", **limits)

    before = by_name([slack(1, groups="a"), slack(2, groups="b"), Receiver(url=URL)])
    after = by_name([Receiver(url=URL + "x"), slack(3, groups="b"), slack(4, groups="a")])
    assert list(before) == list(after)[::-1]
    assert list(by_name([slack(1), slack(2)])) == list(by_name([slack(2), slack(1)]))[::-1]
    assert "hunter2" not in repr(before)
    with pytest.raises(ValueError, match="give each a name"):
        by_name([slack(1), slack(1)])


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"type": "slack"}, "set url"),
        ({"url": "chat.example/hunter2"}, "starting with http"),
        ({"url": "https://host:hunter2/"}, "starting with http"),
        ({"type": "pagerduty"}, "set routing_key"),
        ({"url": URL, "secret": "hunter2"}, "whsec_"),
        ({"url": URL, "type": "slack", "secret": "hunter2"}, "remove secret"),
        ({"url": URL, "headers": {"X-Key": "hunter2\nX-Other: 1"}}, "one line of ASCII"),
        ({"url": URL, "type": "alertmanager", "repeat": "4h"}, "5m or less"),
        ({"url": URL, "type": "alertmanager", "report": "mon 7:00"}, "remove report"),
        ({"url": URL, "report": "weekly"}, "monday 07:00"),
        ({"url": URL, "alerts": False}, "set report"),
        ({"url": URL, "from": "a@x.example"}, "remove from"),
        ({**MAIL, "url": URL}, "starting with smtp"),
        ({**MAIL, "url": "smtp://ann:hunter2@host"}, "set username and password"),
        ({**MAIL, "to": "a@x.example, b@x.example"}, "several as a list"),
        ({**MAIL, "to": []}, "set from and to"),
        ({**MAIL, "username": "ann", "password": "hunter2", "tls": False}, "need TLS"),
        ({"type": "mqtt", "topic": "alerts/#"}, "plain levels"),
        ({"type": "mqtt", "password": "hunter2"}, "set url"),
        ({"type": "mqtt", "url": "mqtt://host", "password": "hunter2"}, "needs a username"),
    ],
)
def test_bad_settings_name_the_fix_and_no_secret(settings, fix):
    with pytest.raises(ValidationError, match=fix) as error:
        Receiver(**settings)
    assert "hunter2" not in str(error.value)
