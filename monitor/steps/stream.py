"""Turns one station's samples into steps: timing, then channels, then the step builder."""

from collections.abc import Mapping, Sequence
from math import inf, nan
from zlib import crc32

from msgspec import field

from monitor.records import Sample, State, format_duration
from monitor.steps.arrivals import Arrivals
from monitor.steps.builder import BuilderState, StepBuilder
from monitor.steps.channels import Channels, ChannelState
from monitor.steps.clock import TOLERANCE, Burst, DeviceClock
from monitor.steps.interval import PATIENCE, SHORTEST_SILENCE
from monitor.steps.rows import RecentRows
from monitor.steps.setup import Setup

SHORTEST_IDLE = 5.0
_RETAINED_LIFE = 3600.0  # seconds after which a retained reading is outdated
_SHORTEST_RATE = 0.5  # seconds between two totals without a time, for a rate to mean anything
# After this many quiet seconds, a step is chosen from the few readings so far.
_SETTLE_ON_CHANGE = 900.0
_HELD_AT_ONCE = 10  # steps, closed together for a quiet station that reports on change
_ONE_GAP_PATIENCE = 2 * 3600.0  # a device's first two messages may not show its real pace
_ONE_MESSAGE_PATIENCE = 2 * 86400.0  # then it shows as silent, but may be a typo and pages no one
_MISSED_UPLOADS = 2.5
_DROP_LIFE = 3600.0  # seconds for which a dropped channel counts as unwatched
_YEAR_2000 = 946_684_800.0


class StreamState(State):
    arrivals: Arrivals = field(default_factory=Arrivals)
    clock: DeviceClock = field(default_factory=DeviceClock)
    burst: Burst | None = None
    channels: dict[str, ChannelState] = {}
    steps: BuilderState = field(default_factory=BuilderState)
    topic: str = ""
    dropped: dict[str, float] = {}  # some channels past the bound, and when each last came

    def shift_listening_clock(self, seconds: float) -> None:
        self.arrivals.heard += seconds
        self.steps.backlog.heard += seconds
        self.clock.doubt = None
        if self.burst:
            self.burst.heard += seconds


