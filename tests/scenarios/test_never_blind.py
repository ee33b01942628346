"""A lasting change pages once and stays on the work list, and later faults are still seen."""

import pytest

from monitor.survey.surveyor import work_list
from tests.support.physics import MONDAY, circulator, named, recorded, summaries
from tests.support.plant import DAY, HOUR, START, Plant

ONSET, STEP = 15 * DAY, HOUR / 2


def run(plant, first, end, **offsets):
    """From day `first` to day `end`, counted from the onset."""
    return plant.feed(circulator(ONSET + first * DAY, ONSET + end * DAY, STEP, **offsets))


def listed(plant):
    return [entry.summary for entry in work_list(plant.player.archive)[0]]


def expected(plant):
    return plant.player.archive.between("p").with_channels(("bearing_temp",)).expected[-2, 0]


@pytest.fixture
def plant():
    """Its bearing has run 4 K warm for six hours."""
    plant = run(
        Plant(groups={"g": {"stations": "p"}}).feed(circulator(0, ONSET, STEP)),
        0,
        0.25,
        bearing_temp=4,
    )
    assert named(plant.fired()) == ["bearing_temp"], summaries(plant.fired())
    return plant


def test_a_fault_of_70_days_pages_once_and_is_listed_until_it_is_gone(plant):
    run(plant, 0.25, 70, bearing_temp=4)
    assert plant.resolutions() == ["standing"] and not plant.view.firing()
    assert plant.alerts[-1].time == pytest.approx(START + ONSET + 3 * DAY, abs=HOUR)
    cause = plant.view.present(plant.view.station("p").standing[0]).causes[0]
    assert cause[1:3] == pytest.approx((64, 60), abs=0.3)
    assert len(listed(plant)) == 1 and plant.condition() != "healthy"

    run(plant, 70, 85)
    assert len(plant.fired()) == 1, summaries(plant.fired())
    assert listed(plant) == [] and plant.condition() == "healthy"


def test_a_lasting_change_is_still_listed_after_a_pause(plant):
    run(plant, 0.25, 5, bearing_temp=4).act("pause", group="g")
    run(plant, 5, 8, bearing_temp=4).act("resume", group="g")
    assert len(listed(run(plant, 8, 12, bearing_temp=4))) == len(plant.fired()) == 1
    assert listed(run(plant, 12, 14)) == []


def test_a_change_that_someone_has_taken_stays_firing_until_it_is_gone(plant):
    plant.act("acknowledge", plant.fired()[0])
    assert run(plant, 0.25, 30, bearing_temp=4).view.firing() == plant.fired()
    assert run(plant, 30, 32).resolutions() == ["recovered"] and len(plant.fired()) == 1


@pytest.mark.parametrize("days", [1, 50])
def test_a_confirmed_fault_pages_each_time_that_it_recurs(plant, days):
    run(plant, 0.25, days, bearing_temp=4)
    for number in range(1, 5):
        plant.act("confirm", plant.fired()[-1])
        day = days + 5 * number
        run(run(plant, day - 5 + (number > 1), day), day, day + 1, bearing_temp=4)
        assert named(plant.fired()) == ["bearing_temp"] * (number + 1), summaries(plant.fired())


def test_what_has_become_common_is_learnt_with_no_ones_help(plant):
    for day in range(1, 20):
        run(run(plant, day - 0.75, day), day, day + 0.25, bearing_temp=4)
    assert 2 <= len(plant.fired()) <= 6, summaries(plant.fired())
    assert plant.fired()[-1].time < START + ONSET + 7 * DAY


@pytest.mark.parametrize("days", [0.25, 10], ids=["while it fires", "from the work list"])
@pytest.mark.parametrize("later", [18, -6, 8, 0])
def test_accepting_moves_the_expected_level(plant, days, later):
    run(plant, 0.25, days, bearing_temp=4).act("accept", plant.fired()[0])
    run(plant, days, days + 1, bearing_temp=4)
    assert len(plant.fired()) == 1 and listed(plant) == [] and plant.condition() == "healthy"
    assert expected(plant) == pytest.approx(64, abs=0.3)
    *_, alert = run(plant, days + 1, days + 1.5, bearing_temp=later).fired()
    assert alert.causes[0][1:3] == pytest.approx((60 + later, 64), abs=1) and plant.view.firing()


@pytest.mark.parametrize("days", [1, 4, 30])
@pytest.mark.parametrize("marked", [False, True], ids=["open", "marked a false alarm"])
@pytest.mark.parametrize(
    ("second", "channel"),
    [
        ({"bearing_temp": 4, "vibration": 0.6}, "vibration"),
        ({"bearing_temp": 16}, "bearing_temp"),
        ({"bearing_temp": -8}, "bearing_temp"),
    ],
    ids=["another channel", "clearly worse", "the other way"],
)
def test_a_second_fault_is_a_new_alert(plant, marked, second, channel, days):
    if marked:
        plant.act("false_alarm", plant.fired()[0])
    run(plant, 0.25, days, bearing_temp=4)
    assert len(plant.fired()) == 1, summaries(plant.fired())
    assert named(run(plant, days, days + 0.5, **second).fired()) == ["bearing_temp", channel]


