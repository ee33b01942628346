"""A real Mosquitto, a scripted stand-in for other brokers, and a client that publishes."""

import getpass
import json
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.programs import free_port, require, start_server, wait_until

SHIPPED_CONFIG = Path(__file__).parents[2] / "deploy/mosquitto/mosquitto.conf"


class Mosquitto:
    """Runs the shipped config on a free port, with its files in `folder`.

    `settings` replace that config's lines of the same name, and None removes one. `extra` is
    appended, such as a second listener. As a context manager it starts and stops.
    """

    def __init__(self, folder, extra="", **settings):
        self._program = require("mosquitto")
        self._process = None
        self._starts = 0
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        folder.mkdir(parents=True, exist_ok=True)
        self.log = folder / "mosquitto.log"
        self._config = folder / "mosquitto.conf"
        lines = SHIPPED_CONFIG.read_text().splitlines()
        shipped = dict(line.split(" ", 1) for line in lines if line and line[0] != "#")
        local = {
            "listener": f"{self.port} 127.0.0.1",
            "persistence_location": f"{folder}/",
            "user": getpass.getuser(),  # root would become a user who cannot read `folder`
        }
        merged = (shipped | local | settings).items()
        text = "".join(f"{name} {value}\n" for name, value in merged if value is not None)
        self._config.write_text(text + extra)

    def start(self):
        self._process = start_server([self._program, "-c", self._config], self.port, self.log)
        wait_until(lambda: self.log.read_text().count(" running") > self._starts)
        self._starts += 1
        return self

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        """As a service manager would: the broker saves its queues."""
        self._process.terminate()
        self._process.wait(20)

    def kill(self):
        self._process.kill()
        self._process.wait(20)

    def restart(self):
        self.stop()
        self.start()

    def publish(self, topic, payload, **options):
        publish(self.port, [(topic, payload)], **options)

    def publish_all(self, messages, **options):
        publish(self.port, messages, **options)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class ScriptedBroker:
    """Speaks enough MQTT 5, to one client at a time, to behave as Mosquitto will not.

    It answers a subscription with `grant(filter)`, and hangs up if that is None.
    """

    def __init__(self, grant=lambda _: 1):
        self.greeting = b"\x20\x03\x01\x00\x00"  # accepted, with a session
        self.connects, self.filters, self.acks = [], set(), []
        self._grant = grant
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"

    def send(self, topic, payload, packet_id, dup=False):
        body = len(topic).to_bytes(2) + topic.encode() + packet_id.to_bytes(2) + b"\0" + payload
        self._peer.sendall(bytes([0x32 | 8 * dup, len(body)]) + body)

    def _serve(self):
        with suppress(OSError):
            while True:
                self._peer = peer = self._server.accept()[0]
                with suppress(OSError), peer, peer.makefile("rb") as stream:
                    while (head := stream.read(2)) and self._answer(head[0], stream.read(head[1])):
                        pass

    def _answer(self, kind, body):
        if kind == 0x10:
            self.connects.append(time.monotonic())
            self._peer.sendall(self.greeting)
        elif kind == 0x40:
            self.acks.append(int.from_bytes(body[:2]))
        elif kind in (0x82, 0xA2):
            topics, rest = [], body[3:]
            while rest:
                topics.append(rest[2 : 2 + rest[1]].decode())
                rest = rest[2 + rest[1] + (kind == 0x82) :]
            codes = [self._grant(topic) if kind == 0x82 else 0 for topic in topics]
            if None in codes or len(codes) > 8:
                return False
            self.filters.update(topics if kind == 0x82 else ())
            self._peer.sendall(bytes([kind + 0x0E, 3 + len(codes), *body[:2], 0, *codes]))
        return kind != 0xE0

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()


def publish(port, messages, qos=1, retain=False, login=None):
    """Sends (topic, payload) pairs in order, and returns when the broker has them all.

    A payload that is a dict or a list goes as JSON.
    """
    client = Client(CallbackAPIVersion.VERSION2)
    if login:
        client.username_pw_set(*login)
    answered = []
    client.on_unsubscribe = lambda *_: answered.append(True)
    unconfirmed = 0

    def on_publish(*_):
        nonlocal unconfirmed
        unconfirmed -= 1

    def run_until(condition):
        while not condition():
            assert client.loop(1) == 0, "the publisher lost its connection"

    client.on_publish = on_publish
    client.max_inflight_messages = 0
    client.connect("127.0.0.1", port)
    run_until(client.is_connected)
    for topic, payload in messages:
        unconfirmed += 1
        text = json.dumps(payload) if isinstance(payload, dict | list) else payload
        client.publish(topic, text, qos, retain)
        run_until(lambda: unconfirmed < 100)  # noqa: B023
    run_until(lambda: unconfirmed == 0)
    client.unsubscribe("nothing")  # QoS 0 has no confirmation; this answer comes after it
    run_until(lambda: answered)
    client.disconnect()