class Stream:
    """Turns one station's samples into steps. Others read its `state` only to store it."""

    __slots__ = ("arrivals", "channels", "clock", "rows", "setup", "state", "steps")

    def __init__(
        self,
        station: str,
        state: StreamState,
        rows: RecentRows,
        info: Mapping[str, str],
        setup: Setup,
    ) -> None:
        self.state, self.rows, self.setup, settings = state, rows, setup, setup.settings
        self.arrivals, self.clock = state.arrivals, state.clock
        self.channels = Channels(station, state.channels, state.dropped, setup)
        self.steps = StepBuilder(state.steps, self.channels, rows, info, setup)
        if settings.step and state.steps.size != settings.step:
            self.steps.close_all()
            self.steps.settle()
            if state.steps.closed > -inf:
                self.steps.rewind(state.steps.newest)

    @property
    def info(self) -> Mapping[str, str]:
        """The station's row in the station table."""
        return self.steps.info

    @property
    def topic(self) -> str:
        """One of those on which it reports."""
        return self.state.topic

    @property
    def step(self) -> float | None:
        """The length of its steps, once that is settled."""
        return self.state.steps.size

    @property
    def newest(self) -> float:
        """The time of its newest reading."""
        return self.state.steps.newest

    @property
    def open_since(self) -> float:
        """The start of its oldest open step, or infinity."""
        steps = self.state.steps.open
        return steps[0].start if steps else inf

    @property
    def patience(self) -> float:
        """The seconds of quiet after which the station is silent."""
        arrivals, settings = self.arrivals, self.setup.settings.alerts
        if arrivals.dead:
            return SHORTEST_IDLE  # wait briefly, so that stations that die together share an alert
        if settings.silent_after:
            return settings.silent_after
        interval = arrivals.interval
        if not interval.gaps or self.channels.on_change:
            return settings.retire_after  # nothing says when to expect it
        least = SHORTEST_SILENCE if arrivals.established else _ONE_GAP_PATIENCE
        # After a long gap it may have slowed down, which the next gap will show.
        usual = max(PATIENCE * interval.longest, 1.2 * interval.last, least)
        if not (absences := arrivals.absences).recent:
            return usual
        uploads = _MISSED_UPLOADS * absences.between_uploads(arrivals.seen)
        return max(absences.expected(arrivals.seen) + usual, uploads)

    def is_overdue(self, listened: float) -> bool:
        """Whether it counts as silent, even if it is too new to page for that."""
        arrivals = self.arrivals
        if not arrivals.live:
            return False
        quiet, paced = listened - arrivals.heard, arrivals.interval.gaps or self.channels.on_change
        return quiet >= self.patience or (not paced and quiet >= _ONE_MESSAGE_PATIENCE)

    def unwatched(self) -> dict[str, str]:
        """The channels that reach us and are not judged, each with the reason."""
        steps = self.state.steps
        if not (self.state.dropped or steps.lags):
            return {}
        life = max(_DROP_LIFE, PATIENCE * self.arrivals.longest_gap)
        reasons = {
            name: "the station has more channels than `bounds.channels`"
            for name, time in self.state.dropped.items()
            if steps.newest - time < life
        }
        for name, lag in steps.lags.too_late(steps.size or 1).items() if steps.lags else ():
            if lag > self.steps.lateness:
                reasons[name] = (
                    f"it comes {format_duration(lag)} after the station's other readings"
                )
        return reasons

    def take_changed_meanings(self) -> list[str]:
        """The channels that new settings give another meaning. No step mixes old values and new."""
        if changed := self.channels.take_changed_meanings():
            self.steps.close_all()
            for state in filter(None, map(self.channels.get, changed)):
                state.value = state.held = nan
                state.forget_totals()
        return changed

    def place(self, sample: Sample, now: float, listened: float) -> Sequence[Sample]:
        """The samples that are ready after this live message, at the times that we believe."""
        state, steps = self.state, self.state.steps
        arrivals, clock = self.arrivals, self.clock
        if sample.topic:
            state.topic = sample.topic
        if sample.from_table:  # its time is believed, as in a replay
            if self.repeats(sample):
                return ()
            arrivals.record_row(
                now, listened, sample.time - steps.newest if steps.newest > -inf else 0
            )
            return (sample,)
        if sample.stamp is not None:
            sample = sample.replace(time=sample.stamp, own_time=True, stamp=None)
        familiar = self.channels.knows(sample)
        if sample.own_time and sample.time != clock.frozen and self.repeats(sample):
            if sample.time + clock.offset > steps.newest:  # else it may be a retained copy
                arrivals.record(now, listened, 0, familiar)
            return ()
        if sample.retained and self._is_outdated(sample, now):
            self.setup.rejections["outdated"] += len(sample.values)
            self.steps.add_late(self.channels.update(sample), listened)
            return ()
        if steps.newest > now + 2 * TOLERANCE:  # by a wrong clock, the device's or our own
            self.steps.rewind(now - 1e-3)
        time, newest = sample.time, steps.newest
        if sample.own_time:
            oldest = newest - self.setup.retention if newest > _YEAR_2000 else _YEAR_2000
            time = clock.place(time, now, listened, newest, oldest, arrivals)
            if time != sample.time:
                sample = sample.replace(time=time, own_time=time != now)
        if not sample.own_time and (
            state.burst or Burst.may_begin(sample, newest, arrivals.interval)
        ):
            return self._gather_burst(sample, now, listened)
        arrivals.record(now, listened, time - newest if newest > -inf else 0, familiar)
        return (sample,)

    def repeats(self, sample: Sample) -> bool:
        """Whether these readings have been taken in before, in which case they are counted."""
        plan, time, values = self.channels.plan(sample), sample.time, sample.values
        # A retained message comes again at every subscription, long after its hash is forgotten.
        # The values go in as bytes, since Python gives -1.0 and -2.0 the same hash.
        if values and (
            self.setup.recent.repeats(hash((plan.seed, time, crc32(plan.pack(*values)))))
            or (
                time <= self.state.steps.newest
                and all(
                    state is None or (state.time, state.value) == (time, value)
                    for state, value in zip(plan.states, values, strict=True)
                )
            )
        ):
            self.setup.rejections["duplicate"] += len(values)
            return True
        return False

    def add(self, sample: Sample, listened: float) -> Sample:
        """Adds a placed sample to its step. Returns the readings as kept, counters as rates."""
        shortest = 0.0
        if not sample.own_time:
            shortest = max(self.arrivals.interval.usual / 2, _SHORTEST_RATE)
        sample = self.channels.update(sample, shortest)
        if sample.values:
            self.steps.add(sample, listened)
        return sample

    def needs_visit(self, was_idle: bool, newest: float) -> float | None:
        """The seconds after which to call `close_idle`, if the last message calls for that.

        No further message may come to end a burst, a first open step or a backlog. The arguments
        say whether no step was open before that message, and what `newest` was.
        """
        state, steps = self.state, self.state.steps
        if state.burst:
            return 0.5
        return (
            SHORTEST_IDLE if was_idle or (steps.newest <= newest and steps.backlog.steps) else None
        )

    def end_burst(self, listened: float) -> Sequence[Sample]:
        """The samples that were held back, if their rush is over."""
        burst = self.state.burst
        if burst is None or burst.wait(listened, self.arrivals.interval) > 0:
            return ()
        return self._spread(burst, over=True)

    def wait_anew(self, listened: float) -> None:
        """Gives it its full time to report again, as after a pause."""
        self.arrivals.heard = listened

    def lose_connection(self, now: float, listened: float) -> None:
        """Ends the open steps, since a value is held only while its station is alive."""
        arrivals = self.arrivals
        arrivals.seen, arrivals.heard, arrivals.live, arrivals.dead = now, listened, True, True
        self.steps.close_all()
        for channel in self.channels.values():
            channel.held = nan

    def close_idle(self, listened: float) -> float:
        """Closes steps that expect no more readings. Returns the seconds until the next check."""
        state, steps, arrivals = self.state.steps, self.steps, self.arrivals
        size, longest = state.size or 0, arrivals.interval.longest
        quiet, on_change = listened - arrivals.heard, self.channels.on_change and arrivals.live
        waits = [self.state.burst.wait(listened, arrivals.interval) if self.state.burst else inf]
        if state.backlog.steps:
            waits.append(state.backlog.heard + max(2 * longest, SHORTEST_IDLE) - listened)
            if waits[-1] <= 0:
                steps.end_backlog()
        if state.size is None and on_change:
            waits.append(_SETTLE_ON_CHANGE - quiet)
            if waits[-1] <= 0:
                steps.settle()
        idle = (
            max(2 * size, 0 if on_change else 2 * arrivals.longest_gap, SHORTEST_IDLE)
            + steps.lateness
        )
        if quiet >= idle and state.size:
            steps.close_all()
            if on_change:
                steps.hold_until(state.newest + quiet - idle)
                waits.append(_HELD_AT_ONCE * state.size)
        return min((wait for wait in (*waits, idle - quiet) if wait > 0), default=inf)

    def next_close_by(self, closed: float) -> float:
        """The time by which a sound station closes another step, after one closed at `closed`."""
        steps, arrivals, lateness = self.state.steps, self.arrivals, self.steps.lateness
        size, stated = steps.size or 1.0, self.setup.settings.alerts.silent_after
        if arrivals.dead:
            return -inf
        if steps.backlog.heard >= arrivals.heard:  # its newest message was a late one
            wait = 2 * ((steps.size or 0) + self.clock.tick(arrivals.interval))
            if arrivals.seen - closed > wait + lateness:
                return -inf
        gap = (
            _HELD_AT_ONCE * size
            if self.channels.on_change
            else PATIENCE * arrivals.interval.longest
        )
        gap = max(gap, _MISSED_UPLOADS * arrivals.longest_gap, stated or 0, SHORTEST_SILENCE)
        return closed + 3 * size + lateness + gap

    def finish(self, before: float = inf) -> None:
        """Closes the open steps if they end by `before`, as at the end of a recording."""
        state = self.state.steps
        if state.early:
            self.steps.settle()
        if state.open and state.open[-1].start + (state.size or 0) <= before:
            self.steps.close_all()
        if state.backlog.steps:
            self.steps.end_backlog()

    def _is_outdated(self, sample: Sample, now: float) -> bool:
        states = self.channels.plan(sample).states
        stands = all(state is None or state.on_change for state in states)
        life = self.setup.settings.alerts.retire_after if stands else _RETAINED_LIFE
        return now - sample.time - self.clock.offset > life

    def _gather_burst(self, sample: Sample, now: float, listened: float) -> Sequence[Sample]:
        state = self.state
        if ended := self.end_burst(listened):
            state.arrivals.record(now, listened, 0, True)
            return (*ended, sample)
        state.arrivals.record(now, listened, 0, state.burst is None)
        burst = state.burst = state.burst or Burst()
        burst.samples.append(sample)
        burst.heard = listened
        return self._spread(burst, over=False) if burst.full else ()

    def _spread(self, burst: Burst, over: bool) -> list[Sample]:
        self.state.burst = None
        return burst.spread(self.state.steps.newest, self.arrivals.interval.usual, over)
