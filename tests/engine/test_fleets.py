"""The starting configs on simulated fleets. These guard the quality of detection."""

import random
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from monitor.records import Sample
from monitor.runtime.settings import load_settings
from simulators.heating import FAULT_KINDS, Event, Fault, Scenario, simulate
from tests.support.plant import DAY, HOUR, QUICK, START, Plant, configured, pump, sample, together

CONFIGS = Path(__file__).parents[2] / "configs"


def heating(**group):
    return configured(groups={"g": {"stations": "S*", "preset": "heating", "peers": True, **group}})


def during(alert, period, slack=0):
    return period.start <= alert.time < period.end + slack


def test_every_kind_of_fault_is_found_and_shared_events_page_no_station():
    quiet = Scenario(days=30, seed=11)

    def day(number):
        return quiet.start + number * DAY

    faults = [
        Fault(name, kind, day(16 + n % 5), day(17 + n % 5))
        for n, (name, kind) in enumerate(zip(quiet.names, FAULT_KINDS, strict=True))
    ]
    events = Event("cold_front", day(23), day(25)), Event("supply_dip", day(27), day(27.4))
    faults.append(Fault("S01", "pump_failure", day(23.5), day(24.5)))  # in the middle of the front
    scenario = replace(quiet, faults=tuple(faults), events=events)
    plant = Plant(load_settings(CONFIGS / "heating.yaml")).feed(simulate(scenario))

    missed = [f.kind for f in faults if not any(during(a, f) for a in plant.fired(None, f.station))]
    false = [
        alert.summary
        for alert in plant.fired()
        if alert.station
        and not any(f.station == alert.station and during(alert, f, 6 * HOUR) for f in faults)
    ]
    assert len(false) <= 1  # the budget allows five
    assert set(missed) <= {"stuck_valve"}  # which can pass for demand; see docs/benchmarks.md
    front, dip = (sum(during(a, event, 6 * HOUR) for a in plant.fired("fleet")) for event in events)
    assert (front, dip) == (0, 1)


def test_a_change_shared_by_peers_is_one_alert_and_is_learnt_while_an_own_fault_gets_through():
    def fleet(first, end, shared=0, own=0):
        return together(*(pump(first, end, n, temp=shared, flow=own * (n == "a")) for n in "abcde"))

    plant = Plant(**QUICK, groups={"g": {"stations": "*", "peers": True}})
    plant.feed(fleet(0, 400), fleet(400, 440, 2), fleet(440, 480, 2, own=15), fleet(480, 1300, 2))
    *first, shared, own = plant.fired()
    assert plant.resolutions().count("superseded") == len(first) <= 1  # one may be ahead
    assert (shared.kind, shared.causes[0].channel) == ("fleet", "temp") and len(shared.members) > 3
    assert (own.kind, own.station) == ("anomaly", "a")
    assert [a.resolution for a in plant.alerts if a.kind == "fleet"] == [None, "relearned"]
    assert not plant.view.firing()


def test_peers_that_have_each_paged_for_a_fault_raise_no_fleet_alert():
    def station(name, onset, **fault):
        return [*pump(0, onset, name), *pump(onset, 470, name, **fault)]

    plant = Plant(**QUICK, groups={"g": {"stations": "*", "peers": True}})
    faulty = station("a", 400, temp=9), station("b", 410, flow=15), station("c", 420, pressure=9)
    plant.feed(together(*faulty, pump(0, 470, "d"), pump(0, 470, "e")))
    assert [alert.station for alert in plant.fired()] == [*"abc"]


def test_hourly_readings_with_an_hour_of_zeros():
    quiet = Scenario(stations=4, days=30, interval=HOUR, seed=5)
    fault = Fault("S02", "pump_failure", quiet.start + 26 * DAY)
    zeros = [quiet.start + day * DAY for day in (5, 20)]
    samples = (
        each.replace(values=(0.0,) * 8) if each.time // HOUR * HOUR in zeros else each
        for each in simulate(replace(quiet, faults=(fault,)))
    )
    [alert] = Plant(heating()).feed(samples).fired()
    assert alert.station == "S02" and fault.start < alert.time < fault.start + 8 * HOUR


