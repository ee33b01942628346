"""A gross fault fires at once, and a small one when its evidence has added up."""

import pytest

from simulators.scenario import Fault
from tests.support.physics import circulator, named, substations, summaries, with_preset
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant

STEP = 15 * MINUTE


def steps_to_fire(plant, step, rise, healthy=1000, faulty=100):
    """Counting the step that fires. The sensor's noise is 0.3 K."""
    onset, end = healthy * step, (healthy + faulty) * step
    plant.feed(circulator(0, onset, step), circulator(onset, end, step, bearing_temp=rise))
    assert named(plant.fired()) == ["bearing_temp"], summaries(plant.fired())
    return round((plant.fired()[0].time - START - onset) / step) + 1


@pytest.mark.parametrize("step", [1, MINUTE, STEP])
def test_a_gross_fault_fires_within_three_steps(step):
    assert 1 <= steps_to_fire(Plant(), step, rise=20, faulty=10) <= 3


def test_a_gross_fault_of_a_substation_fires_within_four_steps():
    onset = START + 16.5 * DAY
    fault = Fault("S02", "drifting_sensor", onset, strength=6, ramp=0)
    (alert,) = with_preset("heating").feed(substations(17, fault)).fired()
    assert (alert.station, *named([alert])) == ("S02", "secondary_return_temp")
    assert onset <= alert.time < onset + 4 * STEP


def test_a_fault_within_three_deviations_fires_when_the_evidence_has_added_up():
    assert 3 < steps_to_fire(Plant(), STEP, rise=0.75, healthy=1500) <= DAY / STEP


@pytest.mark.parametrize("hold", ["12 steps", "3h"])
def test_an_explicit_hold_holds_a_gross_fault(hold):
    steps = steps_to_fire(Plant(alerts={"hold": hold}), STEP, rise=20, faulty=20)
    assert 3 * HOUR / STEP <= steps <= 3 * HOUR / STEP + 3
