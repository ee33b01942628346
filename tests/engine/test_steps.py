import random

import pytest

from monitor.records import Cause, Sample
from tests.support.plant import (
    DAY,
    HOUR,
    MINUTE,
    QUICK,
    START,
    Plant,
    configured,
    pump,
    sample,
    together,
)


def test_a_step_is_half_open_and_aligned_to_the_epoch():
    #  readings  1 . 3 | 10 . . | . . . | 7
    plant = Plant(step="1m")
    plant.feed(sample("s", t, x=x) for t, x in [(0, 1), (59.9, 3), (60, 10), (185, 7)]).finish()
    assert plant.history("s", "x") == {0: 2, 60: 10, 180: 7}


def test_a_late_reading_is_counted_and_stored_in_its_own_step():
    plant = Plant(step="1m")
    plant.feed(sample("s", t, x=x) for t, x in [(0, 1), (60, 5), (30, 3)]).finish()
    assert plant.history("s", "x") == {0: 2, 60: 5}
    assert plant.view.rejections["late"] == 1


def test_lateness_keeps_a_step_open():
    plant = Plant(step="1m", lateness="30s")
    plant.feed(sample("s", t, x=x) for t, x in [(0, 1), (70, 5), (30, 3), (95, 7)]).finish()
    assert plant.history("s", "x") == {0: 2, 60: 6}
    assert plant.view.rejections["late"] == 0


def test_a_redelivered_reading_counts_once_but_another_value_at_that_time_counts():
    readings = [(0, 1), (10, 4), (0, 1), (60, 9), (10, 4), (60, 11)]
    plant = Plant(step="1m").feed(sample("s", t, x=x) for t, x in readings).finish()
    assert plant.history("s", "x") == {0: 2.5, 60: 10}
    assert plant.view.rejections["duplicate"] == 2


def test_an_idle_stations_step_closes_on_the_clock():
    plant = Plant(step="1m").feed([sample("s", 0, x=1)])
    assert plant.wait_until(100).history("s", "x") == {}
    assert plant.wait_until(130).history("s", "x") == {0: 1}


@pytest.mark.parametrize(
    ("interval", "step"), [(0.1, 1), (1, 1), (10, 10), (900, 900), (3600, 3600)]
)
def test_auto_step_follows_the_interval_through_jitter(interval, step):
    jitter = random.Random(0)
    times = [interval * (n + jitter.uniform(-0.05, 0.05)) for n in range(1, 30)]
    plant = Plant().feed(sample("s", time, x=time) for time in times)
    assert plant.view.station("s").step == step
    assert plant.finish().view.rejections["late"] == 0


def test_auto_step_is_not_misled_by_channels_on_separate_topics():
    readings = [
        sample("s", n * 60 + i / 100, **{c: n}) for n in range(20) for i, c in enumerate("abc")
    ]
    assert Plant().feed(readings).view.station("s").step == 60


def test_the_readings_that_choose_the_step_are_ordinary_steps():
    plant = Plant(fit_first=20).feed(pump(0, 30)).finish()
    assert plant.scores[0].time == START + 20 * MINUTE


def test_a_slow_channel_is_held_between_its_readings_and_is_watched():
    def slow(first, end, level):
        noise = random.Random(first)
        return [
            sample("p", m * MINUTE + 1, slow=noise.gauss(level, 1)) for m in range(first, end, 5)
        ]

    plant = Plant(**QUICK).feed(together(pump(0, 700), slow(0, 600, 20), slow(600, 700, 60)))
    assert [(alert.kind, alert.causes[0].channel) for alert in plant.fired()] == [
        ("anomaly", "slow")
    ]
    assert plant.fired()[0].time > START + 600 * MINUTE


def test_a_channel_that_goes_or_comes_neither_stops_scoring_nor_raises_an_anomaly():
    def changed(each):
        minute = (each.time - START) / MINUTE
        readings = dict(zip(each.channels, each.values, strict=True))
        if minute > 400:
            readings["new"] = 1000 + readings["temp"] + random.Random(minute).random()
            del readings["pressure"]
        return sample("p", minute * MINUTE, **readings)

    plant = Plant(**QUICK).feed(map(changed, pump(0, 1300)))
    assert [(alert.kind, alert.channel) for alert in plant.fired()] == [("silent", "pressure")]
    assert len(plant.scores) == 1300 - 300 - 1
    last = plant.player.archive.between("p").with_channels(("new",))[-1:]
    assert last.expected[0, 0] == pytest.approx(last.mean[0, 0], abs=3)


