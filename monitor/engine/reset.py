"""Drops what a station has learnt or found, at a reset or under new settings."""

from collections.abc import Mapping

from monitor.alerts.episodes import Episode
from monitor.alerts.flapping import LINGERING
from monitor.alerts.owner import Alerts
from monitor.alerts.state import Case, rule_and_key
from monitor.engine.schedule import Schedule
from monitor.engine.station import Group, Station
from monitor.rules.rule import GroupRule, Rule


def reset(
    schedule: Schedule, station: Station, channel: str | None, until: float, time: float, why: str
) -> None:
    """Keeps the history before `until` out of training, and closes the alerts that rest on it."""
    alerts, settings = station.alerts, station.settings
    signals = [name for name in station.stream.channels if settings.role_of(name) == "signal"]
    if signals == [channel]:
        channel = None  # there is no other to keep scoring
    alerts.state.episodes.add(Episode("reset", 0.0, until, (channel,) if channel else ()))
    if channel is None:
        station.stand_down(time, why)
        schedule.forget(station)
        station.last_score = None
        return
    for rule, key, case in alerts.state.each_case():
        blamed = any(cause.channel == channel for cause in case.finding.causes)
        if blamed and case.kind in ("anomaly", "stuck"):
            alerts.close(rule, key, time, why)
    schedule.refit_soon(station)


def follow_meanings(schedule: Schedule, station: Station, now: float) -> None:
    """Resets the channels whose values mean something else under new settings."""
    for channel in station.stream.take_changed_meanings():
        station.alerts.close_all(now, "reconfigured", lambda _, c: c.channel == channel)  # noqa: B023
        if station.settings.role_of(channel) != "ignore":
            reset(schedule, station, channel, station.newest + 1e-3, now, "reconfigured")
            owners: list[Station | Group] = [station, station.pool] if station.pool else [station]
            for owner in owners:
                # No step may be scored by what was learnt from the old values.
                schedule.cancel(owner)
                if owner.training.model:
                    schedule.drop(owner.training.model)


def follow_step(schedule: Schedule, station: Station, start: float) -> None:
    """Starts the warm-up again at the first of a station's shorter steps."""
    reset(schedule, station, None, start - 1e-3, start, "reconfigured")
    interval = station.stream.arrivals.interval  # or it would wait six of the old gaps
    interval.longest = min(interval.longest, max(interval.usual, station.step))


def end_unjudged(alerts: Alerts, rules: Mapping[str, Rule | GroupRule]) -> None:
    """Closes the findings that no rule would ever end under the present settings."""

    def is_unjudged(rule: str, case: Case) -> bool:
        if rule == LINGERING and case.alert:
            rule, _ = rule_and_key(case.alert.slot)
        return rule not in rules or not rules[rule].applies(case.finding, alerts.settings)

    alerts.close_all(alerts.log.now, "reconfigured", is_unjudged)
