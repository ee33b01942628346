"""Turns a meter's running total into a rate."""

from monitor.records import State

_SURGE = 20  # times the highest recent rate, beyond which an increase is not believed at once
_FADING = 0.999


class Meter(State):
    """One counter's last believed total.

    A total that falls or leaps is set aside. The next one shows whether that was a glitch, or the
    meter goes on from the new level.
    """

    time: float
    total: float
    peak: float = 0.0
    doubted: tuple[float, float] | None = None

    def rate(self, time: float, total: float) -> float | None:
        """The increase per second since the last total, or None if it cannot be believed.

        A backlog may run backwards, so `time` can lie on either side of the last total's.
        """
        if time == self.time or (self.doubted and time == self.doubted[0]):
            return None
        rate = _rate_between((self.time, self.total), (time, total), self.peak)
        if rate is None and self.doubted and total:  # zeros alone prove no reset
            leap = (self.doubted[1] - self.total) / (self.doubted[0] - self.time)
            rate = _rate_between(self.doubted, (time, total), max(self.peak, leap))
        if rate is None:
            self.doubted = time, total
            return None
        self.time, self.total, self.doubted = time, total, None
        self.peak = max(rate, self.peak * _FADING)
        return rate


def _rate_between(
    one: tuple[float, float], other: tuple[float, float], peak: float
) -> float | None:
    (before, earlier), (after, later) = sorted((one, other))
    increase = later - earlier
    rate = increase / (after - before)
    # With no earlier rate to compare with, believe an increase of up to 2% of the total, or 10.
    believable = rate <= _SURGE * peak if peak else increase <= max(0.02 * earlier, 10)
    return rate if increase >= 0 and (believable or increase <= 1) else None
