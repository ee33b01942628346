"""E-mail, against a strict Postfix that discards what it accepts."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from monitor.config.receivers import Receiver
from monitor.notify.dispatcher import send_test
from tests.support.programs import free_port, require, start_server

MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = /dev/stdout
myhostname = mail.x.example
inet_protocols = ipv4
mydestination =
alias_maps =
default_transport = discard
smtpd_peername_lookup = no
smtpd_helo_required = yes
smtpd_helo_restrictions = check_helo_access inline:{{banned.x.example=REJECT}},
  reject_invalid_helo_hostname, reject_non_fqdn_helo_hostname
"""
MASTER = """
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
discard unix - - n - - discard
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
"""


@pytest.fixture(scope="module")
def settings():
    postfix, port = require("postfix"), free_port()
    if os.geteuid():
        pytest.skip("Postfix starts only as root")
    with tempfile.TemporaryDirectory() as name:  # pytest's own folders are closed to its user
        (folder := Path(name)).chmod(0o755)
        (folder / "queue").mkdir()
        (config := folder / "etc").mkdir()
        (config / "main.cf").write_text(MAIN.format(folder=folder))
        (config / "master.cf").write_text(MASTER.format(port=port))
        process = start_server([postfix, "-c", config, "start-fg"], port, folder / "log")
        try:
            url = f"smtp://127.0.0.1:{port}"
            yield {"type": "email", "url": url, "tls": False, "from": "w@x.example"}
        finally:
            os.kill(int((folder / "queue/pid/master.pid").read_text()), signal.SIGTERM)
            process.wait(20)


@pytest.mark.parametrize("host", ["box", "box_1.lan", "box.x.example"])
def test_it_takes_our_greeting_whatever_the_host_is_called(settings, monkeypatch, host):
    monkeypatch.setattr("socket.gethostname", lambda: host)
    assert send_test([Receiver(**settings, to="a@x.example")])[0][1] is None


def test_its_reason_for_a_refusal_is_shown_and_the_address_is_not_blamed(settings):
    ((_, error),) = send_test([Receiver(**settings, to="a@x.example", helo="banned.x.example")])
    assert "<banned.x.example>: Helo command rejected" in error and "`to`" not in error
