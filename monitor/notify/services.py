"""What sets each type of receiver apart: its format, its limits and how it says no."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from monitor.config.receivers import Receiver, ReceiverType
from monitor.notify import chat, events
from monitor.notify.chat import Chat, Codes
from monitor.notify.notice import Notice
from monitor.notify.transport import Answer, Request, check_status


@dataclass(frozen=True, slots=True)
class Service:
    # From a receiver's name and settings, the waiting notices and the time: a request, and how
    # many of the first notices it carries.
    format: Callable[[str, Receiver, Sequence[Notice], float], tuple[Request, int]]
    pause_seconds: float = 0  # after each request, to stay under the rate limit
    batch: int = 500
    check: Callable[[Answer], None] = check_status
    for_people: bool = True  # so an acknowledged or silenced alert is not repeated


SERVICES: dict[ReceiverType, Service] = {
    "webhook": Service(events.webhook, batch=50),
    "alertmanager": Service(events.alertmanager, for_people=False),
    "pagerduty": Service(events.pagerduty, 0.5, batch=1),
    "slack": Service(Chat(chat.slack, 12_000), 1),
    "teams": Service(Chat(chat.teams, 24_000), 0.5),
    "dingtalk": Service(
        Chat(chat.dingtalk, 18_000), 3.2, check=Codes("errcode", 130101, (300001, 300005, 310000))
    ),
    "wecom": Service(Chat(chat.wecom, 2_048), 3.2, check=Codes("errcode", 45009, (93000,))),
    "feishu": Service(
        Chat(chat.feishu, 18_000), 0.7, check=Codes("code", 11232, (19001, 19021, 19022, 19024))
    ),
}
