"""Alerts on a machine that is off when it should run, or runs when it should be off."""

from math import isnan

from monitor.config.detection import Detection
from monitor.model import method
from monitor.model.clock import hour_of_week
from monitor.model.duty import UNKNOWN, WHOLE
from monitor.records import Cause, Finding, Line, format_duration
from monitor.rules.heating_peers import has_heating_peers
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule

_FINDINGS = {False: ("not_running", "stopped_for"), True: ("left_running", "running_for")}


class DutyRule(Rule):
    running: bool | None = None
    since: float = 0.0
    length: float = 0.0  # of the present spell, without gaps in the readings
    overdue: float = 0.0  # the time in it that the station usually spends in the other state

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        running, habits = step.running, step.assessment.model.habits
        if running is None or habits.duty is None:
            if open:  # the model may have seen no other state, so the finding has its own cut
                yield from _until_it_switches(step, open[""].finding)
            return
        if open and open[""].finding.running != running:
            yield Ended("", step.time)
        if running != self.running:
            self.running, self.since, self.length, self.overdue = running, step.start, 0.0, 0.0
        share = habits.duty.timetable[hour_of_week(step.start, habits.zone)]
        self.length += step.elapsed
        self.overdue += step.elapsed * abs(running - share / WHOLE) * (share != UNKNOWN)
        limit = habits.duty.most_overdue[running]
        is_new = self.length < method.METHOD.longest_spell  # or else it has become the habit
        if limit and self.overdue > limit and is_new and not has_heating_peers(step):
            rule, feature = _FINDINGS[running]
            cause = Cause(habits.duty.load, self.length, self.length - self.overdue, feature, "s")
            cut = Line(step.assessment.cut(habits.duty.load), (), 0.0, 0.0)
            finding = Finding(rule, self.since, (cause,), self.overdue / limit, running, (), cut)
            yield Found("anomaly", "", finding, step.time, _describe)
        elif open and open[""].finding.running == running:
            yield Found("anomaly", "", open[""].finding, step.time, _describe)


def _until_it_switches(step: AssessedStep, finding: Finding) -> Reports:
    load, cut = step.mean(finding.causes[0].channel), finding.old_normal
    if cut is None:  # only its alert was stored
        yield Ended("", step.time, "relearned")
    elif not isnan(load) and (load > cut.level) != finding.running:
        yield Ended("", step.time)


def _describe(finding: Finding, _: Detection, time: float) -> str:
    channel, length, usual, *_rest = finding.causes[0]
    assert length is not None and usual is not None
    state, other = ("running", "be off") if finding.running else ("off", "run")
    return (
        f"has been {state} for {format_duration(length)}, going by {channel};"
        f" it would usually {other} for {format_duration(length - usual)} of that"
    )