def test_the_campus_example_catches_a_pressure_pattern_that_three_sigma_misses():
    quiet = Scenario(days=20, interval=300)
    fault = Fault("S04", "pressure_pattern", quiet.start + 18 * DAY, quiet.start + 19 * DAY)
    samples = list(simulate(replace(quiet, faults=(fault,))))
    place = samples[0].channels.index("pressure")
    times, pressure = np.array([(s.time, s.values[place]) for s in samples if s.station == "S04"]).T
    before, faulty = (
        pressure[times < fault.start],
        pressure[(times >= fault.start) & (times < fault.end)],
    )
    assert np.abs(faulty - before.mean()).max() < 3 * before.std()

    plant = Plant(load_settings(CONFIGS / "campus-heating.yaml")).feed(samples)
    [alert] = plant.fired(station="S04")
    assert during(alert, fault) and "pressure fluctuates" in alert.summary
    models = {station.model for station in plant.view.stations()}
    assert len(models) == 1 and None not in models


@pytest.mark.parametrize("summer", ["idle", "hot-water"])
def test_the_second_winter_starts_with_no_warm_up_and_no_storm(summer):
    start, opening = (datetime(2026, *date, tzinfo=UTC).timestamp() for date in [(3, 15), (10, 15)])
    fault = Fault("S01", "pump_failure", opening + DAY + 8 * HOUR, opening + 2 * DAY + 8 * HOUR)
    scenario = Scenario(4, start, 214 + 30, HOUR, seed=3, faults=(fault,), summer=summer)
    plant = Plant(heating(season={"from": "10-15", "to": "04-15"})).feed(simulate(scenario))

    closing = datetime(2026, 4, 16, tzinfo=UTC).timestamp()
    assert not [alert for alert in plant.fired() if closing <= alert.time < opening]
    assert min(score.time for score in plant.scores if score.time > closing) < opening + HOUR
    autumn = [alert for alert in plant.fired() if alert.time >= opening]
    assert any(alert.station == "S01" and during(alert, fault) for alert in autumn)
    assert len(autumn) - 1 < 2 * 4


def with_weather(samples, until):
    """S01's outdoor sensor becomes the weather station; S02's own is in the sun at the end."""
    for each in samples:
        if each.station == "S01" and each.time < until:
            yield Sample("weather", each.time, ("outdoor_temp",), each.values[:1])
        sunny = each.station == "S02" and each.time > until - 2 * DAY
        yield each.replace(values=(33.6, *each.values[1:])) if sunny else each


def test_a_mixed_fleet_with_one_weather_station_that_goes_stale():
    quiet = Scenario(stations=4, start=START, days=20, seed=2)
    fault = Fault("S03", "pump_failure", START + 19 * DAY)
    noise, first = random.Random(0), 15 * DAY
    pumps = [
        sample("pump1", first + t, current=noise.gauss(10 + 3 * (t > 500), 0.1)) for t in range(560)
    ]
    config = configured(
        groups={
            "substations": {
                "stations": "S*",
                "preset": "heating",
                "peers": True,
                "channels": {"outdoor_temp": {"from": "weather"}},
            },
            "pumps": {
                "stations": "pump*",
                "preset": "machinery",
                "model": {"warmup": "400s"},
                "channels": {"current": {"max": 12, "severity": "error"}},
                "alerts": {"severity": {"anomaly": "critical"}, "silent_after": "30d"},
            },
            "weather": {"stations": "weather", "channels": {"*": {"role": "context"}}},
        }
    )
    substations = with_weather(simulate(replace(quiet, faults=(fault,))), START + 18 * DAY)
    plant = Plant(config).feed(together(substations, pumps))

    assert [(a.station, a.kind, a.severity) for a in plant.fired()] == [
        ("pump1", "limit", "error"),
        ("pump1", "anomaly", "critical"),
        ("weather", "silent", "warning"),
        ("S03", "anomaly", "warning"),
    ]
    assert plant.fired("silent")[0].summary.endswith("scoring goes on without it for substations")
    assert [plant.view.station(name).step for name in ("S01", "pump1")] == [900, 1]
    assert plant.history("S02", "outdoor_temp")[18 * DAY] == 33.6  # unused, but kept


def test_context_that_never_comes_is_one_notice():
    plant = Plant(**QUICK, channels={"air": {"from": "wether"}})
    [alert] = plant.feed(together(pump(0, 400, "a"), pump(0, 400, "b"))).fired()
    assert alert.kind == "monitor" and "no air has ever come from wether" in alert.summary
