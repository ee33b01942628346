"""The running daemon, as the web layer sees it.

Only actions, and the newest steps of a history, wait for the engine's thread. The rest is read from
the engine's view or through a connection of its own, so it answers while the engine is busy.
"""

import heapq
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, get_args

import numpy as np

from monitor.backend import posted, weekly
from monitor.backend.ranking import Rankings
from monitor.backend.topics import TopicWatch
from monitor.config.folder import Folder, TableSettings
from monitor.config.root import Config
from monitor.config.values import normal_name
from monitor.daemon.metrics import Metrics
from monitor.daemon.service import Daemon
from monitor.engine import view as engine
from monitor.engine.actions import WORK
from monitor.records import Action, Alert
from monitor.series import Series, merge
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from monitor.store.database import open_for_reading
from monitor.store.history import read_between
from monitor.web import views
from monitor.web.backend import NotFound
from monitor.web.fleet import fleet
from monitor.web.history import around, history_of, longest_span
from monitor.web.models import (
    ActionView,
    AlertView,
    Fleet,
    History,
    Job,
    Overview,
    Rejection,
    Shift,
    StationView,
    Stored,
    Topics,
    WorkList,
)
from monitor.web.requests import ActionQuery, AlertQuery, Command, FleetQuery, Paged, epoch_of
from monitor.worklist.entry import Entry, Status
from monitor.worklist.ranking import Ranking, Request

_USUAL_STEPS = 300  # in a history whose span is not given
_ACTIONS_PER_ALERT = 50
_WARNINGS_SHARE = 0.005  # of a core; a large fleet's warnings are kept for as long as that takes


