"""What moves most of a group is the weather or the plant: it excuses stations, and alerts once."""

from collections.abc import Sequence
from functools import lru_cache
from math import inf, isnan, nan
from operator import mul
from statistics import median, multimode

import numpy as np
from msgspec import field

from monitor.config.detection import Detection
from monitor.config.values import Span
from monitor.model import method
from monitor.records import Cause, Finding, State, Value
from monitor.rules.causes import suspects_of
from monitor.rules.lifecycle import Lifecycle
from monitor.rules.rule import AssessedStep, Ended, Found, GroupRule, Open, Reports
from monitor.rules.wording import listing

FEWEST = 3  # stations that make a group of peers
_KEPT_MEDIANS = 16


class PeerReport(Value, frozen=True):
    """How strange a station's step is, in times what it takes to alert a station on its own."""

    start: float
    elapsed: float
    size: float
    whole: float  # the same, with the supply in full
    causes: tuple[Cause, ...]  # of what is strange, unless an alert of its own tells of that
    reading: float = nan  # of the channel in which the group has changed, while that fires


class Peer(State):
    latest: PeerReport | None = None
    published: PeerReport | None = None  # the same, as the others may see it
    before: float = 0.0  # the size of the step before the latest
    bar: float | None = None  # the size that it must pass; None while it has too few peers


class PeersRule(GroupRule):
    peers: dict[str, Peer] = {}
    medians: dict[float, tuple[float, float] | None] = {}  # the middle two sizes before each step
    change: Lifecycle = field(default_factory=Lifecycle)
    time: float = -inf
    cause: Cause | None = None  # of that change, while it fires

    def compare(
        self, step: AssessedStep, is_told: bool, is_own: bool
    ) -> tuple[Sequence[float] | None, bool]:
        """Takes a step, and puts its score and threshold in the peers' terms.

        `is_told` says that it has an alert of its own, and `is_own` that this is no longer new.
        Returns each signal's bar, and whether the station stands out. The peers' sizes are two
        steps old. So it stands out only if it did then, or all would be blamed for a change that
        they have only just begun to share.
        """
        constants, sizes = method.METHOD, step.assessment.by_signal[step.row]
        # A change in the plant's supply reaches the stations one by one, so it counts for less.
        weights = _weights(
            step.assessment.signals, step.assessment.model.habits.supply, constants.supply
        )
        size, whole = max(map(mul, weights, sizes)), max(sizes)
        causes: tuple[Cause, ...] = ()
        if whole > constants.fleet_change and not is_told and not self.change.firing:
            bars = np.full(len(sizes), 0.99 * whole)
            causes = tuple(suspect.cause for suspect in suspects_of(step, (), bars)[:1])
        peer = self._peer(step.station)
        before, peer.before = peer.before, peer.latest.size if peer.latest else 0.0
        reading = step.mean(self.cause.channel) if self.cause else nan
        # A station with an alert of its own reports a size of 0, or it would raise its peers' bar.
        # A new alert is exempt, as the others may be about to change too.
        peer.latest = PeerReport(
            step.start, step.elapsed, size * (not is_own), whole, causes, reading
        )
        if peer.bar is None:
            return None, True
        step.score, step.threshold = size * step.threshold, peer.bar * step.threshold
        return [peer.bar / weight for weight in weights], is_own or before > peer.bar

    def on_opened(
        self, station: str, start: float, size: float, settings: Detection, open: Open
    ) -> Reports:
        if self.change.firing != bool(open):
            self.change = Lifecycle(bool(open))
        self.cause = next((c for each in open.values() for c in each.finding.causes), None)
        peer = self._peer(station)
        peer.published = peer.latest
        if start not in self.medians:
            yield from self._compare(start, size, settings)
        peer.bar = None
        if middle := self.medians[start]:
            # The lower median of the others: which of the two that is depends on the own size.
            others = middle[0] if peer.published and peer.published.size > middle[0] else middle[1]
            peer.bar = max(method.METHOD.allowance * others, method.METHOD.least_bar)

    def forget(self, station: str) -> None:
        self.peers.pop(station, None)

    def _peer(self, station: str) -> Peer:
        return self.peers.get(station) or self.peers.setdefault(station, Peer())

    def _compare(self, start: float, size: float, settings: Detection) -> Reports:
        reports = {
            name: report
            for name, peer in self.peers.items()
            if (report := peer.published) and 0 < start - report.start <= 5 * report.elapsed
        }
        if len(self.medians) >= _KEPT_MEDIANS:
            del self.medians[next(iter(self.medians))]
        self.medians[start] = None
        if len(reports) >= FEWEST:
            middle = (len(reports) - 2) // 2
            lower, upper = sorted(report.size for report in reports.values())[middle : middle + 2]
            self.medians[start] = lower, upper
            if start > self.time:
                yield from self._judge_fleet(reports, start, size, settings)

    def _judge_fleet(
        self, reports: dict[str, PeerReport], time: float, size: float, detection: Detection
    ) -> Reports:
        settings = detection.alerts
        elapsed, self.time = min(time - self.time, 2 * size), time
        constants = method.METHOD
        bar = constants.fleet_change * (constants.quiet if self.change.firing else 1)
        changed = sorted([name for name, report in reports.items() if report.whole > bar])
        bad = len(changed) >= FEWEST and 2 * len(changed) > len(reports)
        # No fleet alert is needed if each of these stations has already paged for itself.
        bad = bad and (self.change.firing or any(reports[name].causes for name in changed))
        if not (bad or self.change.firing or self.change.since is not None):
            return
        # Stations with different steps make the group's time uneven, so it counts seconds.
        hold = (settings.hold or Span(steps=constants.fleet_hold)).in_seconds(size)
        clear = (settings.clear or Span(steps=constants.clear)).in_seconds(size)
        change = self.change.advance(bad, time, elapsed, Span(hold), Span(3 * clear))
        if change == "resolve":
            yield Ended("", time, "relearned" if self._remains(reports) else "recovered")
        elif change == "fire":
            causes = _commonest([cause for name in changed for cause in reports[name].causes])
            text = f"{len(changed)} of {len(reports)} stations changed together"
            text += "".join(f", mostly in {cause.channel}" for cause in causes)
            text += f" ({listing(changed)})"
            finding = Finding("peers", self.change.since or time, causes)
            yield Found("fleet", "", finding, time, lambda *_: text, members=(*changed,))

    def _remains(self, reports: dict[str, PeerReport]) -> bool:
        """Whether the readings are still nearer to the change, so that only the models moved."""
        readings = [report.reading for report in reports.values() if not isnan(report.reading)]
        if not (readings and self.cause) or self.cause.feature == "std":
            return False
        now, (_, observed, expected, *_rest) = median(readings), self.cause
        return abs(now - (observed or 0)) < abs(now - (expected or 0))


def _commonest(causes: Sequence[Cause]) -> tuple[Cause, ...]:
    """The middle one of those that blame the most common channel in the same way, if any."""
    kinds = [(cause.channel, cause.feature == "std") for cause in causes]
    most = multimode(kinds)[:1]
    alike = [cause for cause, kind in zip(causes, kinds, strict=True) if kind in most]
    alike.sort(key=lambda cause: cause.observed or 0)
    return tuple(alike[len(alike) // 2 :][:1])


@lru_cache(maxsize=1024)
def _weights(signals: tuple[str, ...], supply: str | None, weight: float) -> tuple[float, ...]:
    return tuple(weight if name == supply else 1.0 for name in signals)
