"""E-mail, against a real SMTP server."""

import asyncio
import base64
import email
import email.policy
import ssl
from contextlib import ExitStack
from urllib.parse import parse_qs

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from monitor.config.receivers import Receiver
from monitor.notify import mail_account
from monitor.notify.dispatcher import send_test
from monitor.records import Report
from tests.support.programs import free_port, make_certificates, wait_until
from tests.support.receivers import WebhookServer

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
LOGIN = {"username": "ann", "password": "hunter2"}


class Mailbox:
    def __init__(self):
        self.mails, self.full, self.attempts = [], set(), []
        self.answer = lambda _: "250 OK"
        self.logins, self.password, self.token, self.delay = [], b"hunter2", "token-1", 0

    def check(self, _server, _session, _envelope, _mechanism, login):
        self.logins.append(login)
        return AuthResult(success=tuple(login) == (b"ann", self.password), handled=False)

    async def auth_XOAUTH2(self, server, arguments):
        self.logins.append(sent := base64.b64decode(arguments[1]).decode())
        if sent == f"user=ann@x.example\1auth=Bearer {self.token}\1\1":
            return AuthResult(success=True)
        assert await server.challenge_auth('{"status":"401"}') == b""
        return AuthResult(success=False, handled=False, message=f"535 5.7.3 No: {arguments[1]}")

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address in self.full:
            return "452 4.2.2 the mailbox is full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        assert envelope.rcpt_tos == [mail["To"]]
        self.attempts.append(mail)
        if (answer := self.answer(mail)).startswith("250"):
            self.mails.append(mail)
        await asyncio.sleep(self.delay)
        return answer


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="module")
def context(certificates):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    return context


@pytest.fixture
def serve(certificates, context):
    """Starts a server, and gives its mailbox and the settings that reach it."""

    def start(mode="starttls"):
        box = Mailbox()
        login = {"authenticator": box.check, "auth_required": True}
        options = {
            "starttls": {"tls_context": context, "require_starttls": True, **login},
            "smtps": {"ssl_context": context, "auth_require_tls": False, **login},
            "plain": {},
        }[mode]
        server = Controller(box, "127.0.0.1", free_port(), ready_timeout=20, **options)
        server.start()
        stack.callback(server.stop)
        url = f"{'smtps' if mode == 'smtps' else 'smtp'}://127.0.0.1:{server.port}"
        settings = {"type": "email", "url": url, "from": "Watch <w@x.example>", "to": "a@x.example"}
        return box, settings | {"ca_file": certificates / "server.pem", **LOGIN}

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("mode", ["starttls", "smtps"])
def test_a_mail_tells_the_alert_and_a_name_forges_no_header(rig, serve, mode):
    box, settings = serve(mode)
    rig.configure(settings)
    rig.send(rig.alert("北区\r\nBcc: x =?utf-8?q?=0ABcc:_y?=", id="1"))
    assert rig.drain().failed == 0
    (mail,) = box.mails
    assert mail["Subject"].startswith("[Stationwatch] FIRING critical limit: 北区")
    assert "Bcc" not in mail and "\n" not in mail["Subject"]
    assert "observed 1.25, limit 4.5" in mail.get_content()


def test_nothing_is_sent_without_trusted_tls_or_the_right_login(serve):
    (box, secure), (relay, plain) = serve(), serve("plain")
    open_relay = {key: value for key, value in plain.items() if key not in LOGIN} | {"tls": False}
    cases = [secure | {"password": "hunter3"}, secure | {"ca_file": None}, plain, open_relay]
    results = send_test([Receiver(name=str(n), **case) for n, case in enumerate(cases)])
    login, trust, bare, allowed = (error for _, error in results)
    assert login.startswith("SMTP 535 (5.7.8 Auth") and login.endswith("username and password")
    assert "not trusted" in trust and "offers no TLS" in bare and allowed is None
    assert (len(box.mails), len(relay.mails)) == (0, 2)


def test_a_full_mailbox_delays_no_other_and_misses_nothing(rig, serve):
    box, settings = serve()
    box.full.add("b@x.example")
    rig.configure(settings | {"to": ["a@x.example", "b@x.example"]})
    rig.send(rig.alert())
    wait_until(lambda: box.mails and any(row.problem for row in rig.dispatcher.status()))
    assert any("b@x.example: check `to`" in (row.problem or "") for row in rig.dispatcher.status())
    box.full.clear()
    wait_until(lambda: not any(row.waiting for row in rig.dispatcher.status()))
    assert [mail["To"] for mail in box.mails] == ["a@x.example", "b@x.example"]


