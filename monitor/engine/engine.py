"""The one engine behind the daemon, `replay` and `backfill`.

    ingest   sample -> its time -> channels -> rules on readings -> steps -> queue
    drain    queue -> assess -> rules on steps -> refit schedule       (judging.py)
    tick     a visit to each station that may be quiet -> idle steps close -> rules on quiet

An exception costs one station one input. It is counted, and everything else goes on.
"""

import heapq
import logging
from collections.abc import Iterable, Mapping
from itertools import islice
from math import inf

from monitor.alerts.log import AlertLog
from monitor.alerts.owner import NONE_OPEN, Alerts
from monitor.alerts.state import AlertsState
from monitor.config.root import Config
from monitor.engine import notices
from monitor.engine.fleet import Fleet, FleetState, GroupParts, StationParts
from monitor.engine.judging import Judging
from monitor.engine.queue import Work
from monitor.engine.reset import end_unjudged, follow_meanings
from monitor.engine.schedule import Schedule
from monitor.engine.station import Group, Station
from monitor.model.model import Model
from monitor.records import Sample
from monitor.rules.table import with_hook
from monitor.steps.builder import LateSteps, Opened, Step
from monitor.steps.interval import PATIENCE, SHORTEST_SILENCE
from monitor.steps.stream import SHORTEST_IDLE

log = logging.getLogger(__name__)

_RENEWED_AT_ONCE = 500  # stations that take on a reload's settings at one tick
_UNWATCHED_SECONDS = 5.0  # between two looks at the channels that are not judged
_LONGEST_WAIT = 3600.0  # between two looks at a station


