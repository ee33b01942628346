"""Alerts on a contact that changes, when it was always open or always closed in health."""

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import meaning_of
from monitor.records import Cause, Finding, State
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule
from monitor.rules.timetable import DAY

_CLEAR_STEPS = 4  # so that a contact that bounces is one alert
_MOST_CHANGES, _PERIOD = 2, 7 * DAY  # a contact that changes more often is in use, like a door


class Change(State):
    healthy: float
    since: float
    steps_back: int = 0


class ContactRule(Rule):
    changed: dict[str, Change] = {}
    earlier: dict[str, list[float]] = {}  # when each contact's last changes began

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        contacts = step.assessment.habits.contacts
        if not (contacts or open):
            return
        self.changed = {
            name: self.changed.get(name)
            or Change(o.finding.causes[0].expected or 0, o.finding.onset)
            for name, o in open.items()
        }
        for name, value, spread, _ in step.readings():
            # Readings of 0 and 1 within one step have a mean between them.
            if not (value in (0, 1) or (0 < value < 1 and spread > 0)):
                continue
            if name not in self.changed and contacts.get(name, value) != value:
                self._begin(name, contacts[name], step)
            if not (change := self.changed.get(name)):
                continue
            change.steps_back = change.steps_back + 1 if value == change.healthy else 0
            learnt = contacts.get(name) != change.healthy
            accepted = learnt and name in open and open[name].accepted
            if accepted or change.steps_back >= _CLEAR_STEPS:
                del self.changed[name]
                yield Ended(name, step.time)
            elif not change.steps_back:
                cause = Cause(name, 1 - change.healthy, change.healthy)
                finding = Finding("changed", change.since, (cause,), 1.0, step.running)
                yield Found("anomaly", name, finding, step.time, _describe, name)

    def _begin(self, name: str, healthy: float, step: AssessedStep) -> None:
        earlier = [time for time in self.earlier.get(name, ()) if time > step.start - _PERIOD]
        if len(earlier) < _MOST_CHANGES or meaning_of(name, step.settings) == "leak":
            self.changed[name] = Change(healthy, step.start)
            self.earlier[name] = [*earlier, step.start][-_MOST_CHANGES:]


def _describe(finding: Finding, _: Detection, time: float) -> str:
    channel, observed, expected, *_rest = finding.causes[0]
    return f"{channel} has changed to {observed:g}; in health it is always {expected:g}"
