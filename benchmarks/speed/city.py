"""A city in real time: a message per station every 10 s, through three closes of a step.

Meanwhile the daemon is scraped, its page is viewed, and it refits and takes checkpoints. Then it
is killed and started, and then it reloads a config that gives every station limits.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.speed import plant
from benchmarks.speed.ingestion import cpu_seconds
from benchmarks.speed.plant import INTERVAL, NOW, STEP
from benchmarks.speed.publisher import Publisher
from monitor.store.checkpoints import latest
from monitor.store.database import open_for_reading
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import wait_until
from tests.support.receivers import Request, WebhookServer

_ROUNDS = 2 * STEP // INTERVAL + 1
_RESTARTED = _ROUNDS + STEP // INTERVAL  # the round after the restart
_RELOAD_ROUNDS = 4
_SCRAPE_SECONDS, _PROBE_SECONDS = 30, 0.2
_PAGES = ("/", "/api/v1/stations", "/api/v1/worklist", f"/station?name={plant.name_of(50)}")


def measure(originals: Path, folder: Path, stations: int) -> dict[str, Any]:
    period = plant.group_settings().model.refit.in_seconds(STEP)
    refits = math.ceil(stations * _ROUNDS * INTERVAL / period)
    plant.build_city(originals, folder / "state", stations, refits)
    told: list[tuple[float, dict[str, Any]]] = []

    def respond(request: Request) -> tuple[int, str]:
        told.extend((time.monotonic(), alert) for alert in request.json["alerts"])
        return 200, "ok"

    # One more station crosses a limit five times a second, which shows any stall of the engine.
    settings, limit = plant.settings(stations), {"max": 0, "on_change": True}
    settings["groups"]["probe"] = {"stations": ["probe"], "channels": {"probe": limit}}
    settings["groups"]["probe"]["alerts"] = {"flap_window": "0s"}  # so that each crossing pages
    with (
        Mosquitto(folder / "broker") as broker,
        WebhookServer(respond) as hook,
        Daemon(folder, broker.url, hook.url, **settings) as daemon,
        closing(Publisher(broker.port)) as publisher,
        ThreadPoolExecutor(1) as pool,
    ):
        # Each station's first message after a start costs more, so one round is not measured.
        publisher.send(plant.rounds(stations, -1, 0))
        _wait_for(daemon, "messages_total", stations)
        checkpoints = _generation(daemon)
        process = psutil.Process(daemon.process.pid)
        cpu, began = cpu_seconds(process), time.monotonic()
        watching = pool.submit(_watch, daemon, began)
        sent = stations + _publish(publisher, stations, began, 0, _ROUNDS)
        daemon.wait_for_messages(sent)
        behind = time.monotonic() - began - _ROUNDS * INTERVAL
        cpu, (memory, scrapes) = cpu_seconds(process) - cpu, watching.result()
        wait_until(lambda: not daemon.metric("notifications_waiting"))
        assert daemon.metric("steps_scored_total") == (_ROUNDS * INTERVAL // STEP + 1) * stations
        fits, disk = daemon.metric("refits_total"), daemon.metric("storage_bytes")
        checkpoints = _generation(daemon) - checkpoints
        closes, probes = _delays(list(told), began, stations)
        assert len(probes) == sent - (_ROUNDS + 1) * stations
        restart = _restart(daemon, publisher, stations, sent)
        stall = _reload(daemon, publisher, stations, told)
    weeks = plant.history_bytes(originals) * len(plant.CHANNELS) * 28 * 86400 / STEP
    return {
        "seconds behind at the end": behind,
        "cores busy": cpu / (_ROUNDS * INTERVAL),
        "CPU ms per station": 1000 * cpu / stations,
        "peak MB, with workers": memory / 1e6,
        "kB per station": memory / 1e3 / stations,
        "database GB": disk / 1e9,
        "and GB with four weeks' history for all": disk / 1e9 + stations * weeks / 1e9,
        "refits": fits,
        "checkpoints": checkpoints,
        "anomaly alerts": len(closes),
        "step's close to webhook, p99 s": np.percentile(closes or math.nan, 99),
        "limit to webhook, p99 s": np.percentile([*probes.values()], 99),
        "limit to webhook, longest s": max(probes.values()),
        "/metrics, longest s": max(scrapes),
        "SIGKILL to scoring, s": restart,
        "limit to webhook in a reload, longest s": stall,
    }


def _wait_for(daemon: Daemon, counter: str, least: float) -> None:
    """Asks only twice a second, since each look begins a scrape of the whole city."""
    deadline = time.monotonic() + 300
    while daemon.metric(counter) < least:
        assert time.monotonic() < deadline, counter
        time.sleep(0.5)


def _generation(daemon: Daemon) -> int:
    with open_for_reading(daemon.state_dir) as db:
        return checkpoint.generation if (checkpoint := latest(db)) else 0


def _publish(publisher: Publisher, stations: int, began: float, first: int, end: int) -> int:
    """The rounds from `first` in real time. `began` is when round 0 was due."""
    messages, sent, probes = plant.rounds(stations, first, end), 0, 0
    while sent < (end - first) * stations:
        time.sleep(0.005)
        elapsed = time.monotonic() - began - first * INTERVAL
        due = list(islice(messages, int(elapsed / INTERVAL * stations) + 1 - sent))
        sent += len(due)
        if elapsed >= (moment := probes * _PROBE_SECONDS):
            probes, moment = probes + 1, moment + first * INTERVAL
            due.append(("plant/probe", b'{"time": %f, "probe": %d}' % (NOW + moment, probes % 2)))
        publisher.send(due)
    return sent + probes


def _watch(daemon: Daemon, began: float) -> tuple[int, list[float]]:
    """The peak of memory, and the scrapes' durations."""
    process, memory, scrapes = psutil.Process(daemon.process.pid), 0, []
    for second in range(_ROUNDS * INTERVAL):
        time.sleep(max(began + second - time.monotonic(), 0))
        if second % _SCRAPE_SECONDS == 0:
            scrapes.append(daemon.get("/metrics").raise_for_status().elapsed.total_seconds())
        elif second % _SCRAPE_SECONDS == _SCRAPE_SECONDS // 2:
            for page in _PAGES:
                daemon.get(page, follow_redirects=True).raise_for_status()
        memory = max(memory, sum(p.memory_info().rss for p in (process, *process.children())))
    return memory, scrapes


