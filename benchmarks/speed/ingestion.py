"""Each consumer is held still while the same messages queue up for it, and timed as it drains."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import httpx
import psutil

from benchmarks.speed import plant
from benchmarks.speed.publisher import Publisher
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import free_port, wait_until

STATIONS, ROUNDS = 1000, 300
_TURNS = 3  # of each consumer, of which the middle one counts
MESSAGES = STATIONS * ROUNDS

_Consumer = tuple[int, Callable[[], bool]]  # its process, and whether it has had everything


def measure(originals: Path, folder: Path) -> dict[str, dict[str, str]]:
    messages = list(plant.rounds(STATIONS, 0, ROUNDS))
    consumers = {
        "Stationwatch": partial(_stationwatch, originals),
        "nested JSON, limits": partial(_stationwatch, originals, limited=True),
        "a topic per sensor, limits": partial(_stationwatch, originals, limited=True, topics=3),
        "bare paho": partial(_rival, "bare"),
        "mqtt-exporter (QoS 0)": partial(_exporter, _install_exporter(folder / "exporter")),
        "paho with scikit-learn": partial(_rival, "sklearn"),
    }
    own_messages = {
        "nested JSON, limits": [*plant.nested(messages)],
        "a topic per sensor, limits": [*islice(plant.by_sensor(messages), MESSAGES)],
    }
    runs: dict[str, list[tuple[float, float, float]]] = {name: [] for name in consumers}
    for number, name in enumerate([*consumers] * _TURNS):
        (own := folder / str(number)).mkdir()
        with Mosquitto(own / "broker") as broker, consumers[name](own, broker) as running:
            runs[name].append(drain(broker, own_messages.get(name, messages), *running))
    figures = {name: sorted(turns)[_TURNS // 2] for name, turns in runs.items()}
    return {
        name: {
            "messages/s": f"{MESSAGES / wall:,.0f}",
            "CPU µs per message": f"{cpu / MESSAGES * 1e6:.0f}",
            "and in refit workers": f"{workers / MESSAGES * 1e6:.0f}",
            "Stationwatch's rate over this": f"{wall / figures['Stationwatch'][0]:.2f}",
        }
        for name, (wall, cpu, workers) in figures.items()
    }


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(sum(each.cpu_times()[:2]) for each in (process, *process.children())))


def drain(
    broker: Mosquitto, messages: list[tuple[str, bytes]], pid: int, done: Callable[[], bool]
) -> tuple[float, float, float]:
    """Asking a consumer would slow it, so the end is when its busiest thread last worked."""
    process = psutil.Process(pid)
    process.suspend()
    with closing(Publisher(broker.port)) as publisher:
        publisher.send(messages)
    first, main = sum(process.cpu_times()[:2]), 0.0
    earlier = {id: user + system for id, user, system in process.threads()}
    before, began = cpu_seconds(process), time.monotonic()
    process.resume()
    busy, used = began, 0.0
    while (now := time.monotonic()) < began + 600:
        time.sleep(0.1)
        own = sum(process.cpu_times()[:2])
        threads = process.threads()
        last, main = main, max(user + system - earlier.get(id, 0) for id, user, system in threads)
        if main - last > 0.015:
            busy, used = time.monotonic(), own - first
        elif now - busy > 0.7:
            measured = busy - began, used, max(cpu_seconds(process) - before - (own - first), 0)
            if done():
                return measured
    raise TimeoutError("a consumer did not get every message")


@contextmanager
def _stationwatch(
    originals: Path, folder: Path, broker: Mosquitto, limited: bool = False, topics: int = 1
) -> Iterator[_Consumer]:
    """`topics` are those of one station."""
    settings = plant.settings(STATIONS) | {"channels": plant.LIMITS if limited else {}}
    plant.build_city(originals, folder / "state", STATIONS)
    with Daemon(folder, broker.url, **settings) as daemon:
        yield daemon.process.pid, lambda: daemon.metric("messages_total") == MESSAGES
        daemon.wait_for_messages(MESSAGES)
        steps = MESSAGES / topics * plant.INTERVAL / plant.STEP
        assert daemon.metric("steps_scored_total") == steps


@contextmanager
def _rival(kind: str, folder: Path, broker: Mosquitto) -> Iterator[_Consumer]:
    command = [sys.executable, "-m", "benchmarks.speed.rivals", kind, broker.port, MESSAGES]
    with _running(command, log := folder / f"{kind}.log", {}) as pid:
        wait_until(lambda: "ready" in log.read_text(), 60, log.read_text)
        yield pid, lambda: "done" in log.read_text()


def _install_exporter(home: Path) -> Path:
    """In an environment of its own, as it pins other versions of paho and prometheus-client."""
    subprocess.run([sys.executable, "-m", "venv", home], check=True)
    install = ["install", "--quiet", "--disable-pip-version-check", "mqtt-exporter==1.12.1"]
    subprocess.run([home / "bin/pip", *install], check=True)
    return home / "bin/mqtt-exporter"


@contextmanager
def _exporter(program: Path, folder: Path, broker: Mosquitto) -> Iterator[_Consumer]:
    port = free_port()
    settings = {"MQTT_PORT": broker.port, "MQTT_TOPIC": "plant/+", "PROMETHEUS_PORT": port}
    settings |= {"MQTT_ADDRESS": "127.0.0.1", "PROMETHEUS_ADDRESS": "127.0.0.1"}

    def done() -> bool:
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        return sum(map(float, re.findall(r"^mqtt_message_total\S* (.*)", text, re.M))) == MESSAGES

    with _running([program], log := folder / "exporter.log", settings) as pid:
        wait_until(lambda: "subscribing" in log.read_text(), 60, log.read_text)
        time.sleep(0.5)  # it does not say when the broker has agreed
        yield pid, done


@contextmanager
def _running(command: list[object], log: Path, variables: dict[str, object]) -> Iterator[int]:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with log.open("w") as file:
        process = subprocess.Popen([*map(str, command)], stdout=file, stderr=file, env=environment)
    try:
        yield process.pid
    finally:
        process.kill()
        process.wait()
