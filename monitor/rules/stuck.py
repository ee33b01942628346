"""`stuck` alerts: a channel has stood still far longer than it ever does in health."""

from math import nan

from monitor.config.detection import Detection
from monitor.records import Cause, Finding, State, format_duration
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule, Watched
from monitor.rules.wording import listing, quantity
from monitor.steps.builder import Step


class Standstill(State):
    value: float = nan
    since: float = 0.0
    steps: int = 0


class StuckRule(Rule):
    channels: dict[str, Standstill] = {}

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        for finding in (each.finding for each in open.values()):
            for name, stood, *_ in finding.causes:
                still = Standstill(nan if stood is None else stood, finding.onset, 1)
                self.channels.setdefault(name, still)
        stuck = {*open}
        for name, value, spread, count in step.readings():
            if not count:  # a held value says nothing about the sensor
                continue
            still = self.channels.get(name) or self.channels.setdefault(name, Standstill())
            if value != still.value or spread:
                if name in stuck:
                    stuck.remove(name)
                    yield Ended(name, step.time)
                still.value, still.since, still.steps = value, step.start, 1
                continue
            still.steps += step.running is not False  # plant at rest may stand still
            limit = step.assessment.model.habits.stillness.get(name)
            size = still.steps / limit[0] if limit and value not in limit[1:] else 0.0
            if name in stuck or size > 1:
                yield from self._found(name, size, step, stuck)

    def on_absence(self, step: Step, station: Watched, open: Open) -> Reports:
        for name in step.retired:
            self.channels.pop(name, None)
        return ()

    def _found(self, name: str, size: float, step: AssessedStep, stuck: set[str]) -> Reports:
        """Channels that froze together, as when a logger hangs, are one alert."""
        still, near = self.channels[name], 2 * step.elapsed
        others = sorted(
            other
            for other, theirs in self.channels.items()
            if other != name and abs(theirs.since - still.since) <= near
        )
        if name in step.on_change or stuck.intersection(others):
            return
        stuck.add(name)
        causes = tuple(Cause(each, self.channels[each].value, None) for each in (name, *others))
        finding = Finding("stuck", still.since, causes, size, step.running)
        yield Found("stuck", name, finding, step.time, _describe, name)


def _describe(finding: Finding, _: Detection, time: float) -> str:
    first, *others = finding.causes
    text = f"{first.channel} has stood at {quantity(first.observed, first.unit)}"
    text += f" for {format_duration(time - finding.onset)}, far longer than it does in health"
    return text + f"; {listing([cause.channel for cause in others])} stopped with it" * bool(others)
