import random

import pytest

from tests.support.plant import MINUTE, START, Plant, sample

HEALTHY = 200


def alerts(*stretches):
    """A stretch is its steps, whether the machine runs, and a temperature to stand at or None."""
    noise, plant = random.Random(0), Plant(step="1m", model={"warmup": HEALTHY, "refit": 1000})
    routine = [(30, True, None), (10, False, None)] * (HEALTHY // 40)
    steps = [stretch[1:] for stretch in (*routine, *stretches) for _ in range(stretch[0])]
    plant.feed(
        sample("s", n * MINUTE, flow=on * noise.gauss(50, 1), temp=temp or noise.gauss(40, 1))
        for n, (on, temp) in enumerate(steps)
    )
    return [alert for alert in plant.alerts if alert.kind == "stuck"]


def test_a_channel_is_stuck_one_step_past_its_limit_and_until_it_moves():
    fired, ended = alerts((20, True, 40), (3, True, None))
    assert fired.summary == "s: temp has stood at 40 for 8m, far longer than it does in health"
    assert (ended.id, ended.time) == (fired.id, START + (HEALTHY + 20) * MINUTE)


def test_neither_a_zero_nor_a_standstill_at_rest_is_stuck():
    assert not alerts((60, False, 40), (3, True, None))


@pytest.mark.parametrize(("steps", "times"), [(12, 1), (20, 2)], ids=["slight", "come twice"])
def test_a_standstill_that_is_learnt_must_be_longer_to_alert(steps, times):
    calm_spells = [(steps, True, 40), (40, True, None)] * 4
    assert [alert.status for alert in alerts(*calm_spells)] == ["firing", "resolved"] * times
    assert len(alerts(*calm_spells, (100, True, 40))) == 2 * times + 1