def test_a_false_alarm_lasts_and_hides_no_fault_that_is_larger_or_wider(plant):
    plant.act("false_alarm", plant.fired()[0])
    run(run(plant, 0.25, 60), 60, 60.25, bearing_temp=4)
    assert len(plant.fired()) == 1, summaries(plant.fired())
    run(run(plant, 60.25, 62), 62, 62.25, bearing_temp=4, vibration=1.5)
    assert len(plant.fired()) == 2, summaries(plant.fired())
    assert len(run(run(plant, 62.25, 64), 64, 64.25, bearing_temp=9).fired()) == 3


def test_a_lasting_fault_that_was_mended_is_listed_again_when_it_returns(plant):
    run(run(run(plant, 0.25, 10, bearing_temp=4), 10, 20), 20, 30, bearing_temp=4)
    assert plant.resolutions() == ["standing"] * 2 and len(listed(plant)) == 1


def test_a_level_that_has_come_and_gone_twice_has_not_recovered_while_it_stays(plant):
    run(run(run(plant, 0.25, 2), 2, 2.25, bearing_temp=4), 2.25, 12)
    run(plant, 12, 22, bearing_temp=4)
    assert plant.resolutions() == ["recovered", "recovered", "standing"] and listed(plant)


@pytest.mark.parametrize(
    ("whole", "rest"),
    [
        ({"bearing_temp": 20}, {"bearing_temp": 7}),
        ({"bearing_temp": 8, "vibration": 0.6}, {"vibration": 0.6}),
    ],
    ids=["a third of it", "its second cause"],
)
def test_what_remains_of_a_lasting_fault_pages(whole, rest):
    plant = run(Plant().feed(circulator(0, ONSET, STEP)), 0, 7, **whole)
    assert named(run(plant, 7, 15, **rest).fired()) == ["bearing_temp", *rest] and listed(plant)


@pytest.mark.parametrize("verdict", ["accept", "false_alarm"])
@pytest.mark.parametrize("later", [{"bearing_temp": 18}, {"bearing_temp": 4, "vibration": 3}])
def test_a_verdict_in_the_first_hours_hides_no_fault_that_follows_at_once(plant, verdict, later):
    plant.act(verdict, plant.fired()[0])
    run(run(plant, 0.25, 0.375, bearing_temp=4), 0.375, 1, **later)
    assert named(plant.view.firing()) == [*later][-1:]


def test_undoing_the_acceptance_of_a_standing_change_brings_it_back(plant):
    accepted = run(plant, 0.25, 10, bearing_temp=4).act("accept", plant.fired()[0])
    run(plant, 10, 12, bearing_temp=4).undo(accepted)
    assert named(run(plant, 12, 19, bearing_temp=4).fired()) == ["bearing_temp"] * 2
    assert listed(plant)


def test_an_accepted_level_may_be_below_zero():
    plant = run(Plant().feed(circulator(0, ONSET, STEP)), 0, 0.25, bearing_temp=-78)
    plant.act("accept", plant.fired()[0])
    assert expected(run(plant, 0.25, 3, bearing_temp=-78)) == pytest.approx(-18, abs=0.5)


def test_a_weekend_is_no_recovery_from_a_higher_load():
    def server(first, end, more):
        def read(time, noise):
            load = 45 if (time - MONDAY) // DAY % 7 < 5 else 15
            return {"cpu": load + more + noise(1), "memory": 40 + noise(1)}

        return recorded(read, STEP, first * DAY, end * DAY)

    plant = Plant().feed(server(0, 32, 0), server(32, 33, 25))
    plant.act("acknowledge", alert := plant.fired()[-1])
    assert [each.id for each in plant.feed(server(33, 50, 25)).view.firing()] == [alert.id]


def test_a_larger_change_after_an_accepted_one_has_not_recovered_at_steps_of_a_second():
    plant = Plant().feed(circulator(0, 2000, 1), circulator(2000, 2100, 1, bearing_temp=4))
    plant.act("accept", plant.fired()[0])
    plant.feed(
        circulator(2100, 3000, 1, bearing_temp=4), circulator(3000, 9000, 1, bearing_temp=20)
    )
    assert plant.resolutions() == ["accepted"] and len(plant.view.firing()) == 1


@pytest.mark.parametrize("glitch", [4294967295, 3.4e38, -1e300])
@pytest.mark.parametrize("day", [5, 17], ids=["in the warm-up", "after it"])
def test_one_wild_reading_pages_no_one_and_blinds_no_channel(glitch, day):
    plant, time = Plant(), day * DAY
    plant.feed(circulator(0, time, STEP), circulator(time, time + STEP, STEP, bearing_temp=glitch))
    plant.feed(circulator(time + STEP, 22 * DAY, STEP))
    assert plant.alerts == []
    assert named(run(plant, 7, 7.25, bearing_temp=4).fired()) == ["bearing_temp"]
