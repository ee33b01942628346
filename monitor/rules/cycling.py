"""Alerts on a machine that starts far more often than it ever does in health."""

from monitor.config.detection import Detection
from monitor.model import method
from monitor.model.method import HOUR
from monitor.records import Cause, Finding
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule


class CyclingRule(Rule):
    running: bool | None = None
    starts: list[float] = []  # in the last hour

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        constants, duty = method.METHOD, step.assessment.model.habits.duty
        started, self.running = step.running and self.running is False, step.running
        if not (started or open):
            return
        self.starts = [time for time in self.starts if step.start - HOUR < time < step.start]
        self.starts += [step.start] * bool(started)
        if open:  # against what it did before, as the model learns what has lasted
            most = open[""].finding.causes[0].expected or 0
        elif duty and duty.most_starts is not None:
            most = duty.most_starts
        else:
            return
        rate, limit = len(self.starts), max(constants.more_starts * most, constants.fewest_starts)
        if open and rate < limit / 2:
            yield Ended("", step.time)
        elif open or rate > limit:
            load = open[""].finding.causes[0].channel if open or not duty else duty.load
            cause = Cause(load, rate, most, "starts_per_hour", "/h")
            onset = open[""].finding.onset if open else self.starts[0]
            finding = Finding("short_cycling", onset, (cause,), rate / limit, step.running)
            yield Found("anomaly", "", finding, step.time, _describe)


def _describe(finding: Finding, _: Detection, time: float) -> str:
    channel, rate, most, *_rest = finding.causes[0]
    return (
        f"has started {rate:.0f} times in an hour, going by {channel};"
        f" in health it starts at most {most:.0f} times"
    )
