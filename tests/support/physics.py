"""Small plants for the scenario tests, written from their physics. Times are seconds from START."""

import math
import random
from dataclasses import replace

from monitor.config.groups import preset_text
from monitor.config.load import parse_config
from simulators.fleet import simulate
from simulators.scenario import Scenario
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant, sample

MONDAY = 4 * DAY


def with_preset(name):
    return Plant(parse_config(preset_text(name)))


def recorded(read, step, first, end, station="p"):
    """`read(time, noise)` gives the readings at a time, and `noise(sd)` a sensor's error."""
    rng = random.Random(f"{station} {first}")
    for n in range(round((end - first) / step)):
        time = first + n * step
        yield sample(station, time, **read(time, lambda sd: rng.gauss(0, sd)))


def daily(time, peak_hour=14):
    return math.cos(2 * math.pi * (time / DAY - peak_hour / 24))


def lagged(value, target, step, lag):
    return target + (value - target) * math.exp(-step / lag)


def working_hours(time):
    return (time - MONDAY) // DAY % 7 < 5 and 7 <= time % DAY / HOUR < 18


def circulator(first, end, step=15 * MINUTE, **offsets):
    """A pump that never stops. Its flow follows the day, and its pressure the flow."""

    def read(time, noise):
        flow = 50 + 10 * daily(time)
        readings = {
            "flow": flow + noise(0.5),
            "pressure": 6 - (flow / 40) ** 2 + noise(0.03),
            "bearing_temp": 60 + noise(0.3),
            "vibration": 2 + noise(0.05),
        }
        return {name: value + offsets.get(name, 0) for name, value in readings.items()}

    return recorded(read, step, first, end)


def fan(runs, step, first, end):
    """A fan that is on while `runs(time)`. Its motor takes an hour or two to warm and to cool."""
    motor = 18.0

    def read(time, noise):
        nonlocal motor
        on = runs(time)
        motor = lagged(motor, 18 + daily(time) + 35 * on, step, HOUR * (0.5 if on else 1.2))
        return {
            "current": round(on * (8 + noise(0.1)), 2),
            "flow": round(on * (3000 + noise(40))),
            "vibration": round(0.05 + on * (1.8 + noise(0.08)) + noise(0.005), 2),
            "motor_temp": round(motor + noise(0.15), 1),
        }

    return recorded(read, step, first, end)


def shaking(samples, since):
    """The fan's samples, with 1.5 mm/s more vibration from then on."""
    for each in samples:
        current, flow, vibration, motor = each.values
        vibration += 1.5 * (each.time >= START + since)
        yield each.replace(values=(current, flow, vibration, motor))


def lift_pump(days, *faults, step=5 * MINUTE):
    """The simulator's pump P01, which is off two thirds of the time."""
    return simulate(Scenario(1, START, days, step, seed=7, faults=faults, plant="pumps"))


def substations(days, *faults, events=(), without=()):
    """The simulator's S01 to S04, `without` some of their sensors."""
    plain = Scenario(4, START, days, seed=7)
    kept = [n for n, name in enumerate(plain.channels) if name not in without]
    channels = tuple(plain.channels[n] for n in kept)
    for each in simulate(replace(plain, faults=faults, events=events)):
        yield each.replace(channels=channels, values=tuple(each.values[n] for n in kept))


def named(alerts):
    """The channel that each alert names first."""
    return [alert.causes[0].channel for alert in alerts]


def summaries(alerts):
    return [f"day {(alert.time - START) / DAY:.2f}: {alert.summary}" for alert in alerts]
