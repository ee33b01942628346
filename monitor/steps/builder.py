"""Gathers a station's readings into steps.

    readings   a  a b   a|  a b  |         |a          steps are [start, end), aligned to the epoch
    steps     [---------)[-------)         [---open    a stretch with no reading has no step

A step closes once a reading is `lateness` past its end, or when the station has gone idle. A
reading for a step that is so far behind is late, and goes to the backlog. `lateness` grows by
itself to cover a channel that always lags.
"""

from bisect import bisect_left
from collections.abc import Mapping
from math import inf, isnan, nan
from operator import attrgetter

import numpy as np
from msgspec import field

from monitor.records import Sample, State, Value
from monitor.series import COUNT, FIXED, PER_CHANNEL, Series
from monitor.steps import backlog, step_size
from monitor.steps.backlog import Backlog
from monitor.steps.channels import Channels, ChannelState
from monitor.steps.derived import Divisor, derive
from monitor.steps.interval import PATIENCE, SHORTEST_SILENCE, ReportingInterval
from monitor.steps.lag import Lags
from monitor.steps.open_step import Cell, OpenStep, as_series, step_start
from monitor.steps.rows import RecentRows
from monitor.steps.setup import Setup

_MAX_HELD_STEPS = 1000  # filled in at once for a station that reports only on change
_HOLD = 2.5  # a value is held for so many of its channel's usual gaps
_FEWEST_GAPS = 5  # gaps that a channel must have shown before it can be overdue
_START = attrgetter("start")


class Step(Value, frozen=True):
    """A step that has closed. Its readings are in the station's row `row`."""

    start: float
    row: int
    newest: float  # the time of its newest reading
    elapsed: float  # the time that it stands for
    instants: int
    overdue: tuple[tuple[str, float], ...] = ()  # channels that have stopped, and for how long
    retired: tuple[str, ...] = ()  # channels that have been away for good
    resized: bool = False  # it is the first of a new length


class Opened(Value, frozen=True):
    """A message has opened the step at `start`."""

    start: float


class LateSteps(Value, frozen=True):
    """Steps from a backlog that fill a gap. They join the history when they leave their queue."""

    channels: tuple[str, ...]
    table: bytes  # of a `Series`, in a form that can be stored while it waits to be judged
    count: int
    newest: float  # the time of the station's newest reading by then
    joined: int  # other readings, which only add to steps that were judged without them

    @property
    def series(self) -> Series:
        width = FIXED + PER_CHANNEL * len(self.channels)
        return Series(self.channels, np.frombuffer(self.table).reshape(-1, width).copy())


Event = Step | Opened | LateSteps | Sample  # a sample holds a step's derived channels


class BuilderState(State):
    size: float | None = None
    early: list[Sample] = []  # until `step: auto` is settled
    open: list[OpenStep] = []
    closed: float = -inf  # the start of the newest closed step
    newest: float = -inf  # the time of the newest reading
    spacing: ReportingInterval = field(default_factory=ReportingInterval)
    backlog: Backlog = field(default_factory=Backlog)
    divisors: dict[str, Divisor] = {}
    lags: Lags | None = None
    crowded: int = 0  # closed steps in a row for which `step: auto` is far too long
    readings: float = 0.0  # of the fastest channel in the last of them
    resized: bool = False  # until the first step of the new length closes