def _delays(
    told: list[tuple[float, dict[str, Any]]], began: float, stations: int
) -> tuple[list[float], dict[float, float]]:
    """From when the deciding message was due to be published."""
    closes, probes = [], {}
    for arrival, alert in told:
        labels, firing = alert["labels"], alert["status"] == "firing"
        moment = datetime.fromisoformat(alert["startsAt" if firing else "endsAt"]).timestamp() - NOW
        if labels["kind"] == "limit":
            probes[moment] = arrival - began - moment
        elif labels["kind"] == "anomaly" and firing:
            offset = int(labels["station"].split("-")[1]) * INTERVAL / stations
            closes.append(arrival - began - (moment // STEP + 1) * STEP - offset)
    return closes, probes


def _restart(daemon: Daemon, publisher: Publisher, stations: int, sent: int) -> float:
    """After most of another step, so that the journal is long."""
    publisher.send(plant.rounds(stations, _ROUNDS, _RESTARTED - 2))
    _wait_for(daemon, "messages_total", sent + (_RESTARTED - 2 - _ROUNDS) * stations)
    backlog = [*plant.rounds(stations, _RESTARTED - 2, _RESTARTED)]
    daemon.kill()
    began = time.monotonic()
    daemon.launch()
    publisher.send(backlog)
    daemon.wait_until_ready()
    _wait_for(daemon, "steps_scored_total", 1)
    return time.monotonic() - began


def _reload(
    daemon: Daemon, publisher: Publisher, stations: int, told: list[tuple[float, dict[str, Any]]]
) -> float:
    """The longest that a breach waits, from the signal until well after the reload."""
    _wait_for(daemon, "steps_scored_total", stations)
    wait_until(lambda: not daemon.metric("notifications_waiting"))
    told.clear()
    began, received = time.monotonic() - _RESTARTED * INTERVAL, daemon.metric("messages_total")
    with ThreadPoolExecutor(1) as pool:
        rounds = _RESTARTED, _RESTARTED + _RELOAD_ROUNDS
        sending = pool.submit(_publish, publisher, stations, began, *rounds)
        time.sleep(INTERVAL)
        daemon.reload(channels=plant.LIMITS)
        _wait_for(daemon, "messages_total", received + sending.result())
    assert daemon.metric("config_reload_successful")
    wait_until(lambda: not daemon.metric("notifications_waiting"))
    return max(_delays(list(told), began, stations)[1].values())