def test_a_value_sent_on_change_is_held_and_is_never_stuck_or_silent():
    noise = random.Random(0)
    valve = [sample("p", m * MINUTE + 1, valve=noise.gauss(50, 5)) for m in range(320)]
    plant = Plant(**QUICK, channels={"valve": {"on_change": True}})
    plant.feed(together(pump(0, 480), valve, [sample("p", 320 * MINUTE, valve=50)]))
    assert not plant.fired("stuck") and not plant.fired("silent")
    assert plant.player.archive.between("p")[470:471].with_channels(("valve",)).mean[0, 0] == 50


def test_a_station_that_reports_only_on_change_has_steps_in_between():
    changes = [Sample("s", START + t, ("x",), (x,), on_change=True) for t, x in [(0, 1), (HOUR, 2)]]
    plant = Plant(step="1m").feed(changes).finish()
    assert plant.player.archive.between("s").mean[:, 0].tolist() == [1] * 60 + [2]
    assert not plant.fired()


@pytest.mark.parametrize(
    ("totals", "increases"),
    [
        ([5199, 5200, 0, 5201, 5202], [1, 0.5, 1]),  # one false zero; that increase took two hours
        ([5199, 5200, 0, 0, 0, 5204, 5205], [1, 1, 1]),
        ([5190, 5200, 3, 13, 23], [10, 10, 10]),  # a reset
        ([100, 110, 90_000, 90_010, 90_020], [10, 10, 10]),  # another meter
        ([100, 100, 100, 90_000, 90_002], [0, 0, 2]),  # swapped before it ever moved
        ([100, 110, 90_000, 130, 140], [10, 10, 10]),  # a glitch upwards
        ([0, 100, 200, 300], [100, 100]),
        ([100, 101, 102, 202, 302, 402], [1, 1, 100, 100]),  # a real surge loses one reading
    ],
)
def test_a_counter_becomes_a_rate_and_a_jump_is_never_consumption(totals, increases):
    plant = Plant(step="1h", channels={"energy": {"counter": True}})
    plant.feed(sample("m", n * HOUR, energy=total) for n, total in enumerate(totals)).finish()
    assert list(plant.history("m", "energy").values()) == pytest.approx(increases)


def test_derived_channels_use_the_station_table_and_take_limits():
    config = configured(
        step="1m", derived={"load": "power / rated_load"}, channels={"load": {"max": 1}}
    ).with_table({"s": {"rated_load": "200"}})
    plant = Plant(config).feed(sample("s", m * MINUTE, power=p) for m, p in enumerate([100, 250]))
    [alert] = plant.finish().fired("limit")
    assert alert.causes == (Cause("load", 1.25, 1),)
    assert alert.info == {"rated_load": "200"}


def test_bounds_on_stations_and_channels_are_counted():
    plant = Plant(step="1s", bounds={"stations": 2, "channels": 2})
    plant.feed(sample(name, t, a=1, b=2, c=3) for t in range(4) for name in "xy")
    plant.feed([sample("z", 4, a=1, b=2, c=3)]).finish()
    rejections = plant.view.rejections
    assert (rejections["too_many_stations"], rejections["too_many_channels"]) == (3, 8)
    assert plant.history("y", "b") == dict.fromkeys(range(4), 2)


def test_enormous_values_give_finite_scores():
    wild = [sample("p", m * MINUTE, flow=(-1) ** m * 1.7e308, temp=1e-320) for m in range(350, 380)]
    plant = Plant(**QUICK).feed(pump(0, 350), wild, pump(380, 900))
    assert plant.fired("anomaly") and plant.resolutions()[-1] == "recovered"
    assert all(0 < score.score < float("inf") for score in plant.scores)


def test_a_retired_channels_unstored_steps_outlive_a_new_channel():
    days = [{"flow": 1, "old": 2}] * 10 + [{"flow": 1}] * 10 + [{"flow": 1, "new": 3}] * 3
    plant = Plant(step="1d", alerts={"retire_after": "2d"})
    plant.feed(sample("p", day * DAY, **readings) for day, readings in enumerate(days))
    assert list(plant.view.station("p").channels()) == ["flow", "new"]
    assert plant.history("p", "old") == {day * DAY: 2 for day in range(10)}
