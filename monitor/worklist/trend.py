"""The trend of a wearing part, and the date at which it would meet its limit."""

import numpy as np

from monitor.series import Array
from monitor.worklist.entry import Trend
from monitor.worklist.readings import Readings
from monitor.worklist.usage import DAY

_PARTS = 12  # of the history; their medians are what the line is fitted to
_FURTHEST = 730 * DAY  # a straight line says nothing about a date beyond this


def trend_of(readings: Readings, channel: str) -> Trend | None:
    """The channel's trend, or None unless it is still moving. A step to a new level is no trend."""
    kept = readings.running & np.isfinite(readings.values(channel))
    times, values = readings.series.start[kept], readings.values(channel)[kept]
    if len(times) < 2 * _PARTS:
        return None
    when, level = (
        np.array([np.median(part) for part in np.array_split(column, _PARTS)])
        for column in (times, values)
    )
    half = _PARTS // 2
    whole, lately = _slope(when, level), _slope(when[half:], level[half:])
    scatter = np.median(np.abs(np.diff(level) - whole * np.diff(when)))
    if abs(whole) * (when[-1] - when[0]) <= 4 * scatter or lately / whole < 1 / 3:
        return None
    settings = readings.settings.channel(channel)
    limit, meets = settings.max if lately > 0 else settings.min, None
    if limit is not None:
        present = np.median(level[half:] + lately * (times[-1] - when[half:]))
        if 0 < (left := float(limit - present) / lately) < _FURTHEST:
            meets = float(round(times[-1] + left))
    return Trend(channel, float(f"{lately * DAY:.3g}"), limit, meets)


def _slope(times: Array, values: Array) -> float:
    """The median of the slopes between all pairs (Theil-Sen)."""
    first, second = np.triu_indices(len(times), 1)
    return float(np.median((values[second] - values[first]) / (times[second] - times[first])))
