"""Recognises a sample that the broker delivers a second time."""

from monitor.records import State

REMEMBERED = 20_000  # at least so many of the newest samples are recognised


class RecentSamples(State):
    recent: set[int] = set()  # hashes
    earlier: set[int] = set()

    def repeats(self, key: int) -> bool:
        """Whether this hash has come before. It is remembered either way."""
        if key in self.recent or key in self.earlier:
            return True
        self.recent.add(key)
        if len(self.recent) >= REMEMBERED:
            self.earlier, self.recent = self.recent, set()
        return False
