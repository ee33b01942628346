"""Requests for receivers that are programs: webhooks, Alertmanager and PagerDuty.

Each function takes the waiting notices, and returns a request and how many of them it carries.
"""

import base64
import hashlib
import hmac
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import httpx

from monitor.config.receivers import Receiver
from monitor.notify.notice import Notice, one_line
from monitor.notify.transport import Request, encode
from monitor.records import Alert, format_time

_ANNOTATED = {"name": "station_name", "address": "address", "runbook": "runbook_url"}
_LEASE_SECONDS = 15 * 60  # outlasts our restart, which Alertmanager would else call a recovery


def webhook(
    name: str, receiver: Receiver, notices: Sequence[Notice], now: float
) -> tuple[Request, int]:
    notices = _same_status(notices)
    alerts = []
    for notice in notices:
        alert = notice.alert
        ends = format_time(alert.time) if alert.status == "resolved" else "0001-01-01T00:00:00Z"
        entry = _entry(notice, format_time(alert.started), ends)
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
    digest = hashlib.sha256(encode([notice.key for notice in notices])).hexdigest()
    headers = {"webhook-id": f"msg_{digest[:32]}", "webhook-timestamp": str(int(now))}
    if receiver.secret:
        signed = ".".join([*headers.values(), ""]).encode() + body
        headers["webhook-signature"] = f"v1,{sign(receiver.signing_key, signed)}"
    return Request(receiver.address, body, headers), len(notices)


def alertmanager(
    _name: str, receiver: Receiver, notices: Sequence[Notice], now: float
) -> tuple[Request, int]:
    notices = _same_status(notices)
    # It judges by its own clock, while an alert's times may be long past or a little ahead.
    ends = format_time(now + _LEASE_SECONDS if notices[0].alert.status == "firing" else now)
    body = [_entry(notice, format_time(min(notice.alert.started, now)), ends) for notice in notices]
    url = httpx.URL(receiver.address)
    path = url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
    return Request(str(url.copy_with(path=path)), encode(body)), len(notices)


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
