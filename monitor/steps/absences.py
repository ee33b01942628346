"""Learns when a station is away by habit: between uploads, at night, or at weekends."""

from itertools import pairwise

from monitor.records import State

_HOUR, _DAY, _WEEK = 3600.0, 86400.0, 7 * 86400.0
_KEPT, _NEWEST = 24, 3  # beyond _KEPT the shortest is dropped, but never one of the _NEWEST
_MEMORY = 3 * _WEEK + _DAY
_TOLERANCE = 0.1  # the share of an absence's length by which its start and end may vary
_LONG = 4 * _HOUR  # from this length it may also move by an hour, with summer time


class Absences(State):
    """Gaps far longer than a station's usual ones. It takes two alike to make a habit."""

    recent: tuple[tuple[float, float], ...] = ()  # each one's start on our clock, and its length

    def add(self, start: float, length: float) -> None:
        kept = [each for each in self.recent if 0 <= start - each[0] < _MEMORY]
        if len(kept) >= _KEPT:
            kept.remove(min(kept[:-_NEWEST], key=lambda each: each[1]))
        self.recent = (*kept, (start, length))

    def between_uploads(self, seen: float) -> float:
        """The usual gap of a station that is away nearly all the time, else 0.

        `seen` is when its newest message came.
        """
        last = self.recent[-_NEWEST:]
        for (start, length), (following, _) in pairwise((*last[-2:], (seen, 0.0))):
            if following - (start + length) > _TOLERANCE * length:
                return 0.0
        return sorted(length for _, length in last)[-2] if len(last) >= 2 else 0.0

    def expected(self, start: float) -> float:
        """The seconds for which an absence that begins at this time usually lasts, or 0.

        That is what it did at this point in two of the last three weeks, days, or cycles.
        """
        if len(self.recent) < 2:
            return 0.0
        periods = _WEEK, _DAY, start - self.recent[-1][0]
        return max(sorted(self._at(start - n * p) for n in (1, 2, 3))[1] for p in periods)

    def _at(self, time: float) -> float:
        """The seconds from `time` to the latest end of an absence that began about then."""
        for start, length in self.recent:
            tolerance = _TOLERANCE * length + _HOUR * (length >= _LONG)
            if abs(time - start) <= tolerance:
                return start + length + tolerance - time
        return 0.0
