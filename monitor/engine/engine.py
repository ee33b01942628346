"""The one engine behind the daemon, `replay` and `backfill`.

A sample passes `Intake` and `Gatherer` at once. The steps that it closes wait in a lane until
`drain` scores and judges them, in order. A lane that needs a model which is still being fitted is
parked, while all others go on. Nothing here touches a socket, a disk or a clock.
"""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import inf

from monitor.config.root import Config
from monitor.engine import peers
from monitor.engine.context import Feeds
from monitor.engine.intake import Intake
from monitor.engine.judge import judge, stand_down
from monitor.engine.ledger import Ledger
from monitor.engine.model import Model
from monitor.engine.schedule import Schedule
from monitor.engine.scoring import explain, score_ahead
from monitor.engine.silence import Silence
from monitor.engine.state import Episode, FleetState, GroupState, StationState, Work
from monitor.engine.station import LOOK_BACK, Group, Station
from monitor.engine.steps import Gatherer
from monitor.features.series import Series
from monitor.records import Alert, Cause, Sample

Lane = Station | Group


class Engine:
    def __init__(
        self,
        config: Config,
        fleet: FleetState | None = None,
        stations: Iterable[tuple[str, StationState, Series]] = (),
        models: Mapping[str, Model] | None = None,
        fit_first: int | None = None,
    ) -> None:
        """Starts empty, or goes on from stored state, which may have been under other settings."""
        self.config, self.fleet = config, fleet or FleetState()
        self.stations: dict[str, Station] = {}
        self.changed: set[str] = set()  # names of the stations that differ from what is stored
        self.retired: list[Station] = []  # their last steps have yet to be stored
        self.waiting = 0  # steps in lanes
        self._lanes: dict[Lane, deque[Work]] = {}
        self._ready: dict[Lane, None] = {}
        self._parked: dict[str, list[Lane]] = {}

        self.ledger = Ledger(self.fleet)
        self.schedule = Schedule(self.ledger, config.timezone.key, fit_first)
        self.schedule.models.update(models or {})
        self._feeds = Feeds(config, self.fleet, self.ledger)
        self._intake = Intake(self.fleet, self.ledger, config.bounds)
        self.gatherer = Gatherer(self.ledger, self._feeds, self._queue)
        self.silence = Silence(
            self.fleet, self.stations, self.ledger, self.gatherer, self._feeds, self.retire
        )
        self.groups = self._restore_groups()
        for name, state, recent in stations:
            self.admit(name, state, recent)
        for work in self.fleet.waiting:
            self._queue(self.stations[work.station], work)
        self.fleet.waiting = []
        for station in self.stations.values():
            self._follow_settings(station)

    def only_gather(self) -> None:
        """From here on, steps become history without being scored, and nothing alerts."""
        self.gatherer.alerting = False
        self._ready, self._parked = dict.fromkeys(self._lanes), {}

    def ingest(self, sample: Sample) -> None:
        self.ledger.sequence = self.fleet.sequence = self.fleet.sequence + 1
        if sample.station in self._feeds.lenders:
            self._feeds.hear(sample)
        station = self.stations.get(sample.station) or self._discover(sample)
        if station is None:
            return
        self.changed.add(station.name)
        live = self.gatherer.alerting
        familiar = not sample.dead and sample.channels[0] in station.state.tracks
        news = None if sample.dead else self._intake.take(station, sample, live)
        # A retained message that comes again says nothing of the station's being alive.
        if live and (news or sample.dead or sample.time > station.state.newest):
            self.silence.hear(station, sample, familiar)
        if news:
            self.gatherer.add(station, news)
        elif sample.dead:
            self.gatherer.let_go(station)

    def tick(self, now: float, listened: float) -> None:
        """`listened` is how many seconds since the last tick a message would have reached us."""
        self.ledger.sequence = self.fleet.sequence = self.fleet.sequence + 1
        self.fleet.now = now
        self.fleet.clock += listened
        if listened or self.silence.deferred:
            self.changed.update(station.name for station in self.silence.tick(self.groups))

    def fitted(self, key: str, result: Model | str) -> None:
        """A request's model, or why there is none."""
        if isinstance(result, Model):
            self.schedule.models[key] = result
        else:
            self.schedule.failures[key] = result
        self.ledger.counts["fits" if isinstance(result, Model) else "failed_fits"] += 1
        self._ready.update(dict.fromkeys(self._parked.pop(key, ())))

    def drain(self) -> None:
        """Judges every waiting step whose model is there."""
        lanes, self._ready = [lane for lane in self._ready if lane in self._lanes], {}
        if self.gatherer.alerting:
            names = {work.station for lane in lanes for work in self._lanes[lane] if work.row}
            score_ahead(
                (station, model)
                for station in map(self.stations.__getitem__, names)
                if (model := self.schedule.model_of(station))
                and station.state.judged not in station.scores
            )
        for lane in lanes:
            queue = self._lanes[lane]
            while queue and (wanted := self._work(queue[0])) is None:
                self.waiting -= queue.popleft().row is not None
            if queue and wanted:
                self._parked.setdefault(wanted, []).append(lane)
            else:
                del self._lanes[lane]
        self.ledger.sequence = self.fleet.sequence

    def close_steps(self, before: float = inf) -> None:
        """At the end of a recording, nothing more will come for the steps that are still open."""
        self.ledger.sequence = self.fleet.sequence = self.fleet.sequence + 1
        for station in self.stations.values():
            state = station.state
            if state.early:
                self.gatherer.settle(station)
            if state.open and state.open[-1].start + (state.step or 0) <= before:
                self.gatherer.close_all(station)
            self.changed.add(station.name)

    def firing(self) -> list[Alert]:
        """Safe to call from another thread."""
        books = [self.fleet.alerts, *(owner.state.alerts for owner in self.owners())]
        return [alert for alerts in books if alerts for alert in list(alerts.values())]

    def owners(self) -> list[Lane]:
        return [*list(self.stations.values()), *self.groups.values()]

    def index_of(self, station: Station) -> float | None:
        model, state = self.schedule.model_of(station), station.state
        if model is None or state.score is None or state.threshold is None:
            return None
        return model.index(state.score, state.threshold)

    def models_in_use(self) -> set[str]:
        learners = [owner.state.learner for owner in self.owners()]
        keys = {learner.model for learner in learners if learner.model}
        return keys | {learner.order.key for learner in learners if learner.order}

    def fleet_to_store(self) -> FleetState:
        return replace(self.fleet, waiting=[work for lane in self._lanes.values() for work in lane])

    def admit(self, name: str, state: StationState, recent: Series | None = None) -> Station:
        group = self.groups.get(self.config.group_of(name) or "")
        settings = group.settings if group else self.config
        station = Station(name, state, settings, group, self.config.info_for(name), recent)
        self.stations[name] = station
        if group:
            group.members[name] = station
        self.silence.look_at(station, self.fleet.clock)
        return station

    def retire(self, station: Station, time: float) -> None:
        """Closes its alerts and forgets it. Its history stays until the retention ends."""
        if station.state.early:
            self.gatherer.settle(station)
        self.gatherer.close_all(station)
        for key in list(station.state.alerts):
            self.ledger.resolve(station.state.alerts, key, time, "retired")
        self.remove(station)
        self.forget_model(station)
        self.retired.append(station)

    def remove(self, station: Station) -> None:
        """Its waiting steps stay in its history, unscored."""
        del self.stations[station.name]
        self.changed.add(station.name)
        if station.group:
            del station.group.members[station.name]
        if queue := self._lanes.pop(station.lane, None):
            self.waiting -= station.state.rows - station.state.judged
            if others := deque(work for work in queue if work.station != station.name):
                self._lanes[station.lane], self._ready[station.lane] = others, None
        station.state.judged = station.state.rows

    def forget_model(self, station: Station) -> None:
        learner = station.state.learner
        self.schedule.models.pop(learner.model or "", None)
        self.schedule.requests.pop(learner.order.key if learner.order else "", None)
        self._ready[station.lane] = None

    def causes(self, station: Station) -> tuple[Cause, ...]:
        """Of its newest score."""
        model, state = self.schedule.model_of(station), station.state
        if model is None or state.score is None or not state.judged:
            return ()
        return explain(station, model, state.judged - 1, LOOK_BACK)[0]

    def _discover(self, sample: Sample) -> Station | None:
        if sample.dead:
            return None
        if not self.config.watches(sample.station):
            self.ledger.counts["other_shard"] += len(sample.values)
            return None
        if len(self.stations) >= self.config.bounds.stations:
            self.ledger.rejections["too_many_stations"] += len(sample.values)
            return None
        state = StationState(self.fleet.sequence, heard=self.fleet.clock)
        station = self.admit(sample.station, state)
        state.step = station.settings.step
        return station

    def _queue(self, station: Station, work: Work) -> None:
        if station.lane not in self._lanes:
            self._lanes[station.lane], self._ready[station.lane] = deque(), None
        self._lanes[station.lane].append(work)
        self.waiting += work.row is not None

    def _work(self, work: Work) -> str | None:
        """Returns the key of a model that it must wait for."""
        station, ledger = self.stations[work.station], self.ledger
        ledger.sequence = work.sequence
        self.changed.add(work.station)
        live, paused = self.gatherer.alerting, station.paused(work.start)
        if work.row is None:
            if station.peers and live and not paused:
                peers.open_step(ledger, station, station.peers, work, self.causes)
            return None
        if paused:
            station.begin(Episode(work.start, cause="pause"))
            stand_down(ledger, station, work.newest, "paused")
        else:
            if station.state.episodes and station.group:
                station.end("pause", None, work.start)
            if live and (wanted := self.schedule.prepare(station, work)):
                return wanted
            if live and (model := self.schedule.model_of(station)):
                judge(ledger, station, model, work, relearn=not self.schedule.fit_first)
                self._feeds.notice_absent(station, work.newest)
            self.schedule.count(station, work)
        station.state.judged = work.row + 1
        ledger.counts["steps"] += 1
        return None

    def _restore_groups(self) -> dict[str, Group]:
        stored, config = self.fleet.groups, self.config
        for name in stored.keys() - config.groups.keys():
            alerts = stored.pop(name).alerts
            for key in list(alerts):
                self.ledger.resolve(alerts, key, self.fleet.now, "reconfigured")
        groups = {
            name: Group(name, settings, stored.setdefault(name, GroupState()), config.timezone)
            for name, settings in config.groups.items()
        }
        for group in groups.values():
            self.schedule.resume(group)
            if not group.settings.peers:
                self.ledger.resolve(group.state.alerts, "change", self.fleet.now, "reconfigured")
        return groups

    def _follow_settings(self, station: Station) -> None:
        state, settings, now = station.state, station.settings, self.fleet.now
        if settings.step and state.step != settings.step:
            self.gatherer.close_all(station)
            self.gatherer.settle(station)
            state.closed = min(state.closed, state.newest // settings.step * settings.step - 1e-3)
            self.changed.add(station.name)
        if not station.peers:
            state.allowance = 1.0
        for key, alert in list(state.alerts.items()):
            name = alert.channel
            if name and (
                settings.channel(name).role == "ignore"
                or (alert.kind == "limit" and not settings.channel(name).limited)
            ):
                state.tracks[name].limit = None
                station.end(alert.kind, name, state.newest)
                self.ledger.resolve(state.alerts, key, now, "reconfigured")
                self.changed.add(station.name)
        self.schedule.resume(station)
