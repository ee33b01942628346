"""Stations that report in real time, through gateways that store and forward, on bad clocks."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from tests.support.brokers import Mosquitto

STEP = 0.25
LIMITED = tuple(f"pressure_{n}" for n in range(8))  # taken in turn, so that no two breaches merge
_BREACH_EVERY, _BREACH_READINGS = 16, 3
_YEAR = 365 * 86400

Clock = Callable[[float, float], float | None]  # from the true time, and when the clock was set
CLOCKS: dict[str, Clock] = {
    "right": lambda now, _: now,
    "50 minutes ahead": lambda now, _: now + 3000,
    "decades ahead": lambda now, _: now + 36 * _YEAR,
    "5 minutes behind": lambda now, _: now - 300,
    "2 hours behind": lambda now, _: now - 7200,
    "a year behind": lambda now, _: now - _YEAR,
    "frozen": lambda _, since: since,
    "missing": lambda *_: None,
}


@dataclass
class Breach:
    station: str
    value: int  # no other breach of the station has it
    made: float
    circumstances: str
    sent: float | None = None


@dataclass
class Station:
    name: str
    chance: random.Random
    phase: int  # of its breaches
    clock: str = "right"
    clock_set: float = 0.0
    offline_until: float = 0.0
    dead: bool = False
    made: int = 0  # readings, each with its number as `serial`
    sent: int = 0
    stored: list[dict[str, float]] = field(default_factory=list)
    breaches: list[Breach] = field(default_factory=list)

    def read(self, now: float) -> None:
        self.made += 1
        reading = {"serial": self.made, "flow": round(self.chance.gauss(20, 1), 3)}
        reading |= dict.fromkeys(LIMITED, 5)
        turn, age = divmod(self.made + self.phase, _BREACH_EVERY)
        if turn and age < _BREACH_READINGS:
            reading[LIMITED[turn % len(LIMITED)]] = 100 + turn
            if not age:
                how = f"clock {self.clock}" + ", in a backlog" * (now < self.offline_until)
                self.breaches.append(Breach(self.name, 100 + turn, now, how))
        if (stamp := CLOCKS[self.clock](now, self.clock_set)) is not None:
            reading["time"] = round(stamp, 3)
        self.stored.append(reading)

    def forward(self, broker: Mosquitto) -> None:
        """The live reading first, and then the backlog."""
        readings, self.stored = self.stored[-1:] + self.stored[:-1], []
        broker.publish_all([(f"plant/{self.name}", reading) for reading in readings])
        self.sent += len(readings)
        for breach in self.breaches:
            breach.sent = breach.sent or time.time()


class Gateways:
    """Hold `lock` to stop or start the broker, and set `broker_up`."""

    def __init__(self, broker: Mosquitto, stations: int, seed: int) -> None:
        self.stations = [
            Station(f"s{n}", random.Random(f"{seed} {n}"), 5 * n % _BREACH_EVERY)
            for n in range(stations)
        ]
        self.lock, self.broker_up = threading.Lock(), True
        self._broker = broker

    def report_until(self, done: threading.Event) -> None:
        """A reading of each station in the middle of each step. Ends with every backlog sent."""
        for step in count(int(time.time() / STEP) + 1):
            due = (step + 0.5) * STEP
            finished = done.wait(max(due - time.time(), 0))
            with self.lock:
                for station in self.stations:
                    if not station.dead:
                        station.read(due)
                    online = finished or due >= station.offline_until
                    if station.stored and online and self.broker_up:
                        station.forward(self._broker)
            if finished:
                return
