"""Local time, in which plant keeps its daily and weekly habits."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from monitor.model.method import DAY, HOUR
from monitor.series import Array, Indices

HOURS_IN_A_WEEK = 168


def local_times(times: Array, zone: str) -> Array:
    """Epoch seconds, moved by the zone's offset at each of them."""
    if zone == "UTC":
        return times
    hours, places = np.unique(times // HOUR, return_inverse=True)
    offsets: Array = np.array([_offset(zone, hour) for hour in hours.tolist()])[places]
    return times + offsets


def hours_of_week(times: Array, zone: str) -> Indices:
    return (local_times(times, zone) // HOUR % HOURS_IN_A_WEEK).astype(np.intp)


def hour_of_week(time: float, zone: str) -> int:
    return int((time + _offset(zone, time // HOUR)) // HOUR % HOURS_IN_A_WEEK)


def clock_columns(times: Array, zone: str, periods: tuple[float, ...]) -> Array:
    """A sine and a cosine for each period, on a last axis, so that midnight is near 23:59."""
    angles = local_times(times, zone)[..., None] % (7 * DAY) * (2 * np.pi / np.array(periods))
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=-1)


@lru_cache(maxsize=16384)
def _offset(zone: str, hour: float) -> float:
    offset = datetime.fromtimestamp(hour * HOUR, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0
