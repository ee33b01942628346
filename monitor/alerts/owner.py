"""The alerts of one station, one group or the monitor, as rules fire and resolve them.

A rule calls `fire` at every step while its condition holds, and `resolve` when it has ended. This
class turns that into one page, and holds it back during a silence or after an operator's verdict.
"""

from collections.abc import Callable, Mapping
from math import inf, nan
from typing import Any

from msgspec import field

from monitor.alerts import wording
from monitor.alerts.episodes import Episode, Episodes
from monitor.alerts.log import AlertLog, alert_id, slot_of
from monitor.config.detection import Detection
from monitor.diagnosis.faults import likely_faults
from monitor.records import (
    Action,
    ActionType,
    Alert,
    Finding,
    Kind,
    Severity,
    State,
    format_time,
)

Describe = Callable[[Finding, Detection, float], str]  # a finding's sentence at a time

MAX_ACTIONS = 500  # that stand for one owner
_SIMILAR = 2.0  # times a dismissed alert's deviation, up to which a new one is the same again
TROUBLE = ("anomaly", "limit", "stuck")  # the kinds that say something is wrong with the plant


class Dismissed(State):
    """An alert that a verdict has closed, while its rule still finds the condition."""

    alert: Alert
    action: Action


class AlertsState(State):
    firing: dict[str, Alert] = {}  # by slot, each as it fired
    present: dict[str, Finding] = {}  # what the rule finds now
    dismissed: dict[str, Dismissed] = {}
    episodes: Episodes = field(default_factory=Episodes)
    actions: list[Action] = []  # those that stand: silences, pauses and verdicts


