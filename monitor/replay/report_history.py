"""The report's figures that need every step. They are gathered a part of the history at a time."""

from dataclasses import dataclass
from math import inf

import numpy as np

from monitor.alerts.lifecycle import Lifecycle
from monitor.config.detection import Detection
from monitor.series import Array, Series

EDGES = 10 ** np.linspace(-3, 3, 241)  # of the histogram of scores over their thresholds


@dataclass
class Quality:
    """One channel's, at one station or over all that have it."""

    stations: int = 1
    steps: int = 0
    filled: int = 0  # steps with a reading
    unchanged: int = 0  # from the reading before
    low: float = inf
    high: float = -inf
    total: float = 0.0
    gap: float = 0.0  # the longest time between two readings
    gap_at: str = ""
    last: tuple[float, float] | None = None  # time and value

    def add(self, times: Array, values: Array) -> None:
        """Of the steps with a reading."""
        if not len(times):
            return
        self.filled += len(times)
        self.low, self.high = min(self.low, values.min()), max(self.high, values.max())
        self.total += values.sum()
        if self.last:
            times, values = np.append(self.last[0], times), np.append(self.last[1], values)
        self.unchanged += int((np.diff(values) == 0).sum())
        self.gap, self.last = np.diff(times).max(initial=self.gap), (times[-1], values[-1])

    def join(self, other: "Quality") -> None:
        for count in ("stations", "steps", "filled", "unchanged", "total"):
            setattr(self, count, getattr(self, count) + getattr(other, count))
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.gap, self.gap_at = max((self.gap, self.gap_at), (other.gap, other.gap_at))


class Survey:
    """One station's. `factors` are its thresholds at other percentiles, over the one it had."""

    def __init__(
        self, name: str, settings: Detection, step: float, factors: dict[float, float]
    ) -> None:
        self.name, self.settings, self._step, self._factors = name, settings, step, factors
        self.channels: dict[str, Quality] = {}
        self.steps = self.scored = self.over = 0
        self.histogram = np.zeros(len(EDGES) - 1)
        self.alerts = dict.fromkeys(factors, 0)
        self.crossings = dict.fromkeys(factors, 0)  # steps over the threshold
        self._lifecycles = {percentile: Lifecycle() for percentile in factors}
        self._last = -inf

    def add(self, part: Series) -> None:
        self.steps += len(part)
        for place, name in enumerate(part.channels):
            read = part.count[:, place] > 0
            if read.any():  # derived and borrowed channels have no readings of their own
                quality = self.channels.setdefault(name, Quality(gap_at=self.name))
                quality.add(part.start[read], part.mean[read, place])
        for quality in self.channels.values():
            quality.steps = self.steps
        scored = part[~np.isnan(part.score)]
        if len(scored):
            ratios = scored.score / scored.threshold
            self.scored += len(ratios)
            self.over += int((ratios > 1).sum())
            self.histogram += np.histogram(np.clip(ratios, EDGES[0], EDGES[-1]), EDGES)[0]
            self._rehearse(scored.start, ratios)

    def _rehearse(self, times: Array, ratios: Array) -> None:
        """Puts the scores through the hold and the clear again, under each other threshold."""
        settings, step = self.settings.alerts, self._step
        spacings = np.diff(times, prepend=self._last)
        elapsed = np.minimum(spacings, 2 * np.median(spacings) if len(times) > 2 else step)
        self._last = times[-1]
        for percentile, lifecycle in self._lifecycles.items():
            over = ratios > self._factors[percentile]
            self.crossings[percentile] += int(over.sum())
            for bad, time, took in zip(over.tolist(), times, elapsed.tolist(), strict=True):
                if bad or lifecycle.since is not None:
                    change = lifecycle.advance(bad, time, took, settings.hold, settings.clear)
                    self.alerts[percentile] += change == "fire"
