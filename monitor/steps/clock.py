"""Decides when a reading was taken, from its stamp and its arrival.

A stamp is believed unless it lies ahead of our clock, or has stopped advancing. Old stamps alone
prove nothing, since gateways store and forward. The pace tells the two apart:

    stamps that race through the past      a backlog: keep them
    old stamps at the pace of live ones    the clock was put back: learn its offset
    the same stamp again and again         the clock is frozen: use the arrival
"""

from math import inf

from monitor.records import Sample, State, Value
from monitor.steps.arrivals import Arrivals
from monitor.steps.interval import ReportingInterval

TOLERANCE = 60.0  # seconds by which a clock may be off, and not be called wrong
_LIVE_PACE = 1.5  # stamps that advance within this factor of real time are live, not a backlog
_LONGEST_BURST = 5.0  # seconds for which messages without a time are held back
_MAX_BURST = 5000


class Stamped(Value, frozen=True):
    stamp: float
    arrival: float


class Doubt(State):
    """A run of stamps that do not advance beyond the station's newest reading."""

    latest: Stamped
    repeated_since: float  # when that stamp first came, on the listening clock
    anchor: Stamped | None = None  # the reading from which the pace is measured


class DeviceClock(State):
    offset: float = 0.0  # what is added to the device's stamps
    resolution: float = inf  # roughly the smallest step between its stamps
    frozen: float | None = None  # the stamp at which it stopped
    doubt: Doubt | None = None
    rushed: bool = False  # the doubted stamp came sooner than a live one would, as a backlog does

    @property
    def error(self) -> float:
        """Seconds by which the device is ahead of us, or 0 if its clock is right."""
        return -self.offset if abs(self.offset) > TOLERANCE else 0.0

    def place(
        self,
        stamp: float,
        now: float,
        listened: float,
        newest: float,
        oldest: float,
        arrivals: Arrivals,
    ) -> float:
        """The time of a reading with this stamp. Call it before the arrival is recorded.

        `newest` is the time of the station's newest reading. No backlog goes back beyond `oldest`.
        """
        time, interval = stamp + self.offset, arrivals.interval
        if stamp == self.frozen or not oldest <= time <= now + TOLERANCE:
            return self._correct(stamp, now)
        if self.offset and (
            time > now  # the offset is too large: it was learnt from a delayed reading
            or (  # one of the two clocks has been put right
                abs(stamp - now) <= TOLERANCE < now - time and time - newest < 2 * interval.pace
            )
        ):
            return self._correct(stamp, now)
        if time > newest:
            self.doubt = self.frozen = None
            advance = time - newest
            self.resolution = advance if advance < 2 * self.resolution else 2 * self.resolution
            return time
        self.rushed = listened - arrivals.heard <= interval.pace / 2
        return self._weigh(Stamped(stamp, now), listened, interval)

    def tick(self, interval: ReportingInterval) -> float:
        """The seconds in which a sound clock's stamp is sure to advance."""
        return max(interval.pace, min(self.resolution, max(interval.longest, TOLERANCE)))

    def _weigh(self, reading: Stamped, listened: float, interval: ReportingInterval) -> float:
        """The time for a stamp that does not advance.

        Corrects the clock once several such stamps show that it is frozen or was put back.
        """
        doubt = self.doubt = self.doubt or Doubt(reading, listened)
        before, doubt.latest, tick = doubt.latest, reading, max(self.tick(interval), 1)
        if reading.stamp != before.stamp:
            doubt.repeated_since = listened
        elif listened - doubt.repeated_since >= _LIVE_PACE * tick:
            self.frozen = reading.stamp
            return self._correct(reading.stamp, reading.arrival)
        # Measure the pace only on the last message of each burst, since the others were delayed.
        if reading.arrival - before.arrival > interval.pace / 2:
            anchor = doubt.anchor = doubt.anchor or before
            if (lasted := before.arrival - anchor.arrival) >= tick / _LIVE_PACE:
                doubt.anchor = before
                if lasted / _LIVE_PACE <= before.stamp - anchor.stamp <= lasted * _LIVE_PACE:
                    self._correct(before.stamp, before.arrival)
                    return min(reading.stamp + self.offset, reading.arrival)
        return reading.stamp + self.offset

    def _correct(self, stamp: float, now: float) -> float:
        self.frozen = stamp if stamp == self.frozen else None
        right = self.frozen is None and 0 <= stamp - now + 1 <= TOLERANCE
        self.offset, self.doubt = 0.0 if right else now - stamp, None
        return stamp if right else now


class Burst(State):
    """Messages without a time that come in a rush after a gap, to be spread over that gap."""

    samples: list[Sample] = []
    heard: float = -inf  # when the last of them came, on the listening clock

    @staticmethod
    def may_begin(sample: Sample, newest: float, interval: ReportingInterval) -> bool:
        """Whether this message follows a gap, and so may be the first of a delayed burst."""
        overdue = sample.time - newest > 2.5 * interval.longest
        return overdue and interval.steady and not sample.on_change

    def wait(self, listened: float, interval: ReportingInterval) -> float:
        """Seconds until the rush counts as over."""
        return self.heard + min(interval.usual / 2, 1.0) - listened

    @property
    def full(self) -> bool:
        held = self.samples[-1].time - self.samples[0].time
        return held > _LONGEST_BURST or len(self.samples) >= _MAX_BURST

    def spread(self, newest: float, usual: float, over: bool) -> list[Sample]:
        """The samples, evenly spaced. They end at the last arrival once the rush is `over`."""
        by_topic: dict[tuple[str, ...], list[Sample]] = {}
        for sample in self.samples:
            by_topic.setdefault(sample.channels, []).append(sample)
        placed = []
        for samples in by_topic.values():
            end = samples[-1].time
            spacing = min((end - newest) / len(samples), usual * (_LIVE_PACE if over else 1))
            end = end if over else newest + spacing * len(samples)
            placed += [s.replace(time=end - n * spacing) for n, s in enumerate(reversed(samples))]
        return sorted(placed, key=lambda sample: sample.time)
