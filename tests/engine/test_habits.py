"""Silence is judged by when a station's messages usually arrive."""

import random

import pytest

from tests.support.plant import DAY, HOUR, MINUTE, START, Plant, sample

UNFITTED = {"model": {"warmup": "90d"}, "step": "10m"}


def days(plant):
    return [int((alert.time - START) // DAY) for alert in plant.fired()]


@pytest.mark.parametrize(
    ("interval", "period", "jitter"), [(60, HOUR, 0), (10, 10 * MINUTE, 0.2), (900, DAY, 0.1)]
)
def test_a_logger_that_uploads_in_batches_is_silent_only_when_uploads_stop(
    interval, period, jitter
):
    chance, plant, sent = random.Random(0), Plant(**UNFITTED), 0
    for number in range(1, 21):
        arrival = period * (number + chance.uniform(0, jitter))
        times = range(sent, int(arrival), interval)
        plant.deliver((arrival, sample("s", time, x=time)) for time in times)
        sent = times[-1] + interval
    assert all(alert.time < START + 4 * period for alert in plant.fired())
    assert not plant.view.firing() and not plant.view.rejections["late"]
    assert [alert.kind for alert in plant.wait_until(24 * period).view.firing()] == ["silent"]


def gateway(end, is_on):
    return [sample("s", time, x=time) for time in range(0, int(end), 10 * MINUTE) if is_on(time)]


def weekdays(time):
    return time // DAY % 7 not in (2, 3)


def test_a_gateway_that_is_off_at_weekends_pages_twice_and_then_only_if_it_stays_off():
    plant = Plant(**UNFITTED).feed(gateway(30 * DAY, weekdays)).wait_until(32 * DAY + 2 * HOUR)
    assert days(plant) == [2, 9]
    assert days(plant.wait_until(32.5 * DAY)) == [2, 9, 32]


def test_its_habit_excuses_no_other_day():
    plant = Plant(**UNFITTED).feed(gateway(20 * DAY, weekdays)).wait_until(20 * DAY + 70 * MINUTE)
    assert days(plant) == [2, 9, 20]


def test_office_hours_are_learnt_and_outlast_summer_time():
    def is_on(time):
        local = time + HOUR * (time > 24 * DAY)
        return weekdays(local) and 7 <= local % DAY / HOUR < 19

    assert max(days(Plant(**UNFITTED).feed(gateway(42 * DAY, is_on)))) < 14


@pytest.mark.parametrize(("holidays", "pages"), [("none", [2, 9, 18]), ("US", [2, 9])])
def test_a_gateway_that_takes_weekends_off_may_take_a_holiday_off(holidays, pages):
    readings = gateway(21 * DAY, lambda time: weekdays(time) and time // DAY != 18)
    assert days(Plant(**UNFITTED, holidays=holidays).feed(readings)) == pages


def test_a_station_that_sends_twice_and_dies_is_silent():
    plant = Plant().feed([sample("p", 0, x=1), sample("p", MINUTE, x=2)]).wait_until(3 * HOUR)
    assert [alert.kind for alert in plant.fired()] == ["silent"] and plant.condition() == "silent"


def test_an_id_that_was_seen_once_shows_as_silent_and_pages_no_one():
    plant = Plant().feed([sample("p", 0, x=1)]).wait_until(3 * DAY)
    assert plant.condition() == "silent" and not plant.alerts
