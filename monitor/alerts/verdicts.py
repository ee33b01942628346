"""What operators' verdicts mean for a finding.

Nothing here keeps state. The history of actions is the record, and an undo takes one out of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import nan

from monitor.alerts.state import Case, finding_of
from monitor.model import method
from monitor.records import Action, Alert, Finding, UserError

VERDICTS = ("acknowledge", "confirm", "false_alarm", "accept")
RESOLUTIONS = {"false_alarm": "false alarm", "accept": "accepted"}  # verdicts that close an alert
DISMISSIBLE = ("anomaly", "stuck")  # a verdict on another kind is noted, and holds nothing back
_UNSIZED_MUTE = 7 * 86400.0


def check(action: Action, alert: Alert) -> None:
    """Raises `UserError` if this verdict makes no sense for this alert."""
    if alert.station is None and action.type != "acknowledge":
        raise UserError(f"a {alert.kind} alert can only be acknowledged")
    if action.type == "accept" and alert.kind not in DISMISSIBLE:
        raise UserError(f"a {alert.kind} alert cannot become normal; change the config instead")


def with_scope(action: Action, alert: Alert, peak: Mapping[str, float], is_open: bool) -> Action:
    """The verdict with what it covers filled in. `peak` is how far the alert's causes have gone."""
    if action.type not in RESOLUTIONS or alert.kind not in DISMISSIBLE:
        return replace(action, start=None, end=None)
    finding = finding_of(alert)
    action = replace(action, channel=alert.channel)
    # An accepted change is learnt at once. It needs no pattern to mute, since any later deviation
    # is a new fault.
    if action.type == "accept" and (is_open or finding.rule != "anomaly"):
        return action
    # These findings have no size to compare, so a mute without an end would hide real faults.
    if finding.rule != "anomaly":
        action = replace(action, end=action.end or action.time + _UNSIZED_MUTE)
    return replace(action, pattern=widest(peak, finding))


def widest(pattern: Mapping[str, float], finding: Finding) -> dict[str, float]:
    """The pattern, widened to cover this finding where that goes further the same way."""
    own = pattern_of(finding)
    return own | {n: own[n] if own.get(n, 0) / (d or nan) > 1 else d for n, d in pattern.items()}


def dismissal(standing: Sequence[Action], case: Case, now: float) -> Action | None:
    """The newest verdict that keeps this case from firing: on its own alert, or on one like it."""
    if case.kind not in DISMISSIBLE:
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
    """Whether this is the same thing coming back: the same channels, and hardly further off."""
    if not verdict.pattern or not finding.causes:
        return False
    shares = (off / (verdict.pattern.get(n) or nan) for n, off in pattern_of(finding).items())
    return all(0 <= share <= method.METHOD.alike for share in shares)


def pattern_of(finding: Finding) -> dict[str, float]:
    """Each cause's deviation, strongest first, by a key that says what deviates and how."""
    pattern = {}
    for channel, observed, expected, feature, _ in finding.causes:
        how = "fluctuation" if feature in ("std", "roughness") else finding.rule
        size = 1.0 if expected is None else (observed or 0) - expected  # a stuck channel has none
        pattern[channel if how == "anomaly" else f"{how}:{channel}"] = size
    return pattern
