"""Chooses a step for `step: auto` from a station's first readings, and again if it speeds up."""

import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise

from monitor.config.detection import Detection
from monitor.records import Sample

_ROUND_STEPS = (
    *(1, 2, 3, 5, 10, 15, 20, 30),
    *(60 * minutes for minutes in (1, 2, 3, 5, 10, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 4, 6, 12, 24)),
)
TOO_MANY = 4  # readings of one channel in a step, from which the step may be too long
_LONGEST_RUSH = 7 * 86400.0
_GAPS = 7
_MAX_SAMPLES = 2000
_MAX_WARMUP_STEPS = 25_000
_LONGEST_ON_CHANGE = 300.0  # caps the step, since rare changes may still need a quick alert


def are_enough(samples: Sequence[Sample]) -> bool:
    """Whether these readings show the station's pace."""
    channel = samples[-1].channels[0]
    times = {sample.time for sample in samples if channel in sample.channels}
    return len(times) > _GAPS or len(samples) >= _MAX_SAMPLES


def natural_step(samples: Sequence[Sample], settings: Detection, on_change: bool) -> float:
    """A round length near the interval of the fastest channel. `samples` are in time order."""
    times: dict[str, dict[float, None]] = {}
    for sample in samples:
        for name in sample.channels:
            times.setdefault(name, {})[sample.time] = None
    fastest = max(times.values(), key=len, default={})
    gaps = [b - a for a, b in pairwise(fastest)]
    if on_change:
        interval = min(statistics.median(gaps or [_LONGEST_ON_CHANGE]), _LONGEST_ON_CHANGE)
    else:
        interval = statistics.median(gaps or [1.0])
    return round_step(interval, settings)


def faster_step(size: float, readings: float, settings: Detection) -> float | None:
    """The step for a station whose fastest channel has so many readings in one, if far shorter."""
    step = round_step(size / readings, settings)
    return step if TOO_MANY * step <= size else None


def has_sped_up(crowded: int, steps: int, size: float) -> bool:
    """Whether `crowded` steps in a row, out of `steps` so far, show a lasting faster pace."""
    return crowded >= max(min(steps / 4, _LONGEST_RUSH / size), 2)


def round_step(interval: float, settings: Detection) -> float:
    # A warm-up of weeks implies slow plant, so keep steps long however often sensors report.
    warmup = settings.model.warmup
    shortest = (warmup.seconds if warmup else 0) / _MAX_WARMUP_STEPS
    least = min(bisect_left(_ROUND_STEPS, shortest), len(_ROUND_STEPS) - 1)
    return float(_ROUND_STEPS[max(bisect_right(_ROUND_STEPS, 1.25 * interval) - 1, least)])
