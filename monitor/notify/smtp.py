"""Hands a message to an SMTP server, and says why the server would not take it."""

import re
import smtplib
import socket
import ssl
import threading
from contextlib import closing, suppress
from email.utils import parseaddr
from urllib.parse import urlsplit

from monitor.config.receivers import FULL_HOST_NAME, Receiver
from monitor.notify.mail_account import Account
from monitor.notify.transport import Failure, Request, Transport, tls_context

# RFC 5321, 4.5.3.2.6. A server may scan the message for this long before it answers, and it
# delivers the message even if we have hung up by then.
_ACCEPT_SECONDS = 600.0
_ABOUT_THE_ADDRESS = re.compile(r"\b[45]\.[12]\.[1-6]\b")  # enhanced status codes, RFC 3463


class SmtpTransport(Transport):
    def __init__(self, receiver: Receiver, stopping: threading.Event) -> None:
        self._receiver = receiver
        self._stopping = stopping
        self._account = Account.of(receiver)

    def send(self, request: Request) -> None:
        receiver, quote = self._receiver, self._account.quote
        sender, recipient = (parseaddr(a)[1] for a in (receiver.sender or "", *receiver.to))
        self._account.check_back_off()
        try:
            with closing(self._connect()) as server:
                self._greet(server)
                if receiver.username:
                    self._account.log_in(server, receiver)
                if self._stopping.is_set():  # after a reload, it could land behind newer mail
                    raise Failure("stopped")
                _set_timeout(server, max(receiver.timeout, _ACCEPT_SECONDS))
                server.sendmail(sender, recipient, request.body or b"")
                with suppress(OSError):  # the mail has been accepted
                    _set_timeout(server, receiver.timeout)
                    server.quit()
        except smtplib.SMTPRecipientsRefused as error:
            # Postfix saves its objections to the greeting, the client and the sender until here.
            answer = quote(*error.recipients[recipient])
            hint = ": check `to`" if _ABOUT_THE_ADDRESS.search(answer) else ""
            raise Failure(f"{answer}: no mail is taken for {recipient}{hint}") from None
        except smtplib.SMTPResponseException as error:
            code, answer = error.smtp_code, quote(error.smtp_code, error.smtp_error)
            if isinstance(error, smtplib.SMTPDataError) or code == 552:
                text = f"{answer}: the server refused the message"
                raise Failure(text, "message" if code >= 500 else "unclear") from None
            if isinstance(error, smtplib.SMTPSenderRefused):
                raise Failure(f"{answer}: no mail is taken from {sender}") from None
            raise Failure(f"{answer}: the server will not serve us") from None
        except ssl.SSLCertVerificationError as error:
            text = f"the certificate is not trusted ({error.verify_message}): check ca_file"
            raise Failure(text) from None
        except OSError as error:
            text = f"cannot talk to the mail server ({error}): check the url's scheme and port"
            raise Failure(text) from None

    def _connect(self) -> smtplib.SMTP:
        receiver, url = self._receiver, urlsplit(self._receiver.address)
        # Given no name of our own, smtplib would ask DNS for one, with no time limit.
        host, name, timeout = url.hostname or "", socket.gethostname(), receiver.timeout
        if url.scheme == "smtps":
            context = tls_context(receiver)
            return smtplib.SMTP_SSL(host, url.port or 465, name, timeout=timeout, context=context)
        return smtplib.SMTP(host, url.port or 587, name, timeout)

    def _greet(self, server: smtplib.SMTP) -> None:
        receiver = self._receiver
        server.local_hostname = receiver.helo or _own_name(server)
        server.ehlo_or_helo_if_needed()
        if receiver.tls and not isinstance(server, smtplib.SMTP_SSL):
            if not server.has_extn("starttls"):
                raise Failure("the server offers no TLS: for a relay without, set tls: false")
            server.starttls(context=tls_context(receiver))
            server.ehlo_or_helo_if_needed()


def _own_name(server: smtplib.SMTP) -> str:
    """EHLO takes a full host name or an address literal, and strict servers refuse all else."""
    if FULL_HOST_NAME.fullmatch(name := socket.gethostname()):
        return name
    assert server.sock
    address = server.sock.getsockname()[0].partition("%")[0]
    return f"[IPv6:{address}]" if ":" in address else f"[{address}]"


def _set_timeout(server: smtplib.SMTP, seconds: float) -> None:
    assert server.sock
    server.sock.settimeout(seconds)
