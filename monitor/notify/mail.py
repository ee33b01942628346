"""E-mail, through an SMTP server."""

import smtplib
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from urllib.parse import urlsplit

from monitor.config.receivers import Receiver
from monitor.notify.chat import HEADING, in_full
from monitor.notify.notice import Notice, ReportNotice, one_line, request_id
from monitor.notify.transport import Failure, Request, Transport, tls_context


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


class MailTransport(Transport):
    def __init__(self, receiver: Receiver, stopping: threading.Event) -> None:
        self._receiver = receiver
        self._stopping = stopping

    def send(self, request: Request) -> None:
        receiver = self._receiver
        try:
            with closing(self._connect()) as server:
                if self._stopping.is_set():  # after a reload, it could land behind newer mail
                    raise Failure("stopped")
                sender, recipient = (parseaddr(a)[1] for a in (receiver.sender or "", *receiver.to))
                server.sendmail(sender, recipient, request.body or b"")
                with suppress(OSError):  # the mail has been accepted
                    server.quit()
        except smtplib.SMTPAuthenticationError as error:
            raise Failure(f"SMTP {error.smtp_code}: check username and password") from None
        except smtplib.SMTPRecipientsRefused as error:
            ((address, (code, _)),) = error.recipients.items()
            raise Failure(f"SMTP {code}: no mail is taken for {address}: check `to`") from None
        except smtplib.SMTPSenderRefused as error:
            if error.smtp_code == 552:
                raise Failure("SMTP 552: the message is too large", "message") from None
            raise Failure(f"SMTP {error.smtp_code}: check `from` and the login") from None
        except smtplib.SMTPDataError as error:
            text = f"SMTP {error.smtp_code}: the server refused the message"
            raise Failure(text, "message" if error.smtp_code >= 500 else "unclear") from None
        except smtplib.SMTPResponseException as error:
            raise Failure(f"SMTP {error.smtp_code}: the server will not serve us") from None
        except ssl.SSLCertVerificationError as error:
            text = f"the certificate is not trusted ({error.verify_message}): check ca_file"
            raise Failure(text) from None
        except OSError as error:
            text = f"cannot talk to the mail server ({error}): check the url's scheme and port"
            raise Failure(text) from None

    def _connect(self) -> smtplib.SMTP:
        receiver, url = self._receiver, urlsplit(self._receiver.address)
        context, host = tls_context(receiver), url.hostname or ""
        own_name = socket.gethostname()  # smtplib would ask DNS for it, with no time limit
        server: smtplib.SMTP
        if url.scheme == "smtps":
            port = url.port or 465
            server = smtplib.SMTP_SSL(
                host, port, own_name, timeout=receiver.timeout, context=context
            )
        else:
            server = smtplib.SMTP(host, url.port or 587, own_name, receiver.timeout)
        try:
            if url.scheme == "smtp" and receiver.tls:
                server.ehlo_or_helo_if_needed()
                if not server.has_extn("starttls"):
                    raise Failure("the server offers no TLS: for a relay without, set tls: false")
                server.starttls(context=context)
            if receiver.username and receiver.password:
                server.login(receiver.username, receiver.password.get_secret_value())
        except BaseException:
            server.close()
            raise
        return server
