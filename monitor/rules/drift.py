"""Wear: a channel that was steady has been moving one way for a long time.

Refits follow so slow a change, and no step ever looks odd. So this rule keeps each channel's mean
level while running, period by period, and sets the newest against the oldest. The periods double
as the station ages, up to a day.
"""

from itertools import pairwise
from math import inf, isnan, log2
from statistics import fmean, median, stdev

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import MEANINGS, meaning_of
from monitor.model import method
from monitor.model.method import DAY
from monitor.records import Cause, Deviation, Finding, State, format_duration
from monitor.rules.causes import evidence_of
from monitor.rules.peers import PeersRule
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule
from monitor.rules.wording import quantity, rounded

_SAMPLES = 720  # in a period; more add nothing to its mean
_FIRST_PERIOD = 64  # steps
_FEWEST, _DOUBLE_AT, _MOST = 8, 32, 60  # periods
_ALONE = 3.0  # times the share by which any other channel has moved
_TRENDLESS = 1.5  # times the mean change between periods; independent ones scatter by 0.9
_HARMFUL = {"vibration": 1, "flow": -1}
_SIGNS = {"up": 1, "both": 0, "down": -1}


class Wear(State):
    onset: float
    steady: float  # the level before it
    scatter: float
    paged: float  # how far it had gone at the last page
    pages: int = 1


