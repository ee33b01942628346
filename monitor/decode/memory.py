"""What the decoder learns from earlier messages, and keeps across a restart."""

from collections.abc import Mapping

from monitor.decode.values import UNSAFE

MAX_ENTRIES = 200_000  # further keys are not remembered
MAX_KEY_LENGTH = 1_000


class Memory:
    """A bounded dictionary of texts, which knows the entries that are not stored yet."""

    def __init__(self, stored: Mapping[str, str]) -> None:
        self.entries = dict(stored)
        self._unstored: dict[str, str] = {}

    def first(self, key: str, value: str) -> str:
        """The first value that was given for this key."""
        if key in self.entries:
            return self.entries[key]
        if (
            len(self.entries) < MAX_ENTRIES
            and len(key) <= MAX_KEY_LENGTH
            and not UNSAFE.search(key)
        ):
            self.entries[key] = self._unstored[key] = value
        return value

    def state(self) -> dict[str, str]:
        return dict(self.entries)

    def take_changes(self) -> dict[str, str]:
        changes, self._unstored = self._unstored, {}
        return changes
