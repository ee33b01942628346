"""Requests for receivers that are programs: webhooks, Alertmanager and PagerDuty.

Each function takes the waiting notices, and returns a request and how many of them it carries.
"""

import base64
import hmac
import re
import threading
import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import httpx

from monitor.config.receivers import Receiver
from monitor.notify.notice import Notice, ReportNotice, one_line, request_id
from monitor.notify.transport import Answer, HttpTransport, Request, WrongTime, check_status, encode
from monitor.records import Alert, format_time

_ANNOTATED = {"name": "station_name", "address": "address", "runbook": "runbook_url"}
_LEASE_SECONDS = 15 * 60  # outlasts our restart, which Alertmanager would else call a recovery
# Alertmanager tells no one of an alert that ends inside `group_wait` or `group_interval`.
_GROUP_WAIT_SECONDS, _GROUP_INTERVAL_SECONDS = 35, 360  # a little over their defaults
_CLOCK_SECONDS = 2  # the error that we allow in our idea of Alertmanager's clock


def webhook(
    name: str, receiver: Receiver, notices: Sequence[Notice], now: float
) -> tuple[Request, int]:
    notices = _same_status(notices)
    alerts = []
    for notice in notices:
        alert = notice.alert
        ends = format_time(alert.time) if alert.status == "resolved" else "0001-01-01T00:00:00Z"
        entry = _entry(notice, alert.info.get("fired_again") or format_time(alert.started), ends)
        alerts.append({"status": alert.status, **entry, "fingerprint": alert.id})
    body = encode(
        {
            "version": "4",
            "groupKey": "{}:{}",
            "truncatedAlerts": 0,
            "status": notices[0].alert.status,
            "receiver": name,
            "groupLabels": {},
            "commonLabels": _common([entry["labels"] for entry in alerts]),
            "commonAnnotations": _common([entry["annotations"] for entry in alerts]),
            "externalURL": notices[0].external_url or "",
            "alerts": alerts,
        }
    )
    return _signed(receiver, body, request_id(notices), now), len(notices)


def webhook_report(name: str, receiver: Receiver, notice: ReportNotice, now: float) -> Request:
    """With no alerts, so that a receiver which knows no reports does nothing."""
    body = {"version": "4", "receiver": name, "alerts": [], "report": notice.report._asdict()}
    return _signed(receiver, encode(body), request_id([notice]), now)


def _signed(receiver: Receiver, body: bytes, id: str, now: float) -> Request:
    headers = {"webhook-id": f"msg_{id}", "webhook-timestamp": str(int(now))}
    if receiver.secret:
        signed = ".".join([*headers.values(), ""]).encode() + body
        headers["webhook-signature"] = f"v1,{sign(receiver.signing_key, signed)}"
    return Request(receiver.address, body, headers)


def alertmanager(
    _name: str, receiver: Receiver, notices: Sequence[Notice], now: float
) -> tuple[Request, int]:
    """`now` is by Alertmanager's clock, while an alert's times may be long past or ahead."""
    entries: dict[str, object] = {}
    for notice in notices:
        alert = notice.alert
        if alert.id in entries:  # nothing orders an alert's changes within one body
            break
        # One that has fired for `group_wait` already is passed on at once.
        starts = min(alert.started, now - _GROUP_WAIT_SECONDS)
        entries[alert.id] = _entry(notice, format_time(starts), format_time(_ends(alert, now)))
    url = httpx.URL(receiver.address)
    path = url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
    return Request(str(url.copy_with(path=path)), encode([*entries.values()])), len(entries)


def _ends(alert: Alert, now: float) -> float:
    """Alerts that tell of something already over must outlast `group_interval`."""
    if alert.status == "firing":
        return now + (_GROUP_INTERVAL_SECONDS if alert.kind == "monitor" else _LEASE_SECONDS)
    if alert.resolution == "past" or (alert.finding and alert.finding.rule == "past_limit"):
        return now + _GROUP_INTERVAL_SECONDS
    ended = now - 2 * _CLOCK_SECONDS
    return max(ended, alert.started + _GROUP_INTERVAL_SECONDS) if alert.kind == "monitor" else ended


