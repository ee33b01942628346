"""Takes closed steps from their queues, through the model and the rules, to the refit schedule."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from monitor.alerts.owner import NONE_OPEN, Alerts
from monitor.engine import notices
from monitor.engine.fleet import Fleet
from monitor.engine.queue import StepQueues, Work
from monitor.engine.reset import follow_step
from monitor.engine.schedule import Schedule
from monitor.engine.scoring import Scoring
from monitor.engine.station import Group, Station
from monitor.engine.training_state import PlannedFit
from monitor.rules.table import GROUP_RULES, with_hook
from monitor.steps.builder import LateSteps, Step
from monitor.steps.interval import PATIENCE

MAX_WAITING_STEPS = 50_000  # or three for each station, where that is more
MAX_LATENESS = 7 * 86400.0  # steps that come later than this are stored and learnt, but not scored
_AT_ONCE = 500  # entries of the queues, which bounds the arrays that are stacked


class Judging:
    def __init__(
        self, fleet: Fleet, schedule: Schedule, monitor: Alerts, note_error: Callable[[], None]
    ) -> None:
        self._fleet, self._schedule, self._monitor = fleet, schedule, monitor
        self._log, self._note_error = monitor.log, note_error
        self.live = True  # False while history is only gathered: nothing is scored, nothing alerts
        self.queues, self.scoring = StepQueues(), Scoring(schedule, fleet.counts)
        self._on_step, self._on_opened = with_hook("on_step"), with_hook("on_opened", GROUP_RULES)

    @property
    def most_waiting(self) -> int:
        """The bound on steps that wait to be judged."""
        return max(MAX_WAITING_STEPS, 3 * len(self._fleet.stations))

    def drain(self, most: float, until: float) -> None:
        queues, stations = self.queues, self._fleet.stations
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

    def take_late(self, station: Station, late: LateSteps) -> None:
        """Judges a backlog at once. Its steps lie in the past, and no other depends on them."""
        series, size, fleet, group = late.series, station.step, self._fleet, station.group
        fleet.rejections["late"] += late.joined * self.live
        if not len(series):
            return
        gaps = np.diff(series.start, prepend=series.start[0] - size)
        seconds = float(np.minimum(gaps, PATIENCE * size).sum())
        self._schedule.count_late(station, len(series), seconds)
        fleet.counts["steps"] += len(series)
        if self.live and not (group and group.paused(series.start[0], self._log.now)):
            old = int(np.searchsorted(series.start, station.newest - MAX_LATENESS))
            fleet.rejections["late"] += int(series.count[:old].sum())
            self.scoring.judge_late(station, series[old:])

    def _judge(self, station: Station, work: Work, patient: bool) -> PlannedFit | None:
        """Judges one entry of a queue, unless it must wait for the fit that is returned."""
        self._log.sequence, self._log.now = work.sequence, work.now
        group, step, opened = station.group, work.step, work.opened
        if step is not None:
            try:
                self._fleet.touch(station)
                if wanted := self._judge_step(station, step, patient):
                    return wanted
            except Exception:
                self._note_error()
            station.stream.rows.judged = step.row + 1
            self.queues.waiting -= 1
            self._fleet.counts["steps"] += 1
        if opened is not None and group and self.live and not group.paused(opened, work.now):
            try:
                self._tell_peers(group, station, opened)
            except Exception:
                self._note_error()
        return None

    def _judge_step(self, station: Station, step: Step, patient: bool) -> PlannedFit | None:
        alerts, schedule, now = station.alerts, self._schedule, self._log.now
        paused = station.group is not None and station.group.paused(step.start, now)
        if paused or alerts.state.actions or alerts.state.episodes.ongoing:
            alerts.state.episodes.follow("pause", paused, step.start)
            alerts.state.episodes.follow("silence", alerts.under("silence", now), step.start)
        if step.resized:  # the model's windows and scales are those of the old length
            follow_step(schedule, station, step.start)
        if paused:
            station.stand_down(step.newest, "paused")
            return None
        if self.live:
            if wanted := schedule.before_step(station, step, patient):
                return wanted
            for name in self._on_step:
                open = alerts.state.cases.get(name, NONE_OPEN)
                if reports := [*station.rules[name].on_step(step, station, open)]:
                    alerts.take(name, reports)
            if model := schedule.model_of(station):
                self.scoring.judge(station, model, step)
                if station.settings.borrowed:
                    notices.missing_context(station, step.newest, self._fleet, self._monitor)
        schedule.after_step(station, step, may_fit=self.live)
        return None

    def _tell_peers(self, group: Group, station: Station, opened: float) -> None:
        facts = station.name, opened, station.step, group.settings
        for name in self._on_opened:
            if reports := [*group.rules[name].on_opened(*facts, group.alerts.open(name))]:
                group.alerts.take(name, reports)
