"""What to simulate: the fleet, its faults and its shared events. This is the ground truth."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from monitor.records import UserError

HOUR = 3600.0
DAY = 86400.0

CHANNELS = (
    "outdoor_temp",  # °C, like the next four
    "primary_supply_temp",
    "primary_return_temp",
    "secondary_supply_temp",
    "secondary_return_temp",
    "flow",  # m³/h, on the primary side
    "pressure",  # bar, differential
    "heat_power",  # kW
)
_SUPPLY, _RETURN = "secondary_supply_temp", "secondary_return_temp"
_VALVE = ("flow", "heat_power", _SUPPLY, _RETURN, "primary_return_temp")
PUMP_CHANNELS = (
    "current",  # A
    "flow",  # m³/h
    "pressure",  # bar, at the outlet
    "vibration",  # mm/s
    "motor_temp",  # °C
)


class _Kind(NamedTuple):
    diagnosis: str | None  # the likely fault that an alert should name
    ramp: float
    channels: tuple[str, ...]


_HEATING_FAULTS = {
    "clogged_strainer": _Kind("restriction", 3 * HOUR, ("pressure", *_VALVE)),
    "pump_failure": _Kind(
        "pump_failure", HOUR / 2, (_RETURN, "heat_power", "flow", "primary_return_temp")
    ),
    "hunting_controller": _Kind("hunting", HOUR / 2, _VALVE),
    "fouled_exchanger": _Kind("fouling", 6 * HOUR, ("primary_return_temp", "flow")),
    "stuck_valve": _Kind("valve_open", HOUR / 2, _VALVE),
    "leak": _Kind("leak", HOUR, ("flow", "pressure", "heat_power")),
    "drifting_sensor": _Kind("sensor_offset", 12 * HOUR, (_RETURN,)),
    "frozen_sensor": _Kind("sensor_frozen", 0, (_RETURN,)),
    "silent_station": _Kind(None, 0, CHANNELS),
    "pressure_pattern": _Kind(None, 0, ("pressure",)),
    "open_bypass": _Kind("bypass", HOUR / 2, ("primary_return_temp", "flow")),
    "closed_valve": _Kind("no_heat", HOUR / 2, _VALVE),
}
_PUMP_FAULTS = {
    "wear": _Kind("wear", 12 * HOUR, ("vibration", "motor_temp", "current")),
    "clogged_pipe": _Kind("restriction", 12 * HOUR, ("flow", "pressure", "current")),
    "never_starts": _Kind("not_running", 0, PUMP_CHANNELS),
    "short_cycling": _Kind("short_cycling", 0, PUMP_CHANNELS),
    "left_on": _Kind("left_running", 0, PUMP_CHANNELS),
    "dry_running": _Kind("dry_running", 0, PUMP_CHANNELS),
}
_FAULTS = _HEATING_FAULTS | _PUMP_FAULTS
PLANT_FAULTS = {"heating": tuple(_HEATING_FAULTS), "pumps": tuple(_PUMP_FAULTS)}
FAULT_KINDS = PLANT_FAULTS["heating"][:10]  # a heating plan's default: one for each of ten stations
_EVENT_SECONDS = {"cold_front": 2 * DAY, "supply_dip": 8 * HOUR}
EVENT_KINDS = tuple(_EVENT_SECONDS)


@dataclass(frozen=True)
class Fault:
    """One station's fault over [start, end), in epoch seconds. Without an end it lasts.

    `channels` are those that it changes, filled in from the kind; for the two sensor faults
    they choose the sensor. It grows to `strength` over `ramp` seconds, so a ramp of weeks
    makes a slow drift.
    """

    station: str
    kind: str
    start: float
    end: float = math.inf
    channels: tuple[str, ...] = ()
    strength: float = 1.0
    ramp: float | None = None

    def __post_init__(self) -> None:
        _require_known("fault", [self.kind], tuple(_FAULTS))
        _require_known("channel", self.channels, CHANNELS + PUMP_CHANNELS)
        defaults = _FAULTS[self.kind]
        object.__setattr__(self, "channels", self.channels or defaults.channels)
        object.__setattr__(self, "ramp", defaults.ramp if self.ramp is None else self.ramp)

    @property
    def diagnosis(self) -> str | None:
        """The likely fault that an alert should name, where there is one."""
        return _FAULTS[self.kind].diagnosis

    def level(self, time: float) -> float:
        """Its strength at that time."""
        if not self.start <= time < self.end:
            return 0.0
        return self.strength * (min((time - self.start) / self.ramp, 1) if self.ramp else 1)


@dataclass(frozen=True)
class Event:
    """Something that moves every station over [start, end), and is no station's fault."""

    kind: str
    start: float
    end: float
    strength: float = 1.0

    def __post_init__(self) -> None:
        _require_known("event", [self.kind], EVENT_KINDS)


