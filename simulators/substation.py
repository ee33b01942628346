"""The physics of indirect heat substations on one network.

A controller opens the primary valve until the secondary supply meets its heating curve. Heat
balances hold at every moment; thermal lag enters through delayed and smoothed inputs. Loads
are shares of the rated load, and flows are such shares per kelvin. Arrays have a row per time
and a column per station.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from simulators.noise import Array, Noise
from simulators.scenario import DAY, HOUR, Scenario

ROOM = 20.0  # °C
KWH_PER_M3_KELVIN = 1.15
_YEAR = 365.2425 * DAY


class Demand(NamedTuple):
    """What the weather, the plant and the building ask of a healthy station."""

    outdoor: Array
    supply: Array  # primary, as it reaches the station
    setpoint: Array  # secondary supply
    space: Array
    hot_water: Array
    pressure: Array
    heating: Array  # 1 in the heating season, 0 outside it


def demand(scenario: Scenario, noise: Noise, times: Array) -> Demand:
    plant = Noise(scenario.seed, np.array([-1]))
    past = [_outdoor(scenario, plant, times - hours * HOUR) for hours in range(7)]
    recent, felt = sum(past[:3]) / 3, sum(past) / 7  # controllers and walls both lag the air
    hour = times / HOUR % 24
    heating = _season(times) if scenario.summer else np.ones_like(times)

    supply = 68 + heating * np.logaddexp(2, 12.5 - 0.9 * felt) - noise.trait("pipe loss", 0.5, 3)
    delayed = times - noise.trait("transport", 0.1, 0.7) * HOUR
    supply += 1.5 * plant.wander("supply", delayed, 3 * HOUR)
    supply -= 14 * _event(scenario, "supply_dip", delayed, HOUR)

    since_setback = (hour - noise.trait("setback start", 21.5, 23.5)) % 24
    night = _lagged_pulse(since_setback, 7, lag=0.4)
    cooled = _lagged_pulse(since_setback, 7, lag=2.5)  # the building, which is reheated at dawn
    setpoint = noise.trait("curve level", 47, 50) - noise.trait("curve slope", 0.4, 0.6) * recent
    setpoint += 0.3 * noise.wander("control", times, HOUR / 3)
    setpoint -= noise.trait("setback", 2.5, 4.5) * night
    space = np.logaddexp(3, 18 - felt) / 38 * (1 - 0.3 * night + 0.12 * cooled)
    space = space * (1 + 0.05 * noise.wander("occupants", times, 5 * HOUR))

    weekend = (times // DAY + 3) % 7 >= 5
    morning = noise.trait("morning", 6.5, 7.5) + 1.5 * weekend
    peaks = np.exp(-(((hour - morning) / 1.2) ** 2)) + 0.8 * np.exp(-(((hour - 19) / 1.8) ** 2))
    hot_water = noise.trait("taps", 0.06, 0.14) * (0.25 + peaks)
    hot_water *= 1 + 0.4 * noise.wander("draws", times, HOUR / 3)
    if scenario.summer == "idle":
        hot_water *= heating
        supply = ROOM + 5 + (supply - ROOM - 5) * heating

    # The network's pumps follow a daily schedule, and a station's own draw costs it some head.
    head = 1 + 0.08 * np.cos(2 * np.pi * (hour - 2) / 24) - 0.05 * (space + hot_water)
    head += 0.025 * plant.wander("pumps", times, 9 * HOUR)
    outdoor = past[0] + noise.trait("siting", -0.7, 0.7) + 0.4 * noise.wander("air", times, HOUR)
    pressure = noise.trait("head", 1.8, 5.2) * head
    return Demand(outdoor, supply, setpoint, space, hot_water, pressure, heating)


def respond(
    asked: Demand,
    noise: Noise,
    times: Array,
    rated: Array,
    faults: Mapping[str, Array],
    stuck_flow: Array,
) -> tuple[dict[str, Array], Array]:
    """Every channel's true value, and the flow through the heating valve.

    `faults` holds each kind's present strength; a stuck valve passes `stuck_flow` when it jams.
    """
    pump = np.minimum(faults["pump_failure"], 1.3)
    emission = asked.space / (asked.setpoint - ROOM) * (1 - 0.45 * pump)  # per K above the room
    cooling = np.minimum(noise.trait("drop", 12, 17) * emission / (1 - 0.68 * pump), 0.95)
    # The primary return is the secondary return plus the exchanger's approach, which has a
    # fixed part and one that grows with load. Both sides are linear in the secondary supply.
    approach = noise.trait("approach", 1.5, 3) + 4.5 * faults["fouled_exchanger"]
    slope = 1 - cooling + 5 * emission
    available = np.maximum(asked.supply - ROOM - approach, 0)
    target = asked.setpoint - ROOM
    valve = emission * target / np.maximum(available - slope * target, 12)  # 12 K: wide open

    valve *= np.exp(-0.25 * faults["clogged_strainer"])
    valve *= np.exp(0.18 * faults["hunting_controller"] * np.sin(2 * np.pi * times / (43 * 60)))
    stuck = faults["stuck_valve"]
    valve = np.where(stuck > 0, stuck_flow * (1 + 0.35 * stuck), valve) * asked.heating
    passed = 1 - np.minimum(faults["closed_valve"], 1)
    valve, hot_water = valve * passed, asked.hot_water * passed

    warmth = valve * available / (emission + valve * slope)  # secondary supply over the room
    tap_return = noise.trait("tap return", 28, 34) + 8 * (1 - asked.heating)
    flow = valve + hot_water / np.maximum(asked.supply - tap_return, 10)
    flow = flow + 0.003 * faults["open_bypass"]  # supply water that returns as hot as it came
    drop = (emission * warmth + hot_water) / np.maximum(flow, 1e-9)
    flow = flow + 0.0025 * faults["leak"]  # a tenth of the design flow, metered and then lost

    ripple = np.sin(2 * np.pi * times / (37 * 60)) + 0.5 * noise.wander("ripple", times, 240)
    head = np.exp(-0.2 * faults["clogged_strainer"] - 0.1 * faults["leak"])
    values = {
        "outdoor_temp": asked.outdoor,
        "primary_supply_temp": asked.supply,
        "primary_return_temp": (asked.supply - drop) * passed + ROOM * (1 - passed),
        "secondary_supply_temp": ROOM + warmth,
        "secondary_return_temp": ROOM + warmth * (1 - cooling),
        "flow": rated * flow / KWH_PER_M3_KELVIN,
        "pressure": asked.pressure * (head + 0.032 * faults["pressure_pattern"] * ripple),
        "heat_power": rated * flow * drop,
    }
    return values, valve


def _outdoor(scenario: Scenario, plant: Noise, times: Array) -> Array:
    season = 7.5 - 8 * np.cos(2 * np.pi * (times - 20 * DAY) / _YEAR)
    swing = 2.5 + 1.2 * plant.wander("clouds", times, 1.5 * DAY)
    daily = swing * np.cos(2 * np.pi * (times / DAY - 15 / 24))
    fronts = 4.5 * plant.wander("fronts", times, 3.5 * DAY) + 1.5 * plant.wander("wind", times, DAY)
    return np.asarray(season + daily + fronts - 10 * _event(scenario, "cold_front", times, DAY / 4))


def _event(scenario: Scenario, kind: str, times: Array, ramp: float) -> Array:
    level = np.zeros_like(times)
    for event in scenario.events:
        if event.kind == kind:
            inside = np.minimum(times - event.start, event.end - times)
            level += event.strength * np.clip(inside / ramp, 0, 1)
    return level


def _lagged_pulse(hours: Array, length: float, lag: float) -> Array:
    """A first-order response to an input that is on for the first `length` hours."""
    rise = 1 - np.exp(-np.minimum(hours, length) / lag)
    return np.asarray(rise * np.exp(-np.maximum(hours - length, 0) / lag))


def _season(times: Array) -> Array:
    """1 from 15 October through 15 April, fading over six hours on either side."""
    january = times.astype("datetime64[s]").astype("datetime64[Y]").astype("datetime64[M]")
    april, october = ((january + n).astype("datetime64[s]").astype(float) for n in (3, 9))
    outside = np.minimum(times - (april + 15 * DAY), october + 14 * DAY - times)
    return np.asarray(np.clip(1 - outside / (6 * HOUR), 0, 1))
