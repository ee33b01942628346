"""Readings that would mislead a model."""

import numpy as np
import pytest

from tests.support.physics import daily, fan, named, recorded, shaking, summaries, with_preset
from tests.support.plant import DAY, HOUR, MINUTE, START, Plant, together

COUNTERS = {"energy": {"counter": True}, "volume": {"counter": True}}


def test_a_ratio_is_missing_while_its_meter_is_idle():
    idle = 16 * DAY

    def meter(station):
        energy, volume = 1000.0, 100.0

        def read(time, noise):
            nonlocal energy, volume
            flow = 2 + 0.5 * daily(time) + noise(0.05)
            trickle = abs(noise(1e-5))  # past a shut valve, while the pipes still lose heat
            volume += flow if time < idle else trickle
            energy += flow * (40 + noise(0.5)) if time < idle else 0.05
            return {"energy": energy, "volume": volume}

        return recorded(read, HOUR, -14 * DAY, idle + 3 * DAY, station)

    channels = COUNTERS | {"cooling": {"max": 100}}
    plant = Plant(channels=channels, derived={"cooling": "energy / volume"})
    plant.feed(together(*map(meter, "abc"))).finish()
    cooling = plant.player.archive.between("a").with_channels(("cooling",)).mean[:, 0]
    cooling = cooling[~np.isnan(cooling)]
    assert len(cooling) > 600
    assert cooling.max() < 100
    assert not [a.summary for a in plant.fired() if a.causes and named([a]) == ["cooling"]]
    assert summaries(plant.fired("limit")) == []


def test_daily_meter_readings_find_a_burst_pipe():
    total, burst = 500.0, 70 * DAY

    def read(time, noise):
        nonlocal total
        weekend = (time // DAY + 3) % 7 >= 5
        total += 10 - 3 * weekend + noise(0.6) + 25 * (time >= burst)
        return {"volume": round(total, 2)}

    plant = Plant(channels=COUNTERS).feed(recorded(read, DAY, 0, burst + 5 * DAY))
    assert named(plant.fired()) == ["volume"], summaries(plant.fired())
    assert burst - DAY <= plant.fired()[0].time - START < burst + 3 * DAY


def test_a_warm_up_spent_switched_off_does_not_make_running_an_anomaly():
    start, step = 7 * DAY, 15 * MINUTE

    def runs(time):
        return time >= start and 6 <= time % DAY / HOUR < 22

    plant = Plant().feed(shaking(fan(runs, step, 0, 21.5 * DAY), since=21.3 * DAY))
    *early, last = plant.fired()
    assert len(early) <= 2, summaries(early)  # until it has become common
    assert not any(s.firing for s in plant.scores if 14 * DAY < s.time - START < 21.3 * DAY)
    assert last.time > START + 21.3 * DAY
    assert named([last]) == ["vibration"]


@pytest.mark.parametrize(("odd_samples", "alerts"), [(1, []), (6, ["level"])])
def test_one_odd_sample_of_a_slow_channel_pages_no_one(odd_samples, alerts):
    def read(time, noise):
        odd = 2 * DAY <= time < 2 * DAY + odd_samples * 10 * MINUTE
        slow = {} if time % (10 * MINUTE) else {"level": 5 + noise(0.05) + 9 * odd}
        return {"flow": 50 + noise(1)} | slow

    assert named(Plant().feed(recorded(read, MINUTE, 0, 2.2 * DAY)).fired()) == alerts


def test_a_cause_quotes_a_reading_that_occurred_and_one_that_could_have():
    def read(time, noise):
        load = max(daily(time), 0)
        lost = time >= 20.5 * DAY
        return {
            "current": round(9 * load + abs(noise(0.05)), 2),
            "kva": round(170 * load * (not lost)),
        }

    (alert,) = Plant().feed(recorded(read, 15 * MINUTE, 0, 21 * DAY)).fired()
    channel, observed, expected, *_ = alert.causes[0]
    assert (channel, observed) == ("kva", 0) and 100 < expected <= 170


def test_a_total_that_ticks_about_once_an_hour_shows_a_fourfold_load():
    total, onset = 2300.0, 20 * DAY

    def read(time, noise):
        nonlocal total
        total += (1 + 0.3 * daily(time) + noise(0.1)) * (4 if time >= onset else 1) / 12
        return {"energy": total // 1}

    plant = Plant(channels=COUNTERS).feed(recorded(read, 5 * MINUTE, 0, onset + 5 * DAY))
    (alert,) = plant.fired()
    assert onset < alert.time - START < onset + 12 * HOUR and "has averaged" in alert.summary
    assert plant.view.station("p").standing


@pytest.mark.parametrize("boilers", ["a", "ab"])
def test_a_boiler_with_too_few_peers_pages_for_its_supply(boilers):
    def boiler(name):
        def read(time, noise):
            lost = 25 * (name == "a" and time >= 21 * DAY)
            return {"supply_temp": 70 + 3 * daily(time) + noise(0.5) - lost, "flow": 9 + noise(0.3)}

        return recorded(read, 15 * MINUTE, 0, 21 * DAY + 3 * HOUR, name)

    (alert,) = with_preset("heating").feed(together(*map(boiler, boilers))).fired()
    assert (alert.station, *named([alert])) == ("a", "supply_temp")