@dataclass(frozen=True)
class Scenario:
    stations: int = 10
    start: float = 1_762_128_000.0  # Monday 3 November 2025, 00:00 UTC
    days: float = 90.0
    interval: float = 900.0  # seconds between a station's messages
    seed: int = 0
    faults: tuple[Fault, ...] = ()
    events: tuple[Event, ...] = ()
    # What stations do from 16 April to 14 October. None keeps them heating.
    summer: Literal["idle", "hot-water"] | None = None
    jitter: float = 0.01  # a reading is up to this share of the interval behind its schedule
    drop: float = 0.002  # the share of messages lost
    plant: str = "heating"  # or pumps

    def __post_init__(self) -> None:
        if not (self.stations > 0 and self.days > 0 and self.interval > 0):
            raise UserError("stations, days and interval must be above zero")
        if not (0 <= self.jitter < 1 and 0 <= self.drop < 1):
            raise UserError("jitter and drop are shares: at least 0, and below 1")
        _require_known("summer", [self.summer or "idle"], ("idle", "hot-water"))
        _require_known("plant", [self.plant], tuple(PLANT_FAULTS))
        _require_known("fault", [fault.kind for fault in self.faults], PLANT_FAULTS[self.plant])
        _require_known("station", [fault.station for fault in self.faults], self.names)

    @property
    def end(self) -> float:
        return self.start + self.days * DAY

    @property
    def ticks(self) -> int:
        """How often each station is due to report."""
        return math.ceil(self.days * DAY / self.interval - 1e-9)

    @property
    def channels(self) -> tuple[str, ...]:
        return CHANNELS if self.plant == "heating" else PUMP_CHANNELS

    @property
    def names(self) -> tuple[str, ...]:
        letter = "S" if self.plant == "heating" else "P"
        return tuple(f"{letter}{number:02}" for number in range(1, self.stations + 1))

    @property
    def rated_loads(self) -> dict[str, float]:
        """Each station's design load in kW."""
        rng = random.Random(f"loads {self.seed}")
        return {name: 10.0 * rng.randint(15, 90) for name in self.names}


def plan_faults(
    scenario: Scenario,
    kinds: Sequence[str] = (),
    *,
    first_day: float = 16,
    days: float = 1,
    quiet_days: float = 3,
    strength: float = 1.0,
) -> tuple[Fault, ...]:
    """Faults of `days` each, every kind equally often, at least `quiet_days` apart per station.

    A scenario with no room for one of each kind gets none.
    """
    kinds = kinds or (FAULT_KINDS if scenario.plant == "heating" else PLANT_FAULTS[scenario.plant])
    rng = random.Random(f"faults {scenario.seed}")
    play = 3  # days within which a start is drawn, so that stations do not fail in step
    period = days + quiet_days + play
    rounds = int((scenario.days - first_day) // period)
    slots = [(name, first_day + n * period) for name in scenario.names for n in range(rounds)]
    rng.shuffle(slots)
    faults = []
    for (name, day), kind in zip(slots, list(kinds) * (len(slots) // len(kinds)), strict=False):
        start = scenario.start + round((day + rng.uniform(0, play)) * 24) * HOUR
        faults.append(Fault(name, kind, start, start + days * DAY, strength=strength))
    return tuple(sorted(faults, key=lambda fault: (fault.start, fault.station)))


def plan_events(
    scenario: Scenario, each: int = 2, *, first_day: float = 16, strength: float = 1.0
) -> tuple[Event, ...]:
    """`each` cold fronts and supply dips, or as many as fit a day apart. They may meet faults."""
    if scenario.plant != "heating":
        return ()
    rng = random.Random(f"events {scenario.seed}")
    room = (scenario.days - first_day) * DAY
    needed = max(_EVENT_SECONDS.values()) + DAY
    kinds = list(EVENT_KINDS) * min(each, int(room // (needed * len(EVENT_KINDS))))
    rng.shuffle(kinds)
    events = []
    for n, kind in enumerate(kinds):
        period = room / len(kinds)
        offset = first_day * DAY + n * period + rng.uniform(0, period - needed)
        start = scenario.start + round(offset / HOUR) * HOUR
        events.append(Event(kind, start, start + _EVENT_SECONDS[kind], strength))
    return tuple(events)


def _require_known(what: str, names: Sequence[str], known: Sequence[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        choices = ", ".join(known[:12]) + (", ..." if len(known) > 12 else "")
        raise UserError(f"unknown {what} {unknown[0]!r}: choose from {choices}")
