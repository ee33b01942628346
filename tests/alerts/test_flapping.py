"""A condition that keeps returning is one episode."""

import random

import pytest

from monitor.notify.notice import Notice
from tests.support import recording
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant, sample

LIMIT = {"channels": {"bar": {"max": 6}}}


def pressures(values, interval=MINUTE):
    return [sample("s", n * interval, bar=value) for n, value in enumerate(values)]


@pytest.mark.parametrize("interval", [1, MINUTE, 15 * MINUTE])
def test_a_reading_that_sits_on_its_limit_is_two_alerts(interval):
    noise = random.Random(interval)
    values = (
        [5] * 20 + [noise.gauss(5.98, 0.05) for _ in range(480)] + [5] * max(200, 2000 // interval)
    )
    plant = Plant(**LIMIT).feed(pressures(values, interval))
    first, second = plant.fired("limit")
    assert first.time == START + interval * next(n for n, v in enumerate(values) if v > 6)
    ended = next(a for a in plant.alerts if a.id == second.id and a.status == "resolved")
    assert ended.resolution == "recovered" and ended.returns > 30
    assert ended.summary.endswith(f"it came back {ended.returns} times")


def test_an_open_alert_says_how_often_it_has_come_back():
    plant = Plant(**LIMIT).feed(pressures([6.1, 5, 5, 5] * 5))
    (alert,) = plant.view.firing()
    assert "It has come back 3 times" in Notice(alert, "key", repeat=True).details()


@pytest.mark.parametrize(("hours", "breaches"), [(0.1, 2), (5, 2), (24, 5)])
def test_separate_breaches_each_page_and_resolve_at_once(hours, breaches):
    plant = Plant(**LIMIT).feed(pressures([7, *[5] * round(hours * 60 - 1)] * breaches))
    lasted = [a.time - a.started for a in plant.alerts if a.kind == "limit" and a.resolution]
    assert lasted == [3 * MINUTE] * breaches


def test_it_can_be_turned_off():
    plant = Plant(**LIMIT, alerts={"flap_window": "0"}).feed(pressures([7, 5, 5, 5] * 5))
    assert len(plant.fired()) == 5 and not plant.view.firing()


@pytest.mark.parametrize("stations", [1, 5], ids=["a station", "a gateway"])
def test_a_weak_link_is_three_alerts_and_a_later_death_pages(stations):
    chance, times, time = random.Random(0), [], 0
    while time < 3.5 * DAY:
        times += range(time, time := time + 90 * chance.randint(60, 140), 90)
        time += 90 * chance.randint(8, 18) * (time < 2 * DAY)
    plant = Plant(model={"warmup": "30d"}, step="90s")
    plant.feed(sample(f"s{n}", time, x=time) for time in times for n in range(stations))
    assert len(plant.fired()) == 3 and not plant.view.firing()
    assert len(plant.wait_until(times[-1] + HOUR).fired()) == 4


def test_a_restart_neither_pages_again_nor_leaves_it_open(tmp_path):
    config = recording.configured(tmp_path, **LIMIT, model={})
    readings, news = pressures([6.1, 5, 5, 5] * 4 + [5] * 70), []
    for part in (readings[:8], readings[8:13], readings[13:]):
        with recording.recording(config) as recorder:
            for each in part:
                recorder.turn([each], each.time, MINUTE)
                news += recording.commit(recorder, checkpoint=each is readings[7])
    assert [(alert.status, alert.returns) for alert in news] == [
        *(("firing", 0), ("resolved", 0), ("firing", 0), ("resolved", 2))
    ]
