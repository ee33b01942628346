"""Turns the findings of one station, one group or the monitor into alerts.

    Found -> precedence -> flapping -> an open case -> silences -> verdicts -> merging -> it fires
    Ended -> a reading must show it -> flapping -> the case closes, and its alert resolves

A stage that holds a case back leaves its name in `Case.held`.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf, isnan
from typing import Any

from monitor.alerts import flapping, precedence, verdicts
from monitor.alerts.episodes import Episode
from monitor.alerts.flapping import LINGERING, Flaps
from monitor.alerts.log import AlertLog, alert_id
from monitor.alerts.state import STANDING, AlertsState, Case, finding_of, rule_and_key, slot_of
from monitor.config.detection import Detection
from monitor.diagnosis.faults import likely_faults
from monitor.model import method
from monitor.records import (
    Action,
    Alert,
    Finding,
    Kind,
    format_duration,
    format_time,
    standing,
)
from monitor.rules.rule import Ended, Found, Reports
from monitor.steps.stream import Stream

MAX_ACTIONS = 500  # kept for one station or group
TROUBLE = ("anomaly", "limit", "stuck")  # the kinds that say something is wrong with the plant
NONE_OPEN: Mapping[str, Case] = {}


class Alerts:
    __slots__ = ("_hold_shared", "_past", "_stream", "group", "log", "settings", "state", "station")

    def __init__(
        self,
        log: AlertLog,
        state: AlertsState,
        settings: Detection,
        station: str | None = None,
        group: str | None = None,
        stream: Stream | None = None,
        hold_shared: Callable[[str, Case], str | None] | None = None,
    ) -> None:
        self.log, self.state, self.settings = log, state, settings
        self.station, self.group, self._stream = station, group, stream
        self._past, self._hold_shared = False, hold_shared
        for alert in self.all_firing():
            log.track(alert, station)

    # What rules report

    def open(self, rule: str) -> Mapping[str, Case]:
        """This rule's open findings, by key."""
        return self.state.cases.get(rule, NONE_OPEN)

    def take(self, rule: str, reports: Reports) -> float:
        """Acts on what a rule returned. Returns the seconds until it wants to look again."""
        wait = inf
        for report in list(reports):  # run the generator first: it reads the cases that we change
            if isinstance(report, Found):
                self._found(rule, report)
            elif isinstance(report, Ended):
                self._ended(rule, report)
            else:
                wait = min(wait, report.seconds)
        return wait

    def settle(self, time: float) -> None:
        """Resolves the alerts that have stayed away for long enough to be no longer flapping."""
        for slot in list(self.open(LINGERING)):
            flaps = self.state.flaps[slot]
            if time >= flaps.ended + self._linger(flaps):
                self.close(LINGERING, slot, time, "recovered")

    def close(self, rule: str, key: str, time: float, resolution: str) -> None:
        case = self._remove(rule, key, time, resolution)
        if case and case.firing:
            self.log.resolved(case.firing, time, resolution)

    def close_all(
        self, time: float, resolution: str, which: Callable[[str, Case], bool] = lambda *_: True
    ) -> None:
        """Closes every case, or those that `which` selects by their rule and themselves."""
        for rule, key, case in self.state.each_case():
            if which(rule, case):
                self.close(rule, key, time, resolution)

    def amend(self, case: Case, **fields: Any) -> None:
        """Updates a firing alert, for the page, reminders and its resolution. It pages no one."""
        if case.firing:
            case.alert = replace(case.firing, **fields)
            self.log.track(case.alert, self.station)

    def _found(self, rule: str, found: Found, **fields: Any) -> None:
        """`fields` replace those of a new alert."""
        finding, now = self._with_units(found.finding), self.log.now
        case = self.open(rule).get(found.key) or self._begin(rule, found, finding)
        if case is None:
            return
        case.finding = finding
        if case.kind in verdicts.DISMISSIBLE:
            if episode := self.state.episodes.ongoing.get(slot_of(rule, found.key)):
                episode.size = max(episode.size, finding.size)
                episode.peak = verdicts.widest(episode.peak, finding)
            self._lapse(case, found.time)
        if case.firing or case.held == STANDING:
            return
        if self.is_silenced(now):
            case.held = "verdict" if case.held == "verdict" else "silence"
        elif verdicts.dismissal(self.standing, case, now):
            case.held = "verdict"
        elif self._hold_shared and (held := self._hold_shared(self.station or "", case)):
            case.held = held
        else:
            alert = replace(self._new_alert(rule, found, finding), **fields)
            if (flaps := self.state.flaps.get(alert.slot)) and flaps.returns and not found.late:
                calm = format_duration(max(found.time - flaps.ended, 0))
                text = f"; back after {calm}"
                alert = replace(alert, summary=alert.summary + text)
            self._attach(case, alert)
            self.log.fired(alert, self.station)

    def _lapse(self, case: Case, time: float) -> None:
        """Closes an alert as "standing" if it has lasted for days and no one has taken it."""
        alert, rule = case.firing, case.finding.rule
        if alert is None or case.taken or rule == "no_heat":  # no heat stays an emergency
            return
        is_old = time - alert.started >= method.METHOD.lasting
        if case.finding.has_lasted if rule == "anomaly" else is_old:
            self.log.resolved(alert, time, STANDING)
            case.held = STANDING

    def set_aside_lasting(self, time: float) -> None:
        """Closes the alerts on changes that have lasted, and keeps their cases."""
        for _, _, case in self.state.each_case():
            if case.firing and case.finding.has_lasted:
                self.log.resolved(case.firing, time, "paused")
                case.held = STANDING

    def _begin(self, rule: str, found: Found, finding: Finding) -> Case | None:
        """The case for a finding that was not open, unless another finding explains it."""
        state, slot, time = self.state, slot_of(rule, found.key), found.time
        settling = precedence.settling(self.settings, self._step)
        if precedence.is_outranked(state, finding, time, settling):
            return None
        for other in precedence.superseded(state, finding, settling):
            self.close(*other, time, "superseded")
        self.settle(time)
        lingering, window = self.open(LINGERING), self._flap_window
        state.flaps = {
            s: f for s, f in state.flaps.items() if s in lingering or time - f.ended < window
        }
        if slot in state.flaps and not found.late:
            state.flaps[slot].note_return(time)
        if (case := self._remove(LINGERING, slot, time, None)) and case.alert:
            case.finding = finding
            self.amend(case, returns=case.alert.returns + 1)
            self._attach(self._open(rule, found.key, case), case.alert)
            return case
        return self._open(rule, found.key, Case(finding, kind=found.kind, opened=self.log.now))

    def _ended(self, rule: str, ended: Ended) -> None:
        case, slot, time = self.open(rule).get(ended.key), slot_of(rule, ended.key), ended.time
        if case is None or (ended.reason == "recovered" and self._lacks_reading(case)):
            return
        may_flap = case.kind in flapping.KINDS and case.finding.rule != "past_limit"
        if ended.reason == "recovered" and case.firing and may_flap and self._flap_window:
            flaps = self.state.flaps.setdefault(slot, Flaps(time))
            flaps.note_end(time, case.finding)
            if self._linger(flaps):
                self._remove(rule, ended.key, time, ended.reason)
                self.state.cases.setdefault(LINGERING, {})[slot] = case
                return
        self.close(rule, ended.key, time, ended.reason)

    def _lacks_reading(self, case: Case) -> bool:
        """Whether the step that is being judged has no value of the channel behind this case."""
        if case.kind not in ("anomaly", "stuck") or not case.channel or self._past:
            return False
        rows = self._stream.rows if self._stream else None
        return rows is not None and isnan(rows.mean(rows.judged, case.channel))

    def _remove(self, rule: str, key: str, time: float, resolution: str | None) -> Case | None:
        state = self.state
        if case := self.open(rule).get(key):
            del state.cases[rule][key]
            if not state.cases[rule]:
                del state.cases[rule]
            state.episodes.end(slot_of(rule, key), time, resolution)
        return case

    def _open(self, rule: str, key: str, case: Case) -> Case:
        self.state.cases.setdefault(rule, {})[key] = case
        if case.kind in TROUBLE:
            finding = case.finding
            channels = tuple(cause.channel for cause in finding.causes)
            episode = Episode(case.kind, finding.onset, channels=channels, rule=finding.rule)
            self.state.episodes.ongoing.setdefault(slot_of(rule, key), episode)
        return case

    def _attach(self, case: Case, alert: Alert) -> None:
        case.alert, case.held = alert, None
        case.verdicts = tuple(a.type for a in self.standing if a.alert == alert.id)
        if episode := self.state.episodes.ongoing.get(alert.slot):
            episode.alert = alert.id

    def _new_alert(self, rule: str, found: Found, finding: Finding) -> Alert:
        time, owner = found.time, self.station or self.group
        text = found.describe(finding, self.settings, time)
        if self._past:
            text += f", in the past: the readings of {format_time(round(time))} came late"
        return Alert(
            self._new_id(rule, found),
            "firing",
            found.kind,
            found.severity or self.settings.alerts.severity_of(found.kind),
            time=time,
            started=time,
            summary=f"{owner}: {text}" if owner else text,
            station=self.station,
            channel=found.channel,
            group=self.group,
            causes=finding.causes,
            members=found.members,
            info=dict(self._stream.info if self._stream else {}),
            finding=finding._replace(old_normal=None),  # only the case needs that
            faults=likely_faults(finding, self.settings) if self.station else (),
            slot=slot_of(rule, found.key),
        )

    def _new_id(self, rule: str, found: Found) -> str:
        """An id for a new alert, unlike those of earlier ones.

        Under a wrong clock two events can have the same time, and each must still page.
        """
        key = found.key if rule == found.kind else slot_of(rule, found.key)
        identity = self.station or self.group, found.kind, key or None, found.time
        if found.late:  # the id depends on the values, so a backlog that is sent twice pages once
            return alert_id(*identity, *(cause.observed for cause in found.finding.causes))
        id, used = alert_id(*identity), {episode.alert for episode in self.state.episodes.past}
        while id in used:
            id = alert_id(*identity, id)
        return id

    def _with_units(self, finding: Finding) -> Finding:
        if self._stream is None:
            return finding
        unit_of = self._stream.channels.unit_of
        causes = (c._replace(unit=c.unit or unit_of(c.channel)) for c in finding.causes)
        return finding._replace(causes=tuple(causes))

    @property
    def _step(self) -> float:
        return (self._stream and self._stream.step) or 1.0

    @property
    def _flap_window(self) -> float:
        return flapping.window(self.settings, self._step)

    def _linger(self, flaps: Flaps) -> float:
        return flaps.linger(self._flap_window, self._step)

    # Alerts that callers raise directly, with a text. Their kind serves as the rule's name.

    def announce(self, kind: Kind, key: str, time: float, text: str, **fields: Any) -> None:
        """Raises an alert with this text. `fields` set others of `Alert`, such as `severity`."""
        self._found(kind, Found(kind, key, Finding(key, time), time, lambda *_: text), **fields)

    def resolve(self, kind: Kind, time: float, key: str, resolution: str = "recovered") -> None:
        self.close(kind, key, time, resolution)

    def open_keys(self, kind: Kind) -> list[str]:
        return list(self.open(kind))

    def firing(self, rule: str, key: str = "") -> Alert | None:
        case = self.open(rule).get(key)
        return case.firing if case else None

    def all_firing(self) -> list[Alert]:
        return [alert for _, _, case in self.state.each_case() if (alert := case.firing)]

    def case_of(self, id: str) -> Case | None:
        """The open case that raised this alert."""
        cases = (case for _, _, case in self.state.each_case())
        return next((case for case in cases if case.alert and case.alert.id == id), None)

    # What operators do

    @property
    def standing(self) -> list[Action]:
        """The actions that no later verdict has overruled."""
        return standing(self.state.actions)

    def is_silenced(self, now: float) -> bool:
        """Whether a silence is in force at this time of our clock."""
        return any(a.type == "silence" and a.covers(now) for a in self.state.actions)

    def add(self, action: Action, time: float) -> None:
        """Adds an action to the history. `time` is the present on the readings' clock."""
        actions = self.state.actions[1 - MAX_ACTIONS :]
        kept = [a for a in actions if a.type != "silence" or (a.end or inf) > action.time]
        self.state.actions = [*kept, action]
        self._follow_verdicts(action.time, time)

    def withdraw(self, action: Action, now: float, time: float) -> None:
        """Undoes an action. `now` is on our clock, and `time` on the readings' clock."""
        self.state.actions = [other for other in self.state.actions if other.id != action.id]
        self._follow_verdicts(now, time)

    def _follow_verdicts(self, now: float, time: float) -> None:
        """Resolves the alerts that a verdict dismisses, and fires again those that none does."""
        actions = self.standing
        for _, _, case in self.state.each_case():
            if (alert := case.alert) is None:
                continue
            case.verdicts = tuple(action.type for action in actions if action.alert == alert.id)
            dismissal = verdicts.dismissal(actions, case, now)
            if dismissal and case.firing:
                case.held = "verdict"
                self.log.resolved(alert, time, verdicts.RESOLUTIONS[dismissal.type])
            elif case.held == "verdict" and not dismissal:
                if verdicts.RESOLUTIONS.keys() & case.verdicts:
                    # The verdict expired and was not undone, so the next report raises a new alert.
                    continue
                case.alert, case.held = replace(alert, time=max(time, alert.time)), None
                self.log.fired(case.alert, self.station)

    # Restarts and backlogs

    def adopt(self, alert: Alert) -> None:
        """Takes over an alert that people have been told of, in place of any other in its slot."""
        rule, key = rule_and_key(alert.slot)
        case = self.open(rule).get(key)
        if case and case.firing:
            self.log.untrack(case.firing)
        self._attach(case or self._open(rule, key, Case(finding_of(alert), kind=alert.kind)), alert)
        self.log.track(alert, self.station)

    def discard(self, rule: str, key: str, time: float) -> None:
        """Closes a case without telling anyone."""
        if (case := self._remove(rule, key, time, "recovered")) and case.alert:
            self.log.untrack(case.alert)

    def of_the_past(self) -> "Alerts":
        """Separate cases for what is found in a backlog, under the same silences and verdicts."""
        state = AlertsState(actions=self.state.actions)
        past = Alerts(self.log, state, self.settings, self.station, self.group, self._stream)
        past._past = True
        return past
