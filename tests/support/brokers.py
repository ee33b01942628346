"""A real Mosquitto, and a client that publishes to any broker."""

import getpass
import json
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