class Trend(State):
    total: float = 0.0  # of the present period
    count: int = 0
    times: list[float] = []
    levels: list[float] = []
    wear: Wear | None = None

    @property
    def early(self) -> list[float]:
        return self.levels[: max(len(self.levels) // 3, 3)]

    @property
    def share(self) -> float:
        """Of its early level, by which it has moved."""
        return abs(self.levels[-1] / (fmean(self.early) or inf) - 1) if any(self.early) else 0.0


class DriftRule(Rule):
    trends: dict[str, Trend] = {}
    period: float = 0.0
    start: float = -inf  # of the present period
    sampled: float = -inf
    blamed: set[str] = set()  # by other rules, in the present period

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        assessment, row = step.assessment, step.row
        if step.blamed:
            self.blamed.update(step.blamed)
        if 0 <= step.start - self.sampled < self.period / _SAMPLES or step.running is False:
            return
        self.sampled = step.start
        if not 0 <= step.start - self.start < self.period:
            yield from self._close_period(step, open)
        levels = assessment.adjusted[row]
        for place, name in enumerate(assessment.signals):
            if not isnan(value := levels[place]):
                trend = self.trends.get(name) or self.trends.setdefault(name, Trend())
                trend.total += value
                trend.count += 1

    def _close_period(self, step: AssessedStep, open: Open) -> Reports:
        keys = {_key(name, t.wear): name for name, t in self.trends.items() if t.wear}
        for key in sorted(open.keys() - keys.keys()):
            yield Ended(key, step.time, "relearned")
        for key in keys.keys() - open.keys():
            del self.trends[keys[key]]
        blamed, self.blamed, closed = self.blamed, {*step.blamed}, []
        for name, trend in list(self.trends.items()):
            key = _key(name, trend.wear) if trend.wear else ""
            if name not in step.assessment.signals or (key in open and open[key].accepted):
                del self.trends[name]
                yield Ended(key, step.time, "retired")
            elif trend.count and (trend.wear or name not in blamed):
                level = float(f"{trend.total / trend.count:.6g}")
                trend.times = [*trend.times[1 - _MOST :], self.start + self.period / 2]
                trend.levels = [*trend.levels[1 - _MOST :], level]
                closed.append(name)
            trend.total, trend.count = 0.0, 0
        for name in closed:
            trend = self.trends[name]
            if not trend.wear and len(trend.levels) >= _FEWEST and self._is_own(name, step):
                trend.wear = _find_wear(name, trend, step)
            if trend.wear:
                yield from _follow(name, trend, trend.wear, step, open)
        if self.period < DAY and any(len(t.levels) >= _DOUBLE_AT for t in self.trends.values()):
            self.period *= 2
            for trend in self.trends.values():
                trend.times, trend.levels = _halved(trend.times), _halved(trend.levels)
        self.period = self.period or DAY / 2 ** max(int(log2(DAY / _FIRST_PERIOD / step.size)), 0)
        self.start = step.start // self.period * self.period

    def _is_own(self, name: str, step: AssessedStep) -> bool:
        """Before a week has been seen, only a harmful move of one channel is not the day's load."""
        trend = self.trends[name]
        if trend.times[-1] - trend.times[0] >= method.METHOD.calendar:
            return True
        meaning = meaning_of(name, step.settings)
        sign = next((sign for word, sign in _HARMFUL.items() if word in meaning), 0)
        sign = _SIGNS[step.settings.channel(name).direction] or sign
        if sign * (trend.levels[-1] - trend.levels[0]) <= 0:
            return False
        others = (other.share for n, other in self.trends.items() if n != name and other.levels)
        return trend.share > _ALONE * max(others, default=inf)


def _halved(values: list[float]) -> list[float]:
    return [fmean(values[n : n + 2]) for n in range(0, len(values), 2)]


def _key(name: str, wear: Wear) -> str:
    return f"{wear.pages} {name}"


def _find_wear(name: str, trend: Trend, step: AssessedStep) -> Wear | None:
    constants, channel, levels = method.METHOD, step.settings.channel(name), trend.levels
    if not constants.drift or not _can_wear(name, step):
        return None
    early = trend.early
    steady = fmean(early)
    move = levels[-1] - steady
    peers = step.peers.get("peers")
    shared = peers.drift(step, name, move) if isinstance(peers, PeersRule) else 0.0
    least = max(constants.least_drift * abs(steady), channel.min_deviation)
    if abs(move) - abs(shared) <= least or _SIGNS[channel.direction] * move < 0:
        return None
    changes = [abs(b - a) for a, b in pairwise(levels)]
    scatter = max(stdev(early), min(median(changes), abs(move) / constants.steadiness / 2))
    if 2 * max(changes) > abs(move):  # a sudden change is not wear
        return None
    if stdev(early) > _TRENDLESS * fmean(changes[: len(early) - 1]):  # it was never steady
        return None
    if not _has_left([(level - steady) / (scatter or move * 1e-3) for level in levels], len(early)):
        return None
    pairs = zip(trend.times, levels, strict=True)
    return Wear(
        max(t for t, level in pairs if (level - steady) / move < 0.1), steady, scatter, move
    )


def _has_left(values: list[float], early: int) -> bool:
    """Whether the values, in standard deviations, have moved more than a steady trend would."""
    tolerance = method.METHOD.steadiness / 2
    if abs(values[-1] - fmean(values)) <= tolerance:
        return False
    from river.drift import PageHinkley  # takes a second, and most stations never get here

    test = PageHinkley(min_instances=early, delta=tolerance, threshold=tolerance / 2, alpha=1)
    for value in values:
        test.update(value)
        if test.drift_detected:
            return True
    return False


def _can_wear(name: str, step: AssessedStep) -> bool:
    """No statistic tells a season from wear, so something else must speak against a season."""
    settings, meaning = step.settings, meaning_of(name, step.settings)
    if step.peers or settings.channel(name).direction != "both":
        return True
    if any(settings.role_of(channel) == "context" for channel in step.assessment.channels):
        return True
    machine = step.running is not None or any(known in meaning for known in MEANINGS)
    return machine and "temp" not in meaning


def _follow(name: str, trend: Trend, wear: Wear, step: AssessedStep, open: Open) -> Reports:
    level = trend.levels[-1]
    size = (level - wear.steady) / wear.paged
    after = step.settings.alerts.relearn_after
    known = open.get(_key(name, wear))
    relearnt = after and known and not known.taken
    if size < 0.5 / wear.pages or relearnt:
        how = "relearned" if relearnt else "recovered"
        yield Ended(_key(name, wear), step.time, how)
        trend.wear = None
        if relearnt:
            trend.times, trend.levels = [], []
        return
    if size > method.METHOD.worse ** (wear.pages + 1):
        yield Ended(_key(name, wear), step.time, "superseded")
        wear.pages += 1
    residual = (level - wear.steady) / max(wear.scatter, abs(wear.paged) / method.METHOD.steadiness)
    others = (each for each in evidence_of(step) if each[:2] != (name, "value"))
    evidence = (Deviation(name, "value", level, wear.steady, residual), *others)
    cause = Cause(name, *rounded(level, wear.steady), "trend")
    finding = Finding("drift", wear.onset, (cause,), size, step.running, evidence)
    yield Found("anomaly", _key(name, wear), finding, step.time, _describe)


def _describe(finding: Finding, _: Detection, time: float) -> str:
    cause = finding.causes[0]
    channel, now, before, unit = cause.channel, cause.observed, cause.expected, cause.unit
    verb = "risen" if (now or 0) > (before or 0) else "fallen"
    text = f"{channel} has slowly {verb} from {quantity(before, unit)} to {quantity(now, unit)}"
    return f"{text} over {format_duration(time - finding.onset)}"
