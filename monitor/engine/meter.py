"""Turns a meter's running total into a rate."""

from dataclasses import dataclass

_SURGE = 20  # times the highest recent rate, beyond which an increase is not believed at once
_FADING = 0.999


@dataclass(slots=True)
class Meter:
    """A total that falls or leaps is in doubt until the next one shows which line continues."""

    time: float
    total: float
    peak: float = 0.0
    doubted: tuple[float, float] | None = None

    def rate(self, time: float, total: float) -> float | None:
        """Per second, or None where this total gives no rate that can be believed."""
        if time <= self.time or (self.doubted and time <= self.doubted[0]):
            return None
        rate = self._rate_since(self.time, self.total, time, total, self.peak)
        if rate is None and self.doubted and total:  # zeros alone prove no reset
            leap = (self.doubted[1] - self.total) / (self.doubted[0] - self.time)
            rate = self._rate_since(*self.doubted, time, total, max(self.peak, leap))
        if rate is None:
            self.doubted = time, total
            return None
        self.time, self.total, self.doubted = time, total, None
        self.peak = max(rate, self.peak * _FADING)
        return rate

    @staticmethod
    def _rate_since(
        before: float, earlier: float, time: float, total: float, peak: float
    ) -> float | None:
        increase = total - earlier
        rate = increase / (time - before)
        # Until the meter has moved, only the total itself says what a believable increase is.
        believable = rate <= _SURGE * peak if peak else increase <= max(0.02 * earlier, 10)
        return rate if increase >= 0 and (believable or increase <= 1) else None
