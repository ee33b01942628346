"""Slow wear is found before it is half done, and never learnt."""

import pytest

from tests.support.physics import lift_pump, named, recorded, summaries
from tests.support.plant import DAY, HOUR, START, Plant

ONSET, WEEKS = 10 * DAY, 21 * DAY


def worn(channel, change, days):
    """The pump, with one channel moving by the share `change` over three weeks."""
    for each in lift_pump(days, step=600):
        readings = dict(zip(each.channels, each.values, strict=True))
        if readings["current"]:
            readings[channel] *= 1 + change * max(each.time - START - ONSET, 0) / WEEKS
        yield each.replace(values=tuple(readings.values()))


@pytest.mark.parametrize(("channel", "change"), [("vibration", 1), ("flow", -0.15)])
def test_three_weeks_of_wear_in_a_pump_that_is_mostly_off(channel, change):
    plant = Plant().feed(worn(channel, change, days=31))
    assert set(named(plant.fired())) == {channel}, summaries(plant.fired())
    assert ONSET < plant.fired()[0].time - START < ONSET + WEEKS / 2
    assert len(plant.resolutions()) < len(plant.fired()) <= 3  # it pages again as it worsens
    assert "recovered" not in plant.resolutions()


@pytest.mark.parametrize(("direction", "alerts"), [("up", set()), ("down", {"flow"})])
def test_direction_is_honoured(direction, alerts):
    plant = Plant(channels={"flow": {"direction": direction}}).feed(worn("flow", -0.15, days=20.5))
    assert set(named(plant.fired())) == alerts, summaries(plant.fired())


def test_vibration_that_doubles_over_seven_hours_at_one_hertz():
    onset = HOUR

    def read(time, noise):
        wear = max(time - onset, 0) / (7 * HOUR)
        return {
            "current": 12 + noise(0.1),
            "flow": 80 + noise(1),
            "vibration": 2 * (1 + wear) * (1 + noise(0.05)),
        }

    plant = Plant().feed(recorded(read, 1, 0, onset + 3.5 * HOUR))
    assert set(named(plant.fired())) == {"vibration"}, summaries(plant.fired())
    assert plant.fired()[0].time > START + onset
    assert "recovered" not in plant.resolutions()
