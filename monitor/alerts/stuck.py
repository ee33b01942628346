"""`stuck` alerts: a channel has stood still far longer than it ever does in health."""

from math import nan

from monitor.alerts.owner import Alerts
from monitor.alerts.rule import AssessedStep, Rule, Watched
from monitor.alerts.wording import listing, quantity
from monitor.config.detection import Detection
from monitor.records import Cause, Finding, State, format_duration
from monitor.steps.builder import Step

_MEMORY = 7 * 86400.0


class Standstill(State):
    value: float = nan
    since: float = 0.0
    steps: int = 0
    stuck: bool = False
    # The steps of the last standstill that alerted, and until when the next must be longer.
    # Fits leave it out, so a channel that has merely become calmer would page again and again.
    earlier: tuple[int, float] = (0, 0.0)


class StuckRule(Rule):
    channels: dict[str, Standstill] = {}

    def on_assessment(self, step: AssessedStep, alerts: Alerts) -> None:
        for name, value, spread, count in step.readings():
            if not count:  # a held value says nothing about the sensor
                continue
            still = self.channels.get(name) or self.channels.setdefault(name, Standstill())
            if value != still.value or spread:
                if still.stuck:
                    alerts.resolve("stuck", step.time, name)
                    still.earlier = still.steps, step.start + _MEMORY
                still.value, still.since, still.steps, still.stuck = value, step.start, 1, False
                continue
            still.steps += step.running is not False  # plant at rest may stand still
            limit = step.assessment.habits.stillness.get(name)
            if limit and still.steps > limit[0] and value not in limit[1:]:
                steps, until = still.earlier
                if still.stuck or step.start > until or still.steps > min(2 * steps, 4 * limit[0]):
                    self._fire(name, step, alerts)

    def on_absence(self, step: Step, station: Watched) -> None:
        for name in step.retired:
            self.channels.pop(name, None)
            station.alerts.resolve("stuck", step.newest, name, "retired")

    def review(self, station: Watched) -> None:
        alerts = station.alerts
        keys = alerts.open_keys("stuck")
        self.channels = {n: s for n, s in self.channels.items() if not s.stuck or n in keys}
        for name in filter(None, keys):
            if station.settings.role_of(name) != "signal":
                alerts.resolve("stuck", alerts.log.now, name, "reconfigured")
            elif alert := alerts.firing("stuck", name):
                for channel, value, *_ in alert.causes:
                    still = Standstill(nan if value is None else value, alert.onset, 1)
                    self.channels.setdefault(channel, still).stuck |= channel == name

    def _fire(self, name: str, step: AssessedStep, alerts: Alerts) -> None:
        """Channels that froze together, as when a logger hangs, are one alert."""
        still, near = self.channels[name], 2 * step.elapsed
        others = sorted(
            other
            for other, theirs in self.channels.items()
            if other != name and abs(theirs.since - still.since) <= near
        )
        if name in step.on_change or any(self.channels[other].stuck for other in others):
            return
        still.stuck = True
        causes = tuple(Cause(each, self.channels[each].value, None) for each in (name, *others))
        finding = Finding("stuck", still.since, causes, running=step.running)
        alerts.fire("stuck", finding, step.time, name, _describe, channel=name)


def _describe(finding: Finding, _: Detection, time: float) -> str:
    first, *others = finding.causes
    text = f"{first.channel} has stood at {quantity(first.observed, first.unit)}"
    text += f" for {format_duration(time - finding.onset)}, far longer than it does in health"
    return text + f"; {listing([cause.channel for cause in others])} stopped with it" * bool(others)
