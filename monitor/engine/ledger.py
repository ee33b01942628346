"""Opens and closes alerts, and collects what the engine has to say."""

from collections import Counter
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

from monitor.alerts.lifecycle import alert_id
from monitor.engine.state import FleetState
from monitor.engine.station import Group, Station
from monitor.records import Alert, Cause, Kind, Severity

REJECTIONS = ("duplicate", "late", "too_many_stations", "too_many_channels", "counter_jump")


class Score(NamedTuple):
    sequence: int
    time: float
    station: str
    score: float
    threshold: float
    firing: bool


def slot(kind: str, channel: str | None = None) -> str:
    """An owner has at most one firing alert per slot."""
    return kind if channel is None else f"{kind}:{channel}"


class Ledger:
    def __init__(self, fleet: FleetState) -> None:
        self._fleet = fleet
        self.sequence = 0  # of the input that is being acted on
        self.scores: list[Score] | None = None  # a list, where someone wants them
        self.rejections = Counter(dict.fromkeys(REJECTIONS, 0))  # of readings
        self.counts: Counter[str] = Counter()
        self._events: list[tuple[int, Alert]] = []

    def take_alerts(self) -> list[Alert]:
        """In the order of the inputs that decided them, however those were batched."""
        events, self._events = self._events, []
        return [alert for _, alert in sorted(events, key=itemgetter(0))]

    def fire(
        self,
        station: Station,
        kind: Kind,
        time: float,
        text: str,
        causes: tuple[Cause, ...] = (),
        channel: str | None = None,
        severity: Severity | None = None,
    ) -> None:
        """Callers ask again at every step, so what a silence holds back fires when it ends."""
        if slot(kind, channel) in station.state.alerts or station.silenced(time):
            return
        alert = self._open(
            station.name,
            kind,
            channel,
            time,
            severity=severity or station.settings.alerts.severity_of(kind),
            summary=f"{station.name}: {text}",
            station=station.name,
            group=station.group.name if station.group else None,
            causes=causes,
            info=station.info,
        )
        station.state.alerts[slot(kind, channel)] = alert
        if episode := station.episode(kind, channel):
            episode.alert = alert.id

    def fire_fleet(
        self,
        group: Group,
        what: str,
        time: float,
        text: str,
        members: list[str],
        causes: tuple[Cause, ...] = (),
    ) -> None:
        if what not in group.state.alerts:
            group.state.alerts[what] = self._open(
                f"{group.name}/{what}",
                "fleet",
                None,
                time,
                severity=group.settings.alerts.severity_of("fleet"),
                summary=f"{group.name}: {text}",
                group=group.name,
                members=tuple(members),
                causes=causes,
            )

    def fire_monitor(self, what: str, time: float, text: str, severity: Severity) -> None:
        if what not in self._fleet.alerts:
            alert = self._open(what, "monitor", None, time, severity=severity, summary=text)
            self._fleet.alerts[what] = alert

    def resolve(
        self, alerts: dict[str, Alert], key: str, time: float, resolution: str = "recovered"
    ) -> None:
        if alert := alerts.pop(key, None):
            self._events.append((self.sequence, resolved(alert, time, resolution)))

    def _open(
        self, subject: str, kind: Kind, channel: str | None, time: float, **fields: Any
    ) -> Alert:
        name = alert_id(subject, kind, channel, time)
        alert = Alert(name, "firing", kind, time=time, started=time, channel=channel, **fields)
        self._events.append((self.sequence, alert))
        return alert


def resolved(alert: Alert, time: float, resolution: str) -> Alert:
    return replace(alert, status="resolved", time=max(time, alert.started), resolution=resolution)
