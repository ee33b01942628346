"""The one engine behind the daemon, `replay` and `backfill`.

    ingest   sample -> its time -> channels -> rules on readings -> steps -> queue
    drain    queue -> assess -> rules on steps -> refit schedule
    tick     quiet stations -> idle steps close -> rules on quiet

An exception costs one station one input. It is counted, and everything else goes on.
"""

import heapq
import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import inf

import numpy as np

from monitor.alerts.log import AlertLog
from monitor.alerts.owner import NONE_OPEN, Alerts
from monitor.alerts.state import AlertsState
from monitor.config.root import Config
from monitor.engine import notices
from monitor.engine.fleet import Fleet, FleetState, GroupParts, StationParts
from monitor.engine.queue import StepQueues, Work
from monitor.engine.reset import follow_meanings, follow_step
from monitor.engine.schedule import Schedule
from monitor.engine.scoring import Scoring
from monitor.engine.station import Group, Station
from monitor.engine.training_state import PlannedFit
from monitor.model.model import Model
from monitor.records import Sample
from monitor.rules.table import GROUP_RULES, with_hook
from monitor.steps.builder import LateSteps, Opened, Step
from monitor.steps.interval import PATIENCE, SHORTEST_SILENCE
from monitor.steps.stream import SHORTEST_IDLE

log = logging.getLogger(__name__)

