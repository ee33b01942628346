"""Alerts on a substation that is cold while its peers heat.

The signs of heat are a temperature above the room's and the power, each as a share of what the
station has when heating. So stations of any size and heating curve can be compared.
"""

from collections.abc import Iterable
from math import isnan

from monitor.alerts.owner import Alerts
from monitor.alerts.rule import AssessedStep, GroupRule, Rule, Watched
from monitor.alerts.timetable import DAY, HOUR, hour_of_week
from monitor.alerts.wording import quantity, rounded
from monitor.config.detection import Detection
from monitor.diagnosis.meanings import channels_by_meaning, unit_of
from monitor.records import Cause, Finding, Value
from monitor.steps.builder import Step

_KEY = "no_heat"
_HOLD = 0.75 * HOUR  # stations do not start in the same minute
_FEWEST_STEPS = 3  # since peers are seen two steps late
_HEATING = 0.75  # of the usual warmth
_EXCUSE_LIFE = 29 * DAY
_KEPT_STEPS = 16


class Sign(Value, frozen=True):
    """How a channel shows that a station heats."""

    idle: float  # its reading with no heat
    least: float  # above that, for a station to be heating at all
    cold: float  # share of its usual level, below which the station may be cold


_SIGNS = Sign(20.0, 8.0, 0.65), Sign(0.0, 0.0, 0.3)  # a temperature in °C, and a power


class HeatingPeers(GroupRule):
    """Whether most of a group's stations heat."""

    latest: dict[str, tuple[float, bool]] = {}  # until when a report holds, and whether it heats
    published: dict[str, tuple[float, bool]] = {}  # the same, as the others may see it
    heating: dict[float, bool] = {}  # by the start of a step

    def on_opened(self, station: str, start: float, size: float, alerts: Alerts) -> None:
        if station in self.latest:
            self.published[station] = self.latest[station]
        if start not in self.heating and self.published:
            reports = [heats for until, heats in self.published.values() if start <= until]
            if len(self.heating) >= _KEPT_STEPS:
                del self.heating[next(iter(self.heating))]
            self.heating[start] = sum(reports) > len(reports) / 2

    def forget(self, station: str) -> None:
        self.latest.pop(station, None)
        self.published.pop(station, None)


class NoHeatRule(Rule):
    channels: tuple[str, ...] = ()  # of the signs
    known: int = 0  # among how many they were chosen
    usual: dict[str, float] = {}  # each sign's channel while heating, over its idle reading
    causes: tuple[Cause, ...] = ()  # while it is cold
    since: float = 0.0
    waited: float = 0.0  # cold while its peers heat, since it was last warm
    excused: dict[int, float] = {}  # hours of the week in which it is cold by habit, and when last
    warm: float = 0.0  # for how long it has heated again
    firing: bool = False

    def on_step(self, step: Step, station: Watched) -> None:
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
            share = self._share(name, readings[place], _SIGNS[place], step, peers_heat)
            heats &= share >= (_SIGNS[place].cold if place else _HEATING)
            cold &= share < _SIGNS[place].cold
        peers.latest[station.name] = step.start + 5 * step.elapsed, heats
        self.warm = self.warm + step.elapsed if heats else 0.0
        if self.firing and self.warm > _HOLD:
            self.firing = False
            station.alerts.resolve("anomaly", step.newest, _KEY)
        if cold and peers_heat:
            usual = (_SIGNS[n].idle + self.usual[name] for n, name in enumerate(self.channels))
            self.causes = tuple(map(Cause, self.channels, readings, usual))
            self._wait(step, station.alerts)
        else:
            self.waited = 0.0

    def _wait(self, step: Step, alerts: Alerts) -> None:
        """Counts a cold step towards the hold, unless the station is cold then by habit."""
        hour = hour_of_week(step.start)
        if not self.waited and not self.firing:
            self.since = step.start
        if self.excused.get(hour, -_EXCUSE_LIFE) > step.start - _EXCUSE_LIFE:
            self.excused[hour] = step.start
        elif self.waited < _hold(step.elapsed):
            self.waited += step.elapsed
        elif not (alerts.firing("anomaly", _KEY) or alerts.under("silence", alerts.log.now)):
            self.excused[hour] = step.start  # in the warm-up, or after an operator's verdict

    def on_assessment(self, step: AssessedStep, alerts: Alerts) -> None:
        if self.waited and self.waited >= _hold(step.elapsed):
            self.firing = True
            finding = Finding(_KEY, self.since, self.causes, 1.0, running=False)
            severity = step.settings.alerts.severity.get("anomaly", "critical")
            alerts.fire("anomaly", finding, step.time, _KEY, _describe, severity=severity)

    def review(self, station: Watched) -> None:
        alerts = station.alerts
        if not getattr(station.settings, "peers", False):
            self.waited = 0.0
            alerts.resolve("anomaly", alerts.log.now, _KEY, "reconfigured")
        self.known, self.firing = 0, _KEY in alerts.open_keys("anomaly")

    @property
    def pending_since(self) -> float | None:
        return self.since if self.waited and not self.firing else None

    def _share(self, name: str, reading: float, sign: Sign, step: Step, peers_heat: bool) -> float:
        """Of the channel's usual level, which it also learns. 1 until the station has heated."""
        level, usual = reading - sign.idle, self.usual.get(name)
        if usual is None:
            if level > sign.least:
                self.usual[name] = level
            return 1.0
        if level >= sign.cold * usual:
            self.usual[name] += (level - usual) * min(step.elapsed / DAY, 1)
        elif peers_heat and not self.firing:  # slowly, in case what it learnt first was a spike
            self.usual[name] *= 1 - min(step.elapsed / (7 * DAY), 0.5)
        return level / usual


def _hold(step: float) -> float:
    return max(_HOLD, _FEWEST_STEPS * step)


def has_heating_peers(step: AssessedStep) -> bool:
    """Whether peers, and so not a timetable, say when this station should run."""
    peers = step.peers.get(_KEY)
    return (
        isinstance(peers, HeatingPeers) and step.station in peers.latest and len(peers.latest) > 2
    )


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
