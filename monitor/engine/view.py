"""The engine as the outside sees it. Nothing here changes it.

Other threads may read it while the engine goes on, so a collection is copied before it is walked.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from math import isfinite
from typing import Literal, NamedTuple

from monitor.alerts.state import STANDING
from monitor.config.detection import Detection
from monitor.config.root import Config
from monitor.engine.engine import Engine
from monitor.engine.station import Station
from monitor.model.fitting import FitRequest
from monitor.model.model import Model
from monitor.records import Action, Alert, Finding
from monitor.steps.interval import PATIENCE, SHORTEST_SILENCE
from monitor.steps.stream import HELD_AT_ONCE

Condition = Literal["firing", "silent", "unwatched", "paused", "warming", "pending", "healthy"]

QUIET_AFTER = 86400.0  # from which a firing anomaly stops reminding
_ONE_MESSAGE_PATIENCE = 2 * 86400.0  # then it shows as silent, but may be a typo and pages no one
_AT_ONCE = 20  # stations


class ChannelView(NamedTuple):
    value: float | None  # the newest reading, and its time
    time: float | None
    unit: str | None


class StationView:
    __slots__ = ("_engine", "_station")

    def __init__(self, engine: Engine, station: Station) -> None:
        self._engine, self._station = engine, station

    @property
    def name(self) -> str:
        return self._station.name

    @property
    def group(self) -> str | None:
        return self._station.alerts.group

    @property
    def info(self) -> Mapping[str, str]:
        """Its row in the station table."""
        return self._station.stream.info

    @property
    def settings(self) -> Detection:
        return self._station.settings

    @property
    def step(self) -> float | None:
        return self._station.stream.state.steps.size

    @property
    def newest(self) -> float | None:
        """The time of its newest reading."""
        return _finite(self._station.newest)

    @property
    def seen(self) -> float | None:
        """When a message last arrived."""
        return self._station.stream.state.arrivals.seen or None

    @property
    def pace(self) -> float | None:
        """The seconds between its reports, if they come at a fixed pace."""
        stream = self._station.stream
        interval = stream.state.arrivals.interval
        return interval.usual if interval.steady and not stream.channels.on_change else None

    @property
    def clock_error(self) -> float:
        """Seconds by which its clock is ahead of ours. 0 if it is believed."""
        return self._station.stream.state.clock.error

    @property
    def clock_frozen(self) -> bool:
        return self._station.stream.state.clock.frozen is not None

    @property
    def score(self) -> float | None:
        return last.score if (last := self._station.last_score) else None

    @property
    def threshold(self) -> float | None:
        return last.threshold if (last := self._station.last_score) else None

    @property
    def index(self) -> float | None:
        """The score from 0 to 100, where 50 is the threshold."""
        model, last = self.model, self._station.last_score
        return model.index(last.score, last.threshold) if model and last else None

    @property
    def model(self) -> Model | None:
        return self._engine.schedule.model_of(self._station)

    @property
    def model_since(self) -> float | None:
        return self._engine.schedule.training_of(self._station).since

    @property
    def fit_failure(self) -> str | None:
        return self._engine.schedule.training_of(self._station).failure

    @property
    def warmup(self) -> float:
        """From 0 to 1."""
        return self._engine.schedule.warmup_of(self._station)

    @property
    def alerts(self) -> list[Alert]:
        """Those that are firing."""
        alerts = self._station.alerts
        return alerts.all_firing() if alerts.state.cases else []

    @property
    def standing(self) -> list[Alert]:
        """The alerts that have closed while their trouble goes on, as they fired."""
        cases = (case for _, _, case in self._station.alerts.state.each_case())
        return [case.alert for case in cases if case.alert and case.held == STANDING]

    @property
    def actions(self) -> list[Action]:
        """Its silences, and the verdicts on its alerts. Some may be over."""
        return self._station.alerts.standing

    @property
    def unwatched(self) -> dict[str, str]:
        """The channels that reach us and are not judged, each with the reason."""
        return self._station.stream.unwatched()

    def readings(self) -> dict[str, float]:
        """Each channel's newest value, which may be NaN."""
        return {name: c.value for name, c in self._station.stream.state.channels.copy().items()}

    def channels(self) -> dict[str, ChannelView]:
        channels = self._station.stream.channels
        return {
            name: ChannelView(_finite(state.value), _finite(state.time), channels.unit_of(name))
            for name, state in sorted(channels.states.copy().items())
        }

    def silenced(self, now: float) -> bool:
        alerts = self._station.alerts
        return bool(alerts.state.actions) and alerts.under("silence", now)

    def condition(self, now: float) -> Condition:
        """One word for it. Only a station whose newest steps were scored is `healthy`."""
        if trouble := self._trouble(now):
            return trouble
        station, state = self._station, self._station.alerts.state
        held_back = state.cases and any(
            case.alert is None or (case.held == STANDING and "false_alarm" not in case.verdicts)
            for _, _, case in state.each_case()
        )
        pending = held_back or any(rule.pending_since for rule in station.rules.values())
        return "pending" if pending else "healthy"

    def is_judged(self, now: float) -> bool:
        """Whether it has a model, and is not silent, paused or unwatched."""
        return self._trouble(now) in (None, "firing") and self.model is not None

    def _trouble(self, now: float) -> Condition | None:
        station, alerts, stream = self._station, self._station.alerts, self._station.stream
        arrivals, group, last = stream.state.arrivals, station.group, station.last_score
        paused = group is not None and group.paused(now, now)
        quiet = self._engine.state.listened - arrivals.heard
        if arrivals.live and not paused and _is_overdue(station, quiet):
            return "silent"
        if alerts.state.cases and alerts.all_firing():
            return "silent" if alerts.firing("silent") else "firing"
        if paused:
            return "paused"
        if stream.unwatched():
            return "unwatched"
        if self.model is None:
            return "warming"
        if last is None or arrivals.dead or stream.is_stalled(last.closed):
            return "unwatched"
        return "unwatched" if _is_unscored(station, now - last.closed) else None

    def fit_request(self, until: float) -> FitRequest:
        """What a refit would have learnt from at that time."""
        return self._engine.schedule.request_for(self._station, until)