MAX_WAITING_STEPS = 50_000  # or three for each station, where that is more
MAX_LATENESS = 7 * 86400.0  # steps that come later than this are stored and learnt, but not scored
_AT_ONCE = 500  # entries of the queues, which bounds the arrays that are stacked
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
        self.live = True  # False while history is only gathered: nothing is scored, nothing alerts
        self.awaits_steps = False  # a visit was postponed until the next `drain`
        self.counts: Counter[str] = Counter()
        self.log = AlertLog()
        self.log.now, self.log.listened = self.state.now, self.state.listened
        self.monitor = Alerts(self.log, AlertsState(), config)  # about our own trouble
        self.fleet = Fleet(config, self.state, self.log, groups or {})
        self.queues = StepQueues()
        self.schedule = Schedule(config.timezone.key, fit_first)
        self.schedule.models.update(models or {})
        self.schedule.failures.update(self.state.failures)
        self.scoring = Scoring(self.schedule, self.counts)
        self._on_readings, self._on_quiet = with_hook("on_readings"), with_hook("on_quiet")
        self._on_step = with_hook("on_step")
        self._on_opened = with_hook("on_opened", GROUP_RULES)
        self._due: list[tuple[float, str]] = []  # a heap of looks at stations that may be quiet
        self._resume([self.fleet.add(parts) for parts in stations])

    def ingest(self, sample: Sample, now: float) -> None:
        """Takes a sample that arrived at `now` on our clock."""
        state = self.state
        self.log.sequence = state.sequence = state.sequence + 1
        self.log.now = state.now = now
        try:
            station = self.fleet.stations.get(sample.station) or self._discover(sample)
            if station is None:
                if sample.station in self.fleet.context.lenders:
                    self.fleet.context.add(sample)
                return
            self.fleet.touch(station)
            stream = station.stream
            if not self.live:
                self._take(station, () if sample.dead or stream.repeats(sample) else (sample,))
            elif sample.dead:
                stream.lose_connection(now, state.listened)
                self._take(station, ())
                self.look_at(station, SHORTEST_IDLE)
            else:
                steps = stream.state.steps
                idle, newest = not steps.open, steps.newest
                self._take(station, stream.place(sample, now, state.listened))
                if idle or stream.state.burst or (steps.newest <= newest and steps.backlog.steps):
                    self.look_at(station, 0.5 if stream.state.burst else SHORTEST_IDLE)
        except Exception:
            self.note_error()

    def tick(self, now: float, listened: float) -> None:
        """`listened` is how many seconds since the last tick a message would have reached us."""
        state = self.state
        self.log.sequence = state.sequence = state.sequence + 1
        self.log.now = state.now = now
        before, state.listened = state.listened, state.listened + listened
        self.log.listened = state.listened
        while self._due and self._due[0][0] <= state.listened:
            due, name = heapq.heappop(self._due)
            if (station := self.fleet.stations.get(name)) and station.due == due:
                station.due = inf
                try:
                    self._visit(station)
                except Exception:
                    self.note_error()
                    self.look_at(station, SHORTEST_SILENCE)
        for group in self.fleet.groups.values() if int(state.listened) > int(before) else ():
            if group.alerts.state.cases and group.paused(now, now):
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
        queues, stations, self.awaits_steps = self.queues, self.fleet.stations, False
        patient = 2 * queues.waiting < self.most_waiting  # else background fits are not waited for
        if not patient:
            queues.wake_background()
        while most > 0 and (ready := queues.take_ready(min(most, _AT_ONCE), until)):
            most -= sum(len(works) for _, works in ready)
            if self.live:
                names = {work.station: None for _, works in ready for work in works if work.step}
                with suppress(Exception):  # each is then assessed alone, and only the culprit fails
                    self.scoring.prepare([stations[name] for name in names])
            for owner, works in ready:
                for place, work in enumerate(works):
                    if wanted := self._judge(stations[work.station], work, patient):
                        queues.put_back(owner, works[place:], wanted)
                        break
                else:
                    queues.put_back(owner, [], None)
        self.scoring.release()
        if self.live:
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
        for station in self.fleet.stations.values():
            self._finish(station, before)

    def stop_judging(self) -> None:
        """From here on, steps become history without being scored, and nothing alerts."""
        self.live = False
        self.queues.wake_all()

    def retire(self, station: Station, time: float) -> None:
        """Closes its alerts and forgets it. Its history stays until the retention ends."""
        self._finish(station, inf)
        station.alerts.close_all(time, "retired")
        self.queues.remove(station)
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
    def most_waiting(self) -> int:
        """The bound on steps that wait to be judged."""
        return max(MAX_WAITING_STEPS, 3 * len(self.fleet.stations))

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

    def _resume(self, stations: list[Station]) -> None:
        for work in self.state.waiting:
            self.queues.add(self.fleet.stations[work.station], work)
        self.state.waiting, self.state.failures = [], {}
        for station in stations:
            planned = station.training.planned
            if follow_meanings(self.schedule, station, self.state.now):
                self.fleet.touch(station)
            self._take(station, ())  # steps that new settings have closed
            if station.is_fitted:
                self.schedule.resume(station, station.step)
            if (
                station.training.planned is not planned
                or station.stream.rows.end > station.stream.rows.judged
            ):
                self.fleet.touch(station)
            self.look_at(station, 0)
        for group in self.fleet.groups.values():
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
            self.retire(evicted, self.state.now)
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
        if not stream.steps.events:
            return
        events, stream.steps.events = stream.steps.events, []
        sequence, now, work = self.log.sequence, self.log.now, None
        for event in events:
            if isinstance(event, Step):
                if event.overdue or event.retired:
                    station.note_absence(event, self.live)
                self.queues.add(station, work := Work(sequence, now, station.name, event))
            elif isinstance(event, Opened):
                if station.peers:
                    if work is None or work.opened is not None:
                        self.queues.add(station, work := Work(sequence, now, station.name, None))
                    work.opened = event.start
            elif isinstance(event, LateSteps):
                self._take_late(station, event)
            else:
                self._check(station, event)

    def _check(self, station: Station, readings: Sample) -> None:
        cases = station.alerts.state.cases
        for name in self._on_readings if self.live else ():
            open = cases.get(name, NONE_OPEN)
            if reports := station.rules[name].on_readings(readings, station, open):
                self.look_at(station, station.alerts.take(name, reports))
        if cases:
            station.alerts.settle(readings.time)

    def _take_late(self, station: Station, late: LateSteps) -> None:
        series, size = late.series, station.step
        self.fleet.rejections["late"] += late.joined * self.live
        if not len(series):
            return
        gaps = np.diff(series.start, prepend=series.start[0] - size)
        seconds = float(np.minimum(gaps, PATIENCE * size).sum())
        self.schedule.count_late(station, len(series), seconds)
        self.counts["steps"] += len(series)
        if self.live and not (
            station.group and station.group.paused(series.start[0], self.log.now)
        ):
            old = int(np.searchsorted(series.start, station.newest - MAX_LATENESS))
            self.fleet.rejections["late"] += int(series.count[:old].sum())
            self.scoring.judge_late(station, series[old:])

    def _finish(self, station: Station, before: float) -> None:
        self.fleet.touch(station)
        self._take(station, station.stream.end_burst(inf))
        station.stream.finish(before)
        self._take(station, ())

    def _judge(self, station: Station, work: Work, patient: bool) -> PlannedFit | None:
        """Judges one entry of a queue, unless it must wait for the fit that is returned."""
        self.log.sequence, self.log.now = work.sequence, work.now
        group, step, opened = station.group, work.step, work.opened
        if step is not None:
            try:
                self.fleet.touch(station)
                paused = group is not None and group.paused(step.start, work.now)
                if wanted := self._judge_step(station, step, paused, patient):
                    return wanted
            except Exception:
                self.note_error()
            station.stream.rows.judged = step.row + 1
            self.queues.waiting -= 1
            self.counts["steps"] += 1
        if opened is not None and group and self.live and not group.paused(opened, work.now):
            try:
                for name in self._on_opened:
                    facts = station.name, opened, station.step, group.settings
                    reports = group.rules[name].on_opened(*facts, group.alerts.open(name))
                    group.alerts.take(name, reports)
            except Exception:
                self.note_error()
        return None

    def _judge_step(
        self, station: Station, step: Step, paused: bool, patient: bool
    ) -> PlannedFit | None:
        alerts = station.alerts
        if paused or alerts.state.actions or alerts.state.episodes.ongoing:
            alerts.state.episodes.follow("pause", paused, step.start)
            alerts.state.episodes.follow(
                "silence", alerts.under("silence", self.log.now), step.start
            )
        if step.resized:  # the model's windows and scales are those of the old length
            follow_step(self.schedule, station, step.start)
        if paused:
            station.stand_down(step.newest, "paused")
            return None
        if self.live:
            if wanted := self.schedule.before_step(station, step, patient):
                return wanted
            for name in self._on_step:
                if reports := [*station.rules[name].on_step(step, station, alerts.open(name))]:
                    alerts.take(name, reports)
            if model := self.schedule.model_of(station):
                self.scoring.judge(station, model, step)
                if station.settings.borrowed:
                    notices.missing_context(station, step.newest, self.fleet, self.monitor)
        self.schedule.after_step(station, step, may_fit=self.live)
        return None

    def _visit(self, station: Station) -> None:
        """Does what falls due while a station sends nothing."""
        stream, now, listened = station.stream, self.state.now, self.state.listened
        arrivals, settings = stream.state.arrivals, station.settings.alerts
        self.fleet.touch(station)
        self._take(station, stream.end_burst(listened))
        wait = stream.close_idle(listened)
        self._take(station, ())
        quiet = listened - arrivals.heard
        if station.paused:
            if quiet >= max(PATIENCE * arrivals.interval.longest, SHORTEST_SILENCE):
                if stream.rows.judged < stream.rows.end:
                    return self._postpone(station)
                station.stand_down(now, "paused")
                arrivals.heard, arrivals.dead = listened, False  # the wait begins after the pause
            wait = min(wait, max(arrivals.interval.longest, SHORTEST_SILENCE))
        elif quiet >= max(settings.retire_after, PATIENCE * arrivals.interval.longest):
            if stream.rows.judged < stream.rows.end and not stream.channels.on_change:
                return self._postpone(station)
            return self.retire(station, now)
        elif self.live:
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
