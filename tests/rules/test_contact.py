import pytest

from monitor.model.habits import Habits
from monitor.rules.contact import ContactRule
from tests.rules.bench import Bench


def readings(bench, name, *values):
    habits = Habits(contacts={name: 0})
    changes = [bench.step(habits=habits, **{name: (value, 0, 0)}) for value in values]
    return [alert for alerts in changes for alert in alerts]


def test_a_contact_that_bounces_is_one_alert():
    fired, ended = readings(Bench(ContactRule()), "door", 0, 1, 0, 1, 0, 0, 1, 0, 0, 0, 0)
    assert fired.summary == "s: door has changed to 1; in health it is always 0"
    assert (ended.id, ended.resolution) == (fired.id, "recovered")


def test_a_channel_that_leaves_zero_for_another_value_is_no_contact():
    assert not readings(Bench(ContactRule()), "current", 0, 8, 8, 0.5)


@pytest.mark.parametrize(("name", "alerts"), [("door", 2), ("water_leak", 5)])
def test_a_door_that_keeps_opening_is_in_use_but_a_leak_never_is(name, alerts):
    changes = readings(Bench(ContactRule()), name, *[1, 0, 0, 0, 0] * 5)
    assert sum(alert.status == "firing" for alert in changes) == alerts
