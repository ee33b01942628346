import random

import pytest

from tests.support.plant import DAY, HOUR, START, Plant, sample

STEP = HOUR // 4
SETTINGS = {
    "model": {"warmup": "2d", "refit": "30d", "features": ["mean"]},
    "groups": {"all": {"stations": ["*"], "peers": True}},
}


def substations(first, end, state):
    """They heat from 06:00 to 22:00. `state(station, time)` may say `cold` or `unmetered`."""
    for time in range(int(first), int(end), STEP):
        for size, station in enumerate("abc", 1):
            noise, odd = random.Random(f"{station} {time}").gauss, state(station, time)
            warm = 6 <= time % DAY / HOUR < 22 and odd != "cold"
            yield sample(
                station,
                time,
                secondary_supply_temp=(40 + 5 * size if warm else 25) + noise(0, 0.3),
                heat_power=(warm and odd != "unmetered") * size * noise(50, 1),
            )


def no_heat(plant):
    alerts = [alert for alert in plant.alerts if alert.finding and alert.finding.rule == "no_heat"]
    return [(a.station, a.status, a.severity, (a.time - START) / HOUR) for a in alerts]


def during(stations, what, first, end):
    return lambda station, time: station in stations and first <= time / HOUR < end and what


@pytest.mark.parametrize(("setting", "severity"), [({}, "critical"), ({"anomaly": "info"}, "info")])
def test_a_cold_station_is_one_alert_through_the_night(setting, severity):
    plant = Plant(**SETTINGS, alerts={"severity": setting})
    plant.feed(substations(0, 3.7 * DAY, during("b", "cold", 58, 84)))
    assert no_heat(plant) == [("b", "firing", severity, 58.5), ("b", "resolved", severity, 84.75)]


@pytest.mark.parametrize(
    "state",
    [during("b", "unmetered", 58, 64), during("abc", "cold", 58, 64)],
    ids=["a meter that reads 0", "the whole network is cold"],
)
def test_what_is_not_one_stations_loss_of_heat(state):
    plant = Plant(**SETTINGS).feed(substations(0, 3 * DAY, state))
    assert plant.scores
    assert no_heat(plant) == []


def test_a_building_that_is_cold_every_sunday_is_known_after_the_first():
    def state(station, time):
        return station == "b" and time // DAY in (3, 10, 11) and "cold"

    plant = Plant(**SETTINGS).feed(substations(0, 3 * DAY + 8 * HOUR, state))
    plant.act("accept", next(alert for alert in plant.fired() if alert.severity == "critical"))
    plant.feed(substations(3 * DAY + 8 * HOUR, 11.5 * DAY, state))
    days = [hours // 24 for _, status, _, hours in no_heat(plant) if status == "firing"]
    assert days == [3, 11]
