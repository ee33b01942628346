"""Decides whether a station needs a visit, and writes its entry.

Three things put a station on the list: an open alert, alerts that keep coming back, and a
cooling that is poor beside its peers'. An entry's status follows from the operators' actions.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, tzinfo
from math import isfinite, nan

from monitor.alerts.wording import quantity
from monitor.config.worklist import MODEL_RULES
from monitor.diagnosis.faults import is_harmless, likely_faults, signatures
from monitor.records import Action, Alert, Cause, Fault, Finding, format_duration
from monitor.worklist.case import LOOK_BACK, Case, rounded
from monitor.worklist.entry import Entry, Handling, Impact, Reason, Repair, Trend
from monitor.worklist.readings import DAY
from monitor.worklist.trend import trend_of

RECENT = 30 * DAY  # for which a repair is shown, and a recurring alert is still a job
_RECURRING = ((3, RECENT), (5, LOOK_BACK))  # so many alike alerts within so long
_TREND_SPAN = 28 * DAY


def survey(case: Case, now: float, zone: tzinfo) -> Entry | None:
    """None for a station with nothing to do and no recent repair."""
    alerts = _real(case)
    close = next((action for action in case.actions if action.type == "close"), None)
    firing = [alert for alert in alerts if alert.status == "firing"]
    recurring = _recurring(alerts, case.newest, close)
    poor_since = case.poor_since(_start(close) if close else None)
    entry = _entry(case, firing, recurring, poor_since, zone)
    if close and now - close.time < RECENT:
        entry = _after_repair(case, entry, alerts, close, now)
    return entry and _handled(case, entry, alerts, now)


def _real(case: Case) -> list[Alert]:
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


def _likeness(alert: Alert) -> tuple[object, ...]:
    """Alerts are alike if they blame the same channel in the same direction."""
    if not alert.causes:
        return alert.kind, alert.channel
    channel, observed, expected, *_ = alert.causes[0]
    return alert.kind, channel, None if None in (observed, expected) else _is_up(alert.causes[0])


def _is_up(cause: Cause) -> bool:
    return (cause.observed or 0) > (cause.expected or 0)


def _recurring(alerts: Sequence[Alert], newest: float, close: Action | None) -> list[Alert]:
    """The largest set of alike alerts that keeps coming back, and has since the last repair."""
    alike: dict[object, list[Alert]] = defaultdict(list)
    for alert in alerts:
        if alert.resolution != "superseded":  # by an alert on the same trouble, grown worse
            alike[_likeness(alert)].append(alert)
    sets = [
        same
        for same in alike.values()
        if any(sum(a.started > newest - span for a in same) >= least for least, span in _RECURRING)
        and same[0].time > newest - RECENT
        and (close is None or _came_after(same[0], close))
    ]
    return max(sets, key=len, default=[])


def _start(action: Action) -> float:
    """When it was done, on the clock of the station's readings."""
    return action.start or action.time


def _came_after(alert: Alert, action: Action) -> bool:
    return alert.started > (action.time if alert.kind == "silent" else _start(action))


