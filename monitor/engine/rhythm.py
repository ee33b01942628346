"""How long something usually keeps us waiting."""

from dataclasses import dataclass

PATIENCE = 6  # times the usual longest gap
_FADING = 0.02


@dataclass(slots=True)
class Rhythm:
    longest: float = 0.0  # among recent gaps
    gaps: int = 0

    def observe(self, gap: float, regular: bool = True) -> None:
        """A gap inside a burst, such as that between a station's topics, is not `regular`."""
        self.gaps += regular
        if gap <= self.longest:
            self.longest = max(self.longest - _FADING * gap, gap)
        elif self.gaps <= 3 or self.longest < 1:
            self.longest = gap
        else:  # one outage must not teach us to wait through the next
            self.longest = min(gap, 2 * self.longest)
