"""The `mixed` trial for a cluster: three nodes under every kind of fault, while readings flow.

After each fault a limit is breached on every shard. The time until the last of those pages arrives
is that fault's takeover time.
"""

import random
import signal
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import count, groupby
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.durability import fleet
from monitor.config.layout import Layout
from monitor.series import FIXED, PER_CHANNEL
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.nodes import Nodes
from tests.support.postgres import Postgres
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer

_COUNTS = (4, 3)  # of shards, in turn
_PROBES = [*{Layout(12).shard_of(f"z{n}"): f"z{n}" for n in range(99)}.values()]  # on every shard
_PROBING = {
    "stations": ["z*"],
    "alerts": {"silent_after": "9d", "flap_window": "0"},
    "model": {"warmup": "999d"},
}
_SETTINGS = fleet.SETTINGS | {"groups": fleet.SETTINGS["groups"] | {"probes": _PROBING}}
_SETTINGS["retention"] = "9999d"  # or the probes, which are of today, would age out the old alerts
_COLUMNS = FIXED + 3 * PER_CHANNEL
_INSTANT_SECONDS = 0.25  # between two rounds of the fleet's readings


def mixed_cluster(
    folder: Path, faults: int = 200, lease: float = 3, stations: int = 12, seed: int = 1
) -> str:
    steps = int(faults * (2 * lease + 10) / _INSTANT_SECONDS / fleet.PER_STEP)  # more than enough
    with ExitStack() as stack:
        postgres, hook = stack.enter_context(Postgres()), stack.enter_context(WebhookServer())
        broker = stack.enter_context(Mosquitto(folder / "broker"))
        settings = _SETTINGS | {"shard": {"count": _COUNTS[0]}}
        nodes = stack.push(
            Nodes(folder, 3, postgres, broker.url, hook.url, f"{lease}s", **settings)
        )
        for node in nodes:
            node.start()
        nodes.wait_for_balance()
        trial = _Trial(nodes, postgres, broker, hook, lease, random.Random(seed))
        with trial.publishing(fleet.traffic(stations, steps)) as messages:
            for _ in range(faults):
                trial.deal()
        nodes.wait_for_balance()
        for _ in range(2):  # only a later batch shows that the one before is committed
            nodes.catch_up(broker, "plant/marker")
        assert [node.stop() for node in nodes] == [0, 0, 0]
        with Daemon(folder / "calm", broker.url, **_SETTINGS) as calm:
            broker.publish_all(messages)
            calm.wait_for_messages(len(messages), 600)
            assert calm.stop() == 0
        outcome, history = fleet.stored(nodes[0], but=_PROBES)
        assert outcome.alerts and all(outcome.scores.values())
        expected, calm_history = fleet.stored(calm)
        assert history == calm_history, _differences(history, calm_history)
        assert outcome == expected, "the alerts differ from the undisturbed daemon's"
    received = [alert for alert in hook.alerts() if alert["labels"].get("station") not in _PROBES]
    repeats = fleet.assert_delivered(outcome, received)
    own = {a["fingerprint"]: a for a in hook.alerts(kind="monitor")}.values()
    kinds = Counter(" ".join(alert["annotations"]["summary"].split()[:4]) for alert in own)
    probed = Counter(
        (a["fingerprint"], a["status"]) for a in hook.alerts(kind="limit", group="probes")
    )
    assert len(probed) == 2 * faults * len(_PROBES), "a probe's alert was lost, or fired anew"
    lines = [
        f"{faults} faults with a lease of {lease:g} s, in {len(messages):,} messages: history,"
        f" {sum(map(len, outcome.scores.values())):,} scores and {len(outcome.alerts):,} alerts"
        f" equal an undisturbed daemon's. Of {len(received) + probed.total():,} notifications,"
        f" {repeats + probed.total() - len(probed)} were repeats. Monitor alerts: {dict(kinds)}"
    ]
    for fault, times in sorted(trial.seconds.items()):
        lines.append(f"  {len(times)} × {fault}: {median(times):.1f} s, at most {max(times):.1f} s")
    return "\n".join(lines)


def _differences(ours: dict[str, bytes], theirs: dict[str, bytes]) -> str:
    lines = [f"The histories differ. Stations on one side only: {ours.keys() ^ theirs.keys()}"]
    for name in sorted(ours.keys() & theirs.keys()):
        a, b = (np.frombuffer(side[name]).reshape(-1, _COLUMNS) for side in (ours, theirs))
        if len(a) != len(b):
            lines.append(f"{name}: {len(a)} steps, and not {len(b)}")
        elif len(cells := np.argwhere(a.view("u8") != b.view("u8"))):
            first = tuple(cells[0].tolist())
            where = f"{len(cells)} cells in the columns {np.unique(cells[:, 1])}"
            lines.append(f"{name}: {where}; at {first}, {a[first]!r} and not {b[first]!r}")
    return "\n".join(lines)


