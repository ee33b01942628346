"""Collects every alert that fires or resolves, for the engine's caller to take."""

import hashlib
import json
from dataclasses import replace
from operator import itemgetter

from monitor.records import Alert, Kind, format_times


class AlertLog:
    def __init__(self) -> None:
        self.sequence = 0  # numbers the input that is being acted on
        self.now = 0.0  # our clock when that input came
        self.listened = 0.0  # the listening clock at the newest input
        self.firing: dict[str, Alert] = {}  # of all owners, by id
        # The present name of each one's station. An alert keeps the name that it fired under.
        self.stations: dict[str, str | None] = {}
        self._changes: list[tuple[int, Alert]] = []

    def track(self, alert: Alert, station: str | None) -> None:
        """Notes an alert that is firing already."""
        self.firing[alert.id], self.stations[alert.id] = alert, station

    def untrack(self, alert: Alert) -> None:
        self.firing.pop(alert.id, None)
        self.stations.pop(alert.id, None)

    def fired(self, alert: Alert, station: str | None) -> None:
        self.track(alert, station)
        self._changes.append((self.sequence, alert))

    def resolved(self, alert: Alert, time: float, resolution: str) -> None:
        self.untrack(alert)
        if alert.returns:
            summary = f"{alert.summary}; it came back {format_times(alert.returns)}"
            alert = replace(alert, summary=summary)
        ended = replace(alert, status="resolved", time=max(time, alert.started))
        self._changes.append((self.sequence, replace(ended, resolution=resolution)))

    def changed_stations(self) -> list[str]:
        """Those of the changes that have not been taken yet."""
        names = (self.stations.get(alert.id) or alert.station for _, alert in self._changes)
        return list(filter(None, names))

    def take(self) -> list[Alert]:
        """The changes, in the order of the inputs that decided them, however those were batched."""
        changes, self._changes = self._changes, []
        return [alert for _, alert in sorted(changes, key=itemgetter(0))]


def alert_id(subject: str | None, kind: Kind, key: str | None, time: float, *marks: object) -> str:
    """An id that is the same in every run, so that a restart never pages twice for one event."""
    identity = json.dumps([subject, kind, key, round(time * 1000), *marks])
    return hashlib.sha256(identity.encode()).hexdigest()[:16]
