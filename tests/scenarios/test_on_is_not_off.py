"""A station is judged within its operating state, and on whether it is in the right one."""

import pytest

from simulators.scenario import Fault
from tests.support.physics import (
    MONDAY,
    fan,
    lift_pump,
    named,
    shaking,
    substations,
    summaries,
    with_preset,
    working_hours,
)
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant


def only_alert(plant):
    assert len(plant.fired()) == 1, summaries(plant.fired())
    return plant.fired()[0]


@pytest.mark.parametrize(
    "without", [(), ("flow", "pressure", "heat_power")], ids=["heat meter", "temperatures alone"]
)
def test_a_substation_that_is_cold_while_its_peers_heat_is_critical_within_two_hours(without):
    onset = START + 16 * DAY + 10 * HOUR
    fault = Fault("S03", "closed_valve", onset, onset + 8 * HOUR)
    plant = with_preset("heating").feed(substations(17.5, fault, without=without))
    assert {alert.station for alert in plant.fired()} == {"S03"}
    (alert,) = (alert for alert in plant.fired() if alert.severity == "critical")
    assert (alert.kind, alert.finding.rule) == ("anomaly", "no_heat")
    assert onset < alert.time <= onset + 2 * HOUR
    assert not any("at this load" in a.summary for a in plant.fired() if a.time >= alert.time)
    assert len(plant.resolutions()) == len(plant.fired())


def test_a_pump_that_never_starts_again():
    onset = START + 8 * DAY
    plant = Plant().feed(lift_pump(12, Fault("P01", "never_starts", onset, onset + 3 * DAY)))
    alert = only_alert(plant)
    assert (alert.kind, alert.finding.rule) == ("anomaly", "not_running")
    assert onset < alert.time < onset + 6 * HOUR
    assert "at this load" not in alert.summary
    assert plant.resolutions() == ["recovered"]
    assert plant.alerts[-1].time > onset + 3 * DAY


def test_a_pump_that_cycles_every_few_minutes():
    onset = START + 3 * DAY
    fault = Fault("P01", "short_cycling", onset, onset + 12 * HOUR)
    plant = Plant().feed(lift_pump(4, fault, step=MINUTE))
    alert = only_alert(plant)
    assert (alert.kind, alert.finding.rule) == ("anomaly", "short_cycling")
    assert onset < alert.time < onset + 2 * HOUR
    assert plant.resolutions() == ["recovered"]


def test_a_fan_that_is_left_on_over_a_weekend():
    friday_evening, monday = MONDAY + 18 * DAY + 18 * HOUR, MONDAY + 21 * DAY + 7 * HOUR

    def runs(time):
        return working_hours(time) or friday_evening <= time < monday

    plant = Plant().feed(fan(runs, 15 * MINUTE, MONDAY, monday + 2 * DAY))
    alert = only_alert(plant)
    assert (alert.kind, alert.finding.rule) == ("anomaly", "left_running")
    assert friday_evening < alert.time - START < friday_evening + DAY
    assert plant.resolutions() == ["recovered"]


@pytest.mark.parametrize(("step", "healthy_days"), [(MINUTE, 3), (5 * MINUTE, 8)])
@pytest.mark.parametrize("kind", ["dry_running", "clogged_pipe"])
def test_a_fault_that_shows_only_while_running_stays_open_through_the_stops(
    kind, step, healthy_days
):
    onset = START + healthy_days * DAY
    fault = Fault("P01", kind, onset, ramp=0)
    plant = Plant().feed(lift_pump(healthy_days + 1, fault, step=step))
    # A motor that runs dry also heats up, which is a fault in another channel.
    alert, *later = plant.fired()
    assert len(later) <= 2 and not set(named(later)) & {"flow", "pressure", "current"}
    assert onset <= alert.time < onset + 3 * HOUR
    assert named([alert])[0] in ("flow", "pressure", "current")
    assert alert.finding.running
    assert [a.status for a in plant.alerts if a.id == alert.id] == ["firing"]


def test_a_fault_of_a_station_that_is_off_is_not_said_to_be_at_this_load():
    saturday = MONDAY + 19.4 * DAY
    plant = Plant().feed(
        shaking(fan(working_hours, 15 * MINUTE, MONDAY, MONDAY + 20 * DAY), saturday)
    )
    alert = only_alert(plant)
    assert (named([alert]), alert.finding.running) == (["vibration"], False)
    assert "at this load" not in alert.summary
