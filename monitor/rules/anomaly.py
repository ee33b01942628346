"""`anomaly` alerts: the score is over its threshold, for a reason that nothing open explains.

a suspect --> an anomaly --> quiet again: "recovered"
                  |
                  +--> lasts for days: the model learns it, and from then on the finding is
                       followed against its old normal, until the readings return
"""

from itertools import count
from math import inf

import numpy as np
from msgspec import field

from monitor.config.values import Span
from monitor.model import method
from monitor.records import Cause, Finding
from monitor.rules.causes import Suspect, evidence_of, renewed, suspects_of
from monitor.rules.known import Anomaly
from monitor.rules.lasting import Follower, is_explained
from monitor.rules.lifecycle import Lifecycle
from monitor.rules.peers import PeersRule
from monitor.rules.rule import AssessedStep, Ended, Found, Open, OpenFinding, Reports, Rule
from monitor.series import Array

_MOST_OPEN = 8  # findings of one station; at the bound, the oldest gives way
_RENEWED = 8  # steps between updates of a finding


class AnomalyRule(Rule):
    judges_backlog = True

    anomalies: list[Anomaly] = []
    followers: dict[str, Follower] = {}  # by key
    pending: Lifecycle = field(default_factory=Lifecycle)  # counts towards `alerts.hold`
    held: tuple[str, bool] | None = None  # an odd held value, and whether a reading has come since

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        by_peers, stands_out = None, True
        if isinstance(peers := step.peers.get("peers"), PeersRule):
            told = self.anomalies and [each for each in self.anomalies if each.key is not None]
            is_own = bool(told) and not told[0].is_settling(step)
            by_peers, stands_out = peers.compare(step, bool(told), is_own)
            if peers.change.firing and told and not is_own and step.score < step.threshold:
                # It paged just before the whole group changed, and the fleet alert now covers it.
                key, told[-1].key = told[-1].key, None
                yield Ended(key or "", step.time, "superseded")
                return
        is_over = step.score > step.threshold
        if open or self.anomalies:
            yield from self._follow(step, open)
        if not (is_over or self.anomalies or self.pending.since or self.held):
            return
        bars = np.array(by_peers or [1.0] * len(step.assessment.signals))
        suspects = self._suspects(step, bars) if is_over else []
        if self.anomalies and self.anomalies[-1].is_settling(step):
            self.anomalies[-1].involve(step, [each.cause for each in suspects])
        elif self._has_lasted(step, suspects) and stands_out:
            yield from self._begin(step, open, suspects, bars)

    @property
    def pending_since(self) -> float | None:
        return self.pending.since

    def _suspects(self, step: AssessedStep, bars: Array) -> list[Suspect]:
        """What is over its bar, and is news: another signal, the other way, or far worse."""
        assessment, signals = step.assessment, step.assessment.signals
        stuck = {name for name, finding in step.blamed.items() if finding.rule == "stuck"}
        known = [
            name
            for name in signals
            if name in stuck
            or assessment.is_idle(step.row, name)
            or any(anomaly.covers(name) for anomaly in self.anomalies)
        ]
        bars = bars * method.METHOD.further if self.anomalies else bars
        sizes = zip(signals, assessment.by_signal[step.row], bars, strict=True)
        is_news = any(size > bar and name not in known for name, size, bar in sizes)
        return suspects_of(step, known, bars) if is_news else []

    def _has_lasted(self, step: AssessedStep, suspects: list[Suspect]) -> bool:
        """Whether a stated hold has passed, and more than one odd reading is behind it."""
        hold, name = step.settings.alerts.hold, suspects[0].cause.channel if suspects else ""
        is_read = any(count for channel, *_, count in step.readings() if channel == name)
        is_read |= name in step.on_change or name in step.settings.derived
        # A slow channel's value fills several steps, so it must still be odd after its next one.
        is_waiting = self.held is not None and self.held[0] == name
        if name and self.held != (name, True) and (is_waiting or not is_read):
            self.held = name, is_read
            return False
        self.held = self.held if is_waiting else None
        self.pending.advance(bool(suspects), step.start, step.elapsed, hold or Span(), Span())
        return bool(suspects) and self.pending.firing

    def _begin(self, step: AssessedStep, open: Open, found: list[Suspect], bars: Array) -> Reports:
        onset = min(found[0].onset, self.pending.since or step.start)
        causes = found[0].cause, *(each.cause for each in found[1:] if each.size > 1)
        names, self.pending = [cause.channel for cause in causes], Lifecycle()
        anomaly = Anomaly(None, names, float(bars.min()))
        self.anomalies = [*self.anomalies[1 - _MOST_OPEN :], anomaly]
        anomaly.involve(step, [each.cause for each in found])
        if _is_old_news(step, open, causes[0], bars):
            return
        if len(open) >= _MOST_OPEN:
            yield Ended(next(iter(open)), step.time, "superseded")
        anomaly.key = next(key for n in count(1) if (key := str(n) * (n > 1)) not in open)
        self.followers.pop(anomaly.key, None)
        running = None if causes[0].feature == "average" else step.running
        line = step.assessment.line(running, names[0], names)
        facts = found[0].size, running, evidence_of(step, causes), line
        yield Found("anomaly", anomaly.key, Finding("anomaly", onset, causes, *facts), step.time)

    def _follow(self, step: AssessedStep, open: Open) -> Reports:
        """Keeps each open finding current, and ends those that are over."""
        self.followers = {key: self.followers.get(key) or Follower() for key in open}
        is_disturbed = not all(each.finding.has_lasted for each in open.values())
        for key, each in open.items():
            if each.finding.has_lasted:
                yield from self._follow_lasting(step, key, each, is_disturbed)
            elif all(anomaly.key != key for anomaly in self.anomalies):  # its state was lost
                self.anomalies.append(Anomaly(key, [c.channel for c in each.finding.causes]))
                self.anomalies[-1].involve(step, each.finding.causes)
        for anomaly in list(self.anomalies):
            if anomaly.key is not None and anomaly.key not in open:
                # It was reset, or another finding explains it. It may be news again soon.
                anomaly.key, anomaly.expires = None, anomaly.steps + _RENEWED
            own = None if anomaly.key is None else open[anomaly.key]
            if own and own.dismissed:  # a verdict covers only what was there to be seen
                anomaly.steps = max(anomaly.steps, step.assessment.model.reach)
            if anomaly.advance(step, own):
                self.anomalies.remove(anomaly)
                if own:
                    yield Ended(anomaly.key or "", step.time, _ending(own, "recovered"))
            elif own:
                yield from self._follow_new(step, anomaly, anomaly.key or "", own)

    def _follow_new(
        self, step: AssessedStep, anomaly: Anomaly, key: str, own: OpenFinding
    ) -> Reports:
        finding, follower, constants = own.finding, self.followers[key], method.METHOD
        name, age = anomaly.causes[0], step.start - finding.onset
        if name in step.assessment.signals and not finding.old_normal:  # only its alert was stored
            learnt = finding.causes[0].deviation * (age >= constants.lasting)
            old = step.assessment.line(finding.running, name, ())
            finding = finding._replace(old_normal=old._replace(level=old.level - learnt))
        if line := finding.old_normal:
            follower.follow(step, finding, line)
        after = None if own.taken else step.settings.alerts.relearn_after
        is_relearnt = age >= (after.in_seconds(step.size) if after else inf)
        if is_relearnt or (age >= constants.lasting and anomaly.steps >= constants.lasting_steps):
            anomaly.key = None
            if line and not is_relearnt and follower.is_clear(finding, line):
                finding = finding._replace(old_normal=line._replace(shift=follower.shift))
                yield Found("anomaly", key, follower.updated(finding), step.time)
            else:
                yield Ended(key, step.time, _ending(own, "relearned"))
        elif not anomaly.steps % _RENEWED:
            yield Found("anomaly", key, renewed(step, finding, anomaly.bar), step.time)
        elif own.held or finding is not own.finding:
            yield Found("anomaly", key, finding, step.time)

    def _follow_lasting(
        self, step: AssessedStep, key: str, own: OpenFinding, is_disturbed: bool
    ) -> Reports:
        finding, follower, line = own.finding, self.followers[key], own.finding.old_normal
        assert line is not None
        if not is_disturbed:  # by a later fault, in this signal or in one that predicts it
            follower.follow(step, finding, line)
        share = follower.share(line, step)
        if own.accepted or share < method.METHOD.returned:
            for anomaly in self.anomalies:  # what it excused is news again, if it is still there
                if anomaly.key is None:
                    anomaly.expires = anomaly.steps + step.assessment.model.reach
            yield Ended(key, step.time, _ending(own, "recovered" if share > -1 else "superseded"))
        elif follower.unseen > method.METHOD.unseen:
            yield Ended(key, step.time, "relearned")
        elif not round(step.start / step.size) % _RENEWED:
            yield Found("anomaly", key, follower.updated(finding), step.time)


def _is_old_news(step: AssessedStep, open: Open, cause: Cause, bars: Array) -> bool:
    """Whether a lasting change, which the model has only partly learnt, is all that is odd."""
    findings = *(each.finding for each in open.values()), *step.blamed.values()
    lasting = {each.causes[0].channel: each for each in findings if each.has_lasted}
    if cause.channel in lasting:
        return is_explained(cause, lasting[cause.channel], step)
    changed = lasting.keys() & step.assessment.signals
    return bool(changed) and not suspects_of(step, sorted(changed), bars)


def _ending(own: OpenFinding, otherwise: str) -> str:
    return "accepted" if own.accepted else otherwise
