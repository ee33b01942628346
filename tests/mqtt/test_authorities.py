"""A private authority, made as mosquitto-tls(7) says: it states no key usage."""

import ssl

import pytest

from monitor.config.broker import Broker
from monitor.config.receivers import Receiver
from monitor.mqtt.publisher import publish
from monitor.notify.dispatcher import send_test
from tests.support.brokers import Mosquitto
from tests.support.programs import free_port
from tests.support.receivers import WebhookServer
from tests.support.servers import run

KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for command in (
        f"req -new -x509 -extensions v3_ca {KEY} -subj /CN=plant -keyout ca.key -out ca.crt",
        f"req -new {KEY} -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        run("openssl", *command.split(), cwd=tmp_path)

    def as_from_python_3_13(*arguments, default=ssl.create_default_context, **options):
        context = default(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_from_python_3_13)
    return tmp_path


def test_the_broker_is_trusted_under_its_own_name_only(folder):
    port, ca_file = free_port(), folder / "ca.crt"
    keys = f"certfile {folder}/server.crt\nkeyfile {folder}/server.key\n"
    with Mosquitto(folder / "broker", f"listener {port} 127.0.0.1\n{keys}"):
        publish(Broker(url=f"mqtts://localhost:{port}", ca_file=ca_file), "a", [b"1"], 20, "")
        with pytest.raises(ConnectionError, match="not trusted"):
            publish(Broker(url=f"mqtts://127.0.0.1:{port}", ca_file=ca_file), "a", [b"1"], 20, "")


def test_a_receiver_is_trusted_only_with_that_authority(folder):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    with WebhookServer(tls=context) as server:
        url = server.url.replace("127.0.0.1", "localhost")
        receivers = Receiver(url=url, ca_file=folder / "ca.crt"), Receiver(url=url, name="other")
        (_, trusting), (_, other) = send_test(receivers)
    assert trusting is None and "CERTIFICATE_VERIFY_FAILED" in other
