from monitor.rules.stuck import StuckRule
from tests.rules.bench import Bench

LIMITS = {"flow": (12, 0.0), "temp": (12,)}  # steps until stuck, then values at which it may rest


def test_a_channel_is_stuck_one_step_past_its_limit_and_until_it_moves():
    bench = Bench(StuckRule())
    assert not bench.step(times=12, stillness=LIMITS, flow=(5, 5, 0))
    (alert,) = bench.step(stillness=LIMITS, flow=(5, 5, 0))
    assert alert.summary == "s: flow has stood at 5 for 12m, far longer than it does in health"
    (ended,) = bench.step(stillness=LIMITS, flow=(6, 5, 0))
    assert (ended.id, ended.resolution) == (alert.id, "recovered")


def test_a_channel_may_rest_where_it_does_in_health():
    assert not Bench(StuckRule()).step(times=99, stillness=LIMITS, flow=(0, 0, 0))


def test_a_standstill_does_not_count_while_the_station_is_off():
    bench = Bench(StuckRule())
    assert not bench.step(times=99, running=0, stillness=LIMITS, temp=(18, 18, 0))
    assert bench.step(times=13, running=1, stillness=LIMITS, temp=(18, 40, -9))


def test_a_standstill_that_comes_again_must_be_longer_to_alert():
    bench = Bench(StuckRule())
    assert bench.step(times=15, stillness=LIMITS, temp=(5, 5, 0))
    assert [alert.status for alert in bench.step(times=30, stillness=LIMITS, temp=(6, 5, 0))] == [
        "resolved"
    ]
    assert bench.step(stillness=LIMITS, temp=(6, 5, 0))
