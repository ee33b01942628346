"""Decides whether a station needs a visit, and writes its entry.

Three things put a station on the list: an open alert, alerts that keep coming back, and a
cooling that is poor beside its peers'. `job.py` then applies the operators' actions.
"""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, tzinfo
from math import isfinite, nan

from monitor.config.worklist import MODEL_RULES
from monitor.diagnosis.faults import likely_faults
from monitor.records import Action, Alert, Cause, Fault, Finding, format_duration
from monitor.rules.wording import quantity
from monitor.worklist.alerts import (
    came_after,
    headline,
    is_urgent,
    likeness,
    reading_time,
    real_alerts,
    text_of,
)
from monitor.worklist.case import LOOK_BACK, Case
from monitor.worklist.entry import Entry, Reason, Trend
from monitor.worklist.job import RECENT, last_close, with_handling
from monitor.worklist.trend import trend_of
from monitor.worklist.usage import DAY

_RECURRING = ((3, RECENT), (5, LOOK_BACK))  # so many alike alerts within so long
_TREND_SPAN = 28 * DAY


def survey(case: Case, now: float, zone: tzinfo) -> Entry | None:
    """The station's entry, or None if it has nothing to do and no recent repair."""
    alerts, close = real_alerts(case), last_close(case)
    firing = [alert for alert in alerts if alert.status == "firing"]
    recurring = _recurring(alerts, case.newest, close)
    poor_since = case.poor_since(reading_time(close) if close else None)
    return with_handling(case, _entry(case, firing, recurring, poor_since, zone), alerts, now)


def _recurring(alerts: Sequence[Alert], newest: float, close: Action | None) -> list[Alert]:
    """The largest set of alike alerts that keeps coming back, and has since the last repair."""
    alike: dict[object, list[Alert]] = defaultdict(list)
    for alert in alerts:
        if alert.resolution != "superseded":  # by an alert on the same trouble, grown worse
            alike[likeness(alert)].append(alert)
    sets = [
        same
        for same in alike.values()
        if any(sum(a.started > newest - span for a in same) >= least for least, span in _RECURRING)
        and same[0].time > newest - RECENT
        and (close is None or came_after(same[0], close))
    ]
    return max(sets, key=len, default=[])


def _entry(
    case: Case, firing: list[Alert], recurring: list[Alert], poor_since: float | None, zone: tzinfo
) -> Entry | None:
    found: dict[Reason, object] = {"alert": firing, "recurring": recurring, "peers": poor_since}
    if not (reasons := tuple(reason for reason, there in found.items() if there)):
        return None
    firing = sorted(firing, key=lambda alert: _weight(case, alert), reverse=True)
    alerts = list({alert.id: alert for alert in firing + recurring}.values())
    first = max(case.end - DAY, min((a.onset for a in firing if a.onset < case.newest), default=0))
    shortfall = case.shortfall(first, case.end)
    impact = case.impact(first, case.end)
    trends = (_trend(case, alert) for alert in firing)
    trend = next(filter(None, trends), None)

    faults = [fault for alert in firing for fault in alert.faults] or _commonest(recurring)
    evidence = [_with_present_value(case, alert) for alert in firing[:1]]
    for alert in firing[1:]:
        evidence.append(
            f"Also, since {_date(alert.onset, zone)}: {_with_present_value(case, alert)}"
        )
    if recurring:
        span = format_duration(recurring[0].started - recurring[-1].started)
        evidence.append(
            f"{len(recurring)} alike alerts in {span}; the last: {text_of(recurring[0])}"
        )
    if shortfall and (poor_since or shortfall.sound - shortfall.cooling >= 1):
        cools = f"Cools its water by {shortfall.cooling:.0f} K"
        evidence.append(f"{cools}, where a sound station manages {shortfall.sound:.0f} K")
    if poor_since:
        faults += _poor_cooling(case, poor_since)
        days = max(round((case.newest - poor_since) / DAY), 1)
        evidence.append(f"Has cooled poorly for at least {days} day{'s' * (days > 1)}")
    if trend:
        evidence.append(_trend_text(case, trend, zone))

    # The summary, the onset and the advice are all of one trouble.
    likeliest: Sequence[Fault] = faults
    if firing:
        summary, likeliest = headline(firing[0]), firing[0].faults
        since = min(alert.onset for alert in alerts if likeness(alert) == likeness(firing[0]))
    elif recurring:
        typical = next(
            (a for a in recurring if a.faults and a.faults[0] == faults[0]), recurring[0]
        )
        summary = f"Keeps coming back, {len(recurring)} times. {headline(typical)}"
        since, likeliest = recurring[-1].onset, typical.faults
    else:
        summary, since = evidence[0], poor_since or case.newest
    return Entry(
        station=case.station,
        summary=summary,
        since=since,
        check=likeliest[0].check if likeliest else None,
        reasons=reasons,
        faults=_distinct(faults)[:3],
        evidence=tuple(evidence),
        alerts=tuple(alert.id for alert in sorted(alerts, key=lambda alert: -alert.started)),
        urgent=any(is_urgent(case, alert) for alert in firing),
        critical=any(alert.severity == "critical" for alert in firing),
        impact=impact if impact and impact.value else None,
        size=max((alert.finding.size for alert in alerts if alert.finding), default=0.0),
        trend=trend,
    )


def _weight(case: Case, alert: Alert) -> tuple[bool, bool, bool, float]:
    size = alert.finding.size if alert.finding else 0.0
    return alert.severity == "critical", is_urgent(case, alert), bool(alert.faults), size


def _commonest(alerts: Sequence[Alert]) -> list[Fault]:
    """The alerts' faults, ordered by how often each was named as the likeliest."""
    firsts = [alert.faults[0].name for alert in alerts if alert.faults]
    faults = [fault for alert in alerts for fault in alert.faults]
    return sorted(faults, key=lambda fault: -firsts.count(fault.name))


def _distinct(faults: Sequence[Fault]) -> tuple[Fault, ...]:
    named: dict[str, Fault] = {}
    for fault in faults:
        named.setdefault(fault.name, fault)
    return tuple(named.values())


def _poor_cooling(case: Case, since: float) -> tuple[Fault, ...]:
    if not (week := case.shortfall(case.newest - 7 * DAY, case.end)):
        return ()
    cause = Cause("cooling", week.cooling, week.sound, unit="K")
    if channel := case.week.channels.get("primary_return_temp"):
        cause = Cause(channel, week.sound - week.cooling, 0.0, unit="K")
    return likely_faults(Finding("peers", since, (cause,)), case.settings)


def _with_present_value(case: Case, alert: Alert) -> str:
    if not alert.causes or alert.kind not in ("anomaly", "limit"):
        return text_of(alert)
    channel, when = alert.causes[0].channel, "Now"
    value = case.present.get(channel, nan)
    if alert.finding and alert.finding.running and alert.finding.rule in MODEL_RULES:
        day = case.between(case.end - DAY, case.end)
        if day.running.any() and not day.running[-1]:
            value, when = day.values(channel)[day.running][-1], "When it last ran,"
    if not isfinite(value):
        return text_of(alert)
    reading = quantity(float(f"{value:.4g}"), case.unit(channel))
    return f"{text_of(alert)}. {when} {channel} read{'s' * (when == 'Now')} {reading}"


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
    return (
        f"{text}, and would meet its limit of {trend.limit:g} on {_date(trend.meets_limit, zone)}"
    )


def _date(time: float, zone: tzinfo) -> str:
    date = datetime.fromtimestamp(time, zone)
    return f"{date.day} {date:%b %Y}"
