"""Slow wear is found before it is half done, and never learnt."""

import random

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
    assert len(plant.fired()) <= 3  # it pages again as it worsens
    assert "recovered" not in plant.resolutions()
    assert plant.view.firing() or plant.view.station("P01").standing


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


def two_speed_pump(first, end, growth, onset=0.0):
    """It changes speed or stops at random, about every three hours. `growth` is by the day."""

    def read(time, noise):
        speed = random.Random(int(time // (3 * HOUR))).choice([0, 0.6, 0.6, 1, 1])
        worn = (1 + growth) ** (max(time - onset, 0) / DAY)
        return {
            "current": speed**2 * (20 + noise(0.2)),
            "flow": speed * (100 + noise(1)),
            "vibration": speed * worn * (3 + noise(0.1)),
        }

    return recorded(read, 900, first, end)


@pytest.mark.parametrize("onset", [0, 20 * DAY])
def test_wear_at_two_speeds_with_irregular_stops_and_a_pause(onset):
    plant, pause = Plant(groups={"g": {"stations": "p"}}), onset + 3 * DAY
    plant.feed(two_speed_pump(0, pause, 0.015, onset)).act("pause", group="g")
    plant.feed(two_speed_pump(pause, pause + HOUR, 0.015, onset)).act("resume", group="g")
    plant.feed(two_speed_pump(pause + HOUR, onset + 16 * DAY, 0.015, onset))
    assert named(plant.fired()) in (["vibration"], ["vibration"] * 2), summaries(plant.fired())
    assert onset < plant.fired()[0].time - START < onset + 10 * DAY
    assert plant.fired()[0].faults[0].name == "wear" and plant.view.station("p").standing


def test_a_repair_ends_wear_and_pages_no_one():
    plant = Plant().feed(two_speed_pump(0, 30 * DAY, 0.015, 15 * DAY))
    pages = len(plant.fired())
    plant.feed(two_speed_pump(30 * DAY, 45 * DAY, 0))
    assert len(plant.fired()) == pages > 0 and plant.condition() == "healthy"


def test_the_same_pump_is_quiet_without_wear():
    assert summaries(Plant().feed(two_speed_pump(0, 60 * DAY, 0)).fired()) == []
