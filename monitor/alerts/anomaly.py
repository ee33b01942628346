"""`anomaly` alerts: the score is over its threshold, for a reason that no open alert explains."""

from math import inf

import numpy as np
from msgspec import field

from monitor.alerts.causes import MOVED, finding_of, movement, of_kinds
from monitor.alerts.episodes import DUTY
from monitor.alerts.lifecycle import Lifecycle
from monitor.alerts.owner import Alerts
from monitor.alerts.peers import PeersRule, without_supply
from monitor.alerts.rule import AssessedStep, Rule, Watched
from monitor.config.values import Span
from monitor.model import method
from monitor.model.method import DAY
from monitor.records import State
from monitor.series import Array

_KEYS = (None, *map(str, range(2, 9)))  # of a station's alerts; at the bound, the oldest gives way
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
    key: str | None
    onset: float
    state: int | None  # the operating state in which it fired
    causes: list[str]
    channels: dict[str, Involved] = {}
    steps: int = 0


class AnomalyRule(Rule):
    judges_backlog = True

    open: list[Anomaly] = []
    pending: Lifecycle = field(default_factory=Lifecycle)
    evidence: float = 0.0
    rising: float | None = None  # since when the steps have not been calm

    def on_assessment(self, step: AssessedStep, alerts: Alerts) -> None:
        size = news = step.assessment.size[step.row]
        self.rising = None if size < _CALM else self.rising or step.start
        ratio, sizes = step.score / step.threshold, None
        if self.open or ratio > 1:
            sizes = np.abs(step.assessment.detail.residual[step.row])
            self._follow(step, sizes, alerts)
            sizes = self._unexplained(step, sizes, alerts)
            news = float(np.float32(sizes.max()))
            ratio = min(ratio, news)
        stands_out = True
        if isinstance(peers := step.peers.get("peers"), PeersRule):
            # A fault of its own excuses no peer, but what has only just fired may yet be shared.
            own = self.open and any(each.steps > method.METHOD.whole_gap for each in self.open)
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
                self._fire(step, sizes, alerts)

    def review(self, station: Watched) -> None:
        keys = station.alerts.open_keys("anomaly", "anomaly")
        self.open = [anomaly for anomaly in self.open if anomaly.key in keys]
        for key in _KEYS:
            alert = station.alerts.firing("anomaly", key)
            if alert and all(anomaly.key != key for anomaly in self.open):
                causes = [cause.channel for cause in alert.causes]
                self.open.append(_anomaly(key, alert.onset, None, causes))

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

    def _fire(self, step: AssessedStep, sizes: Array, alerts: Alerts) -> None:
        since = self.pending.since or step.start
        onset = max(min(self.rising or since, since), since - _settling(step) * step.size / 2)
        self.pending, self.evidence = Lifecycle(), 0.0
        if len(self.open) == len(_KEYS):
            alerts.resolve("anomaly", step.time, self.open.pop(0).key, "superseded")
        key = next(key for key in _KEYS if all(anomaly.key != key for anomaly in self.open))
        finding = finding_of(step, onset, sizes)
        causes = [cause.channel for cause in finding.causes]
        self.open.append(_anomaly(key, onset, step.assessment.state[step.row], causes))
        _involve(self.open[-1], step, sizes)
        alerts.fire("anomaly", finding, step.time, key)

    def _follow(self, step: AssessedStep, sizes: Array, alerts: Alerts) -> None:
        """Keeps each open alert's finding current, and resolves those that are over."""
        signals = step.assessment.signals
        by_channel = dict(zip(signals, sizes.max(axis=0).astype(np.float32).tolist(), strict=True))
        for anomaly in list(self.open):
            anomaly.steps += 1
            if _is_settling(anomaly, step):
                _involve(anomaly, step, sizes)
            for name, involved in list(anomaly.channels.items()):
                if _has_cleared(involved, by_channel.get(name, 0), anomaly, step):
                    del anomaly.channels[name]
            causes = [name for name in anomaly.causes if name in anomaly.channels]
            if anomaly.onset >= _off_duty(alerts) - _settling(step) * step.size:
                self._resolve(anomaly, step, alerts, "superseded")
            elif not causes:
                self._resolve(anomaly, step, alerts, "recovered")
            elif any(by_channel.get(name, 0) > 1 for name in causes):
                if _is_relearnt(anomaly, step, alerts):
                    self._resolve(anomaly, step, alerts, "relearned")
                elif _is_due(anomaly, alerts):
                    # Its end is a sudden change too, but says nothing of the fault.
                    lasting = sizes * ~of_kinds(step.assessment.detail.features, "change")[:, None]
                    finding = finding_of(step, anomaly.onset, lasting, anomaly.causes)
                    if finding.size > 1:
                        alerts.fire("anomaly", finding, step.time, anomaly.key)

    def _resolve(self, anomaly: Anomaly, step: AssessedStep, alerts: Alerts, how: str) -> None:
        self.open.remove(anomaly)
        alerts.resolve("anomaly", step.time, anomaly.key, how)

    def _unexplained(self, step: AssessedStep, sizes: Array, alerts: Alerts) -> Array:
        """The residuals' sizes, less those that the open alerts of any rule account for."""
        since = step.start - _settling(step) * step.size
        recovering = any(e.rule in DUTY and e.end > since for e in alerts.state.episodes.past[-2:])
        settling = any(_is_settling(anomaly, step) for anomaly in self.open)
        if recovering or settling or _off_duty(alerts) < inf:
            return sizes * 0
        if not alerts.state.present:
            return sizes
        covers, blamed = self._covers(alerts)
        detail, signals = step.assessment.detail, step.assessment.signals
        size, deviation = np.array([covers.get(name, _UNCOVERED) for name in signals]).T
        off = np.abs(detail.observed[step.row] - detail.expected[step.row])
        changes = of_kinds(detail.features, "change")[:, None]
        explained = (sizes <= size) | (off <= deviation) | (changes & (size >= 0))
        if blamed:  # a fault breaks relations: all, while the model still expects from its channels
            unmoved = movement(step) < MOVED if blamed <= step.assessment.held else True
            explained |= of_kinds(detail.features, "relation")[:, None] & unmoved
        return np.where(explained, 0.0, sizes)

    def _covers(self, alerts: Alerts) -> tuple[dict[str, tuple[float, float]], set[str]]:
        """Per channel, the size and the deviation up to which it is no news; and those at fault."""
        worse, covers, blamed = method.METHOD.worse, {}, set()
        for slot, finding in alerts.state.present.items():
            if finding.rule != "anomaly" and slot.startswith(("anomaly", "stuck")):
                for name, observed, expected, *_ in finding.causes:
                    known = (
                        finding.rule == "drift" and observed is not None and expected is not None
                    )
                    covers[name] = 0.0, worse * abs(observed - expected) if known else inf  # type: ignore[operator]
                    blamed.add(name)
        for anomaly in self.open:
            blamed.update(anomaly.causes)
            for name, involved in anomaly.channels.items():
                # Each page for a fault that keeps growing takes a larger step than the one before.
                factor = worse ** max(sum(name in other.causes for other in self.open), 1)
                size, deviation = covers.get(name, (0.0, 0.0))
                size = max(size, factor * involved.size)
                covers[name] = size, max(deviation, factor * involved.deviation)
        return covers, blamed


def _anomaly(key: str | None, onset: float, state: int | None, causes: list[str]) -> Anomaly:
    return Anomaly(key, onset, state, causes, {name: Involved() for name in causes})


def _off_duty(alerts: Alerts) -> float:
    """Since when the station has been on, off or switching as it never is in health, or inf.

    That is an alert of its own, and the model knows nothing of such times.
    """
    return min((f.onset for f in alerts.state.present.values() if f.rule in DUTY), default=inf)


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


def _is_due(anomaly: Anomaly, alerts: Alerts) -> bool:
    """Whether to report its finding again: at each step while it is new or held back."""
    lasting = anomaly.steps > method.METHOD.whole_gap and alerts.firing("anomaly", anomaly.key)
    return not (lasting and anomaly.steps % _RENEWED)


def _is_relearnt(anomaly: Anomaly, step: AssessedStep, alerts: Alerts) -> bool:
    after = step.settings.alerts.relearn_after
    if after is None or step.start - anomaly.onset < after.in_seconds(step.size):
        return False
    return not alerts.verdicts("anomaly", anomaly.key) & {"acknowledge", "confirm"}
