"""What moves most of a group is the weather or the plant: it excuses stations, and alerts once."""

from collections import Counter
from math import inf
from statistics import median
from typing import NamedTuple

from msgspec import field

from monitor.alerts.group_silence import FEWEST
from monitor.alerts.lifecycle import Lifecycle
from monitor.alerts.owner import Alerts
from monitor.alerts.rule import AssessedStep, GroupRule
from monitor.alerts.wording import listing
from monitor.config.values import Span
from monitor.records import Cause, Finding, State

LAG = Span(steps=3)  # the least hold: a change takes two steps to show in the peers' scores
_ALLOWANCE = 1.3  # a station may stand so much higher than the peers' median
_RESTLESS = 0.9  # from this median on, the allowance widens
_WIDEST_ALLOWANCE = 2.5  # when they are anomalous, since each station answers in its own way
_LINGERING = 0.9  # from one step to the next, since each recovers at its own pace
_CHANGED = 1.5  # times the threshold, which most stations pass in a change of the whole fleet
_KEPT_MEDIANS = 16


class Report(NamedTuple):
    """A station's score over its model's threshold, and the leading cause if that is high."""

    start: float
    elapsed: float
    ratio: float
    causes: tuple[Cause, ...]


class Peer(State):
    latest: Report | None = None
    published: Report | None = None  # the same, as the others may see it
    allowance: float = 1.0  # by which they raise its threshold


class PeersRule(GroupRule):
    peers: dict[str, Peer] = {}
    medians: dict[float, tuple[float, float]] = {}  # the middle two ratios before each step
    change: Lifecycle = field(default_factory=Lifecycle)
    time: float = -inf

    def allowance(self, station: str) -> float:
        return self.peers[station].allowance if station in self.peers else 1.0

    def report(self, step: AssessedStep, ratio: float | None, causes: tuple[Cause, ...]) -> None:
        """A station with a fault of its own has no `ratio`, since it excuses no peer."""
        latest = None if ratio is None else Report(step.start, step.elapsed, ratio, causes)
        self.peers.setdefault(step.station, Peer()).latest = latest

    def on_opened(self, station: str, start: float, size: float, alerts: Alerts) -> None:
        peer = self.peers.setdefault(station, Peer())
        peer.published = peer.latest
        if start not in self.medians:
            self._compare(start, size, alerts)
        # The lower median of the others: which of the middle two that is depends on the own score.
        lower, upper = self.medians[start]
        others = lower if peer.published and peer.published.ratio > lower else upper
        allowance = others * min(_ALLOWANCE * max(others / _RESTLESS, 1) ** 2, _WIDEST_ALLOWANCE)
        peer.allowance = max(1.0, allowance, _LINGERING * peer.allowance)

    def forget(self, station: str) -> None:
        self.peers.pop(station, None)

    def review(self, alerts: Alerts) -> None:
        if not getattr(alerts.settings, "peers", False):
            alerts.resolve("fleet", alerts.log.now, "change", "reconfigured")
        if self.change.firing != (firing := alerts.firing("fleet", "change") is not None):
            self.change = Lifecycle(firing)

    def _compare(self, start: float, size: float, alerts: Alerts) -> None:
        reports = {
            name: report
            for name, peer in self.peers.items()
            if (report := peer.published) and 0 < start - report.start <= 5 * report.elapsed
        }
        self.medians = dict([*self.medians.items()][1 - _KEPT_MEDIANS :]) | {start: (0.0, 0.0)}
        if len(reports) >= FEWEST:
            middle = (len(reports) - 2) // 2
            lower, upper = sorted(report.ratio for report in reports.values())[middle : middle + 2]
            self.medians[start] = lower, upper
            if start > self.time:
                self._judge_fleet(reports, start, size, alerts)

    def _judge_fleet(
        self, reports: dict[str, Report], time: float, size: float, alerts: Alerts
    ) -> None:
        settings = alerts.settings.alerts
        elapsed, self.time = min(time - self.time, 2 * size), time
        bar = 1.0 if self.change.firing else _CHANGED
        changed = sorted(name for name, report in reports.items() if report.ratio > bar)
        bad = len(changed) >= FEWEST and 2 * len(changed) > len(reports)
        # Stations with different steps make the group's time uneven, so it counts seconds.
        hold, clear = (span.in_seconds(size) for span in (settings.hold, settings.clear))
        change = self.change.advance(bad, time, elapsed, Span(hold), Span(3 * clear))
        if change == "resolve":
            alerts.resolve("fleet", time, "change")
        elif change == "fire":
            firsts = [cause for name in changed for cause in reports[name].causes]
            causes = tuple(
                Cause(
                    channel,
                    median(c.observed or 0 for c in firsts if c.channel == channel),
                    median(c.expected or 0 for c in firsts if c.channel == channel),
                )
                for channel, _ in Counter(cause.channel for cause in firsts).most_common(1)
            )
            text = f"{len(changed)} of {len(reports)} stations changed together"
            text += "".join(f", mostly in {cause.channel}" for cause in causes)
            text += f" ({listing(changed)})"
            finding = Finding("peers", self.change.since or time, causes)
            alerts.fire("fleet", finding, time, "change", lambda *_: text, members=(*changed,))
