"""What sets each type of receiver apart: its format, its limits and how it says no."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from monitor.config.receivers import Receiver, ReceiverType
from monitor.notify import chat, events, mail, mqtt
from monitor.notify.chat import Chat, Codes
from monitor.notify.notice import Notice, ReportNotice
from monitor.notify.smtp import SmtpTransport
from monitor.notify.transport import (
    Answer,
    Failure,
    HttpTransport,
    Request,
    Transport,
    check_status,
)


@dataclass(frozen=True, slots=True)
class Service:
    # From a receiver's name and settings, the waiting notices and the time: a request, and how
    # many of the first notices it carries.
    alerts: Callable[[str, Receiver, Sequence[Notice], float], tuple[Request, int]]
    report: Callable[[str, Receiver, ReportNotice, float], Request] | None
    transport: Callable[[Receiver, threading.Event], Transport] = HttpTransport
    # To stay under the rate limit: `burst` requests may go at once, and then one for each pause.
    pause_seconds: float = 0
    burst: int = 1
    batch: int = 500
    for_people: bool = True  # so an alert that someone has taken or silenced is not repeated

    def request(
        self, name: str, receiver: Receiver, notices: Sequence[Notice | ReportNotice], now: float
    ) -> tuple[Request, int]:
        """`notices` are alerts, or one report."""
        if not isinstance(notices[0], ReportNotice):
            return self.alerts(name, receiver, cast(Sequence[Notice], notices), now)
        if self.report is None:  # it was queued while the receiver's name was another type's
            raise Failure(f"a {receiver.type} receiver takes no reports", "message")
        return self.report(name, receiver, notices[0], now), 1


def _chat(
    form: Chat, pause: float, check: Callable[[Answer], None] = check_status, burst: int = 1
) -> Service:
    return Service(form.alerts, form.report, partial(HttpTransport, check=check), pause, burst)


_DINGTALK = Codes(
    "errcode", (130101, 410100), (300001, 300005, 310000, 400013, 400101, 400102, 400106)
)
_WECOM = Codes("errcode", (45009,), (93000,))
_FEISHU = Codes("code", (11232,), (19001, 19007, 19021, 19022, 19024))

SERVICES: dict[ReceiverType, Service] = {
    "webhook": Service(events.webhook, events.webhook_report, batch=50),
    # The pause lets it pass a firing on before the resolve comes.
    "alertmanager": Service(
        events.alertmanager, None, events.AlertmanagerTransport, 0.25, for_people=False
    ),
    "pagerduty": Service(events.pagerduty, None, pause_seconds=0.5, batch=1),
    "slack": _chat(Chat(chat.slack, 12_000), 1),
    "teams": _chat(Chat(chat.teams, 24_000), 15, burst=4),  # 25 posts in 300 s
    "dingtalk": _chat(Chat(chat.dingtalk, 18_000), 3.2, _DINGTALK),
    "wecom": _chat(Chat(chat.wecom, 2_048), 3.2, _WECOM),
    "feishu": _chat(Chat(chat.feishu, 18_000), 0.7, _FEISHU),
    "email": Service(mail.alerts, mail.report, SmtpTransport, 5, burst=5, batch=50),
    "mqtt": Service(mqtt.alerts, mqtt.report, mqtt.MqttTransport, batch=50),
}
