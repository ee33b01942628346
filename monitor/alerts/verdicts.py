"""What operators' verdicts mean for a finding.

Nothing here keeps state. The history of actions is the record, and an undo takes one out of it.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import nan

from monitor.alerts.state import Case, finding_of
from monitor.records import Action, Alert, Finding, UserError

VERDICTS = ("acknowledge", "confirm", "false_alarm", "accept")
RESOLUTIONS = {"false_alarm": "false alarm", "accept": "accepted"}  # of those that close an alert
_DISMISSIBLE = ("anomaly", "stuck")  # a verdict on another kind is noted, and holds nothing back
_SIMILAR = 2.0  # times a dismissed alert's deviation, up to which a new one is the same again


def check(action: Action, alert: Alert) -> None:
    """Raises `UserError` if this verdict makes no sense for this alert."""
    if alert.station is None and action.type != "acknowledge":
        raise UserError(f"a {alert.kind} alert can only be acknowledged")
    if action.type == "accept" and alert.kind not in _DISMISSIBLE:
        raise UserError(f"a {alert.kind} alert cannot become normal; change the config instead")


def with_scope(action: Action, alert: Alert, present: Finding | None) -> Action:
    """The verdict with what it covers filled in. `present` is what the alert's rule finds now."""
    if action.type not in RESOLUTIONS or alert.kind not in _DISMISSIBLE:
        return replace(action, start=None, end=None)
    pattern = pattern_of(finding_of(alert))
    # The operator judges the deviation as it is now, which may be more than when it fired.
    for name, deviation in pattern_of(present).items() if present else ():
        if name in pattern:
            pattern[name] = max(pattern[name], deviation, key=abs)
    return replace(action, pattern=pattern, channel=alert.channel)


def dismissal(standing: Sequence[Action], case: Case, now: float) -> Action | None:
    """The newest verdict that keeps this case from firing: on its own alert, or on one like it."""
    if case.kind not in _DISMISSIBLE:
        return None
    findings = [case.finding, *([finding_of(case.alert)] if case.alert else [])]
    for action in reversed(standing):
        if action.type in RESOLUTIONS and action.covers(now):
            if case.alert and action.alert == case.alert.id:
                return action
            if not case.taken and all(covers(action, finding) for finding in findings):
                return action
    return None


def covers(verdict: Action, finding: Finding) -> bool:
    """Whether this is the same thing coming back: the same channel, about as far off."""
    if not verdict.pattern or not finding.causes:
        return False
    name, deviation = next(iter(pattern_of(finding).items()))
    return 0 <= deviation / (verdict.pattern.get(name) or nan) <= _SIMILAR


def pattern_of(finding: Finding) -> dict[str, float]:
    """Each cause's deviation, strongest first, by a key that says what deviates and how."""
    pattern = {}
    for channel, observed, expected, feature, _ in finding.causes:
        how = "fluctuation" if feature in ("std", "roughness") else finding.rule
        size = 1.0 if expected is None else (observed or 0) - expected  # a stuck channel has none
        pattern[channel if how == "anomaly" else f"{how}:{channel}"] = size
    return pattern
