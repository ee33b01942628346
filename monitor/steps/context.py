"""Lends one station's channel, such as a weather station's temperature, to others as context."""

from bisect import bisect_left, insort

from msgspec import field

from monitor.config.detection import Detection
from monitor.config.root import Config
from monitor.records import Sample, State
from monitor.series import LARGEST
from monitor.steps.interval import PATIENCE, ReportingInterval

_KEPT = 256  # readings per channel, for stations whose messages lag behind the lender's


class Feed(State):
    """The recent readings of a channel that other stations take as context."""

    readings: list[tuple[float, float]] = []
    interval: ReportingInterval = field(default_factory=ReportingInterval)


class SharedContext:
    def __init__(self, config: Config, stored: dict[str, Feed]) -> None:
        self._borrowers: dict[tuple[str, str], list[str]] = {}
        for name, settings in [("ungrouped stations", config), *config.groups.items()]:
            for source in settings.borrowed.values():
                self._borrowers.setdefault(source, []).append(name)
        self.lenders = {station for station, _ in self._borrowers}
        keys = (f"{channel}@{station}" for station, channel in self._borrowers)
        self.feeds = {key: stored.get(key, Feed()) for key in keys}

    def add(self, sample: Sample) -> None:
        """Keeps those of a lender's readings that others borrow."""
        for name, value in zip(sample.channels, sample.values, strict=True):
            if feed := self.feeds.get(f"{name}@{sample.station}"):
                if feed.readings and sample.time > feed.readings[-1][0]:
                    feed.interval.observe(sample.time - feed.readings[-1][0])
                insort(feed.readings, (sample.time, max(min(value, LARGEST), -LARGEST)))
                del feed.readings[:-_KEPT]

    def values(self, settings: Detection, start: float, size: float) -> dict[str, float]:
        """The newest borrowed values that are neither after this step nor stale."""
        values = {}
        for key in settings.borrowed:
            feed = self.feeds[key]
            if place := bisect_left(feed.readings, (start + size,)):
                time, value = feed.readings[place - 1]
                if start - time <= PATIENCE * max(feed.interval.longest, size):
                    values[key] = value
        return values

    def borrowers(self, lender: str, channel: str | None = None) -> list[str]:
        """The groups that take context from this station, or from this channel of it."""
        sources = (s for s in self._borrowers if s[0] == lender and channel in (None, s[1]))
        return sorted({group for source in sources for group in self._borrowers[source]})
