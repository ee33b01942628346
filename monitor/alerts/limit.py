"""`limit` alerts: a channel is outside its `min` or `max`. They need no model."""

from functools import partial
from math import inf, nan

from monitor.alerts.owner import finding_of
from monitor.alerts.rule import Rule, Watched
from monitor.alerts.wording import number, quantity
from monitor.config.channels import Channel
from monitor.config.detection import Detection
from monitor.records import Cause, Finding, Sample, State, format_time
from monitor.steps.builder import Step

_CLEAR = 3  # readings inside, so that a value which hovers at its limit pages once


class Breach(State):
    """Of one channel. Live readings and late ones each run their own hold."""

    since: float | None = None  # the first of the live readings that are outside
    late_since: float | None = None
    late_until: float = -inf
    inside: int = 0  # readings in a row


class LimitRule(Rule):
    breaches: dict[str, Breach] = {}

    def on_readings(self, sample: Sample, station: Watched) -> float:
        wait = inf
        for name, channel in station.stream.channels.limited.items():
            state = station.stream.state.channels.get(name)
            if state is None:
                continue
            if (
                not self.breaches
                and state.time == sample.time
                and _broken(channel, state.value) is None
            ):
                continue
            if name in sample.channels and sample.time < state.time:
                self._check_late(name, channel, sample, station)
            # A value that is sent on change still stands, so every message is news of its limit.
            elif name in sample.channels or (state.on_change and state.time <= sample.time):
                wait = min(wait, self._check(name, channel, sample.time, station))
        return wait

    def on_quiet(self, quiet: float, station: Watched) -> float:
        """A value that is sent on change stays outside its limit in silence, and its hold runs."""
        stream, wait = station.stream.state, inf
        for name, breach in list(self.breaches.items()):
            state, channel = stream.channels.get(name), station.settings.channel(name)
            if state and state.on_change and breach.since is not None and not stream.arrivals.dead:
                time, due = stream.steps.newest + quiet, breach.since + _hold(channel, station)
                time = due if 0 <= time - due + 1e-3 < 1 else time  # the same id at any pace
                wait = min(wait, self._check(name, channel, time, station))
        return wait

    def on_absence(self, step: Step, station: Watched) -> None:
        for name in step.retired:
            self._end(name, step.newest, "retired", station)

    def review(self, station: Watched) -> None:
        alerts = station.alerts
        for name in filter(None, alerts.open_keys("limit")):
            alert = alerts.firing("limit", name)
            self.breaches.setdefault(name, Breach(since=alert.onset if alert else None))
        for name in self.breaches.keys() - station.stream.channels.limited.keys():
            self._end(name, alerts.log.now, "reconfigured", station)

    def _check(self, name: str, channel: Channel, time: float, station: Watched) -> float:
        """Judges the channel's newest value. Returns the seconds until its hold ends."""
        channels = station.stream.state.channels
        state, when = channels[name], channel.when
        limit = _broken(channel, state.value)
        if limit is not None and when:
            other = channels.get(when.channel)
            limit = limit if when.holds(other.value_at(time) if other else nan) else None
        if limit is None:
            if (breach := self.breaches.get(name)) and not state.invalid:
                breach.since = None
                self._count_inside(name, time, 1 if state.on_change else _CLEAR, station)
            return inf
        breach = self.breaches.setdefault(name, Breach())
        alert = station.alerts.firing("limit", name)
        if alert and breach.since is None and finding_of(alert).rule == "past_limit":
            # People were told that this was over.
            station.alerts.resolve("limit", time, name)
        breach.since, breach.inside = time if breach.since is None else breach.since, 0
        wait = breach.since + _hold(channel, station) - time
        if wait <= 0:
            _fire(Finding("limit", breach.since, (Cause(name, state.value, limit),)), time, station)
        return wait if wait > 0 and state.on_change else inf

    def _check_late(self, name: str, channel: Channel, sample: Sample, station: Watched) -> None:
        readings, time = dict(zip(sample.channels, sample.values, strict=True)), sample.time
        limit, when = _broken(channel, readings[name]), channel.when
        if limit is not None and when:
            other = station.stream.state.channels.get(when.channel)
            value = readings.get(when.channel, other.value_at(time) if other else nan)
            limit = limit if when.holds(value) else None
        if limit is None:
            if breach := self.breaches.get(name):
                breach.late_since, breach.late_until = None, -inf
                if breach.since is None:
                    self._count_inside(name, time, _CLEAR, station)
            return
        breach = self.breaches.setdefault(name, Breach())
        breach.late_since = min(time, inf if breach.late_since is None else breach.late_since)
        breach.late_until, breach.inside = max(breach.late_until, time), 0
        if breach.late_until - breach.late_since >= _hold(channel, station):
            causes = (Cause(name, readings[name], limit),)
            # Unless the old stamps come in a rush, the device's clock may have been put back.
            rule = "past_limit" if station.stream.state.clock.rushed else "limit"
            _fire(Finding(rule, breach.late_since, causes), time, station)

    def _count_inside(self, name: str, time: float, clear: int, station: Watched) -> None:
        self.breaches[name].inside += 1
        if self.breaches[name].inside >= clear:
            self._end(name, time, "recovered", station)

    def _end(self, name: str, time: float, resolution: str, station: Watched) -> None:
        self.breaches.pop(name, None)
        station.alerts.resolve("limit", time, name, resolution)


def _broken(channel: Channel, value: float) -> float | None:
    """The limit that this value is beyond."""
    if channel.max is not None and value > channel.max:
        return channel.max
    return channel.min if channel.min is not None and value < channel.min else None


def _hold(channel: Channel, station: Watched) -> float:
    stream = station.stream.state
    step = stream.steps.size or stream.arrivals.interval.usual or inf
    return channel.hold.in_seconds(step) if channel.hold.steps else channel.hold.seconds


def _fire(finding: Finding, time: float, station: Watched) -> None:
    name = finding.causes[0].channel
    channel = station.settings.channel(name)
    late = time < station.stream.state.channels[name].time
    describe = partial(_describe, channel, late)
    station.alerts.fire(
        "limit", finding, time, name, describe, late, channel=name, severity=channel.severity
    )


def _describe(channel: Channel, late: bool, finding: Finding, _: Detection, time: float) -> str:
    name, value, limit, _feature, unit = finding.causes[0]
    side = "above its maximum" if (value or 0) > (limit or 0) else "below its minimum"
    past = finding.rule == "past_limit"
    text = f"{name} {'was ' * past}{quantity(value, unit)}, {side} of {quantity(limit, unit)}"
    if when := channel.when:
        bounds = [("above", when.above), ("below", when.below)]
        state = " and ".join(f"{word} {number(at)}" for word, at in bounds if at is not None)
        text += f" while {when.channel} {'was' if past else 'is'} {state}"
    stamp = format_time(round(time))
    if past:
        return f"{text}, in the past: the reading of {stamp} came late"
    return text + f", in a reading stamped {stamp}: it came late, or the clock was put back" * late
