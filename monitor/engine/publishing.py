"""Takes the snapshots of `view.py`, on the engine's thread."""

from itertools import islice
from math import inf

from monitor.alerts.owner import Alerts
from monitor.alerts.state import STANDING
from monitor.engine.engine import Engine
from monitor.engine.station import Station
from monitor.engine.view import EngineView, StationView, Trouble, finite
from monitor.rules.table import with_hook

_NO_TROUBLE = Trouble()
_NO_CHANNELS: dict[str, str] = {}
_MAY_BE_PENDING = with_hook("pending_since")


def publish(engine: Engine, view: EngineView, most: int | None = None) -> EngineView:
    """Brings the engine's one view up to date.

    Of the stations that have changed, it takes the `most` that have waited longest, and any whose
    alerts have changed. The others stay for the next call.
    """
    fleet, log = engine.fleet, engine.log
    for name in dict.fromkeys([*islice(fleet.unpublished, most), *log.changed_stations()]):
        fleet.unpublished.pop(name, None)
        if station := fleet.stations.get(name):
            view.by_name[name] = _snapshot(engine, station)
        else:
            view.by_name.pop(name, None)
    view.config, view.reloading, view.now = engine.config, bool(fleet.outdated), engine.state.now
    view.counts, view.rejections = fleet.counts.copy(), fleet.rejections.copy()
    view.waiting_steps, view.waiting_fits = engine.queues.waiting, len(engine.schedule.requests)
    view.overloaded = engine.queues.waiting >= engine.judging.most_waiting
    view.pauses = {name: group.pauses for name, group in fleet.groups.items() if group.pauses}
    view.alerts, view.stations_of_alerts = log.firing.copy(), log.stations.copy()
    return view


def _snapshot(engine: Engine, station: Station) -> StationView:
    stream, alerts, last = station.stream, station.alerts, station.last_score
    interval, schedule = stream.arrivals.interval, engine.schedule
    training, is_pending = schedule.training_of(station), False
    for name in _MAY_BE_PENDING:
        is_pending = is_pending or bool(station.rules[name].pending_since)
    return StationView(
        name=station.name,
        group=alerts.group,
        info=stream.info,
        settings=station.settings,
        step=stream.step,
        newest=finite(stream.newest),
        seen=stream.arrivals.seen or None,
        pace=interval.usual if interval.steady and not stream.channels.on_change else None,
        clock_error=stream.clock.error,
        clock_frozen=stream.clock.frozen is not None,
        latest=stream.channels.newest(),
        unwatched=stream.unwatched() or _NO_CHANNELS,
        model=schedule.model_of(station),
        model_since=training.since,
        fit_failure=training.failure,
        warmup=1.0 if training.model else schedule.warmup_of(station),
        last_score=last,
        scored_until=stream.next_close_by(last.closed) if last else -inf,
        is_overdue=stream.is_overdue(engine.state.listened),
        is_pending=is_pending,
        trouble=_trouble(alerts) if alerts.state.cases or alerts.state.actions else _NO_TROUBLE,
        pauses=station.group.pauses if station.group else None,
    )


def _trouble(alerts: Alerts) -> Trouble:
    cases = [case for _, _, case in alerts.state.each_case()]
    return Trouble(
        firing=tuple(alerts.all_firing()),
        standing=tuple(case.alert for case in cases if case.alert and case.held == STANDING),
        findings={case.alert.id: case.finding for case in cases if case.alert},
        silences=tuple(action for action in alerts.state.actions if action.type == "silence"),
        is_silent=alerts.firing("silent") is not None,
        is_held_back=any(
            case.alert is None or (case.held == STANDING and "false_alarm" not in case.verdicts)
            for case in cases
        ),
    )
