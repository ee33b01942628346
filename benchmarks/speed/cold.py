"""One large group, as `heating.yaml` has it, in which every station ends its warm-up at once."""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import psutil

from benchmarks.speed import plant
from benchmarks.speed.ingestion import cpu_seconds
from benchmarks.speed.plant import NOW, STEP, Copy
from benchmarks.speed.publisher import Publisher
from monitor.config.root import Config
from monitor.runtime.backfill import backfill
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import wait_until

_PEER_STEP = 900
_OTHERS = 100  # stations of another group, which have models and go on reporting
_POLL_SECONDS = 1.0
_SCORED = ("healthy", "pending", "firing")


def measure(originals: Path, folder: Path, peers: int) -> dict[str, float]:
    settings = plant.settings(_OTHERS)
    settings["groups"]["cold"] = {"stations": "cold-*", "preset": "heating", "peers": True}
    start = _almost_warm(folder / "warming")
    others = [
        Copy(plant.name_of(n), originals, plant.name_of(n % 2), False) for n in range(_OTHERS)
    ]
    cold = [Copy(f"cold-{n}", folder / "warming", plant.name_of(n % 2), True) for n in range(peers)]
    other, last = others[-1].name, cold[-1].name
    plant.build(folder / "state", [*others, *cold])
    with (
        Mosquitto(folder / "broker") as broker,
        Daemon(folder, broker.url, alerts={"silent_after": "1d"}, **settings) as daemon,
        closing(Publisher(broker.port)) as publisher,
    ):
        publisher.send(plant.message(n, NOW + at) for at in (0, STEP) for n in range(_OTHERS))
        wait_until(lambda: _station(daemon, other)["state"] in _SCORED)
        process = psutil.Process(daemon.process.pid)
        cpu, began = cpu_seconds(process), time.monotonic()
        publisher.send(
            (f"plant/cold-{n}", plant.message(n % 2, start + step * _PEER_STEP)[1])
            for step in range(5)
            for n in range(peers)
        )
        rounds, memory, missed = 0, 0, 0
        while _station(daemon, last)["state"] not in _SCORED:  # a scrape would slow the daemon
            assert time.monotonic() - began < 1800
            now = NOW + (rounds + 2) * STEP
            publisher.send(plant.message(n, now) for n in range(_OTHERS))
            rounds += 1
            time.sleep(_POLL_SECONDS)
            missed += _scored_until(daemon, other) < now - STEP
            memory = max(memory, sum(p.memory_info().rss for p in (process, *process.children())))
        wall, workers = time.monotonic() - began, daemon.workers()
        cpu = cpu_seconds(process) - cpu
        assert daemon.metric("refits_total") >= peers  # the others may have refitted too
        wait_until(lambda: not daemon.metric("steps_waiting"))
        fitting = sum(sum(worker.cpu_times()[:2]) for worker in workers)
        return {
            "seconds until all are scored": wall,
            "CPU ms per station": 1000 * cpu / peers,
            "share of that time in which the workers were busy": fitting / wall / len(workers),
            "looks at another group's station": rounds,
            "at which its step of a second before was not scored": missed,
            "peak MB, with workers": memory / 1e6,
            "database GB": daemon.metric("storage_bytes") / 1e9,
        }


def _station(daemon: Daemon, name: str) -> Any:
    return daemon.get("/api/v1/station", params={"name": name}).json()


def _scored_until(daemon: Daemon, name: str) -> float:
    history = daemon.get("/api/v1/history", params={"station": name, "span": "10m"}).json()
    steps = zip(history["times"], history["score"], strict=True)
    return max((start for start, score in steps if score is not None), default=0.0)


def _almost_warm(folder: Path) -> int:
    """Backfills all of the warm-up but two steps. Returns the time of the next reading."""
    config = Config.model_validate(
        {"groups": {"g": {"stations": "*", "preset": "heating"}}, "state_dir": folder}
    )
    steps = config.groups["g"].model.warmup_steps(_PEER_STEP) - 2
    end = NOW // _PEER_STEP * _PEER_STEP
    backfill(config, plant.samples(end - steps * _PEER_STEP, end, _PEER_STEP))
    return end
