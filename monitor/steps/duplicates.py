"""Recognises what has come before, such as a sample that the broker delivers twice."""

from monitor.records import State

REMEMBERED = 20_000  # at least so many of the newest hashes are recognised


class RecentHashes(State):
    recent: set[int] = set()
    earlier: set[int] = set()

    def __contains__(self, key: int) -> bool:
        return key in self.recent or key in self.earlier

    def repeats(self, key: int) -> bool:
        """Whether this hash has come before. It is remembered either way."""
        if key in self.recent or key in self.earlier:
            return True
        self.recent.add(key)
        if len(self.recent) >= REMEMBERED:
            self.earlier, self.recent = self.recent, set()
        return False