class Alerts:
    __slots__ = ("_info", "_past", "_unit_of", "group", "log", "settings", "state", "station")

    def __init__(
        self,
        log: AlertLog,
        state: AlertsState,
        settings: Detection,
        station: str | None = None,
        group: str | None = None,
        info: Mapping[str, str] | None = None,
        unit_of: Callable[[str], str | None] | None = None,
    ) -> None:
        self.log, self.state, self.settings = log, state, settings
        self.station, self.group, self._info, self._unit_of = station, group, info, unit_of
        self._past = False
        for alert in state.firing.values():
            log.track(alert, station)

    def fire(
        self,
        kind: Kind,
        finding: Finding,
        time: float,
        key: str | None = None,
        describe: Describe = wording.deviations,
        late: bool = False,
        **details: Any,
    ) -> None:
        """Reports that a condition holds. `key` tells apart several alerts of one kind.

        `late` says that the reading behind it is not the station's newest.
        `details` are further fields of the `Alert`: `channel`, `severity`, `members` or `info`.
        """
        state, slot = self.state, slot_of(kind, key)
        finding = state.present[slot] = self._with_units(finding)
        if slot in state.firing:
            return
        self._begin_episode(kind, slot, finding)
        if state.actions and self._holds_back(kind, slot, finding):
            return
        state.dismissed.pop(slot, None)
        owner, text = self.station or self.group, describe(finding, self.settings, time)
        if self._past:
            text += f", in the past: the readings of {format_time(round(time))} came late"
        severity: Severity = details.pop("severity", None) or self.settings.alerts.severity_of(kind)
        alert = state.firing[slot] = Alert(
            self._new_id(kind, key, time, finding if late else None),
            "firing",
            kind,
            severity,
            time=time,
            started=time,
            summary=f"{owner}: {text}" if owner else text,
            station=self.station,
            group=self.group,
            causes=finding.causes,
            info=details.pop("info", None) or dict(self._info or {}),
            finding=finding,
            faults=likely_faults(finding, self.settings) if self.station else (),
            slot=slot,
            **details,
        )
        if episode := state.episodes.ongoing.get(slot):
            episode.alert = alert.id
        self.log.fired(alert, self.station)

    def announce(self, kind: Kind, key: str, time: float, text: str, **details: Any) -> None:
        """Fires an alert that has a sentence, and no channel behind it."""
        self.fire(kind, Finding(key, time), time, key, lambda *_: text, **details)

    def resolve(
        self, kind: Kind, time: float, key: str | None = None, resolution: str = "recovered"
    ) -> None:
        """Reports that a condition has ended, if it held."""
        self.close(slot_of(kind, key), time, resolution)

    def close(self, slot: str, time: float, resolution: str) -> None:
        state = self.state
        state.present.pop(slot, None)
        state.dismissed.pop(slot, None)
        state.episodes.end(slot, time, resolution)
        if alert := state.firing.pop(slot, None):
            self.log.resolved(alert, time, resolution)

    def close_all(self, time: float, resolution: str, but: Kind | None = None) -> None:
        for slot in {**self.state.firing, **self.state.present}:
            if slot.partition(":")[0] != but:
                self.close(slot, time, resolution)

    def open_keys(self, kind: Kind, *rules: str) -> list[str | None]:
        """The keys of this kind whose condition holds, whether or not anyone has been paged.

        Where several rules share the kind, `rules` selects by the findings' `rule`.
        """
        found = {slot: finding_of(alert) for slot, alert in self.state.firing.items()}
        found |= self.state.present
        slots = (s.partition(":") for s, f in found.items() if not rules or f.rule in rules)
        return [key if colon else None for name, colon, key in slots if name == kind]

    def firing(self, kind: Kind, key: str | None = None) -> Alert | None:
        return self.state.firing.get(slot_of(kind, key))

    def verdicts(self, kind: Kind, key: str | None = None) -> set[ActionType]:
        """What operators have said of the alert that this condition raised."""
        dismissed = self.state.dismissed.get(slot_of(kind, key))
        alert = dismissed.alert if dismissed else self.firing(kind, key)
        return {action.type for action in self.state.actions if alert and action.alert == alert.id}

    def under(self, type: ActionType, now: float) -> bool:
        """Whether a silence or a pause is in force at this time of our clock."""
        return any(action.type == type and action.covers(now) for action in self.state.actions)

    def keep(self, action: Action) -> None:
        """Adds an action to those that stand, and forgets silences that are over."""
        actions = self.state.actions[1 - MAX_ACTIONS :]
        kept = [a for a in actions if a.type != "silence" or (a.end or inf) > action.time]
        self.state.actions = [*kept, action]

    def adopt(self, alert: Alert) -> None:
        """Takes over an alert that people have been told of, in place of any other in its slot."""
        if other := self.state.firing.get(alert.slot):
            self.log.untrack(other)
        self.state.firing[alert.slot] = alert
        self.log.track(alert, self.station)
        self._begin_episode(alert.kind, alert.slot, finding_of(alert))
        if episode := self.state.episodes.ongoing.get(alert.slot):
            episode.alert = alert.id

    def of_the_past(self) -> "Alerts":
        """Separate slots for what is found in a backlog, under the same silences and verdicts."""
        state = AlertsState(actions=self.state.actions)
        names = self.station, self.group, self._info, self._unit_of
        past = Alerts(self.log, state, self.settings, *names)
        past._past = True
        return past

    def _new_id(self, kind: Kind, key: str | None, time: float, late: Finding | None) -> str:
        """Under a wrong clock two events can have one time, and each must still page."""
        identity = self.station or self.group, kind, key, time
        if late:  # by its value, so that a backlog which is sent twice pages once
            return alert_id(*identity, *(cause.observed for cause in late.causes))
        id, used = alert_id(*identity), {episode.alert for episode in self.state.episodes.past}
        while id in used:
            id = alert_id(*identity, id)
        return id

    def _begin_episode(self, kind: Kind, slot: str, finding: Finding) -> None:
        if kind in TROUBLE and slot not in self.state.episodes.ongoing:
            channels = tuple(cause.channel for cause in finding.causes)
            episode = Episode(kind, finding.onset, channels=channels, rule=finding.rule)
            self.state.episodes.ongoing[slot] = episode

    def _with_units(self, finding: Finding) -> Finding:
        if self._unit_of is None:
            return finding
        causes = (c._replace(unit=c.unit or self._unit_of(c.channel)) for c in finding.causes)
        return finding._replace(causes=tuple(causes))

    def _holds_back(self, kind: Kind, slot: str, finding: Finding) -> bool:
        now = self.log.now
        dismissed = self.state.dismissed.get(slot)
        if self.under("silence", now) or (dismissed and dismissed.action.covers(now)):
            return True
        # A verdict also covers the same thing coming back: the same channel, much as far off.
        patterns = [a.pattern for a in self.state.actions if a.pattern and a.covers(now)]
        if kind not in ("anomaly", "stuck") or not finding.causes:
            return False
        name, deviation = next(iter(pattern_of(finding).items()))
        return any(0 <= deviation / (pattern.get(name) or nan) <= _SIMILAR for pattern in patterns)


def finding_of(alert: Alert) -> Finding:
    """What was found when it fired. An alert that 0.1.0 raised has only its causes."""
    return alert.finding or Finding(alert.kind, alert.onset, alert.causes)


def pattern_of(finding: Finding) -> dict[str, float]:
    """Each cause's deviation, strongest first, by a key that says what deviates and how."""
    pattern = {}
    for channel, observed, expected, feature, _ in finding.causes:
        how = "fluctuation" if feature in ("std", "roughness") else finding.rule
        size = 1.0 if expected is None else (observed or 0) - expected  # a stuck channel has none
        pattern[channel if how == "anomaly" else slot_of(how, channel)] = size
    return pattern
