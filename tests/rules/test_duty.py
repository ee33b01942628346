"""The rules on when a machine runs. Time begins at a Thursday's midnight."""

import random

from tests.support.physics import MONDAY, recorded, working_hours
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant, sample

HOURLY = [20, 40] * 48


def spells(*minutes, **settings):
    """The alerts of a machine that runs and stops in turn."""
    noise = random.Random(0)
    states = [1 - n % 2 for n, length in enumerate(minutes) for _ in range(length)]
    samples = (
        sample("s", n * MINUTE, current=on * noise.gauss(9, 0.1)) for n, on in enumerate(states)
    )
    return Plant(**settings).feed(samples).alerts


def fan(runs, days, step=900, **settings):
    def read(time, noise):
        return {"current": runs(time) * (8 + noise(0.1))}

    return Plant(**settings).feed(recorded(read, step, MONDAY, MONDAY + days * DAY, "s")).alerts


def test_a_pump_that_misses_several_starts_alerts_until_it_runs():
    fired, ended, again = spells(*HOURLY, 20, 100, 20, 900, 20, 900)
    assert (fired.finding.rule, fired.onset) == ("not_running", START + 2 * DAY + 140 * MINUTE)
    assert 2 * HOUR < fired.time - fired.onset < 6 * HOUR
    assert (ended.resolution, again.finding.rule) == ("recovered", "not_running")


def test_a_fan_may_rest_for_a_weekend_but_not_for_a_working_day():
    (alert,) = fan(lambda time: working_hours(time) and time < MONDAY + 22 * DAY, 23)
    assert alert.summary == (
        "s: has been off for 17h, going by current; it would usually run for 4.2h of that"
    )


def test_the_timetable_outlasts_a_history_of_hours():
    def runs(time):
        return working_hours(time) and time < MONDAY + 22 * DAY

    alerts = fan(runs, 23, model={"warmup": "2d", "history": "2d"})
    (alert,) = (alert for alert in alerts if alert.time > START + MONDAY + 14 * DAY)
    assert alert.finding.rule == "not_running" and alert.time > START + MONDAY + 22 * DAY


def test_the_timetable_is_in_local_time():
    summer = 87 * DAY + HOUR  # when Oslo's clocks go forward

    def runs(time):
        return working_hours(time + HOUR + HOUR * (time >= summer))

    assert not fan(runs, 100, HOUR, timezone="Europe/Oslo")


def test_a_stop_for_the_summer_pages_once():
    alerts = fan(lambda time: working_hours(time) and time < MONDAY + 22 * DAY, 90, HOUR)
    assert [alert.resolution for alert in alerts] == [None, "standing"]


def test_a_dead_machine_is_not_healthy_until_it_runs_again():
    def read(time, noise):
        runs = working_hours(time) and not 25 * DAY <= time < 100 * DAY
        return {"current": runs * (8 + noise(0.1))}

    plant = Plant().feed(recorded(read, HOUR, 0, 100 * DAY))
    assert [alert.finding.rule for alert in plant.view.station("p").standing] == ["not_running"]
    plant.feed(recorded(read, HOUR, 100 * DAY, 104 * DAY))
    assert "not_running" not in [alert.finding.rule for alert in plant.view.station("p").standing]


def test_a_machine_that_runs_at_random_is_quiet():
    chance = random.Random(1)
    assert not spells(*(1 + round(chance.expovariate(1 / 30)) for _ in range(400)))


def test_short_cycles_are_one_alert_each_time():
    alerts = spells(*HOURLY, *([10, 20] * 4 + [2, 4] * 200 + [20, 40] * 4) * 2)
    assert [(a.finding.rule, a.resolution) for a in alerts] == [
        ("short_cycling", None),
        ("short_cycling", "recovered"),
    ] * 2
