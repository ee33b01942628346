"""Alerts on a substation that is cold while its peers heat.

The signs of heat are a temperature above the room's and the power, each as a share of what the
station has when heating. So stations of any size and heating curve can be compared.
"""

from collections.abc import Iterable
from math import isnan

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import channels_by_meaning, unit_of
from monitor.records import Cause, Finding, Value
from monitor.rules.heating_peers import HeatingPeers
from monitor.rules.rule import AssessedStep, Ended, Found, GroupRule, Open, Reports, Rule, Watched
from monitor.rules.timetable import DAY, HOUR, hour_of_week
from monitor.rules.wording import quantity, rounded
from monitor.steps.builder import Step

_KEY = "no_heat"
_HOLD = 0.75 * HOUR  # stations do not start in the same minute
_FEWEST_STEPS = 3  # since peers are seen two steps late
_HEATING = 0.75  # of the usual warmth
_EXCUSE_LIFE = 29 * DAY


class Sign(Value, frozen=True):
    """How a channel shows that a station heats."""

    idle: float  # its reading with no heat
    least: float  # above that, for a station to be heating at all
    cold: float  # share of its usual level, below which the station may be cold


_SIGNS = Sign(20.0, 8.0, 0.65), Sign(0.0, 0.0, 0.3)  # a temperature in °C, and a power


class NoHeatRule(Rule):
    channels: tuple[str, ...] = ()  # of the signs
    known: int = 0  # among how many they were chosen
    usual: dict[str, float] = {}  # each sign's channel while heating, over its idle reading
    causes: tuple[Cause, ...] = ()  # while it is cold
    since: float = 0.0
    waited: float = 0.0  # cold while its peers heat, since it was last warm
    excused: dict[int, float] = {}  # hours of the week in which it is cold by habit, and when last
    warm: float = 0.0  # for how long it has heated again

    def on_step(self, step: Step, station: Watched, open: Open) -> Reports:
        peers, rows = station.group_rules.get(_KEY), station.stream.rows
        if len(rows.channels) != self.known:
            has_peers = getattr(station.settings, "peers", False)
            signs = _sign_channels(rows.channels, station.settings) if has_peers else ()
            self.known, self.channels = len(rows.channels), signs
        if not self.channels or not isinstance(peers, HeatingPeers):
            self.waited = 0.0
            return
        readings = [rows.mean(step.row, name) for name in self.channels]
        if isnan(sum(readings)):
            self.waited = 0.0
            return
        peers_heat, heats, cold = peers.heating.get(step.start, False), True, True
        for place, name in enumerate(self.channels):
            share = self._share(name, readings[place], _SIGNS[place], step, peers_heat and not open)
            heats &= share >= (_SIGNS[place].cold if place else _HEATING)
            cold &= share < _SIGNS[place].cold
        peers.latest[station.name] = step.start + 5 * step.elapsed, heats
        self.warm = self.warm + step.elapsed if heats else 0.0
        if open and self.warm > _HOLD:
            yield Ended("", step.newest)
        if cold and peers_heat:
            usual = (_SIGNS[n].idle + self.usual[name] for n, name in enumerate(self.channels))
            self.causes = tuple(map(Cause, self.channels, readings, usual))
            self._wait(step, open)
        else:
            self.waited = 0.0

    def _wait(self, step: Step, open: Open) -> None:
        """Counts a cold step towards the hold, unless the station is cold then by habit."""
        hour = hour_of_week(step.start)
        if not self.waited and not open:
            self.since = step.start
        if self.excused.get(hour, -_EXCUSE_LIFE) > step.start - _EXCUSE_LIFE:
            self.excused[hour] = step.start
        elif self.waited < _hold(step.elapsed):
            self.waited += step.elapsed
        elif not open or open[""].held == "verdict":
            self.excused[hour] = step.start  # in the warm-up, or after an operator's verdict

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        if self.waited and self.waited >= _hold(step.elapsed):
            finding = Finding(_KEY, self.since, self.causes, 1.0, running=False)
            severity = step.settings.alerts.severity.get("anomaly", "critical")
            yield Found("anomaly", "", finding, step.time, _describe, severity=severity)

    @staticmethod
    def applies(finding: Finding, settings: Detection) -> bool:
        return GroupRule.applies(finding, settings) and Rule.applies(finding, settings)

    @property
    def pending_since(self) -> float | None:
        return self.since if self.waited else None

    def _share(self, name: str, reading: float, sign: Sign, step: Step, peers_heat: bool) -> float:
        """Of the channel's usual level, which it also learns. 1 until the station has heated."""
        level, usual = reading - sign.idle, self.usual.get(name)
        if usual is None:
            if level > sign.least:
                self.usual[name] = level
            return 1.0
        if level >= sign.cold * usual:
            self.usual[name] += (level - usual) * min(step.elapsed / DAY, 1)
        elif peers_heat:  # slowly, in case what it learnt first was a spike
            self.usual[name] *= 1 - min(step.elapsed / (7 * DAY), 0.5)
        return level / usual


def _hold(step: float) -> float:
    return max(_HOLD, _FEWEST_STEPS * step)


def _sign_channels(channels: Iterable[str], settings: Detection) -> tuple[str, ...]:
    """A temperature, and the power if there is one. A meter alone reads 0 at a low flow too."""
    known = channels_by_meaning(channels, settings)
    power = (known["power"],) if "power" in known else ()
    if "secondary_supply_temp" in known:
        return known["secondary_supply_temp"], *power
    if power and "primary_return_temp" in known:
        return known["primary_return_temp"], *power
    return ()


def _describe(finding: Finding, settings: Detection, time: float) -> str:
    clauses = []
    for channel, observed, expected, _feature, stated in finding.causes:
        unit = unit_of(channel, settings, stated)
        seen, usual = (quantity(x, unit) for x in rounded(observed or 0, expected or 0))
        clauses.append(f"{channel} {seen}, usually {usual}")
    return f"no heat while its peers heat: {'; '.join(clauses)}"
