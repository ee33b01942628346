from dataclasses import replace

import numpy as np
import pytest

from monitor.records import UserError
from simulators.fleet import simulate
from simulators.scenario import DAY, HOUR, PLANT_FAULTS, Fault, Scenario, plan_faults

PUMP = Scenario(stations=1, days=3, interval=60, seed=4, plant="pumps")
ONSET = PUMP.start + DAY


def last_day(kind=None):
    faults = (Fault("P01", kind, ONSET),) if kind else ()
    late = [s for s in simulate(replace(PUMP, faults=faults)) if s.time >= ONSET + DAY]
    data = dict(zip(PUMP.channels, np.array([s.values for s in late]).T, strict=True))
    on = data["current"] > 0
    return data | {"on": on, "starts": (on[1:] & ~on[:-1]).sum()}


def test_the_seed_fixes_a_pump_whatever_the_size_of_the_fleet():
    one = replace(PUMP, days=0.2)
    fleet = list(simulate(replace(one, stations=3)))
    assert [s.time for s in fleet] == sorted(s.time for s in fleet)
    assert [s for s in fleet if s.station == "P01"] == list(simulate(one))
    assert list(simulate(one)) != list(simulate(replace(one, seed=5)))


def test_a_pump_runs_a_third_of_the_time_and_its_motor_lags():
    day = last_day()
    assert 0.28 < day["on"].mean() < 0.4
    assert 15 < day["starts"] < 36
    warming = np.diff(day["motor_temp"])
    assert warming[day["on"][1:]].mean() > 0.5
    assert warming[~day["on"][1:]].mean() < -0.2
    assert np.abs(warming).max() < np.ptp(day["motor_temp"]) / 5


@pytest.mark.parametrize(
    ("kind", "channel", "factor"),
    [
        ("wear", "vibration", 2),
        ("clogged_pipe", "flow", 0.85),
        ("dry_running", "flow", 0),
        ("dry_running", "current", 0.55),
    ],
)
def test_faults_change_the_readings_of_a_running_pump(kind, channel, factor):
    healthy, faulty = (day[channel][day["on"]].mean() for day in (last_day(), last_day(kind)))
    assert faulty / healthy == pytest.approx(factor, abs=0.02)


def test_faults_change_when_a_pump_runs():
    assert not last_day("never_starts")["on"].any()
    assert last_day("left_on")["on"].all()
    assert DAY / last_day("short_cycling")["starts"] < HOUR / 5


def test_a_plan_holds_each_pump_fault_under_the_name_that_diagnosis_gives_it():
    faults = plan_faults(Scenario(plant="pumps"))
    assert {fault.kind for fault in faults} == set(PLANT_FAULTS["pumps"])
    assert {"wear", "not_running", "dry_running"} < {fault.diagnosis for fault in faults}
    with pytest.raises(UserError, match="choose from wear"):
        replace(PUMP, faults=(Fault("P01", "leak", ONSET),))
