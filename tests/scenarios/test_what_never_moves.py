"""Contacts that are constant in health, and sensors that seldom report."""

import pytest

from tests.support.physics import daily, named, recorded, summaries
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant, sample, together

STEP, ONSET = 15 * MINUTE, 10 * DAY


def room(time, noise):
    return {"temperature": round(18 + daily(time) + noise(0.1), 1)}


@pytest.mark.parametrize(
    ("contact", "healthy", "others"),
    [("water_leak", 0, room), ("door_closed", 1, room), ("water_leak", 0, lambda *_: {})],
    ids=["leak", "door", "nothing but a contact"],
)
def test_a_contact_that_was_constant_alerts_when_it_changes(contact, healthy, others):
    def read(time, noise):
        changed = ONSET <= time < ONSET + 8 * DAY
        return others(time, noise) | {contact: 1 - healthy if changed else healthy}

    plant = Plant().feed(recorded(read, STEP, 0, ONSET + 9 * DAY))
    assert named(plant.fired()) == [contact], summaries(plant.fired())
    assert ONSET <= plant.fired()[0].time - START < ONSET + 3 * STEP
    assert plant.resolutions() == ["standing"] and plant.condition() == "healthy"


def test_a_contact_that_is_sent_only_on_change_alerts_when_it_changes():
    contact = [sample("p", 0, water_leak=0), sample("p", ONSET + 1, water_leak=1)]
    held = (each.replace(on_change=True) for each in contact)
    plant = Plant().feed(together(recorded(room, STEP, 0, ONSET + HOUR * 2), held))
    assert named(plant.fired()) == ["water_leak"], summaries(plant.fired())
    assert plant.fired()[0].time - START < ONSET + 3 * STEP


def test_a_door_that_is_used_every_day_is_quiet():
    def read(time, noise):
        return room(time, noise) | {"door_closed": time % DAY // STEP not in (32, 68)}

    plant = Plant().feed(recorded(read, STEP, 0, 14 * DAY))
    assert plant.scores
    assert summaries(plant.fired()) == []


def test_a_sensor_that_reports_four_times_a_day_is_watched_within_a_month():
    def read(time, noise):
        return {"level": 3 + 0.1 * daily(time) + noise(0.02) - 2 * (time >= 30 * DAY)}

    plant = Plant().feed(recorded(read, 6 * HOUR, 0, 32 * DAY))
    assert named(plant.fired()) == ["level"], summaries(plant.fired())
    assert plant.fired()[0].time >= START + 30 * DAY


def test_a_sensor_that_reports_on_change_is_watched_within_a_month():
    def read(time, noise):  # a cellar, until its heater sticks on
        heater = min(max(time - 30 * DAY, 0) / HOUR, 1) * 12
        return {"temperature": 12 + daily(time) + noise(0.05) + heater}

    def past_the_deadband(samples, last=0):
        for each in samples:
            if abs(each.values[0] - last) >= 0.5:
                last = each.values[0]
                yield each.replace(on_change=True)

    plant = Plant().feed(past_the_deadband(recorded(read, 5 * MINUTE, 0, 31 * DAY)))
    plant.wait_until(31 * DAY)
    assert named(plant.fired("anomaly")) == ["temperature"], summaries(plant.fired())
    assert plant.fired()[0].time >= START + 30 * DAY
