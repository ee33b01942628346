"""What moves most of a group is the weather or the plant: it excuses stations, and alerts once."""

from collections import Counter
from math import inf
from statistics import median

from msgspec import field

from monitor.config.detection import Detection
from monitor.config.values import Span
from monitor.diagnosis.meanings import meaning_of
from monitor.model import method
from monitor.model.method import DAY
from monitor.records import Cause, Finding, State, Value
from monitor.rules.causes import MOVED, cause_of, leading, movement
from monitor.rules.lifecycle import Lifecycle
from monitor.rules.rule import AssessedStep, Ended, Found, GroupRule, Open, Reports
from monitor.rules.wording import listing
from monitor.series import Array

FEWEST = 3  # stations that make a fleet
_SUPPLY = "primary_supply_temp"
_KEPT_MEDIANS = 16
_DRIFT_SAMPLE = 31  # peers that stand for a larger group


class Report(Value, frozen=True):
    """How strange a station's step is, in times what it takes to alert."""

    start: float
    elapsed: float
    ratio: float
    causes: tuple[Cause, ...]  # of what is strange, unless an alert of its own tells of that


class Peer(State):
    latest: Report | None = None
    published: Report | None = None  # the same, as the others may see it
    before: float = 0.0  # the size of the step before the latest
    allowance: float = 1.0  # by which they raise its threshold


class PeersRule(GroupRule):
    peers: dict[str, Peer] = {}
    medians: dict[float, tuple[float, float]] = {}  # the middle two ratios before each step
    change: Lifecycle = field(default_factory=Lifecycle)
    time: float = -inf
    moves: dict[int, dict[str, dict[str, float]]] = {}  # slow ones, by day, channel and station

    def report(self, step: AssessedStep, size: float, sizes: Array | None) -> tuple[float, bool]:
        """Takes a step's size. Returns by how much the peers excuse it, and whether it stands out.

        The peers' sizes are two steps old. So a station stands out only if it did then, or all
        would be blamed for a change that they have only just begun to share.
        """
        causes: tuple[Cause, ...] = ()
        if size > 1 and sizes is not None and sizes.max() > 1:
            causes = (cause_of(step, sizes, leading(step, sizes)[0]),)
        peer = self._peer(step.station)
        stands_out = peer.before > peer.allowance
        peer.before = peer.latest.ratio if peer.latest else 0.0
        peer.latest = Report(step.start, step.elapsed, size, causes)
        return peer.allowance, stands_out

    def drift(self, step: AssessedStep, channel: str, move: float) -> float:
        """Takes how far a channel has slowly moved. Returns how far the peers' had, the same way.

        That is as of yesterday, which every peer has finished, whatever the pace.
        """
        day = int(step.start // DAY)
        self.moves = {when: self.moves.get(when, {}) for when in (day - 1, day)}
        today = self.moves[day].setdefault(channel, {})
        today[step.station] = move
        if len(today) > _DRIFT_SAMPLE:
            del today[max(today)]
        moves = self.moves[day - 1].get(channel, {})
        shared = median([size for name, size in moves.items() if name != step.station] or [0.0])
        return shared if shared * move > 0 else 0.0

    def on_opened(
        self, station: str, start: float, size: float, settings: Detection, open: Open
    ) -> Reports:
        if self.change.firing != bool(open):
            self.change = Lifecycle(bool(open))
        peer = self._peer(station)
        peer.published = peer.latest
        if start not in self.medians:
            yield from self._compare(start, size, settings)
        # The lower median of the others: which of the middle two that is depends on the own score.
        lower, upper = self.medians[start]
        others = lower if peer.published and peer.published.ratio > lower else upper
        allowance = method.METHOD.allowance * others
        peer.allowance = allowance if allowance > 1 else 1.0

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
        self.medians[start] = 0.0, 0.0
        if len(reports) >= FEWEST:
            middle = (len(reports) - 2) // 2
            lower, upper = sorted(report.ratio for report in reports.values())[middle : middle + 2]
            self.medians[start] = lower, upper
            if start > self.time:
                yield from self._judge_fleet(reports, start, size, settings)

    def _judge_fleet(
        self, reports: dict[str, Report], time: float, size: float, detection: Detection
    ) -> Reports:
        settings = detection.alerts
        elapsed, self.time = min(time - self.time, 2 * size), time
        bar = 1.0 if self.change.firing else method.METHOD.fleet_change
        changed = sorted([name for name, report in reports.items() if report.ratio > bar])
        bad = len(changed) >= FEWEST and 2 * len(changed) > len(reports)
        # Where each has paged for itself, none was held back, and no cause is known to be shared.
        bad = bad and (self.change.firing or any(reports[name].causes for name in changed))
        if not (bad or self.change.firing or self.change.since is not None):
            return
        # Stations with different steps make the group's time uneven, so it counts seconds.
        hold, clear = (span.in_seconds(size) for span in (settings.hold, settings.clear))
        if "hold" not in settings.model_fields_set:
            hold = method.METHOD.fleet_hold * size
        change = self.change.advance(bad, time, elapsed, Span(hold), Span(3 * clear))
        if change == "resolve":
            yield Ended("", time)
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
            yield Found("fleet", "", finding, time, lambda *_: text, members=(*changed,))


def without_supply(step: AssessedStep, sizes: Array) -> Array:
    """The residuals' sizes, less what the plant's supply temperature accounts for.

    A change in it reaches the stations one by one, so the first would stand out among their peers.
    """
    settings, signals = step.settings, step.assessment.signals
    supplied = [n for n, name in enumerate(signals) if meaning_of(name, settings) == _SUPPLY]
    rest = sizes.copy()
    for place in supplied:
        # A gross fault elsewhere makes the supply look off too, although it has not moved.
        if movement(step)[place] > MOVED and 2 * sizes[:, place].max() >= max(sizes.max(), 2):
            return sizes * 0
        rest[:, place] = 0
    return rest
