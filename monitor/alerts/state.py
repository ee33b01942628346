"""The stored state of the alerts of one station, one group or the monitor."""

from collections.abc import Iterator

from msgspec import field

from monitor.alerts.episodes import Episodes
from monitor.alerts.flapping import Flaps
from monitor.records import Action, Alert, Finding, Kind, State
from monitor.rules.rule import OpenFinding

STANDING = "standing"  # `Case.held` once the alert has closed and the case is only on the work list


class Case(OpenFinding, kw_only=True):
    """An open finding, and what has become of it."""

    kind: Kind
    opened: float = 0.0  # on our clock
    alert: Alert | None = None  # the last that it raised, as it fired

    @property
    def firing(self) -> Alert | None:
        return None if self.held else self.alert

    @property
    def channel(self) -> str | None:
        """The channel of its first cause."""
        return self.finding.causes[0].channel if self.finding.causes else None


class AlertsState(State):
    cases: dict[str, dict[str, Case]] = {}  # by rule and key; a rule with none has no entry
    flaps: dict[str, Flaps] = {}  # by slot
    episodes: Episodes = field(default_factory=Episodes)
    actions: list[Action] = []  # silences, pauses and verdicts that were not undone, oldest first

    def each_case(self) -> Iterator[tuple[str, str, Case]]:
        """Yields each rule, key and case. The caller may close cases meanwhile."""
        for rule, cases in list(self.cases.items()):
            for key, case in list(cases.items()):
                yield rule, key, case


def slot_of(rule: str, key: str) -> str:
    """A case's name in the record of alerts, and among the episodes."""
    return f"{rule}:{key}" if key else rule


def rule_and_key(slot: str) -> tuple[str, str]:
    rule, _, key = slot.partition(":")
    return rule, key


def finding_of(alert: Alert) -> Finding:
    """What was found when it fired. An alert that 0.1.0 raised has only its causes."""
    return alert.finding or Finding(alert.kind, alert.onset, alert.causes)
