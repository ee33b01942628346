"""Rolling features. Arrays are by station, step and channel, and a window ends with its own step.

Each function returns only the steps whose window is whole, so its result is shorter than its input.
"""

from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from monitor.series import Array, Mask

MAX_WINDOW = 120  # steps; the longest feature looks back four times as far

Kind = Literal["change", "level", "relation", "fluctuation"]
KINDS: dict[str, Kind] = {
    "jump": "change",
    "change": "change",
    "slope": "change",
    "value": "level",
    "seasonal": "level",
    "shift": "level",
    "mean": "relation",
    "long_mean": "relation",
    "roughness": "fluctuation",
    "std": "fluctuation",
}


class Inputs(NamedTuple):
    """What features are made of. NaN is missing."""

    readings: Array
    spread: Array  # of the readings within each step
    level: Array  # the reading less its baseline; 0 where missing
    relation: Array  # the reading less what the other channels predict; 0 where missing
    off: Mask  # with one channel
    unbroken: Array  # likewise: the steps since a gap in time, which no window may span


def whole_window(steps: int) -> int:
    """The nearest window that is one step, or splits into four equal parts."""
    return 4 * ((min(steps, MAX_WINDOW) + 2) // 4) or 1


def span(name: str, window: int) -> int:
    """How many steps a feature reads."""
    longer = {"shift": 4 * window, "long_mean": 4 * window, "roughness": 4 * max(window, 4) + 2}
    others = {"jump": 9, "change": 6, "value": 1, "slope": max(window, 2)}
    return (longer | others).get(name, window)


@cache
def reach(window: int) -> int:
    """How many steps the features of one step read."""
    return max(span(name, window) for name in KINDS)


def feature(name: str, inputs: Inputs, window: int, count: int) -> Array:
    """A feature of the last `count` steps."""
    length = span(name, window)
    last = Inputs._make(part[:, 1 - length - count :] for part in inputs)
    readings, spread, level, relation, off, _ = last
    match name:
        case "jump":
            values = jump(readings)
        case "change":
            values = change(readings)
        case "slope":
            values = slope(readings, length)
        case "value":
            values = level
        case "seasonal" | "mean":
            values = middle(level if name == "seasonal" else relation, window)
        case "shift" | "long_mean":
            values = lasting(level if name == "shift" else relation, window)
        case "roughness":
            values = _median_of_four(middle(bends(readings, off), length // 4), length // 4)
        case _:
            values = deviation(readings, spread, window)
    whole = inputs.unbroken[:, -count:] >= length
    return values if whole.all() else np.where(whole, values, np.nan)


def middle(values: Array, window: int) -> Array:
    """The median of the means of a window's four quarters, so one odd quarter does not count."""
    quarter = window // 4
    if not quarter:
        return values
    return _median_of_four(values if quarter == 1 else _mean(values, quarter), quarter)


def lasting(values: Array, window: int) -> Array:
    """The median of the middles of four windows, as far as the newest bears it out."""
    middles = middle(values, window)
    return _borne_out(_median_of_four(middles, window), middles[:, 3 * window :])


def jump(values: Array) -> Array:
    """How far each step is outside the range of the eight before it and their trend.

    That range spans the medians of the older and the newer four, and where those were heading.
    """
    earlier, later = _lagged(_median_of_four(values[:, :-1], 1), 2, 4)
    heading = later + (later - earlier) * (2.5 / 4)
    low, high = np.minimum(earlier, heading), np.maximum(earlier, heading)
    return np.asarray(values[:, 8:] - np.minimum(np.maximum(values[:, 8:], low), high))


def change(values: Array) -> Array:
    """The mean of two steps less the median of the four before, if the newer bears it out."""
    before = _median_of_four(values[:, :-2], 1)
    return _borne_out(_mean(values[:, 4:], 2) - before, values[:, 5:] - before)


def bends(values: Array, off: Mask) -> Array:
    """The size of the second difference, which a steady rise lacks. A start or stop has none."""
    first, second, third = _lagged(values, 3, 1)
    before, during, after = _lagged(off, 3, 1)
    return np.asarray(np.abs(first - 2 * second + third) * ((before == during) & (during == after)))


def swings(values: Array) -> Array:
    """How far four steps go to both sides of zero; 0 if one side is less than half the other."""
    steps = _lagged(values, 4, 1)
    up, down = np.maximum.reduce(steps), -np.minimum.reduce(steps)
    swing = np.minimum(up, down)
    return np.where(2 * swing > np.maximum(up, down), swing, 0)


def slope(values: Array, window: int) -> Array:
    """The least-squares change per step."""
    ages = np.arange(window) - (window - 1) / 2
    parts = zip(ages / (ages @ ages), _lagged(values, window, 1), strict=True)
    return np.asarray(sum(weight * part for weight, part in parts))


def deviation(means: Array, spreads: Array, window: int) -> Array:
    """The standard deviation of all the readings in a window, those within a step included."""
    variance = _mean(means**2 + spreads**2, window) - _mean(means, window) ** 2
    return np.sqrt(np.maximum(variance, 0))


def _borne_out(values: Array, newest: Array) -> Array:
    """At most twice the newest, so that what is over does not linger in a window."""
    return np.minimum(np.maximum(values, np.minimum(2 * newest, 0)), np.maximum(2 * newest, 0))


def _lagged(values: Array | Mask, count: int, stride: int) -> list[Any]:
    """`count` views of equal length, each `stride` steps later than the one before."""
    length = values.shape[1] - (count - 1) * stride
    return [values[:, n * stride : n * stride + length] for n in range(count)]


def _mean(values: Array, count: int) -> Array:
    first, *others = _lagged(values, count, 1)
    return np.asarray(sum(others, first) / count)


def _median_of_four(values: Array, stride: int) -> Array:
    a, b, c, d = _lagged(values, 4, stride)
    upper_of_low = np.maximum(np.minimum(a, b), np.minimum(c, d))
    return np.asarray((upper_of_low + np.minimum(np.maximum(a, b), np.maximum(c, d))) / 2)
