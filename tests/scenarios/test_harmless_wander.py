"""What changes in health pages no one, and does not hide what matters."""

import math

from tests.support.physics import (
    MONDAY,
    daily,
    fan,
    lagged,
    named,
    recorded,
    summaries,
    working_hours,
)
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant


def assert_quiet(plant):
    assert plant.scores
    assert summaries(plant.fired()) == []


def test_a_season_in_a_water_temperature():
    weather = 0.0

    def read(time, noise):
        nonlocal weather
        weather = lagged(weather, 0, HOUR, 4 * DAY) + noise(0.03)
        season = 11 - 6 * math.cos(2 * math.pi * time / (365 * DAY))
        return {
            "water_temp": round(season + weather + 0.1 * daily(time) + noise(0.03), 1),
            "ph": round(8.3 + noise(0.02), 2),
            "flow": round(1500 + 300 * daily(time) + noise(30)),
        }

    plant = Plant().feed(recorded(read, HOUR, 0, 120 * DAY))
    assert len(plant.fired()) <= 1 and plant.condition() == "healthy"  # the budget allows four


def freezer(end, step, power_cut=math.inf):
    """A radio sensor in a freezer, whose thermostat cycles a compressor about once an hour."""
    air, cooling, link = -19.0, False, 110.0

    def read(time, noise):
        nonlocal air, cooling, link
        for _ in range(step // MINUTE):
            cooling = time < power_cut and air > (-21 if cooling else -18)
            air = lagged(air, (-70 if cooling else 20 + daily(time)) + noise(8), MINUTE, 8 * HOUR)
        link = lagged(link, 110, step, 2 * DAY) + noise(1.2)  # furniture, doors and neighbours
        return {
            "temperature": round(air + noise(0.05), 1),
            "battery": round(100 - 0.8 * time / DAY),
            "linkquality": 4 * round((link + noise(3)) / 4),
        }

    return recorded(read, step, 0, end)


def test_a_battery_that_runs_down_and_a_radio_link_do_not_hide_a_thaw():
    cut = 25 * DAY
    plant = Plant().feed(freezer(cut + 6 * HOUR, 10 * MINUTE, power_cut=cut))
    assert named(plant.fired()) == ["temperature"], summaries(plant.fired())
    assert cut < plant.fired()[0].time - START < cut + 3 * HOUR  # while it is still frozen


def test_a_compressors_cycle():
    pressure, loaded = 7.0, False

    def read(time, noise):
        nonlocal pressure, loaded
        loaded = pressure < (8 if loaded else 6.5)
        pressure += 0.35 * loaded - 0.12 - 0.03 * daily(time) + noise(0.02)
        power = 22 + pressure + noise(0.3) if loaded else 0
        return {"pressure": round(pressure + noise(0.01), 2), "power": round(power, 1)}

    assert_quiet(Plant().feed(recorded(read, MINUTE, 0, 3 * DAY)))


def test_weekends_even_the_first():
    co2 = 420.0

    def read(time, noise):
        nonlocal co2
        people = working_hours(time) * (1 + noise(0.1))
        co2 = lagged(co2, 420 + 450 * people, 10 * MINUTE, HOUR)
        return {
            "power": round(12 + 30 * people + noise(0.5), 1),
            "co2": round(co2 + noise(8)),
            "room_temp": round(20 + (co2 - 420) / 300 + 0.3 * daily(time) + noise(0.05), 1),
        }

    assert_quiet(Plant().feed(recorded(read, 10 * MINUTE, MONDAY, MONDAY + 23 * DAY)))


def test_a_motor_that_cools_after_each_stop():
    def runs(time):  # two shifts, and once a stop at noon
        return 6 <= time % DAY / HOUR < 22 and not 9.5 * DAY <= time < 9.5 * DAY + 2 * HOUR

    plant = Plant().feed(fan(runs, 5 * MINUTE, 0, 11 * DAY))
    # A motor that is still warming up in the afternoon is news, the first time.
    assert [int((alert.time - START) // DAY) for alert in plant.fired()] in ([], [9])
