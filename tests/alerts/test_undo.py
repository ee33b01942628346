"""The state of an owner's alerts follows from the history of actions."""

import random

import pytest

from monitor.alerts import verdicts
from monitor.alerts.log import AlertLog
from monitor.alerts.owner import Alerts
from monitor.alerts.state import AlertsState
from monitor.records import Action, Cause, Finding
from monitor.rules.rule import Found
from tests.support.plant import DAY, START, configured

SETTINGS = configured()
# The first two are alike, so a verdict on one covers the other.
FINDINGS = [
    ("anomaly", "a", Cause("temp", 64, 60)),
    ("anomaly", "b", Cause("temp", 65, 60)),
    ("anomaly", "c", Cause("flow", 3, 9)),
    ("stuck", "level", Cause("level", 2, None)),
    ("limit", "bar", Cause("bar", 11, 10)),
]


def after(history):
    """An entry is a type of action and the number of a finding, or `undo` and an entry's place."""
    alerts, done = Alerts(AlertLog(), AlertsState(), SETTINGS, "s"), {}

    def report(time):
        alerts.log.now = time
        for kind, key, cause in FINDINGS:
            alerts.take(kind, [Found(kind, key, Finding(kind, START, (cause,)), time)])

    report(START)
    raised = alerts.log.take()
    for place, entry in enumerate(history):
        now = START + 1 + place
        if entry and entry[0] == "undo":
            alerts.withdraw(done[entry[1]], now, now)
        elif entry:
            action = Action(entry[0], "ann", now, place, start=now, end=now + DAY)
            if entry[0] != "silence":
                action = Action(entry[0], "ann", now, place, alert=raised[entry[1]].id)
                action = verdicts.with_scope(action, raised[entry[1]], {}, True)
            alerts.add(done.setdefault(place, action), now)
        report(now)
    told = {alert.id: alert.status for alert in (*raised, *alerts.log.take())}
    assert {id for id, status in told.items() if status == "firing"} == alerts.log.firing.keys()
    cases = {key: (c.alert.id, c.held, c.verdicts) for _, key, c in alerts.state.each_case()}
    return cases, alerts.standing, told


@pytest.mark.parametrize("seed", range(5))
def test_undoing_actions_gives_the_state_of_a_history_without_them(seed):
    chance = random.Random(seed)
    for _ in range(100):
        history, without = [], []
        for _ in range(chance.randint(2, 10)):
            places = [place for place, entry in enumerate(without) if entry]
            if places and chance.random() < 0.3:
                history.append(("undo", place := chance.choice(places)))
                without[place] = None
                without.append(None)
            else:
                entry = chance.choice([*verdicts.VERDICTS, "silence"]), chance.randrange(5)
                history.append(entry)
                without.append(entry)
        assert after(history) == after(without), history


def test_a_confirmation_returns_when_the_false_alarm_that_overruled_it_is_undone():
    cases, _, _ = after([("confirm", 2), ("false_alarm", 2), ("undo", 1)])
    assert cases["c"][1:] == (None, ("confirm",))


def test_an_accepted_alert_stays_closed_when_an_earlier_false_alarm_is_undone():
    cases, _, _ = after([("false_alarm", 2), ("accept", 2), ("undo", 0)])
    assert cases["c"][1:] == ("verdict", ("accept",))