class Engine:
    def __init__(
        self,
        config: Config,
        state: FleetState | None = None,
        groups: dict[str, GroupParts] | None = None,
        stations: Iterable[StationParts] = (),
        models: Mapping[str, Model] | None = None,
        fit_first: int | None = None,
    ) -> None:
        """Starts empty, or goes on from stored state, which may have been under other settings."""
        self.config, self.state = config, state or FleetState()
        self.resumed: list[Station] = []  # with new settings, which may look further back
        self.awaits_steps = False  # a visit was postponed until the next `drain`
        self.log = AlertLog()
        self.log.now, self.log.listened = self.state.now, self.state.listened
        self.monitor = Alerts(self.log, AlertsState(), config)  # about our own trouble
        self.fleet = Fleet(config, self.state, self.log, groups or {})
        self.counts = self.fleet.counts
        self.schedule = Schedule(config.timezone.key, fit_first)
        self.schedule.models.update(models or {})
        self.schedule.failures.update(self.state.failures)
        self._begin_judging()
        self._on_readings, self._on_quiet = with_hook("on_readings"), with_hook("on_quiet")
        self._due: list[tuple[float, str]] = []  # a heap of looks at stations that may be quiet
        waiting, self.state.waiting, self.state.failures = self.state.waiting, [], {}
        self._resume([self.fleet.add(parts) for parts in stations], waiting)

    def reconfigure(self, config: Config) -> None:
        """Goes on under new settings, as if from stored state.

        A station takes them on before its next input, or else in its turn at one of the next ticks.
        """
        for name, group in self.fleet.groups.items():
            if name not in config.groups:
                group.alerts.close_all(self.state.now, "reconfigured")
                self.schedule.cancel(group)
                if group.training.model:
                    self.schedule.drop(group.training.model)
        self.config = self.monitor.settings = config
        self.fleet.reconfigure(config)
        self.schedule.reconfigure(config.timezone.key)
        for group in self.fleet.groups.values():
            end_unjudged(group.alerts, group.rules)
        waiting = [*self.queues]
        self._begin_judging()
        first = islice(self.fleet.outdated, _RENEWED_AT_ONCE)
        self._renew(dict.fromkeys([*first, *(work.station for work in waiting)]), waiting)

    def station(self, name: str) -> Station | None:
        """The station of this name, ready to be changed: the way in for every input and action."""
        fleet = self.fleet
        if fleet.outdated and name in fleet.outdated:
            self._renew([name])
        station = fleet.stations.get(name)
        return station and fleet.to_change(station)

    def ingest(self, sample: Sample, now: float) -> None:
        """Takes a sample that arrived at `now` on our clock."""
        state = self.state
        self.log.sequence = state.sequence = state.sequence + 1
        self.log.now = state.now = now
        try:
            station = self.station(sample.station) or self._discover(sample)
            if station is None:
                if sample.station in self.fleet.context.lenders:
                    self.fleet.context.add(sample)
                return
            stream = station.stream
            if not self.judging.live:
                self._take(station, () if sample.dead or stream.repeats(sample) else (sample,))
            elif sample.dead:
                stream.lose_connection(now, state.listened)
                self._pass_on(station)
                self.look_at(station, SHORTEST_IDLE)
            else:
                was_idle, newest = stream.open_since == inf, stream.newest
                self._take(station, stream.place(sample, now, state.listened))
                if wait := stream.needs_visit(was_idle, newest):
                    self.look_at(station, wait)
        except Exception:
            self.note_error()

    def tick(self, now: float, listened: float, most: float = inf) -> None:
        """Visits the stations that are due, or the first `most` of them.

        `listened` is how many seconds since the last tick a message would have reached us.
        """
        state = self.state
        self.log.sequence = state.sequence = state.sequence + 1
        self.log.now = state.now = now
        before, state.listened = state.listened, state.listened + listened
        self.log.listened = state.listened
        if self.fleet.outdated:
            self._renew([*islice(self.fleet.outdated, _RENEWED_AT_ONCE)])
        while self._due and self._due[0][0] <= state.listened and most > 0:
            (due, name), most = heapq.heappop(self._due), most - 1
            if (station := self.station(name)) and station.due == due:
                station.due = inf
                try:
                    self._visit(station)
                except Exception:
                    self.note_error()
                    self.look_at(station, SHORTEST_SILENCE)
        for group in self.fleet.groups.values() if int(state.listened) > int(before) else ():
            if group.pauses and group.alerts.state.cases and group.pauses.cover(now, now):
                group.stand_down(now)
        self.fleet.merging.review("silence")
        period = _UNWATCHED_SECONDS + len(self.fleet.unwatched) / 100
        if state.listened // period > before // period:
            notices.unwatched_channels(self.fleet, self.monitor)
        notices.review(self.fleet, self.monitor)

    def drain(self, most: float = inf, until: float = inf) -> None:
        """Judges the waiting steps whose model is there, or the first `most` of them.

        `until` is the number of the last input whose steps are judged.
        """
        self.awaits_steps = False
        self.judging.drain(most, until)
        if self.judging.live:
            self.fleet.merging.review("not_running")
        self.log.sequence, self.log.now = self.state.sequence, self.state.now

    def fitted(self, key: str, result: Model | str) -> None:
        """Takes a request's model, or the reason why there is none."""
        self.counts["fits" if isinstance(result, Model) else "failed_fits"] += 1
        self.schedule.fitted(key, result)
        self.queues.wake(key)

    def finish(self, before: float = inf) -> None:
        """At the end of a recording, closes the steps that end by `before`."""
        self.log.sequence = self.state.sequence = self.state.sequence + 1
        for station in filter(None, map(self.station, [*self.fleet.stations])):
            self._finish(station, before)

    def stop_judging(self) -> None:
        """From here on, steps become history without being scored, and nothing alerts."""
        self.judging.live = False
        self.queues.wake_all()

    def retire(self, station: Station, time: float) -> None:
        """Closes its alerts and forgets it. Its history stays until the retention ends."""
        self._finish(station, inf)
        station.alerts.close_all(time, "retired")
        # Its waiting steps go into its history unscored.
        late = (work.late for work in self.queues.remove(station))
        station.rows.late += [steps.series for steps in late if steps and steps.count]
        station.rows.judged = station.rows.end
        self.schedule.forget(station)
        self.fleet.remove(station)
        self.fleet.gone.setdefault(station.name, []).append(station)

    def drop_unused_models(self, stored: Iterable[str]) -> None:
        """Lists those of the stored models that nothing uses or waits for as dropped."""
        owners: list[Station | Group] = [*self.fleet.stations.values(), *self.fleet.groups.values()]
        states = [owner.training for owner in owners]
        used = {t.model for t in states} | {t.planned.key for t in states if t.planned}
        for key in set(stored) - used:
            self.schedule.drop(key)

    @property
    def next_due(self) -> float:
        """The seconds of listening until a tick has something to do."""
        return self._due[0][0] - self.state.listened if self._due else inf

    def look_at(self, station: Station, wait: float) -> None:
        """Has the station visited within so many seconds of listening."""
        if (due := self.state.listened + wait) < station.due:
            station.due = due
            heapq.heappush(self._due, (due, station.name))

    def note_error(self) -> None:
        """Counts the exception that is being handled, and logs it ever more seldom."""
        self.counts["internal_errors"] += 1
        if self.counts["internal_errors"].bit_count() == 1:
            log.exception("an input was passed over after an internal error; please report it")

    def _begin_judging(self) -> None:
        self.judging = Judging(self.fleet, self.schedule, self.monitor, self.note_error)
        self.queues, self.scoring = self.judging.queues, self.judging.scoring

    def _renew(self, names: Iterable[str], waiting: Iterable[Work] = ()) -> None:
        self._resume(stations := [self.fleet.renew(name) for name in names], waiting)
        for station in stations:
            end_unjudged(station.alerts, station.rules)

    def _resume(self, stations: list[Station], waiting: Iterable[Work]) -> None:
        """Does what follows for these stations from the present settings."""
        self.resumed += stations
        for work in waiting:
            self.queues.add(self.fleet.stations[work.station], work)
        for station in stations:
            follow_meanings(self.schedule, station, self.state.now)
            self._pass_on(station)  # steps that new settings have closed
            if station.is_fitted:
                self.schedule.resume(station, station.step)
            self.look_at(station, 0)
        for group in () if self.fleet.outdated else self.fleet.groups.values():
            if group.settings.model.scope != "station" and group.members:
                self.schedule.resume(group, min(member.step for member in group.members.values()))

    def _discover(self, sample: Sample) -> Station | None:
        if not sample.values:
            return None
        if not self.config.watches(sample.station):
            self.counts["other_shard"] += len(sample.values)
            return None
        if len(self.fleet.stations) >= self.config.bounds.stations:
            self.state.crowded = self.state.now
            if (evicted := self.fleet.eviction_candidate()) is None:
                self.fleet.rejections["too_many_stations"] += len(sample.values)
                return None
            self.retire(self.station(evicted.name) or evicted, self.state.now)
            self.counts["evicted"] += 1
        self.look_at(station := self.fleet.discover(sample.station), 0)
        return station

    def _take(self, station: Station, samples: Iterable[Sample]) -> None:
        """Adds samples to the station's steps, and passes on whatever that closes."""
        stream = station.stream
        for sample in samples:
            if station.name in self.fleet.context.lenders:
                self.fleet.context.add(sample)
            readings = stream.add(sample, self.state.listened)
            if stream.channels.limited or station.alerts.state.cases or readings.invalid:
                self._check(station, readings)
        if stream.steps.events:
            self._pass_on(station)

    def _pass_on(self, station: Station) -> None:
        """Takes what the station's step builder has to tell: closed steps go to their queue."""
        builder = station.stream.steps
        events, builder.events = builder.events, []
        sequence, now, work = self.log.sequence, self.log.now, None
        for event in events:
            if isinstance(event, Step):
                if event.overdue or event.retired:
                    station.note_absence(event, self.judging.live)
                self.queues.add(station, work := Work(sequence, now, station.name, event))
            elif isinstance(event, Opened):
                if station.peers:
                    if work is None or work.opened is not None:
                        self.queues.add(station, work := Work(sequence, now, station.name, None))
                    work.opened = event.start
            elif isinstance(event, LateSteps):
                self.queues.add(station, Work(sequence, now, station.name, None, late=event))
            else:
                self._check(station, event)

    def _check(self, station: Station, readings: Sample) -> None:
        cases = station.alerts.state.cases
        for name in self._on_readings if self.judging.live else ():
            open = cases.get(name, NONE_OPEN)
            if reports := station.rules[name].on_readings(readings, station, open):
                self.look_at(station, station.alerts.take(name, reports))
        if cases:
            station.alerts.settle(readings.time)

    def _finish(self, station: Station, before: float) -> None:
        self._take(station, station.stream.end_burst(inf))
        station.stream.finish(before)
        self._pass_on(station)

    def _visit(self, station: Station) -> None:
        """Does what falls due while a station sends nothing."""
        stream, now, listened = station.stream, self.state.now, self.state.listened
        arrivals, settings = stream.arrivals, station.settings.alerts
        self._take(station, stream.end_burst(listened))
        wait = stream.close_idle(listened)
        self._pass_on(station)
        quiet = listened - arrivals.heard
        if station.paused:
            if quiet >= max(PATIENCE * arrivals.interval.longest, SHORTEST_SILENCE):
                if station.rows.judged < station.rows.end:
                    return self._postpone(station)
                station.stand_down(now, "paused")
                arrivals.heard, arrivals.dead = listened, False  # the wait begins after the pause
            wait = min(wait, max(arrivals.interval.longest, SHORTEST_SILENCE))
        elif quiet >= max(settings.retire_after, PATIENCE * arrivals.interval.longest):
            waits = station.rows.judged < station.rows.end and not stream.channels.on_change
            if waits or station.name in self.queues.late:
                return self._postpone(station)
            return self.retire(station, now)
        elif self.judging.live:
            if stream.channels.on_change:
                station.alerts.settle(station.newest + quiet)
            for name in self._on_quiet:
                reports = station.rules[name].on_quiet(quiet, station, station.alerts.open(name))
                wait = min(wait, station.alerts.take(name, reports))
        self.look_at(station, max(min(wait, _LONGEST_WAIT), 1e-3))

    def _postpone(self, station: Station) -> None:
        """Has the visit repeated once the station's last steps are judged."""
        self.awaits_steps = True
        self.look_at(station, SHORTEST_IDLE)
