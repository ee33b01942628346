"""Logging in to a mail server, by password or by OAuth 2, without getting the account locked.

Servers lock an account after a few failed logins. So all receivers that use one login share an
`Account`: they log in one at a time, and after a refusal they all wait.
"""

import base64
import json
import smtplib
import threading
import time
from contextlib import closing, suppress
from urllib.parse import urlencode
from weakref import WeakValueDictionary

from monitor.config.receivers import Endpoint, OAuth, Receiver
from monitor.notify.notice import one_line
from monitor.notify.transport import Answer, Failure, HttpTransport, Request, check_status

FIRST_WAIT_SECONDS, LAST_WAIT_SECONDS = 300.0, 1200.0
_TEMPORARY_WAIT_SECONDS = 60.0  # after a 4xx answer, which blames the server
_MECHANISMS = ("PLAIN", "LOGIN", "CRAM-MD5")  # by preference; the connection is encrypted

_accounts: WeakValueDictionary[object, "Account"] = WeakValueDictionary()
_accounts_lock = threading.Lock()


class _CredentialsRefused(Exception):
    pass


class Account:
    def __init__(self, receiver: Receiver) -> None:
        secret = receiver.oauth.client_secret if receiver.oauth else receiver.password
        self._secret = secret.get_secret_value() if secret else ""
        self._username = receiver.username or ""
        self._lock = threading.Lock()
        self._refusal, self._refused_until, self._wait = "", 0.0, 0.0
        self._token, self._token_until = "", 0.0

    @staticmethod
    def of(receiver: Receiver) -> "Account":
        """The wait outlasts a reload, unless that changes the login."""
        login = receiver.address, receiver.username, receiver.password, receiver.oauth
        with _accounts_lock:
            return _accounts.setdefault(login, Account(receiver))

    def check_back_off(self) -> None:
        """Raises the last refusal for as long as no login may be tried."""
        if (left := self._refused_until - time.monotonic()) > 0:
            raise Failure(self._refusal, retry_after=left)

    def log_in(self, server: smtplib.SMTP, receiver: Receiver) -> None:
        with self._lock:
            self.check_back_off()
            try:
                if receiver.oauth:
                    self._send_token(server, receiver, receiver.oauth)
                else:
                    self._send_password(server)
            except smtplib.SMTPAuthenticationError as error:
                self._token_until = 0.0
                answer = self.quote(error.smtp_code, error.smtp_error)
                keys = "the application's access to it" if receiver.oauth else "password"
                raise self._refused(
                    f"{answer}: check username and {keys}", error.smtp_code < 500
                ) from None
            except smtplib.SMTPServerDisconnected:  # as some servers do after a wrong password
                raise self._refused("the mail server did not answer the login", True) from None
            self._wait = 0.0

    def quote(self, code: int, answer: bytes | str) -> str:
        """An SMTP answer, fit for a log and a page."""
        text = answer.decode(errors="replace") if isinstance(answer, bytes) else answer
        return f"SMTP {code} ({self._without_secrets(text)})"

    def _without_secrets(self, text: str) -> str:
        """A server may quote the command that it refuses."""
        sent = (self._secret, f"\0{self._username}\0{self._secret}", self._xoauth2)
        for secret in (*(base64.b64encode(s.encode()).decode() for s in sent), self._secret):
            text = text.replace(secret, "***") if secret else text
        text = text.replace(self._token, "***") if self._token else text
        return one_line(text)

    def _refused(self, why: str, temporary: bool = False) -> Failure:
        first = _TEMPORARY_WAIT_SECONDS if temporary else FIRST_WAIT_SECONDS
        self._wait = min(max(2 * self._wait, first), LAST_WAIT_SECONDS)
        self._refusal, self._refused_until = why, time.monotonic() + self._wait
        return Failure(why, retry_after=self._wait)

    def _send_password(self, server: smtplib.SMTP) -> None:
        """By one mechanism. smtplib's `login` tries them all, and each counts as a failure."""
        offered = server.esmtp_features.get("auth", "").upper().split()
        mechanism = next((name for name in _MECHANISMS if name in offered), None)
        if mechanism is None:
            raise Failure("the server takes no password: set oauth, or remove the login")
        server.user, server.password = self._username, self._secret
        server.auth(mechanism, getattr(server, f"auth_{mechanism.lower().replace('-', '_')}"))

    def _send_token(self, server: smtplib.SMTP, receiver: Receiver, oauth: OAuth) -> None:
        if "XOAUTH2" not in server.esmtp_features.get("auth", "").upper().split():
            raise Failure("the server does not offer XOAUTH2: set password in place of oauth")
        if time.monotonic() >= self._token_until:
            self._fetch_token(receiver, oauth)
        # A challenge holds the details of a refusal, which follows once we answer with nothing.
        server.auth("XOAUTH2", lambda challenge=None: "" if challenge else self._xoauth2)

    @property
    def _xoauth2(self) -> str:
        return f"user={self._username}\1auth=Bearer {self._token}\1\1"

    def _fetch_token(self, receiver: Receiver, oauth: OAuth) -> None:
        form = {
            "grant_type": "client_credentials",
            "client_id": oauth.client_id,
            "client_secret": self._secret,
            "scope": oauth.scope,
        }
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        request = Request(oauth.token_url.get_secret_value(), urlencode(form).encode(), headers)
        endpoint = Endpoint.model_construct(ca_file=receiver.ca_file, timeout=receiver.timeout)
        try:
            with closing(HttpTransport(endpoint, threading.Event(), self._take_token)) as http:
                http.send(request)
        except _CredentialsRefused as refusal:
            raise self._refused(f"no OAuth token ({refusal}): check the keys of oauth") from None
        except Failure as failure:  # whatever the answer, the message is not to blame
            raise Failure(f"no OAuth token: {failure}", retry_after=failure.retry_after) from None

    def _take_token(self, answer: Answer) -> None:
        if answer.status in (400, 401, 403):
            reason = f"HTTP {answer.status}"
            with suppress(ValueError, LookupError, TypeError):
                refusal = json.loads(answer.body)
                reason = f"{refusal['error']} {refusal.get('error_description', '')}"
            raise _CredentialsRefused(self._without_secrets(reason))
        check_status(answer)
        try:
            grant = json.loads(answer.body)
            token = grant["access_token"].encode("ascii").decode()
            life = float(grant.get("expires_in", 0))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Failure("the answer holds none: check oauth.token_url") from None
        self._token, self._token_until = token, time.monotonic() + life / 2
