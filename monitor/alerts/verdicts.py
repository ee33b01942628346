"""What an operator's verdict does to an alert, and how it is taken back."""

from dataclasses import replace

from monitor.alerts.owner import Alerts, Dismissed, finding_of, pattern_of
from monitor.records import Action, ActionType, Alert, UserError

VERDICTS = ("acknowledge", "confirm", "false_alarm", "accept")
# A verdict withdraws those before it that say the opposite.
CONTRADICTS: dict[ActionType, tuple[ActionType, ...]] = {
    "confirm": ("false_alarm", "accept"),
    "false_alarm": ("confirm",),
}
_RESOLUTIONS = {"false_alarm": "false alarm", "accept": "accepted"}


def check(action: Action, alert: Alert) -> None:
    """Raises `UserError` if this verdict makes no sense for this alert."""
    if alert.station is None and action.type != "acknowledge":
        raise UserError(f"a {alert.kind} alert can only be acknowledged")
    if action.type == "accept" and alert.kind not in ("anomaly", "stuck"):
        raise UserError(f"a {alert.kind} alert cannot become normal; change the config instead")


def give(alerts: Alerts, action: Action, alert: Alert, time: float) -> Action:
    """Applies a verdict at this time of the readings. Returns it with what it covers filled in."""
    state = alerts.state
    if action.type not in _RESOLUTIONS or alert.kind not in ("anomaly", "stuck"):
        return replace(action, start=None, end=None)  # noted, but a limit is never held back
    pattern = pattern_of(finding_of(alert))
    slot = next((slot for slot, firing in state.firing.items() if firing.id == alert.id), None)
    if slot in state.present:  # the operator judges the deviation as it is now, which may be more
        for name, deviation in pattern_of(state.present[slot]).items():
            if name in pattern:
                pattern[name] = max(pattern[name], deviation, key=abs)
    action = replace(action, pattern=pattern, channel=alert.channel)
    if slot is not None:
        state.dismissed[slot] = Dismissed(state.firing.pop(slot), action)
        alerts.log.resolved(state.dismissed[slot].alert, time, _RESOLUTIONS[action.type])
    return action


def withdraw(alerts: Alerts, action: Action, time: float) -> None:
    """Ends an action. An alert that it closed fires again at once, if its condition still holds."""
    state = alerts.state
    state.actions = [standing for standing in state.actions if standing.id != action.id]
    for slot, dismissed in list(state.dismissed.items()):
        if dismissed.action.id == action.id:
            del state.dismissed[slot]
            state.firing[slot] = replace(dismissed.alert, time=max(time, dismissed.alert.time))
            alerts.log.fired(state.firing[slot], alerts.station)
