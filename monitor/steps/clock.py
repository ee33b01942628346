"""Decides when a reading was taken, from its stamp and its arrival.

A stamp is believed unless it lies ahead of our clock, or has stopped advancing. Old stamps alone
prove nothing, since gateways store and forward. The pace tells the two apart:

    stamps that race through the past      a backlog: keep them
    old stamps at the pace of live ones    the clock was put back: learn its offset
    the same stamp again and again         the clock is frozen: use the arrival
"""

from math import inf

from monitor.records import Sample, State
from monitor.steps.arrivals import Arrivals
from monitor.steps.interval import ReportingInterval

TOLERANCE = 60.0  # seconds by which a clock may be off, and not be called wrong
_LIVE_PACE = 1.5  # stamps that move less than this many times as fast as our clock are no backlog
_LONGEST_BURST = 5.0  # seconds for which messages without a time are held back
_MAX_BURST = 5000


class DeviceClock(State):
    offset: float = 0.0  # what is added to the device's stamps
    resolution: float = inf  # about the least by which its stamps advance
    frozen: float | None = None  # the stamp at which it stopped
    # The first of a run of stamps that did not advance, and when it came on the listening clock.
    doubted: tuple[float, float] | None = None
    rushed: bool = False  # it came sooner than a live reading would, as a backlog does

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
        gap = interval.usual if interval.usual < interval.longest else interval.longest
        if stamp == self.frozen or not oldest <= time <= now + TOLERANCE:
            return self._correct(stamp, now)
        if (
            self.offset
            and abs(stamp - now) <= TOLERANCE < abs(time - now)
            and time - newest < 2 * gap
        ):
            return self._correct(stamp, now)  # one of the two clocks has been put right
        if time > newest:
            self.doubted = self.frozen = None
            advance = time - newest
            self.resolution = advance if advance < 2 * self.resolution else 2 * self.resolution
            return time
        first, since = self.doubted or (inf, listened)
        lasted = listened - since
        if abs(stamp - first) > _LIVE_PACE * lasted:
            self.doubted, self.rushed = (stamp, listened), listened - arrivals.heard <= gap / 2
        elif lasted >= _LIVE_PACE * max(gap, min(self.resolution, interval.longest), 1):
            self.frozen = stamp if stamp == first else None
            return self._correct(stamp, now)
        return time

    def _correct(self, stamp: float, now: float) -> float:
        right = stamp != self.frozen and 0 <= stamp - now + 1 <= TOLERANCE
        self.offset, self.doubted = 0.0 if right else now - stamp, None
        return stamp if right else now


class Burst(State):
    """Messages without a time that come in a rush after a gap, to be spread over that gap."""

    samples: list[Sample] = []
    heard: float = -inf  # when the last of them came, on the listening clock

    @staticmethod
    def may_begin(sample: Sample, newest: float, interval: ReportingInterval) -> bool:
        """Whether reports are missing before this one, so that it may be the first of them."""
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
