"""The running daemon, as the web layer sees it.

Only history and actions wait for the engine's thread. Tickets are read through a connection of
their own, so an alert can be read while the engine is busy.
"""

import sqlite3
import time
from dataclasses import replace

from monitor.config.root import Config
from monitor.daemon import views
from monitor.daemon.metrics import Metrics
from monitor.daemon.service import Daemon
from monitor.engine import view as engine
from monitor.records import Action, Alert
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from monitor.store.database import open_for_reading
from monitor.web import figures
from monitor.web.models import (
    ActionView,
    AlertView,
    Command,
    Fleet,
    History,
    NotFound,
    Overview,
    Rejection,
    State,
    StationView,
    Status,
)

_USUAL_STEPS = 300  # in a history whose span is not given
_ACTIONS_PER_ALERT = 50


class Backend:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._metrics = daemon, Metrics(daemon)

    @property
    def config(self) -> Config:
        return self._daemon.config

    def metrics(self) -> bytes:
        return self._metrics.text()

    def health(self) -> tuple[bool, str]:
        daemon = self._daemon
        problem = daemon.health.problem()
        lines = [problem or "ok"]
        if daemon.health.backpressure:
            lines.append("too many steps wait for models, so messages wait at the broker")
        if daemon.workers.restarts:
            lines.append(f"refit workers were restarted {daemon.workers.restarts} times")
        return problem is None, "\n".join(lines)

    def readiness(self) -> tuple[bool, str]:
        broker = self._daemon.subscriber.status()
        return broker.subscribed, broker.problem or ("ok" if broker.subscribed else "connecting")

    def overview(self) -> Overview:
        daemon, view = self._daemon, self._daemon.recorder.view
        ready, why = self.readiness()
        problems = [
            daemon.health.problem(),
            None
            if ready
            else f"no readings can arrive, as there is no subscription at the broker: {why}",
            "scoring waits for models to be fitted" if daemon.health.backpressure else None,
            None if daemon.reloaded else "the config was not reloaded; the log says why",
        ]
        problems += [
            f"the receiver {row.name} is failing, with {row.waiting} waiting: {row.last_error}"
            for row in daemon.dispatcher.status()
            if row.last_error
        ]
        recent = daemon.decoder.recent_rejections
        counts = daemon.decoder.rejections.copy() + view.rejections
        return Overview(
            problems=[problem for problem in problems if problem],
            topics=[source.topic for source in self.config.inputs],
            messages=daemon.counts["messages"],
            firing=len(view.firing()),
            rejections=[
                Rejection(
                    reason=reason,
                    count=count,
                    examples=[": ".join(example) for example in list(recent.get(reason, ()))],
                )
                for reason, count in counts.most_common()
            ],
            paused_groups=[*view.paused_groups(time.time())],
        )

    def fleet(self, search: str, state: State | None, offset: int, limit: int) -> Fleet:
        return views.fleet(self._daemon.recorder.view, search, state, offset, limit)

    def station(self, name: str) -> StationView:
        return views.station_view(self._station(name))

    def history(self, name: str, end: float | None, span: float | None) -> History:
        station = self._station(name)
        step, newest = station.step or 1, station.newest or time.time()
        end = newest if end is None else min(end, newest)
        longest = figures.longest_span(step, len(station.channels()))
        start = end - min(span or _USUAL_STEPS * step, longest)
        series = self._daemon.call(
            lambda recorder: recorder.archive.between(name, start, end + 1e-3)
        )
        return figures.history_of(station.settings, series, start, end)

    def alerts(self, station: str | None, status: Status | None, limit: int) -> list[AlertView]:
        firing = None if status is None else status == "firing"
        with open_for_reading(self.config.state_dir) as db:
            found = find_alerts(db, station=station, firing=firing, limit=limit)
            return [self._ticket(db, alert) for alert in found]

    def alert(self, id: str) -> AlertView:
        with open_for_reading(self.config.state_dir) as db:
            for alert in find_alerts(db, id=id):
                return self._ticket(db, alert)
        raise NotFound(f"there is no alert {id}; it may be older than `retention`")

    def actions(self, station: str | None, limit: int) -> list[ActionView]:
        with open_for_reading(self.config.state_dir) as db:
            return [*map(views.action_view, find_actions(db, station=station, limit=limit))]

    def act(self, command: Command) -> ActionView:
        now, start = time.time(), None
        if moment := command.start:
            start = moment.replace(tzinfo=moment.tzinfo or self.config.timezone).timestamp()
        end = (start or now) + command.duration if command.duration else None
        given = command.model_dump(exclude={"start", "duration"})
        action = Action(**given, time=now, start=start, end=end)
        return self._action(self._daemon.call(lambda recorder: recorder.act(action)).id)

    def undo(self, id: int, by: str) -> ActionView:
        self._daemon.call(lambda recorder: recorder.undo(id, by, time.time()))
        return self._action(id)

    def _action(self, id: int) -> ActionView:
        with open_for_reading(self.config.state_dir) as db:
            return views.action_view(find_actions(db, id=id)[0])

    def _station(self, name: str) -> engine.StationView:
        if station := self._daemon.recorder.view.station(name):
            return station
        raise NotFound(f"there is no station {name}")

    def _ticket(self, db: sqlite3.Connection, alert: Alert) -> AlertView:
        alert = replace(alert, info=self.config.info_for(alert.station or "") or alert.info)
        entries = find_actions(db, alert=alert.id, limit=_ACTIONS_PER_ALERT)
        actions = [*map(views.action_view, entries)]
        return AlertView.model_validate(alert.to_json() | {"actions": actions})
