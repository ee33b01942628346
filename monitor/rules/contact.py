"""Alerts on a contact that changes, when it was always open or always closed in health."""

from monitor.config.detection import Detection
from monitor.model.habits import is_contact_value
from monitor.records import Cause, Finding
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule

_CLEAR_STEPS = 4  # so that a contact that bounces is one alert


class ContactRule(Rule):
    steps_back: dict[str, int] = {}  # for how long each changed contact has been as in health

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        contacts = step.assessment.model.habits.contacts
        for name, value, spread, _ in step.readings() if contacts or open else ():
            known = open[name].finding if name in open else None
            healthy = known.causes[0].expected if known else contacts.get(name)
            if healthy is None or not is_contact_value(value, spread):
                continue
            if value != healthy:
                self.steps_back.pop(name, None)
                cause, onset = (
                    Cause(name, 1 - healthy, healthy),
                    known.onset if known else step.start,
                )
                finding = Finding("changed", onset, (cause,), 1.0, step.running)
                yield Found("anomaly", name, finding, step.time, _describe, name)
            elif known:
                self.steps_back[name] = self.steps_back.get(name, 0) + 1
                if self.steps_back[name] >= _CLEAR_STEPS:
                    yield Ended(name, step.time)


def _describe(finding: Finding, _: Detection, time: float) -> str:
    channel, observed, expected, *_rest = finding.causes[0]
    return f"{channel} has changed to {observed:g}; in health it is always {expected:g}"
