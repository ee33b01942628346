"""An anomaly that has been told already: which signals belong to it, how far, and until when."""

from collections.abc import Iterable
from math import isnan, nan

from msgspec import field

from monitor.config.values import Span
from monitor.model import method
from monitor.records import Cause, State
from monitor.rules.lasting import is_plainly_off
from monitor.rules.lifecycle import Lifecycle
from monitor.rules.rule import AssessedStep, OpenFinding


class Involved(State):
    """How far a signal went while an anomaly settled, in its own unit."""

    highest: float = 0.0
    lowest: float = 0.0
    last: float = 0.0  # how far off its last reading was
    now: float = 0.0  # how far off both of its last two were, since one may be odd


class Anomaly(State):
    key: str | None  # of its finding; None where it only waits for the model to learn it
    causes: list[str]
    bar: float = 1.0  # what its size had to pass
    steps: int = 0
    expires: int | None = None  # the step at which it is forgotten in any case
    involved: dict[str, Involved] = {}
    calm: Lifecycle = field(default_factory=lambda: Lifecycle(firing=True))

    def is_settling(self, step: AssessedStep) -> bool:
        """Whether it is younger than the longest window. Signals that turn odd then join it."""
        return self.steps < step.assessment.model.reach

    def involve(self, step: AssessedStep, causes: Iterable[Cause]) -> None:
        """Takes these in, and widens what it covers to the present step."""
        for cause in causes:
            off = cause.deviation
            own = self.involved.setdefault(cause.channel, Involved(last=off, now=off))
            if cause.feature == "std":
                own.highest, own.lowest = max(own.highest, off), min(own.lowest, -off)
        for own in self.involved.values():
            own.highest, own.lowest = max(own.highest, own.now), min(own.lowest, own.now)

    def covers(self, signal: str) -> bool:
        """Whether the signal is its own, and has neither got far worse nor gone the other way."""
        if (own := self.involved.get(signal)) is None:
            return False
        worse, slack = method.METHOD.worse, (own.highest - own.lowest) / 2
        return min(worse * own.lowest, -slack) <= own.now <= max(worse * own.highest, slack)

    def advance(self, step: AssessedStep, case: OpenFinding | None) -> bool:
        """Takes a step. Returns whether its causes have now been quiet for long enough."""
        constants, assessment = method.METHOD, step.assessment
        finding = case.finding if case else None
        self.steps += 1
        expected = dict(zip(assessment.channels, assessment.expected[step.row], strict=True))
        for name, own in self.involved.items():
            if not isnan(off := step.mean(name) - expected.get(name, nan)):
                own.now, own.last = sorted((0.0, own.last, off))[1], off
            if finding is None:  # the model is learning it, so less and less counts as the same
                own.highest = max(own.highest * constants.fading, min(own.now, own.highest))
                own.lowest = min(own.lowest * constants.fading, max(own.now, own.lowest))
        sizes = zip(assessment.signals, assessment.by_signal[step.row], strict=True)
        is_loud = any(size > constants.quiet * self.bar for n, size in sizes if n in self.causes)
        if first := self.involved.get(self.causes[0]):  # a size may dip while the fault does not
            peak = max(first.highest, first.lowest, key=abs)
            is_loud |= finding is not None and first.now * peak > constants.remnant * peak**2
        if case and not case.accepted:  # the model may know this level, but that is no recovery
            is_loud |= is_plainly_off(step, case.finding)
        is_blind = isnan(step.mean(self.causes[0])) or (
            finding and finding.running and step.running is False
        )
        if finding and is_blind and not is_loud:  # this step could not have shown the fault
            return False
        steps = max(min(constants.clear, round(constants.clear_time / step.size)), 2)
        clear = step.settings.alerts.clear or Span(steps=steps)
        change = self.calm.advance(is_loud, step.start, step.elapsed, Span(), clear)
        return change == "resolve" or self.steps == self.expires
