"""Alerts on a machine that starts far more often than it ever does in health."""

from math import exp

from monitor.config.detection import Detection
from monitor.records import Cause, Finding
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule
from monitor.rules.timetable import DAY, HOUR

_TIMES_MORE = 2.5  # than the highest healthy rate
_LEAST_RATE = 5.0  # starts an hour; fewer harm no motor
_FEWEST_SECONDS = 4 * HOUR  # of health to compare with
_DECAY = 0.99  # of the highest rate, each period


class CyclingRule(Rule):
    running: bool | None = None
    time: float = 0.0
    rate: float = 0.0  # starts an hour, as an average that forgets over an hour
    since: float = 0.0  # when that was last within the healthy rates
    highest: float = 0.0
    seen: float = 0.0
    # The highest rates of the last period and of this one. They count as healthy only a period
    # later, or the fault's own beginning would. A period grows from an hour to a day.
    recent: tuple[float, float] = (0.0, 0.0)
    period_end: float = 0.0

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        running, habits = step.running, step.assessment.habits
        if running is None:
            return
        if self.running is None:
            for start, end, ran in habits.spells:
                if start < step.start:
                    self._follow(ran, start, end - start, bool(open))
        self._follow(running, step.start, step.elapsed, bool(open))
        firing = bool(open)
        limit = max(_TIMES_MORE * self.highest, _LEAST_RATE)
        if firing and self.rate < limit / 2:
            firing = False
            yield Ended("", step.time)
        elif self.seen > _FEWEST_SECONDS and self.rate * min(self.seen / DAY, 1) ** 0.5 > limit:
            firing = True  # a first day is cautious
        if firing and habits.load:
            self.recent = 0.0, 0.0
            cause = Cause(habits.load, self.rate, self.highest, "starts_per_hour", "/h")
            finding = Finding("short_cycling", self.since, (cause,), self.rate / limit, running)
            yield Found("anomaly", "", finding, step.time, _describe)

    def _follow(self, running: bool, time: float, seconds: float, firing: bool) -> None:
        last, present = self.recent
        if time >= self.period_end:
            self.period_end = time + min(max(self.seen / 8, HOUR), DAY)
            self.highest, last, present = max(_DECAY * self.highest, last), present, 0.0
        started = running and self.running is False
        self.rate = self.rate * exp(min(self.time - time, 0) / HOUR) + started
        self.recent = last, max(present, self.rate * started)
        if self.rate <= self.highest and not firing:
            self.since = time
        self.running, self.time, self.seen = running, time, self.seen + seconds


def _describe(finding: Finding, _: Detection, time: float) -> str:
    channel, rate, highest, *_rest = finding.causes[0]
    return (
        f"has started about {rate:.0f} times in an hour, going by {channel};"
        f" in health it starts at most {highest:.1f} times"
    )
