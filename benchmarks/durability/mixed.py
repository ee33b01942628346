"""Kills, outages, bad clocks, backlogs and operators' actions, all at once and at random.

The seed fixes what is dealt and in which order. Its timing follows the machine.
"""

import math
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import Any

import httpx

from benchmarks.durability import fleet
from benchmarks.durability.gateways import CLOCKS, LIMITED, STEP, Breach, Gateways, Station
from monitor.runtime.restore import restore
from monitor.runtime.settings import load_settings
from monitor.store.database import open_for_reading
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer

SETTINGS: dict[str, Any] = {
    "step": f"{STEP}s",
    "channels": {name: {"role": "record", "max": 9} for name in LIMITED}
    | {"serial": {"role": "record"}},
    "model": {"warmup": "30 steps", "refit": "200 steps", "history": "400 steps"},
    # Each breach must be seen to page, and here they come seconds apart.
    "alerts": {"silent_after": "3s", "flap_window": "0"},
}
_STEPS_TO_JUDGE = 12  # a healthy station must have a new score after so many readings


def mixed(folder: Path, kills: int = 300, stations: int = 8, seed: int = 1) -> str:
    with (
        Mosquitto(folder / "broker") as broker,
        WebhookServer() as hook,
        Daemon(folder, broker.url, hook.url, **SETTINGS) as daemon,
        ThreadPoolExecutor(1) as pool,
    ):
        gateways, done = Gateways(broker, stations, seed), threading.Event()
        trial = _Trial(daemon, broker, hook, gateways, random.Random(seed))
        reporting = pool.submit(gateways.report_until, done)
        try:
            trial.run(kills)
        finally:
            done.set()
        reporting.result()
        fleet.settle(daemon, broker)
        assert daemon.stop() == 0
    breaches = [breach for station in gateways.stations for breach in station.breaches]
    owed = [breach for breach in breaches if not trial.silenced(breach)]
    faults = [*_lost(daemon, gateways.stations), *_undelivered(owed, hook), *trial.unjudged]
    faults += _reopened(hook)
    assert not faults, "\n".join([f"{len(faults)} faults:", *faults[:50]])
    assert owed
    dealt = ", ".join(f"{count} {what}" for what, count in sorted(trial.dealt.items()))
    return (
        f"{kills} kills, {dealt}: all {sum(s.sent for s in gateways.stations):,} messages stored"
        f" once, all {len(owed):,} breaches outside a silence delivered, and each of"
        f" {trial.judged} stations found healthy was being scored"
    )


