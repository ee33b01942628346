"""`silent` alerts: a station, or one of its channels, has stopped reporting."""

from functools import partial
from math import inf

from monitor.alerts.group_silence import GroupSilenceRule, patience_with
from monitor.alerts.rule import Rule, Watched
from monitor.alerts.wording import listing
from monitor.config.detection import Detection
from monitor.records import Cause, Finding, Sample, format_duration
from monitor.steps.builder import Step

_RETRY = 30.0  # seconds until an alert that was held back is tried again


class SilenceRule(Rule):
    away: tuple[str | None, ...] = ()  # the channels that are silent; None is the whole station

    def on_readings(self, sample: Sample, station: Watched) -> float:
        if not (self.away or sample.invalid):
            return inf
        alerts, channels = station.alerts, station.stream.state.channels
        if None in self.away and sample.station:
            self._end(None, alerts.log.now, "recovered", station)
        for name in sample.channels:
            if name in self.away and not channels[name].invalid:
                self._end(name, sample.time, "recovered", station)
        for name in sample.invalid:
            if name in channels and channels[name].invalid:
                self._fire(name, sample.time, sample.time, f"{name} has no valid value", station)
        return inf

    def on_quiet(self, quiet: float, station: Watched) -> float:
        arrivals, now = station.stream.state.arrivals, station.alerts.log.now
        wait = patience_with(station) - quiet
        if wait > 0 or not arrivals.live or station.alerts.firing("silent"):
            return wait if wait > 0 else inf
        group = station.group_rules.get("silence")
        if isinstance(group, GroupSilenceRule) and group.covers(station, quiet):
            return 0.0 if group.asked else min(_RETRY, patience_with(station) / 6)
        text = f"nothing received for {format_duration(quiet)}"
        text = "its connection is lost" if arrivals.dead else text
        self._fire(None, arrivals.seen, round(now, 3), text, station)
        return inf if station.alerts.firing("silent") else min(_RETRY, patience_with(station) / 6)

    def on_absence(self, step: Step, station: Watched) -> None:
        for name in step.retired:
            self._end(name, step.newest, "retired", station)
        for name, seconds in step.overdue:
            state = station.stream.state.channels.get(name)
            if state and state.time <= step.newest and station.settings.role_of(name) != "ignore":
                text = f"{name} has sent nothing for {format_duration(seconds)}"
                self._fire(name, step.newest - seconds, step.newest, text, station)

    def review(self, station: Watched) -> None:
        self.away = tuple(station.alerts.open_keys("silent"))
        for name in filter(None, self.away):
            if station.settings.channel(name).role == "ignore":
                self._end(name, station.alerts.log.now, "reconfigured", station)

    def _fire(
        self, name: str | None, onset: float, time: float, text: str, station: Watched
    ) -> None:
        if name not in self.away:
            self.away += (name,)
        finding = Finding("silence", onset, (Cause(name, None, None),) if name else ())
        describe = partial(_describe, text, station.stream.context.borrowers(station.name, name))
        station.alerts.fire("silent", finding, time, name, describe, channel=name)

    def _end(self, name: str | None, time: float, resolution: str, station: Watched) -> None:
        self.away = tuple(other for other in self.away if other != name)
        station.alerts.resolve("silent", time, name, resolution)


def _describe(text: str, borrowers: list[str], *_: Finding | Detection | float) -> str:
    """This alert is the one notice that the context which others take from it is stale."""
    return text + f"; scoring goes on without it for {listing(borrowers)}" * bool(borrowers)
