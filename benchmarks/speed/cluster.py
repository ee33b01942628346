"""What PostgreSQL costs: a drain beside SQLite's, and the takeover of a large shard."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.speed import plant
from benchmarks.speed.ingestion import MESSAGES, ROUNDS, STATIONS, drain
from monitor.store.backup import back_up
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon, stationwatch
from tests.support.postgres import Postgres
from tests.support.programs import wait_until

_TURNS = 5  # of each, of which the middle one counts
_LARGE = 5000
_NOBODY = {"shard": {"index": 0, "count": 2**31}}  # a shard to which no station hashes


def measure(originals: Path, folder: Path) -> dict[str, dict[str, str]]:
    messages = list(plant.rounds(STATIONS, 0, ROUNDS))
    runs: dict[str, list[tuple[float, ...]]] = {
        "SQLite": [],
        "PostgreSQL": [],
        "Others' stations": [],
    }
    with Postgres(durable=True) as postgres:
        for number, name in enumerate([*runs] * _TURNS):
            with ExitStack() as stack:
                broker = stack.enter_context(Mosquitto((own := folder / str(number)) / "broker"))
                if name == "PostgreSQL":
                    (daemon,) = stack.enter_context(
                        _nodes(originals, own, postgres, broker, STATIONS)
                    )
                else:
                    settings = plant.settings(STATIONS) | ({} if name == "SQLite" else _NOBODY)
                    if name == "SQLite":
                        plant.build_city(originals, own / "state", STATIONS)
                    daemon = stack.enter_context(Daemon(own, broker.url, **settings))
                before = _costs(postgres, broker)
                wall, cpu, _ = drain(
                    broker,
                    messages,
                    daemon.process.pid,
                    lambda: daemon.metric("messages_total") == MESSAGES,  # noqa: B023
                )
                after = _costs(postgres, broker)
                runs[name].append((wall, cpu, *(b - a for a, b in zip(before, after, strict=True))))
    middle = {name: sorted(turns)[_TURNS // 2] for name, turns in runs.items()}
    return {
        name: {
            "messages/s": f"{MESSAGES / wall:,.0f}",
            "over SQLite's rate": f"{middle['SQLite'][0] / wall:.2f}",
            "the daemon's CPU µs per message": f"{cpu / MESSAGES * 1e6:.1f}",
            "PostgreSQL's": f"{database / MESSAGES * 1e6:.1f}",
            "Mosquitto's, in and out": f"{mosquitto / MESSAGES * 1e6:.1f}",
            "WAL bytes per message": f"{wal / MESSAGES:.0f}",
        }
        for name, (wall, cpu, database, mosquitto, wal) in middle.items()
    }


def takeover(originals: Path, folder: Path) -> dict[str, dict[str, str]]:
    """Of a shard with a journal of 200,000 messages, at the default lease."""
    messages = list(plant.rounds(_LARGE, 0, 40))
    with (
        Postgres(durable=True) as postgres,
        Mosquitto(folder / "broker") as broker,
        _nodes(originals, folder, postgres, broker, _LARGE, count=2) as (first, second),
    ):
        broker.publish_all(messages)
        first.wait_for_messages(len(messages), 600)
        figures = {}
        for name, old, new in (("SIGKILL", first, second), ("SIGTERM", second, first)):
            began = time.monotonic()
            old.kill() if name == "SIGKILL" else old.process.terminate()
            wait_until(lambda new=new: "took over" in new.log.rpartition("msg=started")[2], 120)
            wait_until(lambda new=new: new.metric("broker_connected"), 120)
            figures[name] = {"seconds until subscribed": f"{time.monotonic() - began:.1f}"}
            assert new.metric("stations") == _LARGE
            old.process.wait(60)
            old.start()
    return figures


@contextmanager
def _nodes(
    originals: Path, folder: Path, postgres: Postgres, broker: Mosquitto, size: int, count: int = 1
) -> Iterator[list[Daemon]]:
    """The first holds the one shard, with a city in it."""
    plant.build_city(originals, folder / "city", size)
    back_up(folder / "city", folder / "city.db")
    settings = plant.settings(size) | {"database": postgres.new_database()}
    if count == 1:  # it is held still while the messages queue up
        settings |= {"cluster": {"lease": "60s"}}
    nodes = [Daemon(folder / str(number), broker.url, **settings) for number in range(count)]
    stationwatch("restore", folder / "city.db", "-c", nodes[0].config)
    with ExitStack() as stack:
        yield [stack.enter_context(node) for node in nodes]


def _costs(postgres: Postgres, broker: Mosquitto) -> tuple[float, float, float]:
    """The CPU seconds of each so far, and the bytes of WAL."""
    with postgres.admin() as db:
        ((wal,),) = db.execute("SELECT pg_current_wal_lsn() - '0/0'")
    server = psutil.Process(postgres.process.pid)
    database = sum(server.cpu_times()[:4])
    for child in server.children():
        with suppress(psutil.NoSuchProcess):
            database += sum(child.cpu_times()[:2])
    return database, sum(psutil.Process(broker.pid).cpu_times()[:2]), float(wal)
