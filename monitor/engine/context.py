"""Lends one station's channel, such as a weather station's temperature, to others as context."""

from bisect import bisect_left, insort

from monitor.alerts.wording import listing
from monitor.config.root import Config
from monitor.engine.ledger import Ledger
from monitor.engine.rhythm import PATIENCE
from monitor.engine.state import Feed, FleetState
from monitor.engine.station import Station
from monitor.records import Sample

_KEPT = 256  # readings per channel, for stations whose messages lag behind the lender's


class Feeds:
    def __init__(self, config: Config, fleet: FleetState, ledger: Ledger) -> None:
        self._fleet, self._ledger = fleet, ledger
        self._borrowers: dict[tuple[str, str], list[str]] = {}
        for name, settings in [("ungrouped stations", config), *config.groups.items()]:
            for source in settings.borrowed.values():
                self._borrowers.setdefault(source, []).append(name)
        self.lenders = {station for station, _ in self._borrowers}
        keys = (f"{channel}@{station}" for station, channel in self._borrowers)
        fleet.feeds = {key: fleet.feeds.get(key, Feed()) for key in keys}
        for key in [key for key in fleet.alerts if "@" in key and key not in fleet.feeds]:
            ledger.resolve(fleet.alerts, key, fleet.now, "reconfigured")

    def hear(self, sample: Sample) -> None:
        for name, value in zip(sample.channels, sample.values, strict=True):
            key = f"{name}@{sample.station}"
            if feed := self._fleet.feeds.get(key):
                if feed.readings and sample.time > feed.readings[-1][0]:
                    feed.rhythm.observe(sample.time - feed.readings[-1][0])
                insort(feed.readings, (sample.time, max(min(value, 1e38), -1e38)))
                del feed.readings[:-_KEPT]
                self._ledger.resolve(self._fleet.alerts, key, sample.time)

    def lend(self, station: Station, start: float) -> dict[str, float]:
        """The newest values that are neither after this step nor stale."""
        values, size = {}, station.state.step or 1
        for key in station.settings.borrowed:
            feed = self._fleet.feeds[key]
            if place := bisect_left(feed.readings, (start + size,)):
                time, value = feed.readings[place - 1]
                if start - time <= PATIENCE * max(feed.rhythm.longest, size):
                    values[key] = value
        return values

    def notice_absent(self, station: Station, time: float) -> None:
        """A lender that stops has its `silent` alert, but one that never spoke has none."""
        for key, (lender, channel) in station.settings.borrowed.items():
            if not self._fleet.feeds[key].readings:
                text = f"no {channel} has ever come from {lender}" + self.dependants(
                    lender, channel
                )
                self._ledger.fire_monitor(key, time, text, "warning")

    def dependants(self, lender: str, channel: str | None = None) -> str:
        """A clause for the lender's `silent` alert, which is the one notice of stale context."""
        groups = {
            group
            for source, groups in self._borrowers.items()
            if source[0] == lender and channel in (None, source[1])
            for group in groups
        }
        return f"; scoring goes on without it for {listing(sorted(groups))}" if groups else ""
