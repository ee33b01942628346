"""`anomaly` alerts: the model's score has stayed over its threshold."""

from msgspec import field

from monitor.alerts import peers
from monitor.alerts.lifecycle import Lifecycle
from monitor.alerts.owner import Alerts
from monitor.alerts.rule import AssessedStep, Rule, Watched
from monitor.alerts.wording import rounded
from monitor.config.values import Span
from monitor.records import Cause, Finding

_ELSEWHERE = 0.25  # what a good step in another operating state counts towards the clear
_MAX_CAUSES = 3
_LEAST_SHARE = 0.5  # of the strongest cause's residual, for another to be named
_KEPT_STATES = 8


class AnomalyRule(Rule):
    judges_backlog = True

    lifecycle: Lifecycle = field(default_factory=Lifecycle)
    states: list[int] = []  # the operating states of the newest steps
    state: int | None = None  # the one in which it began to fire

    def on_assessment(self, step: AssessedStep, alerts: Alerts) -> None:
        settings, lifecycle = step.settings.alerts, self.lifecycle
        self.states = [*self.states[1 - _KEPT_STATES :], int(step.assessment.state[step.row])]
        ratio, hold = step.score / step.threshold, settings.hold
        group = step.group.get("peers")
        if isinstance(group, peers.PeersRule):
            step.threshold *= group.allowance(step.station)
            hold = Span(hold.seconds, max(hold.steps, peers.LAG.steps))
        bad = step.score > step.threshold
        # A fault that shows only under load has not gone just because the station rests at night,
        # nor has one that the peers excuse for a while.
        hidden = lifecycle.firing and not bad and (ratio > 1 or self.states[-1] != self.state)
        weight = _ELSEWHERE if hidden else 1
        change = lifecycle.advance(bad, step.start, step.elapsed, hold, settings.clear, weight)
        if change == "fire":
            self.state = max(sorted(self.states), key=self.states.count)
        elif change == "resolve":
            alerts.resolve("anomaly", step.time)
        if bad and lifecycle.firing:
            alerts.fire("anomaly", finding_of(step, lifecycle.since or step.start), step.time)
        if isinstance(group, peers.PeersRule):
            cause = finding_of(step, step.start).causes[:1] if ratio > 1 else ()
            group.report(step, None if lifecycle.firing else ratio, cause)
        if lifecycle.firing and not lifecycle.steps:
            self._relearn(step, alerts)

    def review(self, station: Watched) -> None:
        lifecycle, alert = self.lifecycle, station.alerts.firing("anomaly")
        if alert and not lifecycle.firing:
            self.lifecycle = Lifecycle(firing=True, since=alert.onset)
        elif lifecycle.firing and not station.alerts.open_keys("anomaly"):
            lifecycle.reset()

    @property
    def pending_since(self) -> float | None:
        return None if self.lifecycle.firing else self.lifecycle.since

    def _relearn(self, step: AssessedStep, alerts: Alerts) -> None:
        after = step.settings.alerts.relearn_after
        lasted = step.start - (self.lifecycle.since or step.start)
        taken = alerts.verdicts("anomaly") & {"acknowledge", "confirm"}
        if after and lasted >= after.in_seconds(step.size) and not taken:
            self.lifecycle.reset()
            alerts.resolve("anomaly", step.time, resolution="relearned")


def finding_of(step: AssessedStep, onset: float) -> Finding:
    """Names the channels that are furthest from expected in this step."""
    evidence = step.assessment.deviations(step.row)
    causes: dict[str, Cause] = {}
    for channel, feature, observed, expected, residual in evidence:
        if abs(residual) >= _LEAST_SHARE * abs(evidence[0].residual):
            causes.setdefault(channel, Cause(channel, *rounded(observed, expected), feature))
    named = tuple(causes.values())[:_MAX_CAUSES]
    return Finding("anomaly", onset, named, step.score / step.threshold, step.running, evidence)