class EngineView:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.give_way: Callable[[], None] = lambda: None  # lets the engine's thread go first

    def __len__(self) -> int:
        return len(self._engine.fleet.stations)

    def __bool__(self) -> bool:
        return True

    @property
    def config(self) -> Config:
        return self._engine.config

    @property
    def reloading(self) -> bool:
        """Whether some stations have yet to take on the present settings."""
        return bool(self._engine.fleet.outdated)

    @property
    def now(self) -> float:
        """Our clock at the newest input."""
        return self._engine.state.now

    @property
    def counts(self) -> Counter[str]:
        """Of `steps`, `scored`, `fits`, `failed_fits`, `evicted`, `other_shard` and so on."""
        return self._engine.counts.copy()

    @property
    def rejections(self) -> Counter[str]:
        """Readings that were not scored, by reason."""
        return self._engine.fleet.rejections.copy()

    @property
    def waiting_steps(self) -> int:
        return self._engine.queues.waiting

    @property
    def overloaded(self) -> bool:
        """Whether so many steps wait that no more messages should be taken."""
        return self._engine.queues.waiting >= self._engine.judging.most_waiting

    @property
    def waiting_fits(self) -> int:
        return len(self._engine.schedule.requests)

    def names(self) -> list[str]:
        return list(self._engine.fleet.stations)

    def stations(self, urgent: bool = False) -> Iterator[StationView]:
        """Those of this moment. A walk that is not `urgent` lets the engine go first."""
        stations = list(self._engine.fleet.stations.values())
        for first in range(0, len(stations), _AT_ONCE):
            if not urgent:
                self.give_way()
            for station in stations[first : first + _AT_ONCE]:
                yield StationView(self._engine, station)

    def station(self, name: str) -> StationView | None:
        self.give_way()
        station = self._engine.fleet.stations.get(name)
        return StationView(self._engine, station) if station else None

    def paused_groups(self, now: float) -> Mapping[str, Literal["command", "season"]]:
        return {
            name: "command" if group.alerts.under("pause", now) else "season"
            for name, group in self._engine.fleet.groups.items()
            if group.paused(now, now)
        }

    def firing(self) -> list[Alert]:
        return list(self._engine.log.firing.values())

    def alert(self, id: str) -> Alert | None:
        """The firing alert with this id."""
        return self._engine.log.firing.get(id)

    def present(self, alert: Alert) -> Finding | None:
        """What the rule behind an alert finds now, if its trouble goes on."""
        station = self._station_of(alert)
        case = station.alerts.case_of(alert.id) if station else None
        return case.finding if case else None

    def has_fired_for_a_day(self, alert: Alert) -> bool:
        """Whether this is an anomaly that has been firing for over a day."""
        station = self._station_of(alert)
        lasted = station.newest - alert.started if station else 0
        return alert.kind == "anomaly" and alert.status == "firing" and lasted > QUIET_AFTER

    def is_silenced(self, alert: Alert, now: float) -> bool:
        station = self._station_of(alert)
        return station is not None and station.alerts.under("silence", now)

    def _station_of(self, alert: Alert) -> Station | None:
        name = self._engine.log.stations.get(alert.id) or alert.station
        return self._engine.fleet.stations.get(name or "")


def _is_overdue(station: Station, quiet: float) -> bool:
    stream = station.stream
    if quiet >= stream.patience:
        return True
    paced = stream.state.arrivals.interval.gaps or stream.channels.on_change
    return not paced and quiet >= _ONE_MESSAGE_PATIENCE


def _is_unscored(station: Station, age: float) -> bool:
    """Whether its last score is older than it gets in health."""
    stream, step = station.stream, station.step
    if (excess := age - 3 * step - stream.steps.lateness) <= SHORTEST_SILENCE:
        return False
    arrivals = stream.state.arrivals
    gap = HELD_AT_ONCE * step if stream.channels.on_change else PATIENCE * arrivals.interval.longest
    return excess > max(gap, 2.5 * arrivals.longest_gap, station.settings.alerts.silent_after or 0)


def _finite(value: float) -> float | None:
    return value if isfinite(value) else None
