"""Tables come by folder and by HTTP while the daemon is killed. Each row must count once."""

import random
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx

from monitor.records import format_time
from monitor.runtime.restore import restore
from monitor.runtime.settings import load_settings
from monitor.store.database import open_for_reading
from tests.support.daemon import Daemon
from tests.support.programs import free_port, wait_until

_START = 1_700_006_400


def table(prefix: str, stations: int, hours: range) -> str:
    rows = (
        f"{format_time(_START + 3600 * hour)},{prefix}{n},{hour + n / 1000}"
        for hour in hours
        for n in range(stations)
    )
    return "\n".join(["time,station,x", *rows, ""])


def killed_tables(folder: Path, kills: int = 40, stations: int = 1000, seed: int = 1) -> str:
    """Each table has two days, of which the first was in the table before."""
    incoming, chance, finished = folder / "incoming", random.Random(seed), threading.Event()
    incoming.mkdir(parents=True)
    settings = {
        "inputs": [{"folder": str(incoming), "settle": "100ms"}],
        "step": "1h",
        "model": {"warmup": "1000d"},
    }
    daemon = Daemon(folder, f"mqtt://127.0.0.1:{free_port()}", **settings)
    days = [range(24 * max(day - 1, 0), 24 * day + 24) for day in range(kills)]

    def post() -> None:
        with httpx.Client(trust_env=False, timeout=60) as client:
            for hours in days:
                body = table("posted", stations // 10, hours)
                while not finished.wait(chance.random() / 2):
                    with suppress(httpx.TransportError):
                        if client.post(f"{daemon.url}/api/v1/readings", content=body).is_success:
                            break

    def is_caught_up() -> bool:
        return not (list(incoming.glob("*.csv")) or daemon.metric("table_rows_waiting"))

    cut_short = 0
    with daemon:
        (poster := threading.Thread(target=post)).start()
        try:
            for day, hours in enumerate(days):
                (incoming / f"{day:03}.csv").write_text(table("dropped", stations, hours))
                if day % 2:  # while it is read or stored
                    time.sleep(chance.random() * stations / 500)
                else:  # while the engine takes its rows
                    wait_until(lambda: not list(incoming.glob("*.csv")), 120)
                daemon.kill()
                with open_for_reading(daemon.state_dir) as db:
                    cut_short += bool(db.execute("SELECT 1 FROM spool").fetchone())
                daemon.start()
            poster.join(120)
            wait_until(is_caught_up, 120)
        finally:
            finished.set()
            poster.join()
        assert daemon.stop() == 0
    with open_for_reading(daemon.state_dir) as db:
        archive = restore(db, load_settings(daemon.config))
        assert len(archive.view) == stations + stations // 10
        for name in archive.view.names():
            series = archive.between(name, unclosed=True)
            assert series.count[:, 0].tolist() == [1] * 24 * kills, name
    assert len(list((incoming / "done").iterdir())) == kills
    rows = 24 * kills * (stations + stations // 10)
    return f"{kills} kills, {cut_short} with rows waiting: each of {rows:,} rows counted once"
