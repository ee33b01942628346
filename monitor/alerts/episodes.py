"""A station's periods of trouble, pause or silence. They decide what a fit leaves out."""

from math import inf

from monitor.records import State

MAX_EPISODES = 500


class Episode(State):
    """From `start` to `end`, in the readings' time."""

    cause: str  # an alert's kind, or pause, silence, reset or undo
    start: float
    end: float = inf
    channels: tuple[str, ...] = ()  # the causes; none where it concerns the whole station
    alert: str | None = None  # its id, unless a silence or a verdict kept it from firing
    resolution: str | None = None
    rule: str | None = None  # the rule that found it
    size: float = 0.0  # the largest size that its finding reached
    peak: dict[str, float] = {}  # the furthest that each cause went: see `verdicts.pattern_of`


class Episodes(State):
    ongoing: dict[str, Episode] = {}  # by the alert's slot, or by cause
    past: list[Episode] = []

    def all(self) -> list[Episode]:
        return [*self.past, *self.ongoing.values()]

    def add(self, episode: Episode) -> None:
        self.past.append(episode)
        del self.past[:-MAX_EPISODES]

    def end(self, slot: str, time: float, resolution: str | None = None) -> None:
        if episode := self.ongoing.pop(slot, None):
            episode.end, episode.resolution = time, resolution
            self.add(episode)

    def follow(self, cause: str, active: bool, time: float) -> None:
        """Keeps an episode going for as long as its cause is active."""
        if not active:
            self.end(cause, time)
        elif cause not in self.ongoing:
            self.ongoing[cause] = Episode(cause, time)
