import pytest

from tests.support.plant import MINUTE, Plant, sample


def changes(name, *values):
    """After a warm-up in which it is 0."""
    plant = Plant(step="1m", model={"warmup": "20 steps", "refit": "10 steps"})
    plant.feed(sample("s", n * MINUTE, **{name: v}) for n, v in enumerate([0] * 25 + [*values, 0]))
    return plant.alerts


def test_a_contact_that_bounces_is_one_alert():
    fired, ended = changes("door", 1, 0, 1, 0, 0, 1, 0, 0, 0, 0)
    assert fired.summary == "s: door has changed to 1; in health it is always 0"
    assert (ended.id, ended.resolution) == (fired.id, "recovered")


def test_a_channel_that_leaves_zero_for_another_value_is_no_contact_but_is_an_anomaly():
    (alert, *_) = changes("current", *[8] * 10)
    assert alert.finding.rule == "anomaly" and alert.causes[0][1:3] == (8, 0)


@pytest.mark.parametrize(("name", "alerts"), [("door", 2), ("water_leak", 5)])
def test_a_door_that_keeps_opening_is_in_use_but_a_leak_never_is(name, alerts):
    assert sum(a.status == "firing" for a in changes(name, *([1] + [0] * 19) * 5)) == alerts
