"""Runs a scenario on the simulator of its kind of plant."""

from collections.abc import Iterator

from monitor.records import Sample
from simulators import heating, pumps
from simulators.scenario import Scenario


def simulate(scenario: Scenario) -> Iterator[Sample]:
    return {"heating": heating.simulate, "pumps": pumps.simulate}[scenario.plant](scenario)
