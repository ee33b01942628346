import random

import pytest

from tests.support.plant import DAY, HOUR, START, Plant, sample

STEP = HOUR // 4
SETTINGS = {"model": {"warmup": "2d"}, "groups": {"all": {"stations": ["*"], "peers": True}}}
CELSIUS, FAHRENHEIT, KELVIN = (1, 0), (1.8, 32), (1, 273.15)


def substations(first, end, state, unit=CELSIUS):
    """They heat from 06:00 to 22:00. `state(station, time)` may say `cold`, `unmetered` or a °C."""
    for time in range(int(first), int(end), STEP):
        for size, station in enumerate("abc", 1):
            noise, odd = random.Random(f"{station} {time}").gauss, state(station, time)
            warm = 6 <= time % DAY / HOUR < 22 and odd != "cold"
            supply = odd if isinstance(odd, float) else 40 + 5 * size if warm else 25
            yield sample(
                station,
                time,
                secondary_supply_temp=(supply + noise(0, 0.3)) * unit[0] + unit[1],
                heat_power=(warm and odd != "unmetered") * size * noise(50, 1),
            )


def no_heat(plant):
    alerts = [alert for alert in plant.alerts if alert.finding and alert.finding.rule == "no_heat"]
    return [(a.station, a.status, a.severity, (a.time - START) / HOUR) for a in alerts]


def during(stations, what, first, end):
    return lambda station, time: station in stations and first <= time / HOUR < end and what


@pytest.mark.parametrize("unit", [CELSIUS, FAHRENHEIT, KELVIN])
@pytest.mark.parametrize(("setting", "severity"), [({}, "critical"), ({"anomaly": "info"}, "info")])
def test_a_cold_station_is_one_alert_through_the_night(setting, severity, unit):
    plant = Plant(**SETTINGS, alerts={"severity": setting})
    plant.feed(substations(0, 3.7 * DAY, during("b", "cold", 58, 84), unit))
    assert no_heat(plant) == [("b", "firing", severity, 58.5), ("b", "resolved", severity, 84.75)]


def test_no_heat_stays_firing_however_long_it_lasts():
    plant = Plant(**SETTINGS).feed(substations(0, 12 * DAY, during("b", "cold", 58, 999)))
    assert no_heat(plant) == [("b", "firing", "critical", 58.5)]


def test_no_heat_that_has_lasted_fires_again_after_a_pause():
    state = during("b", "cold", 58, 999)
    plant = Plant(**SETTINGS).feed(substations(0, 9.5 * DAY, state))
    plant.act("pause", group="all")
    plant.feed(substations(9.5 * DAY, 9.75 * DAY, state)).act("resume", group="all")
    plant.feed(substations(9.75 * DAY, 20 * DAY, state))
    assert [alert.finding.rule for alert in plant.view.firing()] == ["no_heat"]


@pytest.mark.parametrize(
    "state",
    [during("b", "unmetered", 58, 64), during("abc", "cold", 58, 64)],
    ids=["a meter that reads 0", "the whole network is cold"],
)
def test_what_is_not_one_stations_loss_of_heat(state):
    plant = Plant(**SETTINGS).feed(substations(0, 3 * DAY, state))
    assert plant.scores
    assert no_heat(plant) == []


@pytest.mark.parametrize(("value", "hours"), [(3276.7, 0.25), (850.0, 1)])
@pytest.mark.parametrize("hour", [12, 60], ids=["in the warm-up", "after it"])
def test_a_glitch_in_the_supply_raises_no_loss_of_heat_and_hides_none(value, hours, hour):
    glitch, cold = during("b", value, hour, hour + hours), during("b", "cold", 130, 136)
    plant = Plant(**SETTINGS).feed(substations(0, 6 * DAY, lambda *at: glitch(*at) or cold(*at)))
    assert [time for *_, time in no_heat(plant)] == [130.5, 136.75]


def test_a_station_that_is_off_each_evening_is_known_after_a_backfill_a_pause_and_summer_time():
    def evenings(station, time):  # its controller's clock goes forward on day 12
        return station == "b" and (time / HOUR + (time > 12 * DAY)) % 24 >= 17 and "cold"

    plant = Plant(**SETTINGS)
    engine = plant.player.archive.engine
    engine.stop_judging()
    plant.feed(substations(0, 5 * DAY, evenings))
    engine.judging.live = True
    plant.feed(substations(5 * DAY, 7 * DAY, evenings)).act("pause", group="all")
    plant.feed(substations(7 * DAY, 9 * DAY, evenings)).act("resume", group="all")
    plant.feed(substations(9 * DAY, 16 * DAY, evenings))
    assert no_heat(plant) == []
    plant.feed(substations(16 * DAY, 16.5 * DAY, during("b", "cold", 16 * 24 + 9, 999)))
    assert len(no_heat(plant)) == 1


def test_a_building_that_is_cold_every_sunday_is_known_after_the_first():
    def state(station, time):
        return station == "b" and time // DAY in (3, 10, 11) and "cold"

    plant = Plant(**SETTINGS).feed(substations(0, 3 * DAY + 8 * HOUR, state))
    plant.act("accept", next(alert for alert in plant.fired() if alert.severity == "critical"))
    plant.feed(substations(3 * DAY + 8 * HOUR, 11.5 * DAY, state))
    days = [hours // 24 for _, status, _, hours in no_heat(plant) if status == "firing"]
    assert days == [3, 11]
