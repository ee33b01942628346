"""Readings that never reach the daemon must page: a full queue at the broker, and a twin."""

import re
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon, stationwatch
from tests.support.receivers import WebhookServer

STOCK: dict[str, Any] = dict.fromkeys(
    ["max_queued_messages", "max_queued_bytes", "queue_qos0_messages", "max_inflight_messages"]
)


@contextmanager
def reporting(
    broker: Mosquitto, stations: int, pace: float, topics: tuple[str, ...] = ("x",), qos: int = 1
) -> Iterator[list[tuple[str, str]]]:
    """A fleet that sends bare values, without times. Yields the list of what it has sent."""
    sent: list[tuple[str, str]] = []
    stopping = threading.Event()

    def report() -> None:
        while not stopping.wait(pace - time.monotonic() % pace):
            batch = [(f"plant/s{n}/{t}", str(len(sent))) for n in range(stations) for t in topics]
            broker.publish_all(batch, qos=qos)
            sent.extend(batch)

    (thread := threading.Thread(target=report)).start()
    try:
        yield sent
    finally:
        stopping.set()
        thread.join()


def number_told(alert: dict[str, Any]) -> int:
    match = re.search(r"(\d+) messages", alert["annotations"]["summary"])
    assert match, alert
    return int(match[1])


def overflow(folder: Path) -> str:
    """Stock Mosquitto, 100 stations that report each second, and a restart that takes 35 s."""
    results = []
    for name, settings, qos in (
        ("by the count", STOCK, 1),
        ("without a count", STOCK | {"sys_interval": 0}, 1),
        ("at QoS 0", STOCK, 0),
        ("with the shipped queue and no count", {"sys_interval": 0}, 1),
    ):
        with (
            Mosquitto(folder / name / "broker", **settings) as broker,
            WebhookServer() as hook,
            Daemon(folder / name, broker.url, hook.url) as daemon,
        ):
            with reporting(broker, 100, 1.0, qos=qos) as sent:
                time.sleep(15.5 - time.monotonic() % 1)
                received = daemon.metric("messages_total")
                daemon.stop()
                time.sleep(35)
                daemon.start()
                time.sleep(18)
            time.sleep(1)
            lost = len(sent) - int(received + daemon.metric("messages_total"))
        told = [number_told(alert) for alert in hook.alerts()]
        assert len(told) == (lost > 0) and abs(sum(told) - lost) <= lost / 10, (name, lost, told)
        results.append(f"{name}, {lost} lost and {sum(told)} told")
    return "; ".join(results)


def twin(folder: Path) -> str:
    """A second daemon runs on a restored backup, and a third on a plain copy of `state_dir`."""
    with (
        Mosquitto(folder / "broker") as broker,
        WebhookServer() as hook,
        Daemon(folder / "first", broker.url, hook.url) as first,
        reporting(broker, 10, 1.0),
    ):
        restored = Daemon(folder / "restored", broker.url, hook.url)
        stationwatch("backup", folder / "backup.db", "-c", first.config)
        stationwatch("restore", folder / "backup.db", "-c", restored.config)
        with restored:
            restored.wait_for_messages(200)
        assert not hook.alerts() and not first.metric("broker_reconnects_total")
        first.stop()
        shutil.copytree(first.state_dir, folder / "copy/state")
        first.start()
        with Daemon(folder / "copy", broker.url):
            began = time.monotonic()
            hook.wait_for("firing", kind="monitor", timeout=60)
            paged = time.monotonic() - began
            time.sleep(90 - paged)
            (alert,) = hook.alerts(kind="monitor")
        hook.wait_for("resolved", kind="monitor", timeout=90)
    assert "mqtt.client_id" in alert["annotations"]["summary"]
    return f"a restored backup ran unnoticed; a copy paged once, after {paged:.0f} s of its 90"