class _Trial:
    def __init__(
        self,
        nodes: Nodes,
        postgres: Postgres,
        broker: Mosquitto,
        hook: WebhookServer,
        lease: float,
        chance: random.Random,
    ) -> None:
        self._nodes, self._postgres, self._broker, self._hook = nodes, postgres, broker, hook
        self._lease, self._chance = lease, chance
        self._broker_up, self._values = threading.Lock(), count(100)
        self.seconds = defaultdict[str, list[float]](list)

    @contextmanager
    def publishing(self, traffic: fleet.Traffic) -> Iterator[fleet.Traffic]:
        """Gives the list of what has been sent, which ends with a whole step."""
        sent: fleet.Traffic = []
        done = threading.Event()

        def publish() -> None:
            for moment, messages in groupby(traffic, lambda message: message[1]["time"]):
                if done.wait(_INSTANT_SECONDS) and moment % fleet.STEP == 0:
                    return
                with self._broker_up:
                    self._broker.publish_all(instant := list(messages))
                sent.extend(instant)

        with ThreadPoolExecutor(1) as pool:
            publisher = pool.submit(publish)
            try:
                yield sent
            finally:
                done.set()
            publisher.result()

    def deal(self) -> None:
        faults: dict[str, tuple[int, Callable[[Daemon], Any]]] = {
            "SIGKILL": (5, self._killed),
            "SIGSTOP": (4, self._frozen),
            "cut from the database": (4, self._cut),
            "SIGTERM": (2, self._stopped),
            "SIGSTOP for less than a lease": (1, self._stalled),
            "crash of the database, from its return": (2, self._database_restarted),
            "restart of the broker, from its return": (2, self._broker_restarted),
            "new shard.count": (1, self._resized),
        }
        (name,) = self._chance.choices([*faults], [weight for weight, _ in faults.values()])
        time.sleep(self._chance.uniform(0, 0.2 * self._lease))  # often within a handover
        holders = wait_until(lambda: [n for n in self._nodes if n.metric("broker_connected")], 120)
        value = next(self._values)
        with faults[name][1](self._chance.choice(holders)):
            began = time.monotonic()
            self._probe(value)
            wait_until(lambda: self._paged(value), 120, f"the pages after a {name}")
            self.seconds[name].append(time.monotonic() - began)
            for _ in range(3):  # which resolve it
                self._probe(5)

    def _probe(self, value: int) -> None:
        self._broker.publish_all(
            [(f"plant/{z}", {"time": time.time(), "pressure": value}) for z in _PROBES]
        )

    def _paged(self, value: int) -> bool:
        time.sleep(0.04)
        alerts = (a for request in self._hook.requests[-200:] for a in request.json["alerts"])
        paged = (a for a in alerts if f"pressure {value}" in a["annotations"]["summary"])
        return {alert["labels"]["station"] for alert in paged} >= set(_PROBES)

    @contextmanager
    def _killed(self, node: Daemon) -> Iterator[None]:
        node.kill()
        yield
        node.start()

    @contextmanager
    def _stopped(self, node: Daemon) -> Iterator[None]:
        node.process.terminate()
        time.sleep(0.2)  # or it would still page for the probe itself
        yield
        assert node.process.wait(60) == 0
        node.start()

    @contextmanager
    def _frozen(self, node: Daemon) -> Iterator[None]:
        node.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            node.process.send_signal(signal.SIGCONT)

    @contextmanager
    def _stalled(self, node: Daemon) -> Iterator[None]:
        node.process.send_signal(signal.SIGSTOP)
        seconds = self._chance.uniform(0.3, 1) * self._lease
        threading.Timer(seconds, node.process.send_signal, [signal.SIGCONT]).start()
        until = time.monotonic() + seconds
        yield
        time.sleep(max(until - time.monotonic(), 0))

    @contextmanager
    def _cut(self, node: Daemon) -> Iterator[None]:
        node.cable.cut = True
        yield
        node.cable.cut = False

    @contextmanager
    def _database_restarted(self, _: Daemon) -> Iterator[None]:
        self._postgres.stop()
        time.sleep(self._chance.uniform(0, 2) * self._lease)
        self._postgres.start()
        yield

    @contextmanager
    def _broker_restarted(self, _: Daemon) -> Iterator[None]:
        with self._broker_up:
            self._broker.stop()
            time.sleep(self._chance.uniform(0.2, 4))
            self._broker.start()
        yield

    @contextmanager
    def _resized(self, _: Daemon) -> Iterator[None]:
        nodes = self._nodes
        (shards,) = set(_COUNTS) - {nodes.shards}
        before = sum(node.log.count("changing the layout") for node in nodes)
        for node in nodes:
            node.reload(shard={"count": shards})
        wait_until(
            lambda: sum(node.log.count("changing the layout") for node in nodes) > before, 120
        )
        wait_until(lambda: not all(nodes.subscribed()), 120, "the old shards to stop")
        yield
        nodes.wait_for_balance(shards=shards, timeout=120)
