"""Keeps each channel's newest reading, and turns counters' totals into rates."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from math import hypot, inf, nan

from msgspec import field

from monitor.config.channels import Channel, formula_names
from monitor.records import Sample, State, Value, format_duration, shared
from monitor.series import LARGEST
from monitor.steps.counter import Meter
from monitor.steps.interval import ReportingInterval
from monitor.steps.setup import Meaning, Setup

RATE_MARK = " (is rate)"  # marks an exported counter column that already holds rates
_MAX_PLANS = 256
_NAMED_DROPS = 8
_PER = {1.0: "s", 60.0: "min", 3600.0: "h", 86400.0: "d"}


class ChannelState(State):
    value: float = nan  # the newest reading, and its time
    time: float = -inf
    unit: str | None = None  # as the input states it
    on_change: bool = False
    invalid: bool = False  # the device says that it has no valid value
    held: float = nan  # the newest reading in a closed step, and that step's start
    held_since: float = -inf
    unheard: float = 0.0  # for how long the station has reported without it
    interval: ReportingInterval = field(default_factory=ReportingInterval)
    meter: Meter | None = None
    late_meter: Meter | None = None  # follows a backlog, apart from the live totals
    meaning: Meaning | None = None  # the settings under which its values were read

    def forget_totals(self) -> None:
        """Has a counter start anew from its next total."""
        self.meter = self.late_meter = None

    def newest(self) -> "Reading":
        return Reading(self.value, self.time, self.unit, self.meter is not None)

    def value_at(self, time: float) -> float:
        """The newest reading, unless it is too old to be used at this time."""
        stale = self.interval.gaps and abs(time - self.time) > 4 * self.interval.longest
        return nan if stale and not self.on_change else self.value


class Reading(Value, frozen=True):
    """A channel's newest reading. The value is NaN if it has none."""

    value: float
    time: float
    stated_unit: str | None  # by the input
    is_rate: bool  # it was worked out from totals, which the stated unit is of

    def unit(self, channel: Channel) -> str | None:
        """The unit in the config, or else the one that the input states."""
        stated = self.stated_unit
        if channel.unit or not (stated and self.is_rate):
            return channel.unit or stated
        if channel.per == 3600 and stated.endswith("Wh"):
            return stated.removesuffix("h")
        return f"{stated}/{_PER.get(channel.per) or format_duration(channel.per)}"


class MessagePlan(Value, frozen=True):
    """What a message with these channels means for this station, worked out once."""

    names: tuple[str, ...]
    seed: int  # for the hash that tells a repeat
    pack: Callable[..., bytes]  # its values, for the same hash
    states: tuple[ChannelState | None, ...]  # None for a channel that is not kept
    plain: bool  # every value is kept as it comes
    counters: tuple[tuple[int, float], ...]  # each counter's index, and its `per` in seconds


_NO_PLAN = MessagePlan((), 0, bytes, (), False, ())  # which suits a sample without readings


