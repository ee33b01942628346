"""A district-heating fleet, as its sensors report it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from monitor.records import Sample
from simulators.noise import Array, Noise
from simulators.scenario import (
    CHANNELS,
    EVENT_KINDS,
    FAULT_KINDS,
    PLANT_FAULTS,
    Event,
    Fault,
    Scenario,
    plan_events,
    plan_faults,
)
from simulators.substation import demand, respond

__all__ = [
    "CHANNELS",
    "EVENT_KINDS",
    "FAULT_KINDS",
    "Event",
    "Fault",
    "Scenario",
    "plan_events",
    "plan_faults",
    "simulate",
]

_BLOCK = 10_000  # samples computed at once
# A sensor's noise in its own unit, its noise as a share of the reading, and its decimals.
_SENSORS = {"flow": (0, 0.01, 2), "pressure": (0, 0.004, 2), "heat_power": (0, 0.01, 1)}
_THERMOMETER = (0.12, 0, 1)
_HOLDING = ("stuck_valve", "frozen_sensor")  # these keep a value from the moment they start
_Onset = tuple[dict[str, Array], Array]


def simulate(scenario: Scenario) -> Iterator[Sample]:
    """Every message of the scenario, in time order. Faults change no reading outside them."""
    names = scenario.names
    noise = Noise(scenario.seed, np.arange(scenario.stations))
    rated = np.array(list(scenario.rated_loads.values()))
    faults = [(names.index(fault.station), fault) for fault in scenario.faults]
    onsets = {f: _at_onset(scenario, n, rated, f) for n, f in faults if f.kind in _HOLDING}
    ticks, block = scenario.ticks, max(1, _BLOCK // scenario.stations)
    for first in range(0, ticks, block):
        offsets = scenario.interval * np.arange(first, min(first + block, ticks), dtype=float)
        due = scenario.start + offsets[:, None]
        present = [(n, f) for n, f in faults if f.start <= due[-1, 0] and f.end > due[0, 0]]
        values, silent = _read(scenario, noise, due, rated, present, onsets)
        delay = scenario.jitter * scenario.interval * noise.uniform("jitter", due)
        times = due + np.floor(delay * 1000) / 1000
        tick, station = np.nonzero(~silent & (noise.uniform("drop", due) >= scenario.drop))
        order = np.argsort(times[tick, station], kind="stable")
        sent = tick[order], station[order]
        for number, time, row in zip(
            sent[1].tolist(), times[sent].tolist(), values[sent].tolist(), strict=True
        ):
            yield Sample(names[number], time, CHANNELS, tuple(row))


def _read(
    scenario: Scenario,
    noise: Noise,
    times: Array,
    rated: Array,
    faults: list[tuple[int, Fault]],
    onsets: dict[Fault, _Onset],
) -> tuple[Array, NDArray[np.bool_]]:
    """Readings by time, station and channel, and where a station sends none."""
    shape = len(times), scenario.stations
    levels = {kind: np.zeros(shape) for kind in PLANT_FAULTS["heating"]}
    stuck_flow = np.zeros(shape)
    for station, fault in faults:
        level = _level(fault, times)
        levels[fault.kind][:, station] += level
        if fault.kind == "stuck_valve":
            stuck_flow[level > 0, station] = onsets[fault][1].item()
    true, _ = respond(demand(scenario, noise, times), noise, times, rated, levels, stuck_flow)

    columns = []
    for channel in CHANNELS:
        absolute, relative, decimals = _SENSORS.get(channel, _THERMOMETER)
        value = true[channel] + (absolute + relative * true[channel]) * noise.normal(channel, times)
        for station, fault in faults:
            if channel in fault.channels and fault.kind == "drifting_sensor":
                error = 0.25 * value[:, station] if channel in _SENSORS else 4.0
                value[:, station] += error * _level(fault, times)
            elif channel in fault.channels and fault.kind == "frozen_sensor":
                value[_level(fault, times) > 0, station] = onsets[fault][0][channel].item()
        columns.append(np.round(value, decimals) + 0.0)  # adding zero turns -0.0 into 0.0
    return np.stack(columns, axis=-1), levels["silent_station"] > 0


def _level(fault: Fault, times: Array) -> Array:
    return np.array([fault.level(time) for time in times[:, 0].tolist()])


def _at_onset(scenario: Scenario, station: int, rated: Array, fault: Fault) -> _Onset:
    """The healthy station's values and valve flow at the moment that the fault starts."""
    noise, time = Noise(scenario.seed, np.array([station])), np.full((1, 1), float(fault.start))
    zero = np.zeros((1, 1))
    healthy = dict.fromkeys(PLANT_FAULTS["heating"], zero)
    return respond(demand(scenario, noise, time), noise, time, rated[[station]], healthy, zero)
