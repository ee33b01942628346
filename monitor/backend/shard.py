"""What one running shard can be asked. A cluster's nodes call these methods on each other.

So their arguments and results are plain data, with annotations that say how to decode them.

Only actions, and the newest steps of a history, wait for the engine's thread. The rest is read from
the engine's view or through a connection of its own, so it answers while the engine is busy.
"""

import heapq
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, TypedDict

import numpy as np

from monitor.backend.topics import TopicWatch
from monitor.config.values import normal_name
from monitor.daemon.service import Daemon
from monitor.engine import view as engine
from monitor.engine.actions import WORK
from monitor.meters.history import stored_usages
from monitor.records import Action, Alert, Kind, Message, UserError
from monitor.series import Series, merge
from monitor.store import spool
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from monitor.store.history import read_between
from monitor.store.sql import Database
from monitor.web import views
from monitor.web.fleet import Place, search
from monitor.web.history import around, history_of, longest_span
from monitor.web.models import (
    ActionView,
    AlertView,
    History,
    Overview,
    Rejection,
    Shift,
    StationRow,
    StationView,
    Topics,
)
from monitor.worklist.entry import Entry
from monitor.worklist.ranking import Metered, over_period
from monitor.worklist.weekly import Period

_USUAL_STEPS = 300  # in a history whose span is not given
_ACTIONS_PER_ALERT = 50
_LONGEST_SILENCE = 30 * 86400.0  # one that was set so long before a period may reach into it


class NotFound(UserError):
    pass


class Selection(TypedDict):
    station: str | None
    since: float | None
    until: float | None
    offset: int
    limit: int


class Work(NamedTuple):
    """A shard's part of the work list."""

    entries: list[Entry]
    counts: dict[str, int]  # of all its entries, by status
    unsurveyed: int
    unjudged: dict[str, str]  # by station: why its cooling is not judged