class AlertmanagerTransport(HttpTransport):
    """Keeps Alertmanager's time: by a clock ahead of it nothing would resolve, and by one far
    behind nothing would fire."""

    def __init__(self, receiver: Receiver, stopping: threading.Event) -> None:
        super().__init__(receiver, stopping, self._check_clock)
        self._offset = self._sent = 0.0

    def send(self, request: Request) -> None:
        self._sent = self.now()
        super().send(request)

    def now(self) -> float:
        return time.time() + self._offset

    def _check_clock(self, answer: Answer) -> None:
        check_status(answer)
        earliest, latest = self._sent - _CLOCK_SECONDS, self.now() + _CLOCK_SECONDS
        if answer.date is not None and not earliest <= answer.date <= latest:
            self._offset = answer.date - time.time()
            raise WrongTime(f"its clock differs from ours by {self._offset:.0f} s")


def pagerduty(
    _name: str, receiver: Receiver, notices: Sequence[Notice], _now: float
) -> tuple[Request, int]:
    notice, alert = notices[0], notices[0].alert
    assert receiver.routing_key
    event: dict[str, Any] = {
        "routing_key": receiver.routing_key.get_secret_value(),
        "event_action": "trigger" if alert.status == "firing" else "resolve",
        "dedup_key": alert.id,
    }
    if alert.status == "firing":
        payload = {
            "summary": one_line(f"{notice.subject}: {notice.summary}", 1024),
            "source": one_line(alert.station or alert.group or "stationwatch"),
            "severity": alert.severity,
            "timestamp": format_time(alert.started),
            "component": alert.channel,
            "group": alert.group,
            "class": alert.kind,
            "custom_details": {"alert": notice.title, "details": notice.details()},
        }
        links = {"Stationwatch": notice.link, "Runbook": alert.info.get("runbook", "")[:2000]}
        event["payload"] = {key: value for key, value in payload.items() if value}
        event["links"] = [
            {"text": text, "href": href}
            for text, href in links.items()
            if href.startswith(("http://", "https://"))
        ]
    return Request(receiver.address, encode(event)), 1


def sign(key: bytes, message: bytes) -> str:
    return base64.b64encode(hmac.digest(key, message, "sha256")).decode()


def _same_status(notices: Sequence[Notice]) -> Sequence[Notice]:
    """A body never holds both an alert's firing and its resolve: nothing orders them there."""
    return list(takewhile(lambda notice: notice.alert.status == notices[0].alert.status, notices))


def _entry(notice: Notice, starts: str, ends: str) -> dict[str, Any]:
    alert = notice.alert
    annotations = {
        "summary": alert.summary,
        "description": "\n".join(notice.details()),
        "causes": alert.causes and encode([c._asdict() for c in alert.causes]).decode(),
        "onset": format_time(alert.onset),
        "faults": ", ".join(fault.name for fault in alert.faults),
        "members": ", ".join(alert.members),
        "resolution": alert.resolution,
        **{name: alert.info.get(column) for column, name in _ANNOTATED.items()},
    }
    return {
        "labels": _labels(alert),
        "annotations": {name: value for name, value in annotations.items() if value},
        "startsAt": starts,
        "endsAt": ends,
        "generatorURL": notice.link,
    }


def _labels(alert: Alert) -> dict[str, str]:
    labels = {
        name: value
        for column, value in alert.info.items()
        if value and column not in _ANNOTATED
        if (name := re.sub(r"\W", "_", column, flags=re.ASCII).lstrip("_0123456789"))
    }
    optional = {"channel": alert.channel, "group": alert.group}
    return labels | {
        "alertname": f"Stationwatch{alert.kind.title()}",
        "alert_id": alert.id,
        "station": alert.station or "",
        "kind": alert.kind,
        "severity": alert.severity,
        **{name: value for name, value in optional.items() if value},
    }


def _common(mappings: list[Any]) -> dict[str, str]:
    return {k: v for k, v in mappings[0].items() if all(other.get(k) == v for other in mappings)}