def _entry(
    case: Case, firing: list[Alert], recurring: list[Alert], poor_since: float | None, zone: tzinfo
) -> Entry | None:
    found: dict[Reason, object] = {"alert": firing, "recurring": recurring, "peers": poor_since}
    if not (reasons := tuple(reason for reason, there in found.items() if there)):
        return None
    firing = sorted(firing, key=lambda alert: _weight(case, alert), reverse=True)
    alerts = list({alert.id: alert for alert in firing + recurring}.values())
    lead = alerts[0] if alerts else None
    first = max(case.end - DAY, min((a.onset for a in firing if a.onset < case.newest), default=0))
    shortfall = case.shortfall(first, case.end)
    impact = case.impact(first, case.end)
    trends = (_trend(case, alert) for alert in firing)
    trend = next(filter(None, trends), None)

    faults = [fault for alert in firing for fault in alert.faults] or _commonest(recurring)
    evidence = [_with_present_value(case, alert) for alert in firing]
    if recurring:
        span = format_duration(recurring[0].started - recurring[-1].started)
        evidence.append(f"{len(recurring)} alike alerts in {span}; the last: {_text(recurring[0])}")
    if shortfall and (poor_since or shortfall.sound - shortfall.cooling >= 1):
        cools = f"Cools its water by {shortfall.cooling:.0f} K"
        evidence.append(f"{cools}, where a sound station manages {shortfall.sound:.0f} K")
    if poor_since:
        faults += _poor_cooling(case, poor_since)
        days = max(round((case.newest - poor_since) / DAY), 1)
        evidence.append(f"Has cooled poorly for at least {days} day{'s' * (days > 1)}")
    if trend:
        evidence.append(_trend_text(case, trend, zone))

    if lead is None:
        summary = evidence[0]
    else:
        summary = _headline(lead)
        summary = summary if firing else f"Keeps coming back, {len(recurring)} times. {summary}"
    return Entry(
        station=case.station,
        summary=summary,
        since=min([alert.onset for alert in alerts] + ([poor_since] if poor_since else [])),
        reasons=reasons,
        faults=_distinct(faults)[:3],
        evidence=tuple(evidence),
        alerts=tuple(alert.id for alert in sorted(alerts, key=lambda alert: -alert.started)),
        urgent=any(_is_urgent(case, alert) for alert in firing),
        impact=impact if impact and impact.value else None,
        size=max((alert.finding.size for alert in alerts if alert.finding), default=0.0),
        trend=trend,
    )


def _is_urgent(case: Case, alert: Alert) -> bool:
    signature = signatures(case.settings).get(alert.faults[0].name) if alert.faults else None
    return bool(signature and signature.urgent)


def _weight(case: Case, alert: Alert) -> tuple[bool, bool, bool, float]:
    size = alert.finding.size if alert.finding else 0.0
    return _is_urgent(case, alert), alert.severity == "critical", bool(alert.faults), size


def _commonest(alerts: Sequence[Alert]) -> list[Fault]:
    """Their faults, with those that were most often named first in front."""
    firsts = [alert.faults[0].name for alert in alerts if alert.faults]
    faults = [fault for alert in alerts for fault in alert.faults]
    return sorted(faults, key=lambda fault: -firsts.count(fault.name))


def _distinct(faults: Sequence[Fault]) -> tuple[Fault, ...]:
    named: dict[str, Fault] = {}
    for fault in faults:
        named.setdefault(fault.name, fault)
    return tuple(named.values())


def _poor_cooling(case: Case, since: float) -> tuple[Fault, ...]:
    channel = case.week.channels["primary_return_temp"]
    if not (week := case.shortfall(case.newest - 7 * DAY, case.end)):
        return ()
    cause = Cause(channel, week.sound - week.cooling, 0.0, unit="K")
    return likely_faults(Finding("peers", since, (cause,)), case.settings)


def _text(alert: Alert) -> str:
    """Its summary, unless that says for how long it had lasted, which is soon untrue."""
    rule = alert.finding.rule if alert.finding else None
    if alert.kind == "silent":
        return f"No readings of {alert.channel}" if alert.channel else "Nothing received"
    if alert.kind == "stuck" and alert.causes:
        channel, value, _, _, unit = alert.causes[0]
        return f"{channel} stands still at {quantity(value, unit)}"
    if rule in ("not_running", "left_running"):
        return f"{'Running' if rule == 'left_running' else 'Off'} far longer than it is in health"
    return alert.summary.removeprefix(f"{alert.station}: ")


def _headline(alert: Alert) -> str:
    """A model's alert is best told by its likely fault; any other rule's speaks for itself."""
    by_model = alert.finding and alert.finding.rule in MODEL_RULES
    return alert.faults[0].text if by_model and alert.faults else _text(alert)


def _with_present_value(case: Case, alert: Alert) -> str:
    if not alert.causes or alert.kind not in ("anomaly", "limit"):
        return _text(alert)
    channel, when = alert.causes[0].channel, "Now"
    value = case.present.get(channel, nan)
    if alert.finding and alert.finding.running and alert.finding.rule in MODEL_RULES:
        day = case.between(case.end - DAY, case.end)
        if day.running.any() and not day.running[-1]:
            value, when = day.values(channel)[day.running][-1], "When it last ran,"
    if not isfinite(value):
        return _text(alert)
    reading = quantity(float(f"{value:.4g}"), case.unit(channel))
    return f"{_text(alert)}. {when} {channel} read{'s' * (when == 'Now')} {reading}"


