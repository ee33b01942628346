"""Keeps an alert open while its condition keeps ending and coming back.

    found      ##   #  ##    #   #                    the first episodes page and resolve at once
    alerts     [-]  [] [-----------------------]      the next stays open until it has settled

A case whose rule has ended it waits under `LINGERING`, where the rule no longer sees it.
"""

from monitor.config.detection import Detection
from monitor.records import Finding, State

LINGERING = "lingering"  # stands in for a rule's name; the key is the case's slot
KINDS = ("limit", "silent", "fleet")  # other kinds come from a model, and clear slowly anyway
_SOON_STEPS, _SOON_SECONDS = 60, 1800.0
_MARGINAL = 0.1  # a reading within this share of its limit is hovering around it
_CALM = 4  # an alert resolves after this many times the longest gap between its episodes
_SHORTEST_WINDOW = 12  # steps


class Flaps(State):
    """The recent episodes of one condition."""

    ended: float  # when the last episode ended
    returns: int = 0
    longest_calm: float = 0.0
    marginal: bool = False  # whether the last episode's reading was close to its limit

    def note_end(self, time: float, finding: Finding) -> None:
        self.ended = time
        self.marginal = any(
            observed is not None and limit and abs(observed / limit - 1) < _MARGINAL
            for _, observed, limit, *_ in finding.causes
        )

    def note_return(self, time: float) -> None:
        self.returns += 1
        self.longest_calm = max(self.longest_calm, time - self.ended)

    def linger(self, window: float, step: float) -> float:
        """The seconds for which its alert stays open after the condition has ended."""
        soon = max(_SOON_STEPS * step, _SOON_SECONDS)
        hovers = self.marginal and self.longest_calm <= soon
        if self.returns < (1 if hovers else 2):  # twice may be two separate events
            return 0.0
        return min(max(_CALM * self.longest_calm, soon), window)


def window(settings: Detection, step: float) -> float:
    """The seconds within which a condition that comes back is the same trouble."""
    stated = settings.alerts.flap_window
    return max(stated, _SHORTEST_WINDOW * step) if stated else 0.0
