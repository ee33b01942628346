"""Learns how often a station or a channel reports."""

from monitor.records import State

PATIENCE = 6  # times the longest usual gap, after which something has stopped reporting
SHORTEST_SILENCE = 60.0
_FADING = 0.02
_AVERAGED_GAPS = 16
_OUTAGE = 4.0  # a single long gap is capped at this many times the usual gap


class ReportingInterval(State):
    longest: float = 0.0  # among recent gaps
    usual: float = 0.0  # their mean, without outages
    last: float = 0.0
    gaps: int = 0  # the number of regular gaps seen, up to _AVERAGED_GAPS

    def observe(self, gap: float, regular: bool = True) -> None:
        """Learns from a gap. One inside a burst, as between a station's topics, is not regular."""
        if self.gaps < _AVERAGED_GAPS:
            self.gaps += regular
        if gap == self.longest == self.last == self.usual:  # the usual case, which teaches nothing
            return
        if gap <= self.longest:
            faded = self.longest - _FADING * gap
            self.longest = faded if faded > gap else gap
        elif self.gaps <= 3 or self.longest < 1:
            self.longest = gap
        else:  # one long gap is an outage, and two in a row are a new pace
            self.longest = max(min(gap, 2 * self.longest), min(gap, self.last))
        if regular:
            before, self.last = self.last, gap
            if gap <= 1.1 * self.longest:
                count = min(self.gaps, _AVERAGED_GAPS)
                if gap > _OUTAGE * self.usual and count > 3:
                    gap = min(gap, max(_OUTAGE * self.usual, before))
                self.usual += (gap - self.usual) / count

    @property
    def pace(self) -> float:
        """The usual gap, capped by `longest`, which can fall sooner when reports speed up."""
        return min(self.usual, self.longest)

    @property
    def steady(self) -> bool:
        """Whether reports come at a fixed pace, so that the next can be foreseen."""
        return self.gaps >= 2 and self.longest <= 2.5 * self.usual
