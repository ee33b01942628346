"""The rules on when a machine runs. The bench's steps are minutes, from a Thursday's midnight."""

import random

from monitor.model.habits import Habits
from monitor.rules.cycling import CyclingRule
from monitor.rules.duty import DutyRule
from tests.rules.bench import Bench
from tests.support.plant import DAY, HOUR, MINUTE, START

HOURLY = [(START + n * HOUR, START + n * HOUR + 20 * MINUTE) for n in range(-48, 0)]
WORKDAYS = [
    (START + day * DAY + 7 * HOUR, START + day * DAY + 18 * HOUR)
    for day in range(-21, 0)
    if day % 7 not in (2, 3)
]


class Machine(Bench):
    """`runs` are the starts and stops in its history."""

    def __init__(self, rule, runs):
        super().__init__(rule)
        ends = [start for start, _ in runs[1:]] + [START]
        pairs = zip(runs, ends, strict=False)
        spells = [s for (a, b), c in pairs for s in ((a, b, True), (b, c, False))]
        self.habits = Habits(load="current", spells=tuple(spells))

    def spells(self, *minutes):
        """It runs and stops in turn."""
        changes = []
        for n, length in enumerate(minutes):
            on = 1 - n % 2
            changes += self.step(times=length, running=on, habits=self.habits, current=(on, on, 0))
        return changes


def test_a_pump_that_misses_several_starts_alerts_until_it_runs():
    pump = Machine(DutyRule(), HOURLY)
    assert not pump.spells(20, 40, 20, 100, 20, 40)
    (alert,) = pump.spells(20, 900)
    assert (alert.finding.rule, alert.onset) == ("not_running", START + 260 * MINUTE)
    assert 2 * HOUR < alert.time - alert.onset < 6 * HOUR
    assert [ended.resolution for ended in pump.spells(1)] == ["recovered"]
    assert [again.finding.rule for again in pump.spells(19, 900)] == ["not_running"]


def test_a_fan_may_rest_for_a_weekend_but_not_for_a_working_day():
    fan = Machine(DutyRule(), WORKDAYS)
    assert not fan.spells(0, 7 * 60, 11 * 60, 13 * 60, 13 * 60, 59 * 60, 11 * 60, 13 * 60)
    (alert,) = fan.spells(0, 11 * 60)
    assert alert.summary == (
        "s: has been off for 17h, going by current; it would usually run for 4h of that"
    )


def test_a_first_weekend_is_not_known_to_be_a_working_day():
    assert not Machine(DutyRule(), WORKDAYS[-3:]).spells(0, 7 * 60, 11 * 60, 13 * 60, 660, 61 * 60)


def test_a_machine_that_runs_at_random_is_quiet():
    chance = random.Random(1)
    minutes = [1 + round(chance.expovariate(1 / 30)) for _ in range(400)]
    for rule in (DutyRule(), CyclingRule()):
        assert not Machine(rule, []).spells(*minutes)


def test_short_cycles_are_one_alert_and_are_not_learnt():
    pump = Machine(CyclingRule(), HOURLY)
    for _ in range(2):
        assert not pump.spells(*[10, 20] * 4)
        (alert,) = pump.spells(*[2, 4] * 200)
        assert (alert.finding.rule, alert.causes[0].channel) == ("short_cycling", "current")
        assert [ended.resolution for ended in pump.spells(*[20, 40] * 4)] == ["recovered"]
