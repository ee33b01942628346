"""Alerts on a substation that is cold while its peers heat, unless that is its habit."""

from math import isnan

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import unit_of
from monitor.model import method
from monitor.model.clock import hour_of_week
from monitor.records import Cause, Finding
from monitor.rules.heating_peers import HeatingPeers
from monitor.rules.rule import AssessedStep, Ended, Found, GroupRule, Open, Reports, Rule
from monitor.rules.wording import quantity, rounded

_FEWEST_STEPS = 3  # since peers are seen two steps late


class NoHeatRule(Rule):
    since: float = 0.0
    cold: float = 0.0  # for how long it has been cold while its peers heat
    warm: float = 0.0  # for how long it has heated

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        habits, peers = step.assessment.model.habits, step.peers.get("no_heat")
        if habits.heating is None or not isinstance(peers, HeatingPeers):
            self.cold = 0.0
            if open:
                yield Ended("", step.time, "reconfigured")
            return
        signs, hold, heats, is_cold = habits.heating.signs, method.METHOD.no_heat_hold, True, True
        for channel, _, cold, warm in signs:
            if isnan(reading := step.mean(channel)):
                self.cold = 0.0
                return
            heats, is_cold = heats and reading >= warm, is_cold and reading < cold
        peers.latest[step.station] = step.start + 5 * step.elapsed, heats
        self.warm = self.warm + step.elapsed if heats else 0.0
        if open and self.warm > hold:
            yield Ended("", step.time)
        is_alone = is_cold and peers.heating.get(step.start)
        if not is_alone or habits.heating.cold_hours[hour_of_week(step.start, habits.zone)]:
            self.cold = 0.0
            return
        if not self.cold:
            self.since = open[""].finding.onset if open else step.start
        self.cold += step.elapsed
        if self.cold >= max(hold, _FEWEST_STEPS * step.elapsed):
            causes = tuple(Cause(s.channel, *rounded(step.mean(s.channel), s.usual)) for s in signs)
            finding = Finding("no_heat", self.since, causes, 1.0, running=False)
            severity = step.settings.alerts.severity.get("anomaly", "critical")
            yield Found("anomaly", "", finding, step.time, _describe, severity=severity)

    @staticmethod
    def applies(finding: Finding, settings: Detection) -> bool:
        return GroupRule.applies(finding, settings) and Rule.applies(finding, settings)

    @property
    def pending_since(self) -> float | None:
        return self.since if self.cold else None


def _describe(finding: Finding, settings: Detection, time: float) -> str:
    clauses = []
    for channel, observed, expected, _feature, stated in finding.causes:
        unit = unit_of(channel, settings, stated)
        clauses.append(f"{channel} {quantity(observed, unit)}, usually {quantity(expected, unit)}")
    return f"no heat while its peers heat: {'; '.join(clauses)}"