def test_a_retry_keeps_its_message_id_and_a_second_firing_has_another(rig, serve):
    box, settings = serve()
    box.answer = lambda _: "451 greylisted" if len(box.attempts) == 1 else "250 OK"
    rig.configure(settings)
    for alert in (first := rig.alert(), rig.resolved(first), rig.fired_again(first)):
        rig.send(alert)
        rig.drain()
    ids = [mail["Message-ID"] for mail in box.attempts]
    assert ids[0] == ids[1] and len(set(ids)) == 3


def test_a_report_comes_as_text_with_its_file(rig, serve):
    box, settings = serve()
    rig.configure(settings)
    rig.send_report(Report("Week 1", "2 need a visit", "<p>Müller</p>"))
    rig.drain()
    (mail,) = box.mails
    assert mail.get_body().get_content().startswith("2 need a visit")
    assert [part.get_content().strip() for part in mail.iter_attachments()] == ["<p>Müller</p>"]


def test_a_server_that_is_slow_to_accept_gets_one_copy(rig, serve):
    box, settings = serve("plain")
    box.delay = 0.6
    relay = {key: value for key, value in settings.items() if key not in LOGIN}
    rig.configure(relay | {"tls": False, "timeout": "300ms"})
    rig.send(rig.alert())
    rig.drain()
    assert len(box.mails) == 1


def test_a_stale_password_costs_one_login_for_the_whole_account(rig, serve):
    box, settings = serve()
    box.password = b"changed"
    receivers = settings | {"to": ["a@x.example", "b@x.example"]}, settings | {"name": "other"}
    rig.configure(*receivers)
    rig.send(rig.alert())
    for _ in ("start", "reload"):
        wait_until(lambda: all("SMTP 535" in str(row.problem) for row in rig.dispatcher.status()))
        rig.configure(*receivers)
    assert len(box.logins) == 1
    rig.configure(*(receiver | {"password": "changed"} for receiver in receivers))
    wait_until(lambda: len(box.mails) == 3)


def test_a_login_is_tried_again_after_the_wait(rig, serve, monkeypatch):
    monkeypatch.setattr(mail_account, "FIRST_WAIT_SECONDS", 0.05)
    box, settings = serve()
    box.password = b"locked"
    rig.configure(settings)
    rig.send(rig.alert())
    rig.until(lambda status: status.failed)
    box.password = b"hunter2"
    rig.drain()
    assert len(box.mails) == 1


@pytest.fixture
def oauth(serve, context):
    """A mailbox, the settings that reach it by XOAUTH2, and the server that grants its token."""

    def grant(request):
        if parse_qs(request.body.decode()) == {
            "grant_type": ["client_credentials"],
            "client_id": ["app"],
            "client_secret": ["s3cret&~"],
            "scope": ["https://outlook.office365.com/.default"],
        }:
            return 200, {"token_type": "Bearer", "expires_in": 3599, "access_token": "token-1"}
        return 401, {"error": "invalid_client", "error_description": "AADSTS7000222: expired"}

    box, settings = serve()
    del settings["password"]
    with WebhookServer(grant, context) as server:
        keys = {"token_url": server.url, "client_id": "app", "client_secret": "s3cret&~"}
        yield box, settings | {"username": "ann@x.example", "oauth": keys}, server


def test_one_oauth_token_serves_every_mail(rig, oauth):
    box, settings, tokens = oauth
    rig.configure(settings | {"to": ["a@x.example", "b@x.example"]})
    rig.send(rig.alert())
    wait_until(lambda: len(box.mails) == 2)
    (request,) = tokens.attempts
    assert request.headers["Content-Type"] == "application/x-www-form-urlencoded"


def test_a_refused_oauth_secret_or_token_is_explained_and_not_shown(oauth):
    box, settings, tokens = oauth
    box.token = "another"
    expired = settings | {"name": "b", "oauth": settings["oauth"] | {"client_secret": "old"}}
    both = {"to": ["a@x.example", "b@x.example"]}
    results = send_test([Receiver(**settings | both), Receiver(**expired | both)])
    assert "SMTP 535 (5.7.3 No: ***)" in results[0][1]
    assert "invalid_client AADSTS7000222: expired" in results[3][1]
    assert (len(box.logins), len(tokens.attempts)) == (1, 2)