class Channels(Mapping[str, ChannelState]):
    """One station's channels, by name."""

    __slots__ = (
        "_latest", "_plans", "_setup", "_station", "dropped", "limited", "on_change",
        "sent_on_change", "states",
    )  # fmt: skip

    def __init__(
        self, station: str, states: dict[str, ChannelState], dropped: dict[str, float], setup: Setup
    ) -> None:
        self._station, self.states, self.dropped, self._setup = station, states, dropped, setup
        self._plans: dict[tuple[str, ...], MessagePlan] = {}
        self._latest = _NO_PLAN
        for name in [name for name in dropped if self._has_room(name)]:
            del dropped[name]
        if dropped:
            self.report_unwatched()
        self._summarise()

    def __getitem__(self, name: str) -> ChannelState:
        return self.states[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.states)

    def __len__(self) -> int:
        return len(self.states)

    def newest(self) -> dict[str, Reading]:
        return {name: state.newest() for name, state in self.states.items()}

    def unit_of(self, name: str) -> str | None:
        state = self.states.get(name) or ChannelState()
        return state.newest().unit(self._setup.channel(name))

    def plan(self, sample: Sample) -> MessagePlan:
        if sample.channels != self._latest.names:
            self._latest = self._plans.get(sample.channels) or self._new_plan(sample)
        return self._latest

    def knows(self, sample: Sample) -> bool:
        """Whether its first channel has been read before."""
        names = sample.channels
        return not names or names[0] in self.states

    def update(self, sample: Sample, shortest: float = 0.0) -> Sample:
        """Takes in the readings, and returns those that are kept, with counters as rates.

        Totals that are less than `shortest` seconds apart give no rate.
        """
        plan, time, values = self.plan(sample), sample.time, sample.values
        if sample.units or sample.invalid:
            self._note_statements(sample)
        states: Sequence[ChannelState | None] = plan.states
        if not plan.plain or hypot(*values) >= LARGEST:
            sample = self._converted(plan, sample, shortest)
            values, states = sample.values, [self.states[name] for name in sample.channels]
        for place, state in enumerate(states):
            if state is not None and time >= state.time:
                state.value, state.time, state.invalid = values[place], time, False
        return sample

    def add(self, name: str) -> ChannelState:
        state = self.states[name] = ChannelState(meaning=self._setup.meaning(name))
        self.dropped.pop(name, None)
        return state

    def report_unwatched(self) -> None:
        """Asks the engine for an alert that a channel of this station is not being judged."""
        self._setup.unwatched.add(self._station)

    def take_changed_meanings(self) -> list[str]:
        """The channels that new settings give another meaning."""
        changed = []
        for name, state in self.states.items():
            old, new = state.meaning, self._setup.meaning(name)
            state.meaning = new
            if old is None or old == new:
                continue
            # A unit that the input does not state is only a label, and converts nothing.
            converted = state.unit and new.unit not in (None, old.unit, state.unit)
            if converted or (old.per, old.formula) != (new.per, new.formula):
                changed.append(name)
        for name, formula in self._setup.settings.derived.items() if changed else ():
            if (
                name in self.states
                and name not in changed
                and {*formula_names(formula)} & {*changed}
            ):
                changed.append(name)
        return changed

    def remove(self, name: str) -> None:
        del self.states[name]
        self._latest = _NO_PLAN
        self._plans.clear()
        self._summarise()

    def _summarise(self) -> None:
        """Notes which channels have a limit, and whether all are sent only when they change."""
        settings, states = self._setup.settings, self.states
        self.limited = self._setup.limited(tuple(states))
        self.sent_on_change = sent = tuple([name for name in states if states[name].on_change])
        measured = states.keys() - settings.derived if sent else None
        self.on_change = bool(measured and measured.issubset(sent))

    def _note_statements(self, sample: Sample) -> None:
        for name, unit in zip(sample.channels, sample.units, strict=False):
            if unit and (state := self.states.get(name)):
                state.unit = unit
        for name in sample.invalid:
            if (state := self.states.get(name)) and sample.time >= state.time:
                state.value, state.held, state.invalid = nan, nan, True

    def _converted(self, plan: MessagePlan, sample: Sample, shortest: float) -> Sample:
        values: list[float | None] = [max(min(v, LARGEST), -LARGEST) for v in sample.values]
        for place, per in plan.counters:
            state = plan.states[place]
            assert state is not None
            rate = self._rate(state, sample.time, sample.values[place], shortest)
            values[place] = None if rate is None else min(rate * per, LARGEST)
        kept = {}
        for name, state, value in zip(sample.channels, plan.states, values, strict=True):
            if state is None:
                if not self._is_computed(name):
                    self._drop(name, sample.time)
            elif value is not None:
                kept[name] = value
        return sample.replace(channels=tuple(kept), values=tuple(kept.values()), units=())

    def _drop(self, name: str, time: float) -> None:
        self._setup.rejections["too_many_channels"] += 1
        self.dropped.pop(name, None)
        self.dropped[name] = time
        if len(self.dropped) > _NAMED_DROPS:
            del self.dropped[next(iter(self.dropped))]
        self.report_unwatched()

    def _has_room(self, name: str) -> bool:
        """Whether another channel fits. Those with a limit are counted apart from the rest."""
        most = self._setup.most_channels
        spare = max(most, len(self._setup.settings.channels))
        return len(self.states) < most + spare * self._setup.channel(name).limited

    def _rate(
        self, state: ChannelState, time: float, total: float, shortest: float
    ) -> float | None:
        meter = state.meter
        if meter is None:
            state.meter = Meter(time, total)
            return None
        if time < meter.time:
            meter = state.late_meter = state.late_meter or Meter(
                meter.time, meter.total, meter.peak
            )
        elif time - meter.time < shortest:  # the next rate includes this increase
            self._setup.rejections["counter_burst"] += 1
            return None
        rate = meter.rate(time, total)
        self._setup.rejections["counter_jump"] += rate is None
        return rate

    def _new_plan(self, sample: Sample) -> MessagePlan:
        names, known = shared(sample.channels), self.states
        states: list[ChannelState | None] = []
        counters = []
        for place, name in enumerate(names):
            if self._is_computed(name) or (name not in known and not self._has_room(name)):
                states.append(None)
                continue
            state, channel = known.get(name) or self.add(name), self._setup.channel(name)
            state.on_change = sample.on_change if channel.on_change is None else channel.on_change
            states.append(state)
            if channel.counter and name + RATE_MARK not in names:
                counters.append((place, channel.per))
        if len(self._plans) >= _MAX_PLANS:
            self._plans.clear()
        self._summarise()
        plain = bool(states) and all(states) and not counters
        # Python's own hash of text differs from run to run.
        digest = blake2b("\0".join((self._station, *names)).encode(), digest_size=7).digest()
        hashing = int.from_bytes(digest), _packer(len(names))
        plan = self._plans[names] = MessagePlan(names, *hashing, tuple(states), plain, (*counters,))
        return plan

    def _is_computed(self, name: str) -> bool:
        settings = self._setup.settings
        return name in settings.derived or name in settings.borrowed or name.endswith(RATE_MARK)


@lru_cache(maxsize=1024)
def _packer(count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}d").pack