class _Trial:
    def __init__(
        self,
        daemon: Daemon,
        broker: Mosquitto,
        hook: WebhookServer,
        gateways: Gateways,
        chance: random.Random,
    ) -> None:
        self._daemon, self._broker, self._hook = daemon, broker, hook
        self._gateways, self._chance = gateways, chance
        self.dealt, self.judged = Counter[str](), 0
        self.unjudged: list[str] = []
        self._silences: list[tuple[str, float, float]] = []
        self._caught_up: list[float] = []  # what was sent before each has been through the engine

    def run(self, kills: int) -> None:
        chance, stations = self._chance, self._gateways.stations
        wait_until(lambda: len(self._healthy()) > len(stations) / 2, 120, "the warm-up")
        for turn in range(kills):
            self._disturb_station(chance.choice(stations))
            self._disturb_receiver()
            self._operate(random.Random(chance.random()))
            if turn == kills // 2:
                stations[-1].dead = True
            if turn % 4 == 3:
                self._check_health()
            if chance.random() < 0.15:
                self._restart_broker(chance.uniform(0.2, 4))
            time.sleep(chance.uniform(0, 1))
            self._daemon.kill()
            if chance.random() < 0.15:
                self.dealt["more kills during start-up"] += 1
                self._daemon.launch()
                time.sleep(chance.uniform(0.3, 1.5))
                self._daemon.kill()
            self._daemon.start()
        self._hook.start().respond = lambda _: (200, "ok")
        wait_until(self._check_health, 120, "a healthy station")
        wait_until(lambda: stations[-1].name not in self._healthy(), 60, "a dead station to show")

    def silenced(self, breach: Breach) -> bool:
        """Whether a silence stood at any time between the breach and the daemon's seeing it."""
        assert breach.sent
        seen = next((moment for moment in self._caught_up if moment > breach.sent), math.inf)
        return any(
            station == breach.station and start <= seen + 2 and breach.made <= end
            for station, start, end in self._silences
        )

    def _disturb_station(self, station: Station) -> None:
        with self._gateways.lock:
            if self._chance.random() < 0.4:
                self.dealt["backlogs"] += 1
                station.offline_until = time.time() + self._chance.uniform(2, 15)
            else:
                self.dealt["clock jumps"] += 1
                station.clock = self._chance.choice([*CLOCKS, "right", "right"])
                station.clock_set = time.time()

    def _disturb_receiver(self) -> None:
        self._hook.start().respond = lambda _: (200, "ok")
        if self._chance.random() < 0.25:
            self.dealt["receiver outages"] += 1
            match self._chance.choice(["down", "hangs", 400, 503]):
                case "down":
                    self._hook.stop()
                case "hangs":
                    self._hook.hang()
                case status:
                    self._hook.respond = lambda _: (status, "no")

    def _restart_broker(self, away: float) -> None:
        self.dealt["broker outages"] += 1
        with self._gateways.lock:
            self._gateways.broker_up = False
        self._broker.stop()
        time.sleep(away)
        self._broker.start()
        self._gateways.broker_up = True

    def _operate(self, chance: random.Random) -> None:
        """A silence, a verdict or an undo. The daemon may refuse it, but must answer."""
        verdict = chance.choice(["acknowledge", "confirm", "false_alarm", "accept"])
        station = chance.choice(self._gateways.stations).name
        options = [("actions", {"type": "silence", "station": station, "duration": "3s"})]
        if alerts := self._get("alerts", limit=20):
            options.append(("actions", {"type": verdict, "alert": chance.choice(alerts)["id"]}))
        if undoable := [action for action in self._get("actions", limit=5) if action["undoable"]]:
            options.append((f"actions/{chance.choice(undoable)['id']}/undo", {}))
        path, body = chance.choice(options)
        answer = httpx.post(
            f"{self._daemon.url}/api/v1/{path}", json=body, trust_env=False, timeout=30
        )
        assert answer.status_code < 500, answer.text
        self.dealt["operators' actions"] += answer.is_success
        if body.get("type") == "silence":
            start, end = (datetime.fromisoformat(answer.json()[key]) for key in ("time", "end"))
            self._silences.append((station, start.timestamp(), end.timestamp()))

    def _check_health(self) -> bool:
        """A station that is healthy before and after some readings must have a score for one."""
        self._catch_up()
        with self._gateways.lock:
            online = [s for s in self._gateways.stations if not (s.dead or s.stored)]
        before = {name: self._scored(name) for name in self._healthy()}
        goals = [(station, station.sent + _STEPS_TO_JUDGE) for station in online]
        wait_until(lambda: all(station.sent >= goal for station, goal in goals), 120, "readings")
        self._catch_up()
        healthy = self._healthy() & before.keys()
        for station in (station for station in online if station.name in healthy):
            self.judged += 1
            if not self._scored(station.name) - before[station.name]:
                self.unjudged.append(
                    f"{station.name} is healthy and unscored: clock {station.clock}"
                )
        return self.judged > 0

    def _catch_up(self) -> None:
        began = time.time()
        fleet.pass_marker(self._daemon, self._broker)
        wait_until(lambda: self._daemon.metric("steps_waiting") == 0, 120, "models")
        self._caught_up.append(began)

    def _healthy(self) -> set[str]:
        return {row["station"] for row in self._get("stations", state="healthy")["stations"]}

    def _scored(self, station: str) -> set[float]:
        history = self._get("history", station=station, span="30s")
        steps = zip(history["times"], history["score"], strict=True)
        return {time for time, score in steps if score is not None}

    def _get(self, path: str, **query: str | int) -> Any:
        return self._daemon.get(f"/api/v1/{path}", params=query).raise_for_status().json()


def _lost(daemon: Daemon, stations: list[Station]) -> list[str]:
    """Wherever in time they were put, the readings' count and the sum of their serials tell."""
    faults, config = [], load_settings(daemon.config)
    with open_for_reading(config.state_dir) as db:
        archive = restore(db, config)
        histories = [archive.between(station.name, unclosed=True) for station in stations]
    for station, history in zip(stations, histories, strict=True):
        series = history.with_channels(("serial",))
        read = series[series.count[:, 0] > 0]
        count, total = read.count.sum(), (read.count * read.mean).sum()
        if count != station.sent or round(total) != station.sent * (station.sent + 1) // 2:
            faults.append(f"{station.name} sent {station.sent} readings, and {count:g} are stored")
    return faults


def _undelivered(breaches: list[Breach], hook: WebhookServer) -> list[str]:
    told = {
        (alert["labels"]["station"], number)
        for alert in hook.alerts("firing", kind="limit")
        for number in re.findall(r"\b\d+\b", alert["annotations"]["summary"])
    }
    return [
        f"{breach.station}: breach {breach.value} was not delivered: {breach.circumstances}"
        for breach in breaches
        if (breach.station, str(breach.value)) not in told
    ]


def _reopened(hook: WebhookServer) -> list[str]:
    """Breaches that were told as over twice, at different times."""
    ends = {(a["fingerprint"], a["endsAt"]) for a in hook.alerts("resolved", kind="limit")}
    counts = Counter(id for id, _ in ends)
    return [f"alert {id} resolved {count} times" for id, count in counts.items() if count > 1]