def _trend(case: Case, alert: Alert) -> Trend | None:
    wears = any(fault.name == "wear" for fault in alert.faults)
    if not (alert.causes and alert.finding and (wears or alert.finding.rule == "drift")):
        return None
    readings = case.between(max(alert.onset, case.newest - _TREND_SPAN), case.end)
    return trend_of(readings, alert.causes[0].channel)


def _trend_text(case: Case, trend: Trend, zone: tzinfo) -> str:
    unit = case.unit(trend.channel)
    pace = " ".join(filter(None, (f"{abs(trend.per_day):g}", "K" if unit == "°C" else unit)))
    text = f"{trend.channel} {'rises' if trend.per_day > 0 else 'falls'} by {pace} a day"
    if trend.meets_limit is None:
        return text
    date = datetime.fromtimestamp(trend.meets_limit, zone)
    return f"{text}, and would meet its limit of {trend.limit:g} on {date.day} {date:%b %Y}"


def _after_repair(
    case: Case, entry: Entry | None, alerts: Sequence[Alert], close: Action, now: float
) -> Entry:
    """A closed entry stays closed while its result is awaited, unless a new alert fires."""
    done, wait = _start(close), case.settings.worklist.check_after
    earlier = [a for a in alerts if not _came_after(a, close) and a.started > done - LOOK_BACK]
    earlier = [a for a in earlier if a.status == "firing" or a.time > done - RECENT]
    lead = earlier[0] if earlier else None
    first = max(done - DAY, lead.onset if lead and lead.onset < done else 0)
    before = case.impact(first, done)
    after = case.impact(max(done, case.end - DAY), case.end)
    saved = None
    if before and after and before.unit == after.unit:
        saved = Impact(rounded(before.value - after.value), before.unit)

    listed = [alert for alert in alerts if entry and alert.id in entry.alerts]
    new = [alert for alert in listed if _came_after(alert, close)]
    again = {_likeness(alert) for alert in listed} & {_likeness(alert) for alert in earlier}
    waited = max(case.newest - done, now - close.time) >= wait
    if not waited and not again & {_likeness(alert) for alert in new}:
        repair = Repair(close.time, "checking", None, "It is too early to say if the repair worked")
    elif entry and (again or "peers" in entry.reasons):
        repair = Repair(close.time, "failed", saved, "The repair did not work")
    elif case.newest <= done or (before and before.value > 0 and not after):
        repair = Repair(close.time, "checking", None, "It has not run since the repair")
    else:
        repair = Repair(close.time, "worked", saved, "The repair worked")
    if repair.saved and repair.saved.value > 0:
        joint = "and" if repair.result == "worked" else "though it"
        saving = f"{repair.saved.value:g} {repair.saved.unit}".rstrip()
        repair = repair._replace(text=f"{repair.text}, {joint} saves {saving}")

    if entry and (waited or new):
        return replace(entry, repair=repair)
    return Entry(
        station=case.station,
        summary=_headline(lead) if lead else "Closed with no alert",
        since=lead.onset if lead else done,
        faults=lead.faults if lead else (),
        alerts=tuple(alert.id for alert in earlier),
        impact=before,
        status="closed",
        handling=_handling(close),
        repair=repair,
    )


def _handled(case: Case, entry: Entry, alerts: Sequence[Alert], now: float) -> Entry:
    """Taken or put off, by the newest such action, unless that was about an earlier trouble."""
    action = next((a for a in case.actions if a.type in ("take", "put_off", "close")), None)
    if action is None or action.type == "close" or entry.status == "closed":
        return entry
    if action.type == "take":
        taken = _start(action) >= min(entry.since, case.newest)
        return replace(entry, status="taken", handling=_handling(action)) if taken else entry
    known = {_likeness(alert) for alert in alerts if not _came_after(alert, action)}
    new = (alert for alert in alerts if alert.status == "firing" and _came_after(alert, action))
    news = any(_likeness(alert) not in known or _is_urgent(case, alert) for alert in new)
    if news or now >= (action.end or now):
        return entry
    return replace(entry, status="put_off", handling=_handling(action))


def _handling(action: Action) -> Handling:
    return Handling(action.id, action.by, action.time, action.note, action.end)
