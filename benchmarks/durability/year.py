"""A year of readings, faults and passing stations, under a wall clock that keeps up with them."""

import math
import random
from pathlib import Path

import psutil

from benchmarks.durability import rigged
from monitor.store.database import open_for_reading
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer

_START, _MONTH = 1_700_006_400, 30 * 86400 + 12 * 3600


def year(folder: Path, stations: int = 20, step: int = 900, refit: str = "7d") -> str:
    settings = {
        "step": f"{step}s",
        "retention": "90d",  # at this step the default is over a year, so nothing would be deleted
        "channels": {"pressure": {"max": 9}},
        "model": {"warmup": "14d", "history": "28d", "refit": refit},
        "groups": {"passing": {"stations": ["passing*"], "alerts": {"retire_after": "0.2s"}}},
    }
    clock, noise, sent, sizes = folder / "clock", random.Random(1), 0, []
    with Mosquitto(folder / "broker") as broker, WebhookServer() as hook:
        daemon = Daemon(folder, broker.url, hook.url, **settings)
        daemon.command = rigged.command(clock, stations * _MONTH // step // 4)
        rigged.set_clock(clock, _START)
        with daemon:
            for month in range(12):
                first = _START + month * _MONTH
                messages = [
                    (f"plant/passing{month}-{n}", {"time": first, "a": 1}) for n in range(9)
                ]
                for time in range(first, first + _MONTH, step):
                    for number in range(stations):
                        fault = time % (5 * 86400) == 0
                        supply = round(70 + math.sin(time / 13751) + noise.gauss(0, 0.3), 2)
                        pressure = round(5 + 6 * fault + noise.gauss(0, 0.1), 2)
                        payload = {"time": time, "supply": supply, "pressure": pressure}
                        messages.append((f"plant/{number}", payload))
                rigged.set_clock(clock, first + _MONTH)
                broker.publish_all(messages)
                daemon.wait_for_messages(sent := sent + len(messages), 600)
                sizes.append(_megabytes(daemon))
            wait_until(lambda: daemon.metric("stations") == stations)
            fits = daemon.metric("refits_total")
            assert daemon.stop() == 0
    kept = {row["station"] for row in daemon.export()}
    assert "passing11-0" in kept and "passing0-0" not in kept
    with open_for_reading(daemon.state_dir) as db:
        assert db.execute("SELECT min(started) FROM alerts").fetchone()[0] > _START + 6 * _MONTH
    memory, disk = zip(*sizes, strict=True)
    for size in (memory, disk):  # a small database grows by whole pages
        assert max(size[8:]) < 1.05 * max(size[:8]) + 0.1, sizes
    return (
        f"a year of {stations} stations ({sent:,} messages, {fits:,.0f} fits), month by month\n"
        f"  memory, MB:   {' '.join(f'{size:5.0f}' for size in memory)}\n"
        f"  database, MB: {' '.join(f'{size:5.1f}' for size in disk)}"
    )


def _megabytes(daemon: Daemon) -> tuple[float, float]:
    with open_for_reading(daemon.state_dir) as db:
        # The journal comes and goes with the checkpoints, and so do the pages that it frees.
        (size,) = db.execute("SELECT sum(pgsize) FROM dbstat WHERE name != 'journal'").fetchone()
    return psutil.Process(daemon.process.pid).memory_info().rss / 1e6, size / 1e6
