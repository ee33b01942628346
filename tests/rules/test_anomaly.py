"""The anomaly and drift rules on hand-made assessments. A channel is (observed, expected, size)."""

import random

import pytest

from monitor.rules.anomaly import AnomalyRule
from monitor.rules.drift import DriftRule
from tests.rules.bench import Bench
from tests.support.plant import DAY, HOUR, START

FINE, HOT = (60, 60, 0.1), (64, 60, 3)


def test_a_large_deviation_takes_two_steps_and_a_small_one_more():
    large, small = Bench(AnomalyRule()), Bench(AnomalyRule())
    assert not large.step(9, temp=(90, 60, 9))
    assert large.step(9, temp=(90, 60, 9))
    assert not small.step(1.04, times=7, temp=(61, 60, 1.04))
    assert small.step(1.04, temp=(61, 60, 1.04))


def test_a_large_residual_that_the_detector_finds_usual_is_no_alert():
    assert not Bench(AnomalyRule()).step(0.9, times=50, temp=HOT)


def test_only_another_channel_or_twice_the_deviation_is_a_new_alert():
    bench = Bench(AnomalyRule())
    assert len(bench.step(3, times=50, temp=HOT, flow=FINE)) == 1
    assert not bench.step(5, times=50, temp=(67, 60, 5), flow=FINE)
    (other,) = bench.step(3, times=50, temp=HOT, flow=(50, 60, -2))
    (worse,) = bench.step(7, times=50, temp=(69, 60, 7), flow=(50, 60, -2))
    assert [cause.channel for cause in (*other.causes, *worse.causes)] == ["flow", "temp"]


def test_a_fault_under_load_stays_open_through_any_stop():
    bench = Bench(AnomalyRule())
    assert bench.step(3, times=5, running=1, temp=HOT)
    assert not bench.step(times=500, running=0, temp=FINE)
    (ended,) = bench.step(times=20, running=1, temp=FINE)
    assert ended.resolution == "recovered"


def days(bench, channel, levels):
    noise = random.Random(0)
    readings = (level + noise.gauss(0, 0.01) for level in levels)
    return [a for x in readings for a in bench.step(times=24, **{channel: (x, x, 0.1)})]


WEAR = [2.0] * 12 + [2 + 0.05 * day for day in range(1, 9)]


def test_wear_is_dated_from_its_start_and_ends_with_a_repair():
    bench = Bench(DriftRule(), size=HOUR)
    (alert,) = days(bench, "vibration", WEAR)
    assert alert.finding.rule == "drift" and "vibration has slowly risen from 2" in alert.summary
    assert alert.onset == pytest.approx(START + 12 * DAY, abs=2 * DAY)
    assert [alert.resolution for alert in days(bench, "vibration", [2.0] * 2)] == ["recovered"]


@pytest.mark.parametrize(
    ("channel", "levels"),
    [
        ("vibration", [2 + 0.05 * day for day in range(40)]),
        ("vibration", [2.0] * 12 + [2.4] * 8),
        ("water_temp", WEAR),
    ],
    ids=["a trend from the start", "a step", "a season"],
)
def test_what_is_not_wear(channel, levels):
    assert not days(Bench(DriftRule(), size=HOUR), channel, levels)


def test_page_hinkley_lets_a_move_pass_until_it_has_added_up():
    early = [2.0, 2.04] * 6
    assert not days(Bench(DriftRule(), size=HOUR), "vibration", [*early, 2.09, 2.15, 2.21, 2.21])
    assert days(Bench(DriftRule(), size=HOUR), "vibration", [*early, 2.09, 2.15, *[2.24] * 4])
