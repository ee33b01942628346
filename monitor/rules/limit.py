"""`limit` alerts: a channel is outside its `min` or `max`. They need no model."""

from functools import partial
from math import inf, isnan, nan

from monitor.config.channels import Channel
from monitor.config.detection import Detection
from monitor.records import Cause, Finding, Sample, State, format_time
from monitor.rules.rule import Ended, Found, LookAgain, Open, Reports, Rule, Watched
from monitor.rules.wording import number, quantity

_CLEAR = 3  # readings inside, so that a value which hovers at its limit pages once


class Breach(State):
    """For how long one channel has been outside its limit: in live readings, and in late ones."""

    since: float | None = None  # the first of the live readings that are outside
    late_since: float | None = None
    late_until: float = -inf
    inside: int = 0  # readings in a row


class LimitRule(Rule):
    breaches: dict[str, Breach] = {}

    def on_readings(self, sample: Sample, station: Watched, open: Open) -> Reports:
        reports: tuple[Found | Ended | LookAgain, ...] = ()
        for name, channel in station.stream.channels.limited.items():
            state = station.stream.channels.states.get(name)
            if state is None:
                continue
            calm = not (self.breaches or open)
            if calm and state.time == sample.time and _broken(channel, state.value) is None:
                continue
            if name in sample.channels and sample.time < state.time:
                reports += (*self._check_late(name, channel, sample, station, open),)
            # A value that is sent on change still stands, so every message is news of its limit.
            elif name in sample.channels or (state.on_change and state.time <= sample.time):
                reports += (*self._check(name, channel, sample.time, station, open),)
        return reports

    def on_quiet(self, quiet: float, station: Watched, open: Open) -> Reports:
        """A value that is sent on change stays outside its limit in silence, and its hold runs."""
        stream = station.stream
        for name, breach in list(self.breaches.items()):
            state, channel = stream.channels.get(name), stream.channels.limited.get(name)
            if state is None or channel is None:
                del self.breaches[name]
            elif state.on_change and breach.since is not None and not stream.arrivals.dead:
                time, due = stream.newest + quiet, breach.since + _hold(channel, station)
                time = due if 0 <= time - due + 1e-3 < 1 else time  # the same id at any pace
                yield from self._check(name, channel, time, station, open)

    @staticmethod
    def applies(finding: Finding, settings: Detection) -> bool:
        channel = settings.channel(finding.causes[0].channel)
        return channel.limited and channel.role != "ignore"

    def _check(
        self, name: str, channel: Channel, time: float, station: Watched, open: Open
    ) -> Reports:
        """Judges the channel's newest value."""
        state = station.stream.channels.states[name]
        limit = _broken(channel, state.value)
        applies = limit is not None and _condition(channel, time, {}, station)
        if limit is None or not applies:
            if name in self.breaches or name in open:
                self.breaches.setdefault(name, Breach()).since = None
                if applies is not None and not state.invalid:
                    yield from self._count_inside(name, time, 1 if state.on_change else _CLEAR)
            return
        breach = self.breaches.setdefault(name, Breach())
        if name in open and breach.since is None and open[name].finding.rule == "past_limit":
            yield Ended(name, time)  # people were told that this was over
        breach.since, breach.inside = time if breach.since is None else breach.since, 0
        if (wait := breach.since + _hold(channel, station) - time) <= 0:
            causes = (Cause(name, state.value, limit),)
            yield _found(Finding("limit", breach.since, causes), time, station)
        elif state.on_change:
            yield LookAgain(wait)

    def _check_late(
        self, name: str, channel: Channel, sample: Sample, station: Watched, open: Open
    ) -> Reports:
        readings, time = dict(zip(sample.channels, sample.values, strict=True)), sample.time
        limit = _broken(channel, readings[name])
        applies = limit is not None and _condition(channel, time, readings, station)
        if limit is None or not applies:
            if name in self.breaches or name in open:
                breach = self.breaches.setdefault(name, Breach())
                breach.late_since, breach.late_until = None, -inf
                if breach.since is None and applies is not None:
                    yield from self._count_inside(name, time, _CLEAR)
            return
        breach = self.breaches.setdefault(name, Breach())
        breach.late_since = min(time, inf if breach.late_since is None else breach.late_since)
        breach.late_until, breach.inside = max(breach.late_until, time), 0
        if breach.late_until - breach.late_since >= _hold(channel, station):
            causes = (Cause(name, readings[name], limit),)
            # Unless the old stamps come in a rush, the device's clock may have been put back.
            past = station.stream.clock.rushed
            rule = open[name].finding.rule if name in open else "past_limit" if past else "limit"
            yield _found(Finding(rule, breach.late_since, causes), time, station)

    def _count_inside(self, name: str, time: float, clear: int) -> Reports:
        self.breaches[name].inside += 1
        if self.breaches[name].inside >= clear:
            del self.breaches[name]
            yield Ended(name, time)


def _broken(channel: Channel, value: float) -> float | None:
    """The limit that this value is beyond."""
    if channel.max is not None and value > channel.max:
        return channel.max
    return channel.min if channel.min is not None and value < channel.min else None


def _condition(
    channel: Channel, time: float, readings: dict[str, float], station: Watched
) -> bool | None:
    """Whether the limit's `when` holds, or None if no reading says."""
    if (when := channel.when) is None:
        return True
    other = station.stream.channels.states.get(when.channel)
    value = readings.get(when.channel, other.value_at(time) if other else nan)
    return None if isnan(value) else when.holds(value)


def _hold(channel: Channel, station: Watched) -> float:
    step = station.stream.step or station.stream.arrivals.interval.usual or inf
    return channel.hold.in_seconds(step) if channel.hold.steps else channel.hold.seconds


def _found(finding: Finding, time: float, station: Watched) -> Found:
    name = finding.causes[0].channel
    channel = station.settings.channel(name)
    late = time < station.stream.channels.states[name].time
    describe = partial(_describe, channel, late)
    return Found("limit", name, finding, time, describe, name, channel.severity, late=late)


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
