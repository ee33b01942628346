"""Alerts and reports as e-mail messages."""

from collections.abc import Sequence
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

from monitor.config.receivers import Receiver
from monitor.notify.chat import HEADING, in_full
from monitor.notify.notice import Notice, ReportNotice, one_line, request_id
from monitor.notify.transport import Request


def alerts(
    _name: str, receiver: Receiver, notices: Sequence[Notice], now: float
) -> tuple[Request, int]:
    more = f" and {len(notices) - 1} more" if len(notices) > 1 else ""
    message = _message(receiver, notices[0].title + more, request_id(notices), now)
    message.set_content(in_full(notices))
    return Request(receiver.address, message.as_bytes()), len(notices)


def report(_name: str, receiver: Receiver, notice: ReportNotice, now: float) -> Request:
    message = _message(receiver, notice.title, request_id([notice]), now)
    message.set_content(notice.text)
    message.add_attachment(notice.report.html, "html", filename="stationwatch-report.html")
    return Request(receiver.address, message.as_bytes())


def _message(receiver: Receiver, subject: str, id: str, now: float) -> EmailMessage:
    message = EmailMessage(SMTP.clone(cte_type="7bit"))
    message["From"], message["To"] = receiver.sender, receiver.to[0]
    # `=?` opens an encoded word, in which a station's name could hide a line break.
    message["Subject"] = f"{HEADING} {one_line(subject)}".replace("=?", "= ?")
    message["Date"] = formatdate(now, usegmt=True)
    # The same on each attempt, so that mail programs show a copy only once.
    message["Message-ID"] = f"<{id}.{receiver.fingerprint}@stationwatch.invalid>"
    message["Auto-Submitted"] = "auto-generated"
    return message
