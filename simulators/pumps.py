"""Lift pumps that empty a sump, as their sensors report them.

Inflow follows the day and the week. A pump starts when its sump is full and stops when it is
empty, so it runs about a third of the time. Its motor warms and cools with a lag. Flows are
shares of the pump's rated flow.
"""

import heapq
import math
import random
from collections.abc import Iterator

from monitor.records import Sample
from simulators.scenario import DAY, HOUR, PUMP_CHANNELS, Scenario

_SHORT_CYCLE = 0.09  # of the sump: what is left between two floats that have slipped together
_FLOW_LOST = 0.15  # to a clogged pipe
_DECIMALS = (2, 1, 2, 2, 1)


def simulate(scenario: Scenario) -> Iterator[Sample]:
    """Every message of the scenario, in time order."""
    pumps = (_Pump(scenario, name).samples() for name in scenario.names)
    return heapq.merge(*pumps, key=lambda sample: sample.time)


class _Pump:
    def __init__(self, scenario: Scenario, name: str) -> None:
        self._scenario, self._name = scenario, name
        self._faults = [fault for fault in scenario.faults if fault.station == name]
        self._sensors = random.Random(f"sensors {scenario.seed} {name}")
        self._plant = random.Random(f"plant {scenario.seed} {name}")
        trait = self._plant.uniform
        self._rated_flow, self._head = trait(20, 120), trait(1.5, 4)  # m³/h, bar
        self._vibration, self._warming = trait(1.4, 2.6), trait(28, 40)  # mm/s, K
        self._sump = trait(600, 1000)  # seconds of rated flow
        self._time, self._rise = scenario.start, self._warming / 3  # the motor, over the room
        self._running, self._switch = False, scenario.start + trait(0, HOUR / 2)

    def samples(self) -> Iterator[Sample]:
        scenario, chance = self._scenario, self._sensors.random
        for tick in range(scenario.ticks):
            delay = math.floor(scenario.jitter * scenario.interval * chance() * 1000) / 1000
            time = scenario.start + tick * scenario.interval + delay
            while self._switch <= time:
                self._warm_until(self._switch)
                self._start_or_stop()
            self._warm_until(time)
            if chance() >= scenario.drop:
                yield Sample(self._name, time, PUMP_CHANNELS, self._read())

    def _level(self, kind: str) -> float:
        return sum(fault.level(self._time) for fault in self._faults if fault.kind == kind)

    def _start_or_stop(self) -> None:
        time = self._time
        forced_on, forced_off = self._level("left_on") > 0, self._level("never_starts") > 0
        self._running = forced_on or not (forced_off or self._running)
        weekend = (time // DAY + 3) % 7 >= 5
        inflow = (0.29 if weekend else 0.34) + 0.11 * math.cos(2 * math.pi * (time / DAY - 0.55))
        inflow *= self._plant.uniform(0.85, 1.15)
        net = max(1 - _FLOW_LOST * self._level("clogged_pipe") - inflow, 0.05)
        volume = self._sump * (_SHORT_CYCLE if self._level("short_cycling") else 1)
        self._switch = time + volume / (net if self._running else inflow)

    def _warm_until(self, time: float) -> None:
        load = 1 + 0.12 * self._level("wear") + 0.5 * self._level("dry_running")
        target, lag = (self._warming * load, 900) if self._running else (0, 2100)
        self._rise += (target - self._rise) * (1 - math.exp((self._time - time) / lag))
        self._time = time

    def _read(self) -> tuple[float, ...]:
        noise = self._sensors.gauss
        room = 16 + 2 * math.cos(2 * math.pi * (self._time / DAY - 0.65))
        current, flow, pressure, vibration = 0.0, 0.0, 0.3, 0.05  # standing water, a quiet floor
        if self._running:
            wear, clog = self._level("wear"), self._level("clogged_pipe")
            dry = min(self._level("dry_running"), 1)
            flow = self._rated_flow * (1 - _FLOW_LOST * clog) * (1 - dry)
            pressure += self._head * (1 + 0.06 * clog) * (1 - dry)
            current = self._rated_flow * self._head / 13
            current *= (1 + 0.02 * wear - 0.04 * clog) * (1 - 0.45 * dry)
            vibration = self._vibration * (1 + wear + 0.6 * dry)
        values = (
            current * noise(1, 0.01),
            flow * noise(1, 0.015),
            pressure + noise(0, 0.02),
            vibration * noise(1, 0.05),
            room + self._rise + noise(0, 0.15),
        )
        return tuple(map(round, values, _DECIMALS))
