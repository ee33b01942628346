"""`anomaly` alerts: the score is over its threshold, for a reason that no open alert explains."""

from math import inf

import numpy as np
from msgspec import field

from monitor.config.values import Span
from monitor.model import method
from monitor.model.method import DAY
from monitor.records import State
from monitor.rules.causes import MOVED, finding_of, movement, of_kinds
from monitor.rules.lifecycle import Lifecycle
from monitor.rules.peers import PeersRule, without_supply
from monitor.rules.rule import (
    AssessedStep,
    Ended,
    Found,
    Open,
    OpenFinding,
    Reports,
    Rule,
)
from monitor.series import Array

_KEYS = ("", *map(str, range(2, 9)))  # of a station's alerts; at the bound, the oldest gives way
_SETTLING = 4  # windows, in which the longest feature comes to show a fault in full
_RENEWED = 16  # steps between updates of a finding that has lasted
_CALM = 0.5  # the size below which nothing has begun
_UNCOVERED = -1.0, -1.0  # a size and a deviation that all are beyond


class Involved(State):
    """How far a channel went while an anomaly settled."""

    size: float = 0.0
    deviation: float = 0.0
    peak: float = 0.0  # its largest size since
    steps: int = 0  # in which it has been off
    quiet: Lifecycle = field(default_factory=lambda: Lifecycle(firing=True))


class Anomaly(State):
    key: str
    onset: float
    state: int | None  # the operating state in which it fired
    causes: list[str]
    channels: dict[str, Involved] = {}
    steps: int = 0


class AnomalyRule(Rule):
    judges_backlog = True

    followed: list[Anomaly] = []
    pending: Lifecycle = field(default_factory=Lifecycle)
    evidence: float = 0.0
    rising: float | None = None  # since when the steps have not been calm

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        if open or self.followed:
            known = {anomaly.key: anomaly for anomaly in self.followed}
            self.followed = [known.get(key) or _taken_over(key, open[key]) for key in open]
        size = news = step.assessment.size[step.row]
        self.rising = None if size < _CALM else self.rising or step.start
        ratio, sizes = step.score / step.threshold, None
        if self.followed or ratio > 1:
            sizes = np.abs(step.assessment.detail.residual[step.row])
            yield from self._follow(step, sizes, open)
            sizes = self._unexplained(step, sizes)
            news = float(np.float32(sizes.max()))
            ratio = min(ratio, news)
        stands_out = True
        if isinstance(peers := step.peers.get("peers"), PeersRule):
            # A fault of its own excuses no peer, but what has only just fired may yet be shared.
            own = self.followed and any(
                each.steps > method.METHOD.whole_gap for each in self.followed
            )
            allowance, stands_out = peers.report(step, news if own else size, sizes)
            if sizes is not None and news:
                sizes = without_supply(step, sizes)
                news = float(np.float32(sizes.max()))
                ratio = min(ratio, news)
            if allowance > 1 and size:
                step.threshold = max(step.threshold, step.score * allowance / size)
                ratio = min(ratio, news / allowance)
        if ratio > 1 or self.pending.since is not None:
            lasted = self._has_lasted(step, ratio)
            if lasted and stands_out and ratio > 1 and sizes is not None:
                yield from self._fire(step, sizes)

    @property
    def pending_since(self) -> float | None:
        return self.pending.since

    def _has_lasted(self, step: AssessedStep, ratio: float) -> bool:
        """Whether the hold has passed or, where none is stated, the evidence has added up."""
        constants, settings = method.METHOD, step.settings.alerts
        if "hold" in settings.model_fields_set:
            self.pending.advance(ratio > 1, step.start, step.elapsed, settings.hold, Span())
            return self.pending.firing
        patience = constants.peer_patience if step.peers else 1
        self.evidence += min((ratio - 1) / patience, constants.most_evidence)
        self.evidence = min(max(self.evidence, 0), 2 * constants.evidence)
        self.pending.since = (self.pending.since or step.start) if self.evidence else None
        return self.evidence >= constants.evidence

    def _fire(self, step: AssessedStep, sizes: Array) -> Reports:
        since = self.pending.since or step.start
        onset = max(min(self.rising or since, since), since - _settling(step) * step.size / 2)
        self.pending, self.evidence = Lifecycle(), 0.0
        if len(self.followed) == len(_KEYS):
            yield Ended(self.followed.pop(0).key, step.time, "superseded")
        key = next(key for key in _KEYS if all(anomaly.key != key for anomaly in self.followed))
        finding = finding_of(step, onset, sizes)
        causes = [cause.channel for cause in finding.causes]
        self.followed.append(_anomaly(key, onset, step.assessment.state[step.row], causes))
        _involve(self.followed[-1], step, sizes)
        yield Found("anomaly", key, finding, step.time)

    def _follow(self, step: AssessedStep, sizes: Array, open: Open) -> Reports:
        """Keeps each open alert's finding current, and resolves those that are over."""
        signals = step.assessment.signals
        by_channel = dict(zip(signals, sizes.max(axis=0).astype(np.float32).tolist(), strict=True))
        for anomaly in list(self.followed):
            anomaly.steps += 1
            if _is_settling(anomaly, step):
                _involve(anomaly, step, sizes)
            for name, involved in list(anomaly.channels.items()):
                if _has_cleared(involved, by_channel.get(name, 0), anomaly, step):
                    del anomaly.channels[name]
            causes = [name for name in anomaly.causes if name in anomaly.channels]
            if not causes:
                yield self._end(anomaly, step, "recovered")
            elif any(by_channel.get(name, 0) > 1 for name in causes):
                if _is_relearnt(anomaly, step, open[anomaly.key]):
                    yield self._end(anomaly, step, "relearned")
                elif _is_due(anomaly, open[anomaly.key]):
                    # Its end is a sudden change too, but says nothing of the fault.
                    lasting = sizes * ~of_kinds(step.assessment.detail.features, "change")[:, None]
                    finding = finding_of(step, anomaly.onset, lasting, anomaly.causes)
                    if finding.size > 1:
                        yield Found("anomaly", anomaly.key, finding, step.time)

    def _end(self, anomaly: Anomaly, step: AssessedStep, how: str) -> Ended:
        self.followed.remove(anomaly)
        return Ended(anomaly.key, step.time, how)

    def _unexplained(self, step: AssessedStep, sizes: Array) -> Array:
        """The residuals' sizes, less those that the open alerts of any rule account for."""
        if any(_is_settling(anomaly, step) for anomaly in self.followed):
            return sizes * 0
        if not (self.followed or step.blamed):
            return sizes
        covers, blamed = self._covers(step)
        detail, signals = step.assessment.detail, step.assessment.signals
        size, deviation = np.array([covers.get(name, _UNCOVERED) for name in signals]).T
        off = np.abs(detail.observed[step.row] - detail.expected[step.row])
        changes = of_kinds(detail.features, "change")[:, None]
        explained = (sizes <= size) | (off <= deviation) | (changes & (size >= 0))
        if blamed:  # a fault breaks relations: all, while the model still expects from its channels
            unmoved = movement(step) < MOVED if blamed <= step.assessment.held else True
            explained |= of_kinds(detail.features, "relation")[:, None] & unmoved
        return np.where(explained, 0.0, sizes)

    def _covers(self, step: AssessedStep) -> tuple[dict[str, tuple[float, float]], set[str]]:
        """Per channel, the size and the deviation up to which it is no news; and those at fault."""
        worse, covers, blamed = method.METHOD.worse, {}, {*step.blamed}
        for name, finding in step.blamed.items():
            _, observed, expected, *_ = finding.causes[0]
            moved = abs((observed or 0) - (expected or 0)) if finding.rule == "drift" else inf
            covers[name] = 0.0, worse * moved
        for anomaly in self.followed:
            blamed.update(anomaly.causes)
            for name, involved in anomaly.channels.items():
                # Each page for a fault that keeps growing takes a larger step than the one before.
                factor = worse ** max(sum(name in other.causes for other in self.followed), 1)
                size, deviation = covers.get(name, (0.0, 0.0))
                size = max(size, factor * involved.size)
                covers[name] = size, max(deviation, factor * involved.deviation)
        return covers, blamed


