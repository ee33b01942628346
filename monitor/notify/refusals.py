"""Alerts that a receiver has refused, set aside so that they block no others.

A refusal seldom says whose fault it is: services answer HTTP 400 to a bad message, but also when
they throttle, or dislike a key. So time alone never gives an alert up. That takes an hour, and
three refusals that each came after the receiver had accepted something else.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

GIVE_UP_SECONDS, _GIVE_UP_STRIKES = 3600.0, 3


@dataclass(slots=True)
class _Refusal:
    since: float
    accepted: int  # the count of accepted requests when it was last refused
    strikes: int = 0
    # The refused entry and later ones of the same alert, which may not pass it.
    entries: set[int] = field(default_factory=set)


class Refusals:
    def __init__(self) -> None:
        self._by_id: dict[str, _Refusal] = {}  # oldest first
        self._accepted = 0
        self._turn = 0

    def __bool__(self) -> bool:
        return bool(self._by_id)

    def age(self) -> float:
        """Seconds since the oldest was first refused."""
        return time.monotonic() - next(iter(self._by_id.values())).since

    def entries(self, but: str | None) -> set[int]:
        """All that are set aside, but for those of one alert."""
        return {seq for id, refusal in self._by_id.items() if id != but for seq in refusal.entries}

    def holds_back(self, id: str, seq: int) -> bool:
        """Sets the entry aside too, if an earlier one of its alert is."""
        refusal = self._by_id.get(id)
        if refusal and refusal.entries:
            refusal.entries.add(seq)
            return True
        return False

    def to_retry(self) -> list[str]:
        """The oldest, so that a recovery keeps the order, and each of the others in turn."""
        oldest, *others = self._by_id
        self._turn += 1
        return [oldest, others[self._turn % len(others)]] if others else [oldest]

    def refused(self, id: str, seq: int) -> bool:
        """Sets the entry aside, or returns True if it is to be given up."""
        now = time.monotonic()
        refusal = self._by_id.setdefault(id, _Refusal(now, self._accepted))
        refusal.strikes += refusal.accepted != self._accepted
        refusal.accepted = self._accepted
        refusal.entries.add(seq)
        if refusal.strikes >= _GIVE_UP_STRIKES and now - refusal.since >= GIVE_UP_SECONDS:
            self.forget(id)
            return True
        return False

    def accepted(self, ids: Iterable[str]) -> None:
        self._accepted += 1
        forgiven = [refusal for id in ids if (refusal := self._by_id.pop(id, None))]
        if any(refusal.entries for refusal in forgiven):  # so the fault was the receiver's
            for refusal in self._by_id.values():
                refusal.entries.clear()

    def forget(self, id: str) -> None:
        self._by_id.pop(id, None)
