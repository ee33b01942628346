"""How the work list reads a station's alerts: which count, which are alike, and their wording."""

from monitor.config.worklist import MODEL_RULES
from monitor.diagnosis.faults import is_harmless, signatures
from monitor.records import Action, Alert
from monitor.rules.wording import quantity
from monitor.worklist.case import Case


def real_alerts(case: Case) -> list[Alert]:
    """Its alerts, without improvements and those that an operator has dismissed."""
    verdicts: dict[str | None, str] = {}
    for action in case.actions:
        if action.type in ("confirm", "false_alarm", "accept"):
            verdicts.setdefault(action.alert, action.type)

    def is_real(alert: Alert) -> bool:
        if alert.id in verdicts:
            return verdicts[alert.id] == "confirm"
        return not (alert.finding and is_harmless(alert.finding, case.settings))

    return [alert for alert in case.alerts if is_real(alert)]


def likeness(alert: Alert) -> tuple[object, ...]:
    """Alerts are alike if they blame the same channel in the same direction."""
    if not alert.causes:
        return alert.kind, alert.channel
    channel, observed, expected, *_ = alert.causes[0]
    up = None if observed is None or expected is None else observed > expected
    return alert.kind, channel, up


def reading_time(action: Action) -> float:
    """The time of an action, on the clock of the station's readings."""
    return action.start or action.time


def came_after(alert: Alert, action: Action) -> bool:
    done = action.time if alert.kind == "silent" else reading_time(action)
    return alert.started > done + 1e-5  # an alert's times are rounded when it is stored


def is_urgent(case: Case, alert: Alert) -> bool:
    signature = signatures(case.settings).get(alert.faults[0].name) if alert.faults else None
    return alert.severity == "critical" or bool(signature and signature.urgent)


def text_of(alert: Alert) -> str:
    """The alert's summary, unless that states a duration, which would soon be out of date."""
    rule = alert.finding.rule if alert.finding else None
    if alert.kind == "silent":
        return f"No readings of {alert.channel}" if alert.channel else "Nothing received"
    if alert.kind == "stuck" and alert.causes:
        channel, value, _, _, unit = alert.causes[0]
        return f"{channel} stands still at {quantity(value, unit)}"
    if rule in ("not_running", "left_running"):
        return f"{'Running' if rule == 'left_running' else 'Off'} far longer than it is in health"
    text = alert.summary.removeprefix(f"{alert.station}: ")
    starts_with_name = any(text.startswith(cause.channel) for cause in alert.causes)
    return text if starts_with_name else text[:1].upper() + text[1:]


def headline(alert: Alert) -> str:
    """A line for an alert: its likely fault if the model raised it, else its own text."""
    by_model = alert.finding and alert.finding.rule in MODEL_RULES
    return alert.faults[0].text if by_model and alert.faults else text_of(alert)