def _anomaly(key: str, onset: float, state: int | None, causes: list[str]) -> Anomaly:
    return Anomaly(key, onset, state, causes, {name: Involved() for name in causes})


def _taken_over(key: str, known: OpenFinding) -> Anomaly:
    return _anomaly(key, known.finding.onset, None, [c.channel for c in known.finding.causes])


def _settling(step: AssessedStep) -> int:
    return _SETTLING * max(step.settings.model.window.in_steps(step.size), 4)


def _is_settling(anomaly: Anomaly, step: AssessedStep) -> bool:
    """Whether all that is odd still belongs to it, as all does to a model that knows only rest."""
    return anomaly.steps < _settling(step) or step.assessment.unfit


def _involve(anomaly: Anomaly, step: AssessedStep, sizes: Array) -> None:
    detail, bar = step.assessment.detail, method.METHOD.quiet
    off = np.abs(detail.observed[step.row] - detail.expected[step.row])
    for place in np.flatnonzero(sizes.max(axis=0) > bar).tolist():
        involved = anomaly.channels.setdefault(step.assessment.signals[place], Involved())
        lasting = ~of_kinds(detail.features, "change") & (sizes[:, place] > bar)
        size, deviation = (np.fmax.reduce(v[lasting, place], initial=0) for v in (sizes, off))
        involved.size = max(involved.size, float(np.float32(size)), 1.0)
        involved.deviation = max(involved.deviation, float(np.float32(deviation)))


def _has_cleared(involved: Involved, size: float, anomaly: Anomaly, step: AssessedStep) -> bool:
    constants, settings = method.METHOD, step.settings.alerts
    involved.peak = max(involved.peak, size)
    if size > 1:  # sizes shrink as refits widen the scale, though the fault does not
        involved.size -= max(involved.size - size, 0) / constants.whole_gap
    bar, clear = min(max(constants.quiet, constants.remnant * involved.peak), 1), settings.clear
    if (lasted := involved.steps * step.size) > constants.standing:  # and so may come and go
        bar = constants.quiet
        if "clear" not in settings.model_fields_set:
            clear = Span(min(lasted / 4, DAY), clear.steps)
    involved.steps += size > bar
    weight = 1.0
    if anomaly.state not in (None, step.assessment.state[step.row]):
        if step.running is False:  # a fault under load has not gone because the station rests
            weight = 0.0
        elif involved.steps > _settling(step) and lasted <= constants.standing:
            weight = constants.elsewhere
    change = involved.quiet.advance(size > bar, step.start, step.elapsed, Span(), clear, weight)
    return change == "resolve"


def _is_due(anomaly: Anomaly, known: OpenFinding) -> bool:
    """Whether to report its finding again: at each step while it is new or held back."""
    lasting = anomaly.steps > method.METHOD.whole_gap and not known.held
    return not (lasting and anomaly.steps % _RENEWED)


def _is_relearnt(anomaly: Anomaly, step: AssessedStep, known: OpenFinding) -> bool:
    after = step.settings.alerts.relearn_after
    if after is None or step.start - anomaly.onset < after.in_seconds(step.size):
        return False
    return not known.taken
