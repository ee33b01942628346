"""Alerts on the wear that a fit has found, and follows it against the old normal."""

from monitor.config.detection import Detection
from monitor.model import method
from monitor.records import Cause, Deviation, Finding, format_duration
from monitor.rules.lasting import Follower, now_against
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule
from monitor.rules.wording import quantity, rounded

_SHOWN = 4  # steps in a row that must bear a fit out, since a repair may have come after it


class WearRule(Rule):
    followers: dict[str, Follower] = {}  # by key
    shown: int = 0
    ended: dict[str, float] = {}  # by channel: wear that began before then has been dealt with

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        wear = step.assessment.model.wear
        if not (wear or open):
            return
        self.followers = {key: self.followers.get(key) or Follower() for key in open}
        for key in open:
            yield from self._follow(step, key, open)
        known = {each.finding.causes[0].channel for each in open.values()}
        if not wear or wear.channel in known | step.blamed.keys() or step.running is False:
            return
        name, onset, line, others = wear
        cause = Cause(name, *rounded(line.level + line.shift, line.level), "trend")
        finding = Finding("drift", onset, (cause,), 1.0, step.running, others, line)
        reading, expected = now_against(step, finding, line)
        self.shown = self.shown + 1 if (reading - expected) / line.shift > 0.5 else 0
        if self.shown >= _SHOWN and onset > self.ended.get(name, 0):
            yield _found(name, finding, step)

    def _follow(self, step: AssessedStep, key: str, open: Open) -> Reports:
        finding, follower = open[key].finding, self.followers[key]
        name, now, before, *_ = finding.causes[0]
        if (line := finding.old_normal) is None:  # only its alert was stored
            line = step.assessment.line(finding.running, name, step.assessment.signals)
            line = line._replace(level=before or 0, shift=(now or 0) - (before or 0))
        follower.follow(step, finding, line)
        share, finding = follower.share(line, step), follower.updated(finding)
        relearnt = step.settings.alerts.relearn_after and not open[key].taken
        why = "accepted" if open[key].accepted else "relearned" if relearnt else None
        if why or share < method.METHOD.returned:
            self.ended[name] = step.start
            yield Ended(key, step.time, why or "recovered")
        elif share > method.METHOD.worse_wear:
            yield Ended(key, step.time, "superseded")
            line = line._replace(shift=follower.shift)
            yield _found(name, finding._replace(old_normal=line), step)
        else:
            yield Found("anomaly", key, finding._replace(old_normal=line), step.time, _describe)


def _found(name: str, finding: Finding, step: AssessedStep) -> Found:
    _, now, before, *_ = finding.causes[0]
    assert now is not None and before is not None
    own = Deviation(name, "value", now, before, method.METHOD.steadiness * (-1) ** (now < before))
    others = (each for each in finding.evidence if each.channel != name)
    return Found("anomaly", name, finding._replace(evidence=(own, *others)), step.time, _describe)


def _describe(finding: Finding, _: Detection, time: float) -> str:
    channel, now, before, _feature, unit = finding.causes[0]
    verb = "risen" if (now or 0) > (before or 0) else "fallen"
    text = f"{channel} has slowly {verb} from {quantity(before, unit)} to {quantity(now, unit)}"
    return f"{text} over {format_duration(time - finding.onset)}"
