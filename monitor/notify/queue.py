"""What delivery needs from the stored outbox."""

from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from monitor.records import Alert, Report


class Queue(Protocol):
    """Any method raises OSError, having changed nothing, while the store is busy or full."""

    def waiting(
        self, receiver: str, limit: int, skip: Collection[int]
    ) -> list[tuple[int, Alert | Report]]:
        """The oldest entries with their sequence numbers, leaving out those in `skip`."""

    def overdue(self, receiver: str, now: float, period: float) -> list[tuple[str, float]]:
        """The ids of the firing alerts that it has not heard of for `period`, and when it did."""

    def told(self, receiver: str, alerts: Iterable[Alert]) -> list[Alert]:
        """Those of the alerts whose firing was queued for the receiver and whose resolve was not,
        labelled as they fired."""

    def settle(self, receiver: str, done: Iterable[int], sent: Mapping[str, float]) -> None:
        """Removes entries, and records by alert id when firing alerts were sent."""

    def backlogs(self) -> dict[str, tuple[int, int, float | None]]:
        """By receiver: entries waiting, entries ever dropped, and when the oldest was queued."""

    def register(self, fingerprints: Mapping[str, str], now: float) -> None:
        """Names the configured receivers. A renamed one keeps its queue; those of the removed
        are kept for a time, then dropped and counted."""
