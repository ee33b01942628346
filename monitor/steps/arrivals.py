"""When a station's messages reach us.

Gaps are measured on the listening clock, which stands still while we are down, disconnected or
behind. So neither our own outage nor a step of the wall clock makes a station look quiet.
"""

from msgspec import field

from monitor.records import State
from monitor.steps.absences import Absences
from monitor.steps.interval import PATIENCE, SHORTEST_SILENCE, ReportingInterval

_BURST = 0.02  # seconds within which messages belong together


class Arrivals(State):
    seen: float = 0.0  # when the newest message arrived, on the wall clock
    heard: float = 0.0  # the same, on the listening clock
    interval: ReportingInterval = field(default_factory=ReportingInterval)
    absences: Absences = field(default_factory=Absences)
    hurried: float = 0.0  # for how long its gaps have all been far shorter than usual
    live: bool = False  # it has sent a message, and was not only backfilled
    dead: bool = False  # its connection is known to be gone
    returned: bool = False  # it was evicted at `bounds.stations`, and has reported again
    by_table: bool = False  # all that it has sent came in tables

    def record(self, now: float, listened: float, advance: float, familiar: bool) -> None:
        """Notes a message that is `advance` seconds newer than the last.

        `familiar` says that its channels have been seen before.
        """
        if self.by_table:
            self.by_table, self.interval = False, ReportingInterval()
        gap, interval = listened - self.heard, self.interval
        if gap > SHORTEST_SILENCE and gap > PATIENCE * interval.pace and self.established:
            self.absences.add(self.seen, now - self.seen)
        gap = advance if advance > gap else gap
        if self.live and gap > 0:
            long_enough = 4 * gap >= interval.usual or 4 * gap >= interval.longest
            self.hurried = 0.0 if long_enough else self.hurried + gap
            long_enough = long_enough or self.hurried > interval.usual  # no burst, but a new pace
            interval.observe(gap, familiar and gap >= _BURST and long_enough)
        self.seen, self.heard, self.live, self.dead = now, listened, True, False

    def record_row(self, now: float, listened: float, advance: float) -> None:
        """Notes a table's row, `advance` seconds newer than the last.

        A table with a day of hourly rows says that the next is due in a day, not in an hour. So the
        interval is the time that the rows of the last two tables covered.
        """
        if self.live and advance <= 0:  # an old row is no sign of life
            self.seen = now
        elif self.live and not self.by_table:
            self.record(now, listened, advance, True)
        else:
            interval = self.interval
            if listened > self.heard:  # the rows of one table all come at one instant
                interval.usual, interval.last = interval.last, 0.0
            interval.last += max(advance, 0)
            interval.longest = max(interval.usual, interval.last)
            interval.gaps = min(interval.gaps + (advance > 0), 2)
            self.seen, self.heard, self.live, self.by_table = now, listened, True, True

    @property
    def longest_gap(self) -> float:
        """The longest usual gap between messages, or between uploads if it sends in batches."""
        longest, absences = self.interval.longest, self.absences
        return max(longest, absences.between_uploads(self.seen)) if absences.recent else longest

    @property
    def established(self) -> bool:
        """Whether it has reported often enough for us to know when to expect it."""
        return self.interval.gaps >= 2