class Backend:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._metrics = daemon, Metrics(daemon)
        self._rankings = Rankings(daemon)
        self.topic_watch = TopicWatch(daemon)
        self._warnings: tuple[float, Config | None, list[str]] = 0.0, None, []

    @property
    def config(self) -> Config:
        return self._daemon.config

    @property
    def _view(self) -> engine.EngineView:
        return self._daemon.recorder.view

    def metrics(self, with_table: bool) -> Iterator[bytes]:
        return self._metrics.parts(with_table)

    def health(self, with_storage: bool) -> tuple[bool, str]:
        daemon = self._daemon
        problem = daemon.health.problem()
        lines = [problem or "ok"]
        if daemon.health.backpressure:
            lines.append("too many steps wait for models, so messages wait at the broker")
        if daemon.workers.restarts:
            lines.append(f"refit workers were restarted {daemon.workers.restarts} times")
        excused = not with_storage and daemon.health.storage_problem is not None
        return problem is None or excused, "\n".join(lines)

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
        problems += [row.problem for row in daemon.dispatcher.status()]
        recent = daemon.decoder.recent_rejections
        counts = daemon.decoder.rejections.copy() + view.rejections
        return Overview(
            problems=[problem for problem in problems if problem],
            topics=[
                f"{s.folder}/" if isinstance(s, Folder) else s.topic for s in self.config.sources
            ],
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

    def config_warnings(self) -> list[str]:
        until, config, warnings = self._warnings
        if time.monotonic() > until or config is not self.config:
            began, warnings = time.thread_time(), views.config_warnings(self._view)
            until = time.monotonic() + (time.thread_time() - began) / _WARNINGS_SHARE
            self._warnings = until, self.config, warnings
        return warnings

    def topics(self) -> Topics | None:
        return self.topic_watch.found()

    def look_at_topics(self) -> None:
        self.topic_watch.look()

    def take_table(self, path: Path, settings: TableSettings, named: bool) -> Stored:
        return posted.take_table(self._daemon, path, settings, named)

    def take_payload(self, topic: str, payload: bytes) -> Stored:
        return posted.take_payload(self._daemon, topic, payload)

    def fleet(self, query: FleetQuery) -> Fleet:
        return fleet(self._view, query)

    def station(self, name: str) -> StationView:
        return views.station_view(self._view, self._station(name))

    def history(self, name: str, end: float | None, span: float | None) -> History:
        station = self._station(name)
        step = station.step or 1
        span = min(span or _USUAL_STEPS * step, longest_span(step, len(station.readings())))
        end = min(end or np.inf, _present(station, span / 2))
        return self._history(station.name, end - span, end)

    def evidence(self, alert: AlertView) -> History:
        name = alert.station or ""
        if station := self._view.station(name):
            step = station.step or 1
            present = _present(station, _USUAL_STEPS * step)
            return self._history(name, *around(alert, step, len(station.readings()), present))
        # It is retired, so only its history tells the length of its steps.
        fired = alert.started.timestamp()
        near = self._steps(name, fired - 86400, fired)
        if len(near) < 2:
            raise NotFound(f"there is no history of {name}")
        step = float(np.median(np.diff(near.start)))
        return self._history(name, *around(alert, step, len(near.channels), np.inf))

    def _steps(self, name: str, start: float, end: float) -> Series:
        """At least those of this period, with the open ones."""
        # In this order, a step that a checkpoint stores meanwhile is read twice, and not missed.
        newest = self._daemon.call(lambda recorder: recorder.archive.unstored(name, unclosed=True))
        with self._reading() as db:
            return merge([*read_between(db, name, start, end + 1e-3), *newest])

    def _history(self, name: str, start: float, end: float) -> History:
        station, series = self._view.station(name), self._steps(name, start, end)
        units = {each: state.unit for each, state in station.channels().items()} if station else {}
        return history_of(self.config.settings_for(name), units, series, start, end)

    def alerts(self, query: AlertQuery) -> list[AlertView]:
        firing = None if query.status is None else query.status == "firing"
        with self._reading() as db:
            found = find_alerts(db, firing=firing, kind=query.kind, **self._selection(query))
            return [self._with_actions(db, alert) for alert in found]

    def alert(self, id: str) -> AlertView:
        with self._reading() as db:
            for alert in find_alerts(db, id=id):
                return self._with_actions(db, alert)
        raise NotFound(f"there is no alert {id}; it may be older than `retention`")

    def shared_alerts(self, most: int) -> list[AlertView]:
        return self._gravest([alert for alert in self._view.firing() if not alert.station], most)

    def shift(self, most: int) -> Shift:
        view, taken, now = self._view, self._daemon.recorder.taken, time.time()
        firing: dict[str, list[Alert]] = {"untaken": [], "taken": [], "standing": []}
        for alert in view.firing():
            untaken = "standing" if view.is_standing(alert) else "untaken"
            firing["taken" if alert.id in taken else untaken].append(alert)
        with self._reading() as db:
            ended = find_alerts(db, firing=False, by_end=True, limit=most // 2)
            resolved = [self._with_actions(db, alert) for alert in ended]
            mutes = find_actions(db, types=("silence", "false_alarm", "accept"), stands_at=now)
            pauses = {
                e.action.group: e for e in find_actions(db, types=["pause"])[::-1] if not e.undone
            }
        paused = [group for group, why in view.paused_groups(now).items() if why == "command"]
        mutes = [entry for entry in mutes if view.station(entry.action.station or "")]
        mutes = [pauses[group] for group in paused if group in pauses] + mutes
        return Shift(
            **{name: self._gravest(alerts, most) for name, alerts in firing.items()},
            counts={name: len(alerts) for name, alerts in firing.items()} | {"mutes": len(mutes)},
            mutes=[*map(views.action_view, mutes[:most])],
            resolved=resolved,
        )

    def worklist(self, statuses: Sequence[str], part: Paged) -> WorkList:
        entries = self._daemon.worklist.entries()
        wanted = [entry for entry in entries if entry.status in statuses]
        counts = Counter(entry.status for entry in entries)
        return WorkList(
            counts={status: counts[status] for status in get_args(Status)},
            unsurveyed=self._daemon.worklist.unsurveyed,
            notes=self._daemon.worklist.notes(),
            jobs=[*map(self._job, wanted[part.offset : part.offset + part.limit])],
        )

    def ranking(self, request: Request, key: str) -> Ranking:
        return self._rankings.get(request, key)

    def job(self, station: str) -> Job | None:
        entries = self._daemon.worklist.entries()
        return next((self._job(entry) for entry in entries if entry.station == station), None)

    def _job(self, entry: Entry) -> Job:
        return Job.model_validate(entry.to_json() | {"info": self.config.info_for(entry.station)})

    def report(self, seconds: float) -> str:
        return weekly.build(self._view, self._daemon.worklist, seconds).html

    def actions(self, query: ActionQuery) -> list[ActionView]:
        with self._reading() as db:
            return [*map(views.action_view, find_actions(db, **self._selection(query)))]

    def action(self, id: int) -> ActionView:
        with self._reading() as db:
            for entry in find_actions(db, id=id):
                return views.action_view(entry)
        raise NotFound(f"there is no action {id}")

    def act(self, command: Command) -> ActionView:
        now, start = time.time(), epoch_of(command.start, self.config.timezone)
        end = (start or now) + command.duration if command.duration else None
        given = command.model_dump(exclude={"start", "duration"})
        action = Action(**given, time=now, start=start, end=end)
        station = normal_name(action.station or "")
        job = self._daemon.worklist.record(station) if action.type in WORK else None
        return self.action(self._daemon.call(lambda recorder: recorder.act(action, job)).id)

    def undo(self, id: int, by: str, seen: int | None) -> ActionView:
        self._daemon.call(lambda recorder: recorder.undo(id, by, time.time(), seen))
        return self.action(id)

    def _reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return open_for_reading(self.config.state_dir)

    def _selection(self, query: ActionQuery) -> dict[str, Any]:
        zone, plain = self.config.timezone, query.model_dump(include={"station", "offset", "limit"})
        return plain | {"since": epoch_of(query.since, zone), "until": epoch_of(query.until, zone)}

    def _station(self, name: str) -> engine.StationView:
        if station := self._view.station(name):
            return station
        raise NotFound(f"there is no station {name}")

    def _gravest(self, alerts: list[Alert], most: int) -> list[AlertView]:
        first = heapq.nsmallest(most, alerts, lambda a: (views.GRAVITY[a.severity], -a.started))
        with self._reading() as db:  # which has them under their stations' present names
            stored = (next(iter(find_alerts(db, id=alert.id)), alert) for alert in first)
            return [self._with_actions(db, alert) for alert in stored]

    def _with_actions(self, db: sqlite3.Connection, alert: Alert) -> AlertView:
        actions = find_actions(db, alert=alert.id, limit=_ACTIONS_PER_ALERT)
        return views.alert_view(self._view, alert, actions)


def _present(station: engine.StationView, most: float) -> float:
    """Where its charts end: at its newest reading, or up to `most` seconds into its silence."""
    now = time.time()
    quiet = now - (station.seen or now) if station.condition(now) == "silent" else 0
    return (station.newest or now) + min(quiet, most)
