import tracemalloc
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice, pairwise

import numpy as np
import pytest

from monitor.records import UserError
from simulators.heating import (
    CHANNELS,
    FAULT_KINDS,
    Event,
    Fault,
    Scenario,
    plan_events,
    plan_faults,
    simulate,
)
from simulators.scenario import DAY, HOUR, PLANT_FAULTS

EXACT = Scenario(stations=2, days=20, seed=3, jitter=0, drop=0)
ONSET = EXACT.start + 17 * DAY


def series(scenario, station="S01"):
    samples = [s for s in simulate(scenario) if s.station == station]
    columns = np.array([s.values for s in samples]).T
    return {"time": np.array([s.time for s in samples])} | dict(zip(CHANNELS, columns, strict=True))


def change(scenario, channel):
    """What the scenario's faults and events add to the first station's channel."""
    return series(scenario)[channel] - series(replace(scenario, faults=(), events=()))[channel]


def test_the_seed_fixes_every_sample_whatever_the_size_of_the_fleet():
    scenario = Scenario(stations=3, days=2, seed=5)
    samples = list(simulate(scenario))
    assert samples == [
        s for s in simulate(replace(scenario, stations=90)) if s.station in scenario.names
    ]
    assert samples != list(simulate(replace(scenario, seed=6)))


def test_messages_are_ordered_jittered_and_sometimes_lost():
    scenario = Scenario(days=3, interval=60, start=1.7e9 + 7, jitter=0.5, drop=0.1)
    times = np.array([s.time for s in simulate(scenario)])
    assert (np.diff(times) >= 0).all()
    assert len(times) == pytest.approx(0.9 * 10 * 3 * 1440, rel=0.01)
    assert 29 < ((times - scenario.start) % 60).max() <= 30


def test_memory_does_not_depend_on_the_length_of_the_run():
    tracemalloc.start()
    list(islice(simulate(Scenario(days=36_500, interval=1)), 5))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_values_are_those_of_real_substations_and_heat_balances():
    scenario = Scenario(seed=1)
    values = dict(zip(CHANNELS, np.array([s.values for s in simulate(scenario)]).T, strict=True))
    for channel, low, high in [
        ("primary_supply_temp", 69, 92),
        ("primary_return_temp", 37, 50),
        ("secondary_supply_temp", 41, 53),
        ("pressure", 1, 6),
    ]:
        assert low < np.percentile(values[channel], 5) < np.percentile(values[channel], 95) < high
    drop = values["primary_supply_temp"] - values["primary_return_temp"]
    np.testing.assert_allclose(values["heat_power"], 1.15 * values["flow"] * drop, rtol=0.08)


@pytest.mark.parametrize("kind", sorted(set(PLANT_FAULTS["heating"]) - {"silent_station"}))
def test_a_fault_changes_its_channels_and_nothing_else(kind):
    fault = Fault("S01", kind, ONSET, ONSET + DAY)
    faulty = replace(EXACT, faults=(fault,))
    changed = set()
    for before, after in zip(simulate(EXACT), simulate(faulty), strict=True):
        if before != after:
            assert after.station == "S01" and fault.start <= after.time < fault.end
            pairs = zip(CHANNELS, before.values, after.values, strict=True)
            changed |= {channel for channel, a, b in pairs if a != b}
    assert changed == set(fault.channels)


def test_a_silent_station_sends_nothing_and_a_frozen_sensor_one_value():
    silent = Fault("S01", "silent_station", ONSET, ONSET + DAY)
    frozen = Fault("S02", "frozen_sensor", ONSET, channels=("pressure",))
    scenario = replace(EXACT, faults=(silent, frozen))
    assert np.diff(series(scenario)["time"]).max() == DAY + 900
    other = series(scenario, "S02")
    assert len(set(other["pressure"][other["time"] >= ONSET])) == 1


def test_a_slow_drift_grows_to_its_strength_and_lasts():
    fault = Fault("S01", "drifting_sensor", EXACT.start, strength=0.5, ramp=16 * DAY)
    daily = change(replace(EXACT, faults=(fault,)), "secondary_return_temp")[::96]
    np.testing.assert_allclose(daily, np.minimum(np.arange(20) / 8, 2), atol=0.11)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("interval", [300, 900])
def test_the_pressure_pattern_hides_from_three_sigma_but_not_from_windows(seed, interval):
    fault = Fault("S01", "pressure_pattern", ONSET)
    data = series(replace(EXACT, seed=seed, interval=interval, faults=(fault,)))
    healthy, faulty = (
        data["pressure"][mask] for mask in (data["time"] < ONSET, data["time"] >= ONSET)
    )
    assert np.abs(faulty - healthy.mean()).max() < 3 * healthy.std()

    def hourly(values):
        hours = values.reshape(-1, 3600 // interval)
        return hours.std(axis=1) if interval == 300 else np.abs(np.diff(hours)).mean(axis=1)

    assert np.percentile(hourly(faulty), 10) > np.percentile(hourly(healthy), 99)


@pytest.mark.parametrize(
    ("kind", "fallen", "by"),
    [("cold_front", "outdoor_temp", 10), ("supply_dip", "primary_supply_temp", 14)],
)
def test_events_lower_a_temperature_and_raise_the_flow(kind, fallen, by):
    scenario = replace(EXACT, events=(Event(kind, ONSET, ONSET + DAY),))
    noon = 17 * 96 + 48
    assert change(scenario, fallen)[noon] == pytest.approx(-by, abs=0.11)
    assert change(scenario, "flow")[noon] > 0


@pytest.mark.parametrize(
    ("summer", "low", "high"), [("idle", 0, 0), ("hot-water", 0.01, 0.1), (None, 0.1, 0.4)]
)
def test_summer_modes_leave_the_winters_alone(summer, low, high):
    year = replace(EXACT, stations=1, days=365, interval=HOUR)
    data, heated = series(replace(year, summer=summer)), series(year)
    spring, autumn = (datetime(2026, *day, tzinfo=UTC).timestamp() for day in [(4, 16), (10, 15)])
    winter = (data["time"] <= spring) | (data["time"] >= autumn)
    assert (data["heat_power"][winter] == heated["heat_power"][winter]).all()
    off = (data["time"] > spring + DAY) & (data["time"] < autumn - DAY)
    assert low <= data["heat_power"][off].mean() / year.rated_loads["S01"] <= high


def test_plans_are_seeded_balanced_and_leave_quiet_days():
    scenario = Scenario(seed=2)
    faults, events = plan_faults(scenario), plan_events(scenario)
    assert faults == plan_faults(scenario) != plan_faults(replace(scenario, seed=3))
    assert Counter(f.kind for f in faults) == dict.fromkeys(FAULT_KINDS, 10)
    assert Counter(e.kind for e in events) == {"cold_front": 2, "supply_dip": 2}
    assert all(
        scenario.start + 16 * DAY <= x.start < x.end <= scenario.end for x in faults + events
    )
    assert all(a.end < b.start for a, b in pairwise(events))
    for name in scenario.names:
        own = [f for f in faults if f.station == name]
        assert all(b.start - a.end >= 3 * DAY for a, b in pairwise(own))
    assert plan_faults(Scenario(days=10)) == plan_events(Scenario(days=10)) == ()


def test_mistakes_name_the_choices():
    with pytest.raises(UserError, match="choose from clogged_strainer"):
        Fault("S01", "rust", 0)
    with pytest.raises(UserError, match="unknown station 'S11'"):
        Scenario(faults=(Fault("S11", "leak", 0),))
    with pytest.raises(UserError, match="above zero"):
        Scenario(interval=0)