class StepBuilder:
    """Builds one station's steps. Its output collects in `events`, for the caller to take."""

    __slots__ = ("_channels", "_rows", "_setup", "events", "info", "lateness", "state")

    def __init__(
        self,
        state: BuilderState,
        channels: Channels,
        rows: RecentRows,
        info: Mapping[str, str],
        setup: Setup,
    ) -> None:
        self.state, self._channels, self._rows = state, channels, rows
        self.info, self._setup = info, setup
        self._follow_lags()
        self.events: list[Event] = []

    def add(self, sample: Sample, listened: float) -> None:
        state, time = self.state, sample.time
        if time > state.newest:
            state.newest = time
        if state.size is None:
            state.early.append(sample)
            if step_size.are_enough(state.early):
                self.settle()
            return
        steps, start = state.open, step_start(time, state.size)
        if time < state.newest and start + state.size <= state.newest:
            self._note_lag(sample, start, state.size)
        due = state.newest + 1e-6 - state.size - self.lateness
        if start <= state.closed or (start <= due and time < state.newest):
            self.add_late(sample, listened)
            return
        while steps and steps[0].start < start and steps[0].start <= due:
            self._close(steps.pop(0))
            if state.crowded and self._speed_up():
                return self.add(sample, listened)
        (steps[-1] if steps and steps[-1].start == start else self._open(start)).add(sample)

    def add_late(self, sample: Sample, listened: float) -> None:
        state = self.state
        start = step_start(sample.time, state.size or 1)
        for name, value in zip(sample.channels, sample.values, strict=True):
            channel = self._channels[name]
            # Hold the value, so that a channel that always lags still reaches later steps.
            if start > channel.held_since and state.size:
                _hold(channel, value, start)
        state.backlog.add(sample, start, listened)
        if len(state.backlog.steps) >= backlog.MAX_STEPS:
            self.end_backlog()

    def end_backlog(self) -> None:
        """Passes on the late steps that have been gathered."""
        new, known = self.state.backlog.take(self.state.size or 1)
        self._rows.late += [known] if len(known) else []
        facts = len(new), self.state.newest, int(known.count.sum())
        self.events.append(LateSteps(new.channels, new.table.tobytes(), *facts))

    def settle(self) -> None:
        """Fixes the step: as configured, or from the readings so far."""
        state, settings = self.state, self._setup.settings
        early, state.early = sorted(state.early, key=lambda sample: sample.time), []
        state.size = settings.step or step_size.natural_step(
            early, settings, self._channels.on_change
        )
        if early:
            state.newest = -inf  # so that they are taken in order again, and none is late
        for sample in early:
            self.add(sample, -inf)

    def close_all(self) -> None:
        while self.state.open:
            self._close(self.state.open.pop(0))

    def unclosed(self) -> Series:
        """The readings that are in no closed step yet."""
        state = self.state
        early = [OpenStep(sample.time) for sample in state.early]
        for step, sample in zip(early, state.early, strict=True):
            step.add(sample)
        return as_series([*early, *state.backlog.steps.values(), *state.open])

    def rewind(self, time: float) -> None:
        """Goes on from `time`, although there are steps after it. Those stay in the history."""
        state = self.state
        self.close_all()
        state.early = [sample.replace(time=min(sample.time, time)) for sample in state.early]
        state.newest = min(state.newest, time)
        state.closed = min(state.closed, step_start(time, state.size or 1) - (state.size or 1))
        stretches = state.backlog.covered
        stretches[:] = [[a, min(b, state.closed)] for a, b in stretches if a <= state.closed]
        for channel in self._channels.values():
            if channel.time > time:
                channel.time, channel.held_since, channel.meter = time, state.closed, None

    def hold_until(self, time: float) -> None:
        """Closes the steps before `time` in which a station that reports on change sent nothing."""
        state, size = self.state, self.state.size or 1
        if not self._rows.end or all(isnan(c.held) for c in self._channels.values()):
            return
        start = step_start(time, size)
        for back in range(min(round((start - state.closed) / size) - 1, _MAX_HELD_STEPS), 0, -1):
            held = step_start(start - (back - 0.5) * size, size)
            self._close(OpenStep(held, held, borrowed=self._borrowed(held)))

    def _note_lag(self, sample: Sample, start: float, size: float) -> None:
        """Learns from a reading for an earlier step than the station's newest."""
        state, changed = self.state, False
        # A reading that fills a gap in all channels is a backlog, not a lag.
        fills_gap = start > state.closed and all(step.start != start for step in state.open)
        for name in sample.channels:
            channel = self._channels[name]
            is_news = sample.time >= channel.time or (start >= channel.held_since and not fills_gap)
            # A channel that sends nothing but old stamps lags too: its clock was put back.
            is_news |= channel.unheard > _HOLD * max(channel.interval.longest, size)
            if is_news and not sample.retained and self._setup.settings.role_of(name) != "ignore":
                state.lags = state.lags or Lags()
                changed |= state.lags.observe(name, state.newest - sample.time, state.newest, size)
        if changed:
            self._follow_lags()

    def _follow_lags(self) -> None:
        lags, size = self.state.lags, self.state.size or 1
        self.lateness = max(self._setup.settings.lateness, lags.wait(size) if lags else 0.0)
        if lags and lags.too_late(size):
            self._channels.report_unwatched()

    def _speed_up(self) -> bool:
        """Shortens the step, if the station has reported far faster for long enough."""
        state, size = self.state, self.state.size or 1
        if not step_size.has_sped_up(state.crowded, self._rows.end, size):
            return False
        new = step_size.faster_step(size, state.readings, self._setup.settings) or size
        self.close_all()
        state.closed = step_start(state.closed + size - new / 2, new)
        state.size, state.crowded, state.resized, state.lags = new, 0, True, None
        state.spacing = ReportingInterval()
        for channel in self._channels.values():
            channel.interval, channel.held_since = ReportingInterval(), -inf
        self._follow_lags()
        return True

    def _borrowed(self, start: float) -> dict[str, float]:
        settings, size = self._setup.settings, self.state.size or 1
        return self._setup.context.values(settings, start, size) if settings.borrowed else {}

    def _open(self, start: float) -> OpenStep:
        steps = self.state.open
        place = bisect_left(steps, start, key=_START)
        if place < len(steps) and steps[place].start == start:
            return steps[place]
        if not steps and self._channels.on_change:
            self.hold_until(start)
        steps.insert(place, step := OpenStep(start, -inf, 0, {}, self._borrowed(start)))
        self.events.append(Opened(start))
        return step

    def _close(self, step: OpenStep) -> None:
        state, settings, rows = self.state, self._setup.settings, self._rows
        elapsed = size = state.size or 1
        if rows.end:
            if (gap := step.start - state.closed) != size:
                elapsed = min(gap, max(size, 2 * state.spacing.longest))
            state.spacing.observe(gap)
        state.closed = step.start
        state.backlog.cover(step.start, size)

        (cells, last), absent = step.cells(), []
        if state.crowded or (step.instants >= step_size.TOO_MANY and settings.step is None):
            self._count_crowded(step, cells, size)
        if state.lags and state.lags.expire(state.newest, size):
            state.lags = state.lags if state.lags.seen else None
            self._follow_lags()
        for name, channel in self._channels.states.items():
            if name in last:
                newest = channel.value if channel.time <= step.newest else last[name]
                _hold(channel, newest, step.start)
            elif name not in settings.derived:
                absent.append(name)
        overdue, retired = self._fill(absent, cells, step.start, elapsed) if absent else ((), ())
        if settings.derived:
            self._derive(cells, step.newest)

        facts = step.newest, elapsed, step.instants, overdue, retired, state.resized
        self.events.append(Step(step.start, rows.end, *facts))
        state.resized = False
        if not rows.append(step.start, cells):
            rows.add_channels(cells, {*self._channels, *settings.borrowed})
            rows.append(step.start, cells)

    def _count_crowded(self, step: OpenStep, cells: dict[str, Cell], size: float) -> None:
        state, settings = self.state, self._setup.settings
        state.readings = min(
            step.instants, max((cell[COUNT] for cell in cells.values()), default=0)
        )
        steady = state.readings and settings.step is None and not self._channels.on_change
        crowded = steady and step_size.faster_step(size, state.readings, settings)
        state.crowded = state.crowded + 1 if crowded else 0

    def _fill(
        self, absent: list[str], cells: dict[str, Cell], start: float, elapsed: float
    ) -> tuple[tuple[tuple[str, float], ...], tuple[str, ...]]:
        """Holds the values of channels without a reading. Returns the overdue and the retired."""
        alerts, size = self._setup.settings.alerts, self.state.size or 1
        overdue, retired = [], []
        for name in absent:
            channel = self._channels[name]
            longest = channel.interval.longest
            if channel.on_change or start - channel.held_since <= _HOLD * max(longest, size):
                cells[name] = channel.held, 0.0, 0.0, nan
            if channel.on_change and not channel.invalid:
                continue
            channel.unheard += elapsed  # only time in which the station did report counts
            patience = max(PATIENCE * longest, alerts.silent_after or SHORTEST_SILENCE)
            patience += self.state.lags.allowance(name, size) if self.state.lags else 0
            if channel.unheard > max(alerts.retire_after, patience):
                self._channels.remove(name)
                retired.append(name)
            elif channel.unheard > patience and channel.interval.gaps >= _FEWEST_GAPS:
                overdue.append((name, channel.unheard))
        return tuple(overdue), tuple(retired)

    def _derive(self, cells: dict[str, Cell], time: float) -> None:
        means = {name: cell[0] for name, cell in cells.items()}
        derived = derive(means, self.info, self._setup.settings, self.state.divisors)
        for name, value in derived.items():
            cells[name] = value, 0.0, 0.0, nan
            channel = self._channels.states.get(name) or self._channels.add(name)
            channel.value, channel.time = value, time
        self.events.append(Sample("", time, tuple(derived), tuple(derived.values())))


def _hold(channel: ChannelState, value: float, start: float) -> None:
    """Makes this the value that stands in for the channel in steps without a reading."""
    if (gap := start - channel.held_since) < inf:
        channel.interval.observe(gap if gap > 0 else 0.0)
    channel.held, channel.held_since, channel.unheard = value, start, 0.0
