"""SIGKILL under load: at random, and aimed at start-up, fits, checkpoints and shutdown."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.durability import fleet
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer

_AIMS = ("any", "fit", "checkpoint", "start-up", "shutdown", "fit", "any", "checkpoint")


def kills(
    folder: Path, count: int = 100, stations: int = 30, steps: int = 1000, seed: int = 1
) -> str:
    messages, chance = fleet.traffic(stations, steps), random.Random(seed)
    with Mosquitto(folder / "broker") as broker, WebhookServer() as hook:
        with Daemon(folder / "calm", broker.url, **fleet.SETTINGS) as calm:
            broker.publish_all(messages)
            calm.wait_for_messages(len(messages), 600)
            assert calm.stop() == 0
        with Daemon(folder / "killed", broker.url, hook.url, **fleet.SETTINGS) as daemon:
            daemon.kill()  # it has its session, so the broker keeps what follows
            share = -(-len(messages) // count)
            for turn in range(count):
                part = messages[turn * share : (turn + 1) * share]
                _kill_once(daemon, broker, part, _AIMS[turn % len(_AIMS)], chance)
            daemon.start()
            fleet.settle(daemon, broker)
            assert daemon.stop() == 0
    outcome, history = fleet.stored(daemon)
    assert outcome.alerts and all(outcome.scores.values())
    assert outcome == fleet.replayed(daemon.config, messages, folder), "differs from replay"
    assert (outcome, history) == fleet.stored(calm), "differs from the undisturbed run"
    fleet.assert_all_kept(daemon, messages)
    repeats = fleet.assert_delivered(outcome, hook.alerts())
    assert "Warning" not in daemon.log, daemon.log
    return (
        f"{count} kills in {len(messages):,} messages: history,"
        f" {sum(map(len, outcome.scores.values())):,} scores and {len(outcome.alerts):,} alerts"
        f" equal an undisturbed run's and replay's; {repeats} notifications came twice"
    )


def _kill_once(
    daemon: Daemon, broker: Mosquitto, part: fleet.Traffic, aim: str, chance: random.Random
) -> None:
    if aim == "start-up":
        broker.publish_all(part)
        daemon.launch()
        time.sleep(chance.uniform(0.3, 1.2))
        daemon.kill()
        return
    daemon.start()
    with ThreadPoolExecutor(1) as pool:
        publishing = pool.submit(broker.publish_all, part)
        time.sleep(chance.uniform(0, len(part) / 8000))
        if aim == "fit":  # some are done, and more are under way
            wait_until(
                lambda: (
                    daemon.metric("refits_total") > chance.randrange(6)
                    or (publishing.done() and not daemon.metric("refits_waiting"))
                ),
                120,
            )
        children = psutil.Process(daemon.process.pid).children()
        if aim in ("checkpoint", "shutdown"):  # a reload takes two checkpoints
            daemon.process.send_signal(signal.SIGHUP if aim == "checkpoint" else signal.SIGTERM)
            time.sleep(chance.uniform(0, 0.08))
        daemon.kill()
        publishing.result()
    wait_until(lambda: not any(map(_lives, children)), 60, "the workers to exit")


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False
