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
from monitor.engine.station import Station
from monitor.engine.training_state import PlannedFit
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

    @property
    def most_waiting(self) -> int:
        """The bound on steps that wait to be judged."""
        return max(MAX_WAITING_STEPS, 3 * len(self._fleet.stations))

    @property
    def is_crowded(self) -> bool:
        """Whether the waiting steps have reached half of their bound."""
        return 2 * self.queues.waiting >= self.most_waiting

    def drain(self, most: float, until: float) -> None:
        queues, stations = self.queues, self._fleet.stations
        patient = not self.is_crowded  # else background fits are not waited for
        if not patient:
            queues.wake_background()
        while most > 0 and (ready := queues.take_ready(min(most, _AT_ONCE), until)):
            most -= sum(work.steps or 1 for _, works in ready for work in works)
            if self.live:
                names = {work.station: None for _, works in ready for work in works if work.step}
                with suppress(Exception):  # each is then assessed alone, and only the culprit fails
                    self.scoring.prepare([stations[name] for name in names])
            for owner, works in ready:
                for place, work in enumerate(works):
                    if wanted := self._judge(work, patient):
                        queues.put_back(owner, works[place:], wanted)
                        break
                else:
                    queues.put_back(owner, [], None)
        self.scoring.release()

    def _judge(self, work: Work, patient: bool) -> PlannedFit | None:
        """Judges one entry of a queue, unless it must wait for the fit that is returned."""
        self._log.sequence, self._log.now = work.sequence, work.now
        station = self._fleet.to_change(self._fleet.stations[work.station])
        try:
            if work.late:
                self._judge_late(station, work.late)
            elif work.step and (wanted := self._judge_step(station, work.step, patient)):
                return wanted
        except Exception:
            self._note_error()
        if work.step:
            station.rows.judged = work.step.row + 1
        self.queues.done(work)
        self._fleet.counts["steps"] += work.steps
        if work.opened is not None and self.live:
            try:
                self._tell_peers(station, work.opened)
            except Exception:
                self._note_error()
        return None

    def _judge_step(self, station: Station, step: Step, patient: bool) -> PlannedFit | None:
        alerts, schedule, paused = station.alerts, self._schedule, station.is_paused(step.start)
        if paused or alerts.state.actions or alerts.state.episodes.ongoing:
            alerts.state.episodes.follow("pause", paused, step.start)
            alerts.state.episodes.follow("silence", alerts.is_silenced(station.now), step.start)
        if step.resized:  # the model's windows and scales are those of the old length
            follow_step(schedule, station, step.start)
        if paused:
            station.stand_down(step.newest, "paused")
            return None
        if self.live:
            if wanted := schedule.before_step(station, step, patient):
                return wanted
            if model := schedule.model_of(station):
                self.scoring.judge(station, model, step)
                if station.settings.borrowed:
                    notices.missing_context(station, step.newest, self._fleet, self._monitor)
        schedule.after_step(station, step, may_fit=self.live)
        return None

    def _judge_late(self, station: Station, late: LateSteps) -> None:
        """A stand-in takes the steps, so that they disturb no rule. Its alerts resolve as past."""
        series, size, rejections = late.series, station.step, self._fleet.rejections
        rejections["late"] += late.joined * self.live
        if not late.count:
            return
        station.rows.late.append(series)
        gaps = np.diff(series.start, prepend=series.start[0] - size)
        self._schedule.count_late(
            station, late.count, float(gaps.clip(None, PATIENCE * size).sum())
        )
        if not self.live or station.is_paused(series.start[0]):
            return
        too_old = int(series.start.searchsorted(late.newest - MAX_LATENESS))
        rejections["late"] += int(series.count[:too_old].sum())
        if not (len(series := series[too_old:]) and (model := self._schedule.model_of(station))):
            return
        past = station.stand_in(series, self.scoring.look_back(station))
        for row, start in enumerate(series.start.tolist(), first := past.rows.judged):
            self.scoring.judge(past, model, Step(start, row, start, size, 0))
            past.rows.judged += 1
        past.alerts.close_all(start + size, "past")
        for episode in past.alerts.state.episodes.past:
            station.alerts.state.episodes.add(episode)
        series.table[:] = (
            past.rows.series(first, past.rows.end).with_channels(series.channels).table
        )

    def _tell_peers(self, station: Station, opened: float) -> None:
        if (group := station.peers) and not station.is_paused(opened):
            size, cases = station.step, group.alerts.state.cases
            for name, rule in group.rules.items():
                open = cases.get(name, NONE_OPEN)
                if reports := [*rule.on_opened(station.name, opened, size, group.settings, open)]:
                    group.alerts.take(name, reports)
