"""Stations that fail for one reason are one alert."""

import random
from datetime import UTC, datetime

import pytest

from monitor.decode.decoder import Decoder
from monitor.records import Message, UserError
from tests.support import recording
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant, configured, sample, together

NAMES = [f"s{n:02}" for n in range(36)]


def fleet(away, names=NAMES, interval=5 * MINUTE, end=3 * HOUR):
    """Each reports at its own phase. `away` has the period in which some do not."""
    for time in range(0, end, interval):
        for n, name in enumerate(names):
            first, last = away.get(name, (0, 0))
            if not first <= (at := time + n * interval / len(names)) < last:
                yield sample(name, at, x=at)


def outage(names, first=HOUR, last=2 * HOUR):
    return dict.fromkeys(names, (first, last))


def told(plant):
    return [alert.station or alert.members for alert in plant.fired()]


@pytest.mark.parametrize("groups", [{}, {"all": {"stations": "*"}}])
def test_a_minority_that_falls_silent_is_one_alert(groups):
    plant = Plant(groups=groups).feed(fleet(outage(NAMES[::3])))
    assert told(plant) == [tuple(NAMES[::3])] and plant.resolutions() == ["recovered"]
    assert "12 of 36 stations fell silent together" in plant.fired()[0].summary


def test_stations_that_drop_out_over_a_minute_or_report_seldom_join_it():
    away = {name: (HOUR + 10 * n, DAY) for n, name in enumerate(NAMES[:6])}
    slow = fleet(outage(["slow"], HOUR, DAY), ["slow"], 15 * MINUTE)
    plant = Plant().feed(together(fleet(away, NAMES[:8], 30), slow))
    (alert,) = plant.view.firing()
    assert len(plant.fired()) == 1 and alert.members == (*NAMES[:6], "slow")


def test_faults_that_merely_coincide_stay_separate():
    away = outage(NAMES[:2]) | outage(NAMES[2:3], 80 * MINUTE) | outage(NAMES[3:4], 45 * MINUTE)
    assert sorted(told(Plant().feed(fleet(away)))) == NAMES[:4]


def test_three_silent_stations_among_thousands_are_chance():
    names = [f"s{n}" for n in range(1500)]
    plant = Plant().feed(fleet(outage(names[:3], HOUR, DAY), names, 15 * MINUTE, 165 * MINUTE))
    assert told(plant) == names[:3]


def test_it_names_the_column_that_they_share_and_leaves_out_a_bystander():
    table = {name: {"gateway": f"G{n % 3}", "owner": "city"} for n, name in enumerate(NAMES)}
    plant = Plant(configured().with_table(table)).feed(fleet(outage([*NAMES[::3], "s01"])))
    assert {*told(plant)} == {tuple(NAMES[::3]), "s01"}
    (alert,) = plant.fired("fleet")
    assert "they share gateway G0 (" in alert.summary
    assert alert.info == {"gateway": "G0", "owner": "city"}


def test_it_names_the_topic_prefix_that_they_share():
    config = configured(inputs=[{"topic": "plant/+/{station}/{channel}"}])
    decoder, plant = Decoder(config), Plant(config)
    for each in fleet(outage(NAMES[:4])):
        site = "north" if each.station in NAMES[:4] else "south"
        plant.feed(decoder.decode(Message(f"plant/{site}/{each.station}/x", b"1", each.time)))
    (alert,) = plant.fired()
    assert "they share the topic prefix plant/north/ (" in alert.summary


def test_it_reaches_the_receivers_of_every_group_in_it():
    groups = {"a": {"stations": "s0*"}, "b": {"stations": "s1*"}, "c": {"stations": "*"}}
    hooks = [{"type": "webhook", "url": f"http://127.0.0.1/{g}", "groups": [g]} for g in groups]
    plant = Plant(groups=groups, notify=hooks).feed(fleet(outage(NAMES[8:12])))
    (alert,) = plant.fired()
    assert [hook.takes(alert) for hook in plant.view.config.notify] == [True, True, False]


def test_stations_that_never_return_have_not_recovered():
    plant = Plant(alerts={"retire_after": "1d"}).feed(fleet({}, NAMES[:4], end=HOUR))
    assert plant.wait_until(2 * DAY).resolutions() == ["retired"]


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_restart_in_an_outage_pages_no_one_again(tmp_path, checkpoint):
    config, news, before = recording.configured(tmp_path, model={}, step="5m"), [], START
    readings = list(fleet(outage(NAMES[:4]), NAMES[:6]))
    for part in (readings[:90], readings[90:]):
        with recording.recording(config) as recorder:
            for each in part:
                recorder.turn([each], each.time, each.time - before)
                before = each.time
                news += recording.commit(recorder, checkpoint=checkpoint and each is part[-1])
        assert news
    assert [(a.kind, a.status) for a in news] == [("fleet", "firing"), ("fleet", "resolved")]


# Ascension Day, a Thursday, is a holiday in Norway.
HOLIDAY = round((datetime(2026, 5, 14, tzinfo=UTC).timestamp() - START) / DAY)
SETTINGS = {"step": "1h", "model": {"warmup": "15d", "refit": "90d"}}


def fans(off, count=4):
    """They run on working days, each with its own hours. `off(number, day)` is an exception."""
    for hour in range((HOLIDAY - 24) * 24, (HOLIDAY + 2) * 24):
        day = hour // 24
        for n in range(count):
            noise = random.Random(f"{n} {hour}").gauss
            runs = day % 7 not in (2, 3) and 6 + n % 2 <= hour % 24 < 17 + n % 3 and not off(n, day)
            yield sample(
                f"f{n}", hour * HOUR, current=runs * noise(9, 0.2), flow=runs * noise(5, 0.1)
            )


def standstills(plant):
    return [a.station or a.members for a in plant.fired() if a.finding.rule == "not_running"]


def test_a_public_holiday_is_one_alert():
    plant = Plant(**SETTINGS).feed(fans(lambda n, day: day == HOLIDAY))
    assert standstills(plant) == [("f0", "f1", "f2", "f3")]
    assert not [alert for alert in plant.view.firing() if alert.kind == "fleet"]


def test_a_named_holiday_is_none_but_a_fan_that_stays_off_pages_next_morning():
    readings = fans(lambda n, day: day == HOLIDAY or (n == 1 and day > HOLIDAY))
    plant = Plant(**SETTINGS, holidays="NO").feed(readings)
    assert standstills(plant) == ["f1"]
    (alert,) = [alert for alert in plant.fired() if alert.finding.rule == "not_running"]
    assert 7 * HOUR < alert.time - START - (HOLIDAY + 1) * DAY <= 14 * HOUR


def test_one_fan_that_fails_on_a_working_day_is_its_own_alert():
    plant = Plant(**SETTINGS, holidays="NO").feed(fans(lambda *which: which == (2, HOLIDAY - 2)))
    assert standstills(plant) == ["f2"]


def test_an_unknown_country_is_a_clear_error():
    with pytest.raises(UserError, match="ISO code"):
        configured(holidays="Atlantis")
