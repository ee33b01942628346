"""Follows a finding against the old normal that is frozen in it, whatever the model learns."""

from math import copysign, isnan, nan

from monitor.model import method
from monitor.records import Cause, Finding, Line, State
from monitor.rules.rule import AssessedStep
from monitor.rules.wording import rounded


class Follower(State):
    """Slow means of what a finding's first cause reads, and of what it would have read before."""

    observed: float = nan
    expected: float = nan
    seconds: float = 0.0  # that they cover
    unseen: float = 0.0  # the time since the last step that counted
    last: float = nan  # how far off the last reading was

    @property
    def shift(self) -> float:
        return self.observed - self.expected

    def follow(self, step: AssessedStep, finding: Finding, line: Line) -> None:
        """A fault under load has not gone because the station rests, so such steps do not count."""
        cause, (reading, expected) = finding.causes[0], now_against(step, finding, line)
        off, last = reading - expected, self.last
        if isnan(off) or {step.running, finding.running} == {True, False}:
            self.unseen += step.elapsed
            return
        self.last, self.unseen = off, 0.0
        if cause.feature == "std":
            reading, expected = abs(off - last) / 2**0.5, cause.expected or 0.0
        size = abs(line.shift or cause.deviation)
        if isnan(reading) or abs(reading - expected) > method.METHOD.glitch * size:
            return
        if not self.seconds:
            self.observed, self.expected = reading, expected
        self.seconds += step.elapsed
        # Where the line explains little, a weekend or a night must not pass for a return.
        vagueness = min(2 * line.scatter / size, 1) ** 2 if size else 1
        memory = max(method.METHOD.following, 6 * step.size, vagueness * method.WEEK)
        weight = min(step.elapsed / min(self.seconds, memory), 1)
        self.observed += weight * (reading - self.observed)
        self.expected += weight * (expected - self.expected)

    def is_clear(self, finding: Finding, line: Line) -> bool:
        """Whether it is off as its cause says, and by enough for its return to be told."""
        cause = finding.causes[0]
        least = 0 if cause.feature == "average" else method.METHOD.least_shift * line.scatter
        return self.shift * cause.deviation > 0 and abs(self.shift) > least

    def share(self, line: Line, step: AssessedStep) -> float:
        """How much of the lasting change is still there. 1 until enough has been seen to say."""
        enough = self.seconds >= min(method.METHOD.following, 24 * step.size)
        return self.shift / line.shift if enough else 1.0

    def updated(self, finding: Finding) -> Finding:
        """The finding, with its first cause as it stands."""
        first, *others = finding.causes
        if self.seconds:
            first = Cause(first.channel, *rounded(self.observed, self.expected), *first[3:])
        return finding._replace(causes=(first, *others))


def is_explained(cause: Cause, finding: Finding, step: AssessedStep) -> bool:
    """Whether a signal is only somewhere between its old normal and its lasting change.

    The model finds that odd while it has not yet learnt the change, and when the change has gone.
    """
    line, first = finding.old_normal, finding.causes[0]
    assert line is not None
    if "std" in (first.feature, cause.feature):
        return first.feature == cause.feature
    before, change = now_against(step, finding, line)[1], first.deviation
    return abs((cause.observed or 0) - before - change / 2) < abs(change)


def is_plainly_off(step: AssessedStep, finding: Finding) -> bool:
    """Whether this one step shows most of the finding's change against the old normal."""
    line, first = finding.old_normal, finding.causes[0]
    if line is None or first.feature == "std":
        return False
    constants, change = method.METHOD, first.deviation
    reading, before = now_against(step, finding, line)
    least = max(constants.remnant * abs(change), constants.unmistakable * line.scatter)
    return copysign(1, change) * (reading - before) > least


def now_against(step: AssessedStep, finding: Finding, line: Line) -> tuple[float, float]:
    """The first cause's reading at this step, and what the line expects of it."""
    expected = line.level
    for name, centre, slope in line.terms:
        if not isnan(reading := step.mean(name)):
            expected += slope * (reading - centre)
    return step.mean(finding.causes[0].channel), max(expected, line.lowest)