class ShardBackend:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon, self.topic_watch = daemon, TopicWatch(daemon)

    @property
    def _view(self) -> engine.EngineView:
        return self.daemon.recorder.view

    def overview(self) -> Overview:
        daemon, view, broker = self.daemon, self._view, self.daemon.subscriber.status()
        deaf = "no readings can arrive, as there is no subscription at the broker"
        problems = [
            daemon.health.problem(),
            None if broker.subscribed else f"{deaf}: {broker.problem or 'connecting'}",
            "scoring waits for models to be fitted" if daemon.health.backpressure else None,
        ]
        problems += [row.problem for row in daemon.dispatcher.status()]
        recent = daemon.decoder.recent_rejections
        counts = daemon.decoder.rejections.copy() + view.rejections
        return Overview(
            problems=[problem for problem in problems if problem],
            topics=[],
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

    def station_facts(self) -> tuple[list[views.StationFacts], float]:
        """With the CPU seconds that this took, as also `metered`."""
        began = time.thread_time()
        return views.station_facts(self._view), time.thread_time() - began

    def metered(self, since: float, until: float) -> tuple[list[tuple[str, Metered | str]], float]:
        began, daemon = time.thread_time(), self.daemon
        sources = daemon.store.reading, daemon.worklist.unstored
        usages = stored_usages(self._view, *sources, since, until)
        return [*over_period(usages, since, until)], time.thread_time() - began

    def topics(self) -> Topics | None:
        return self.topic_watch.found()

    def look_at_topics(self) -> None:
        self.topic_watch.look()

    def take_rows(self, batches: list[bytes], wait: bool) -> int:
        """Spools the samples, and returns how many were new."""
        samples = (sample for batch in batches for sample in spool.unpack(batch))
        parts, config = self.daemon.spool.add(samples, wait), self.daemon.config
        if config.database is None:
            return sum(part.rows for part in parts)
        # The rows of a station that lends context go to every shard, and count at its own.
        return sum(config.watches(s.station) for part in parts for s in spool.unpack(part.samples))

    def take_message(self, topic: str, payload: bytes, arrival: float) -> tuple[int, list[str]]:
        daemon = self.daemon
        return daemon.call(lambda _: daemon.take_message(Message(topic, payload, arrival)))

    def search(
        self, words: str, state: engine.Condition | None, most: int
    ) -> tuple[dict[engine.Condition, int], list[Place]]:
        return search(self._view, words, state, most)

    def rows(self, names: list[str]) -> list[StationRow]:
        """Of those that are here."""
        view = self._view
        stations = filter(None, map(view.station, names))
        return [StationRow(**views.station_row(view, station)) for station in stations]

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
        newest = self.daemon.call(lambda recorder: recorder.archive.unstored(name, unclosed=True))
        with self._reading() as db:
            return merge([*read_between(db, name, start, end + 1e-3), *newest])

    def _history(self, name: str, start: float, end: float) -> History:
        station, series = self._view.station(name), self._steps(name, start, end)
        units = {each: state.unit for each, state in station.channels().items()} if station else {}
        return history_of(self._view.config.settings_for(name), units, series, start, end)

    def alerts(
        self, selection: Selection, firing: bool | None, kind: Kind | None
    ) -> list[AlertView]:
        with self._reading() as db:
            found = find_alerts(db, firing=firing, kind=kind, **selection)
            return [self._with_actions(db, alert) for alert in found]

    def alert(self, id: str) -> AlertView:
        with self._reading() as db:
            for alert in find_alerts(db, id=id):
                return self._with_actions(db, alert)
        raise NotFound(f"there is no alert {id}; it may be older than `retention`")

    def shared_alerts(self, most: int) -> list[AlertView]:
        return self._gravest([alert for alert in self._view.firing() if not alert.station], most)

    def shift(self, most: int) -> Shift:
        view, taken, now = self._view, self.daemon.recorder.taken, time.time()
        firing: dict[str, list[Alert]] = {"untaken": [], "taken": [], "standing": []}
        for alert in view.firing():
            untaken = "standing" if view.has_fired_for_a_day(alert) else "untaken"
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

    def worklist(self, statuses: Sequence[str], most: int) -> Work:
        worklist = self.daemon.worklist
        entries = worklist.entries()
        wanted = [entry for entry in entries if entry.status in statuses][:most]
        counts = Counter[str](entry.status for entry in entries)
        return Work(wanted, counts, worklist.unsurveyed, worklist.unjudged.copy())

    def entry(self, station: str) -> Entry | None:
        return next((e for e in self.daemon.worklist.entries() if e.station == station), None)

    def period(self, first: float, end: float) -> Period:
        with self._reading() as db:
            raised = find_alerts(db, since=first)
            done = find_actions(db, since=first - _LONGEST_SILENCE)
        stations, worklist = self._view.stations(), self.daemon.worklist
        budgets = (station.settings.alerts.budget for station in stations if station.model)
        return Period(
            first,
            end,
            worklist.entries(),
            raised,
            [entry.action for entry in reversed(done) if not entry.undone],
            {station.name: station.condition(end) for station in stations},
            budget=sum((end - first) / budget.interval for budget in budgets),
            unsurveyed=worklist.unsurveyed,
        )

    def actions(self, selection: Selection) -> list[ActionView]:
        with self._reading() as db:
            return [*map(views.action_view, find_actions(db, **selection))]

    def action(self, id: int) -> ActionView:
        with self._reading() as db:
            for entry in find_actions(db, id=id):
                return views.action_view(entry)
        raise NotFound(f"there is no action {id}")

    def act(self, action: Action) -> ActionView:
        station = normal_name(action.station or "")
        job = self.daemon.worklist.record(station) if action.type in WORK else None
        return self.action(self.daemon.call(lambda recorder: recorder.act(action, job)).id)

    def undo(self, id: int, by: str, seen: int | None) -> ActionView:
        self.daemon.call(lambda recorder: recorder.undo(id, by, time.time(), seen))
        return self.action(id)

    def _reading(self) -> AbstractContextManager[Database]:
        return self.daemon.store.reading()

    def _station(self, name: str) -> engine.StationView:
        if station := self._view.station(name):
            return station
        raise NotFound(f"there is no station {name}")

    def _gravest(self, alerts: list[Alert], most: int) -> list[AlertView]:
        first = heapq.nsmallest(most, alerts, lambda a: (views.GRAVITY[a.severity], -a.started))
        with self._reading() as db:  # which has them under their stations' present names
            stored = (next(iter(find_alerts(db, id=alert.id)), alert) for alert in first)
            return [self._with_actions(db, alert) for alert in stored]

    def _with_actions(self, db: Database, alert: Alert) -> AlertView:
        actions = find_actions(db, alert=alert.id, limit=_ACTIONS_PER_ALERT)
        return views.alert_view(self._view, alert, actions)


def _present(station: engine.StationView, most: float) -> float:
    """Where its charts end: at its newest reading, or up to `most` seconds into its silence."""
    now = time.time()
    quiet = now - (station.seen or now) if station.condition(now) == "silent" else 0
    return (station.newest or now) + min(quiet, most)
