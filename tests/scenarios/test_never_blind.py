"""A lasting change is one alert, and the station is still watched while it stands."""

import pytest

from tests.support.physics import circulator, named, summaries
from tests.support.plant import DAY, HOUR, START, Plant

ONSET = 10 * DAY


@pytest.fixture
def plant():
    """Its bearing has run 4 K warm for six hours."""
    plant = Plant().feed(circulator(0, ONSET), circulator(ONSET, ONSET + 6 * HOUR, bearing_temp=4))
    assert named(plant.fired()) == ["bearing_temp"], summaries(plant.fired())
    return plant


def test_a_lasting_change_is_one_alert_until_it_is_gone(plant):
    plant.feed(circulator(ONSET + 6 * HOUR, 30 * DAY, bearing_temp=4))
    assert len(plant.fired()) == 1, summaries(plant.fired())
    assert plant.resolutions() == []
    refitted = {score.threshold for score in plant.scores if score.time > START + ONSET + DAY}
    assert len(refitted) > 1

    plant.feed(circulator(30 * DAY, 32 * DAY))
    assert plant.resolutions() == ["recovered"]
    assert len(plant.fired()) == 1, summaries(plant.fired())


def test_an_accepted_change_is_the_new_normal(plant):
    plant.act("accept", plant.fired()[0])
    plant.feed(circulator(ONSET + 6 * HOUR, 18 * DAY, bearing_temp=4))
    assert plant.resolutions() == ["accepted"]
    assert len(plant.fired()) == 1, summaries(plant.fired())
    plant.feed(circulator(18 * DAY, 19 * DAY, bearing_temp=12))
    assert named(plant.fired()) == ["bearing_temp"] * 2


@pytest.mark.parametrize("marked", [False, True], ids=["open", "marked a false alarm"])
@pytest.mark.parametrize(
    ("second", "channel"),
    [({"bearing_temp": 4, "vibration": 0.6}, "vibration"), ({"bearing_temp": 16}, "bearing_temp")],
    ids=["another channel", "clearly worse"],
)
def test_a_second_fault_is_a_new_alert(plant, marked, second, channel):
    if marked:
        plant.act("false_alarm", plant.fired()[0])
    plant.feed(circulator(ONSET + 6 * HOUR, 13 * DAY, bearing_temp=4))
    assert len(plant.fired()) == 1, summaries(plant.fired())
    plant.feed(circulator(13 * DAY, 13 * DAY + 6 * HOUR, **second))
    assert named(plant.fired()) == ["bearing_temp", channel]
