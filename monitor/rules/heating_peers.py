"""What the substations of a group show each other: whether they heat."""

from monitor.config.detection import Detection
from monitor.rules.rule import AssessedStep, GroupRule, Open, Reports

_KEPT_STEPS = 16


class HeatingPeers(GroupRule):
    """Whether most of a group's stations heat."""

    latest: dict[str, tuple[float, bool]] = {}  # until when a report holds, and whether it heats
    published: dict[str, tuple[float, bool]] = {}  # the same, as the others may see it
    heating: dict[float, bool] = {}  # by the start of a step

    def on_opened(
        self, station: str, start: float, size: float, settings: Detection, open: Open
    ) -> Reports:
        if station in self.latest:
            self.published[station] = self.latest[station]
        if start not in self.heating and self.published:
            reports = [heats for until, heats in self.published.values() if start <= until]
            if len(self.heating) >= _KEPT_STEPS:
                del self.heating[next(iter(self.heating))]
            self.heating[start] = sum(reports) > len(reports) / 2
        return ()

    def forget(self, station: str) -> None:
        self.latest.pop(station, None)
        self.published.pop(station, None)


def has_heating_peers(step: AssessedStep) -> bool:
    """Whether peers, and so not a timetable, say when this station should run."""
    peers = step.peers.get("no_heat")
    return (
        isinstance(peers, HeatingPeers) and step.station in peers.latest and len(peers.latest) > 2
    )
