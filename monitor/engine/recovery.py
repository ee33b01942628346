"""Brings a restored engine's alerts in line with the record of what people were told."""

from collections.abc import Callable, Sequence

from monitor.alerts import merging
from monitor.alerts.owner import TROUBLE, Alerts
from monitor.alerts.state import rule_and_key
from monitor.engine.engine import Engine
from monitor.engine.reset import end_unjudged
from monitor.records import Alert


def adopt(
    engine: Engine, told: Sequence[tuple[str | None, Alert]], on_record: Callable[[str], bool]
) -> None:
    """Makes the alerts that fire on record the engine's own, so none pages twice or never ends.

    `told` pairs each with its station's present name. Record and engine differ only where a journal
    was gone through under other settings, or without a model.
    """
    log, fleet, ids = engine.log, engine.fleet, {alert.id for _, alert in told}
    # What the journal raised again was either told at the time, or never happened.
    ended = {alert.id for alert in log.take() if alert.resolution == "reconfigured"}
    for station, alert in told:
        if alert.id not in log.firing:
            owner = _owner(engine, station, alert)
            rival = owner.firing(*rule_and_key(alert.slot)) if owner else None
            if owner is None or alert.id in ended or (rival and rival.id in ids):
                log.resolved(alert, log.now, "reconfigured")
            else:
                owner.adopt(alert)
    for group in fleet.groups.values():
        _settle(group.alerts, ids, on_record, log.now)
        end_unjudged(group.alerts, group.rules)
    _settle(engine.monitor, ids, on_record, log.now)
    _drop_repeats(fleet.merging.alerts, ids)
    _settle(fleet.merging.alerts, ids, on_record, log.now)
    fleet.merging.take_over()
    for member in fleet.stations.values():
        state = member.alerts.state
        if state.cases or state.episodes.ongoing:
            _settle(member.alerts, ids, on_record, member.newest)
            end_unjudged(member.alerts, member.rules)


def _settle(alerts: Alerts, told: set[str], on_record: Callable[[str], bool], time: float) -> None:
    """Deals with what the engine has open and the record does not."""
    state = alerts.state
    for rule, key, case in state.each_case():
        if (alert := case.firing) is None or alert.id in told:
            continue
        if on_record(alert.id):  # people have heard of its end
            alerts.discard(rule, key, time)
        else:
            alerts.log.fired(alert, alerts.station)
    for slot, episode in list(state.episodes.ongoing.items()):
        rule, key = rule_and_key(slot)
        if episode.cause in TROUBLE and key not in alerts.open(rule):
            state.episodes.end(slot, time)


def _drop_repeats(merged: Alerts, told: set[str]) -> None:
    """Drops the untold `fleet` alerts about stations that a told one lists under another key."""
    listed = {name for alert in merged.all_firing() if alert.id in told for name in alert.members}
    for rule, key, case in merged.state.each_case():
        if (alert := case.firing) and alert.id not in told and listed.issuperset(alert.members):
            merged.discard(rule, key, merged.log.now)


def _owner(engine: Engine, station: str | None, alert: Alert) -> Alerts | None:
    fleet, group = engine.fleet, alert.group
    if rule_and_key(alert.slot)[0] == merging.RULE:
        return fleet.merging.alerts
    if station is None and group is None:
        return engine.monitor
    owner = fleet.groups.get(group or "") if station is None else fleet.stations.get(station)
    return owner.alerts if owner else None
