"""Learns by how much a channel's readings trail the station's newest.

The cause is a clock that is a little off, or a source that uploads in batches. Steps then wait for
that channel. A lag counts once it has come again, so one backlog teaches nothing.
"""

from math import ceil, log2

from monitor.records import State

_MARGIN = 1.25
_MOST_STEPS, _MOST_SECONDS, _FEWEST_STEPS = 1000, 4500.0, 4  # bounds on a step's wait
_PROOF_SECONDS = 600.0  # a long lag is proven once it has been seen for this long
_LIFE_STEPS = 100


class Lag(State):
    """The sightings of lags of about one size. Times are those of the station's newest reading."""

    seconds: float  # the longest
    first: float
    last: float
    spacing: float = 0.0  # the longest between two sightings
    proven: bool = False


class Lags(State):
    # By channel and power of two, so that one long backlog does not hide a short, steady lag.
    seen: dict[str, dict[int, Lag]] = {}

    def observe(self, channel: str, seconds: float, time: float, step: float) -> bool:
        """Notes a reading that is so far behind. Returns whether a proven lag has changed."""
        sizes, size = self.seen.setdefault(channel, {}), max(ceil(log2(seconds / step)), 0)
        lag = sizes.get(size) or sizes.setdefault(size, Lag(seconds, time, time))
        before = lag.proven, lag.seconds
        lag.seconds, lag.spacing = max(lag.seconds, seconds), max(lag.spacing, time - lag.last)
        lag.last = time
        lag.proven |= time - lag.first >= min(lag.seconds / 2, max(_PROOF_SECONDS, step))
        return lag.proven and before != (lag.proven, lag.seconds)

    def expire(self, time: float, step: float) -> bool:
        """Forgets the lags that have stopped coming. Returns whether there were any."""
        over = [
            (channel, size)
            for channel, sizes in self.seen.items()
            for size, lag in sizes.items()
            if abs(time - lag.last)
            > 3 * (lag.spacing if lag.proven else lag.seconds) + _LIFE_STEPS * step
        ]
        for channel, size in over:
            del self.seen[channel][size]
            if not self.seen[channel]:
                del self.seen[channel]
        return bool(over)

    def of(self, channel: str) -> float:
        lags = self.seen.get(channel, {}).values()
        return max((lag.seconds for lag in lags if lag.proven), default=0.0)

    def allowance(self, channel: str, step: float) -> float:
        """The seconds for which this channel's readings may be delayed rather than missing."""
        lags = self.seen.get(channel, {}).values()
        likely = (lag.seconds for lag in lags if lag.proven or lag.seconds <= longest_wait(step))
        return _MARGIN * max(likely, default=0.0)

    def wait(self, step: float) -> float:
        """The seconds for which a step stays open after its end."""
        lags = (lag for channel in self.seen if (lag := self.of(channel)) <= longest_wait(step))
        return _MARGIN * max(lags, default=0.0)

    def too_late(self, step: float) -> dict[str, float]:
        """The channels that no step can wait for, with their lags."""
        lags = {channel: self.of(channel) for channel in self.seen}
        return {channel: lag for channel, lag in lags.items() if lag > longest_wait(step)}


def longest_wait(step: float) -> float:
    return min(_MOST_STEPS * step, max(_MOST_SECONDS, _FEWEST_STEPS * step))
