"""Rolling features. Arrays are by station, step and signal, and a window ends with its own step.

Each function returns only the steps whose window is whole, so its result is shorter than its input.
Windows are medians of three, so that one odd reading moves no feature but `jump`.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.detection import Detection
from monitor.model import method
from monitor.model.normal import Layout
from monitor.series import Array, Mask

MAX_WINDOW = 120  # steps
SUDDEN = ("jump", "change", "slope")  # these compare a signal with its own last steps
FLUCTUATIONS = ("roughness", "std")


class Inputs(NamedTuple):
    """What features are made of. A missing reading is NaN."""

    times: Array  # by station and step
    readings: Array
    spread: Array  # of the readings within each step
    running: Array  # by station and step: see `state`
    offset: NDArray[np.float32]  # these two: see `Residuals`
    relation: NDArray[np.float32]


def window_of(settings: Detection, step: float) -> int:
    """The longest window, in steps, that a model may have under these settings."""
    stated = settings.model.window
    return max(min(stated.in_steps(step), MAX_WINDOW), 1) if stated else method.METHOD.window


@cache
def reach(window: int) -> int:
    """How many steps the features of one step read."""
    window = max(window, method.METHOD.window)
    return 2 * window + _span_of_middle(window) + window // 3


def features_of(layout: Layout, inputs: Inputs, spacing: Array, bounds: Array) -> Array:
    """By station, step, feature and signal, for all but the first `reach - 1` steps.

    `spacing` and `bounds` are those of each station's model. A feature that is not known is NaN.
    """
    window, constants = layout.window, method.METHOD
    count = inputs.times.shape[1] - reach(window) + 1
    # Plant at rest cools and wanders, and a start is never twice the same.
    starting, is_off = window // 3, inputs.running == 0
    resting = np.logical_or.reduce(_lagged(is_off, starting + 1, 1))
    weight = np.where(resting, constants.resting, 1.0)[..., None].astype(np.float32)
    offset: Any
    relation: Any
    offset, relation = (part[:, starting:] * weight for part in inputs[-2:])
    is_gap = np.abs(np.diff(inputs.times)) > constants.longest_gap * spacing[:, None]
    is_switch = is_gap | np.diff(is_off)

    def unbroken(values: Array, length: int, is_break: Mask = is_switch) -> Array:
        """0 where the `length` steps behind a value have a gap in time, a start or a stop."""
        if not is_break.any():
            return values
        broken = np.logical_or.reduce(_lagged(is_break, length - 1, 1))
        return np.where(broken[:, -values.shape[1] :, None], 0, values)

    def newest(residual: Array) -> Array:
        return unbroken(_median(residual[:, -count - 2 :], 1), 3, is_gap)

    def of(name: str) -> Array:
        match name:
            case "jump":
                return unbroken(jump(inputs.readings[:, -count - 6 :]), 7, is_gap)
            case "change":
                return unbroken(change(inputs.readings[:, -count - 4 :]), 6)
            case "slope":
                return unbroken(slope(inputs.readings, max(window, 2)), max(window, 2))
            case "value":
                return newest(offset)
            case "shift" | "long_mean":
                residual = offset if name == "shift" else relation
                return _capped(_median(middle(residual, window), window), newest(residual))
            case "seasonal" | "mean":
                residual = offset if name == "seasonal" else relation
                return _capped(middle(residual, window), newest(residual))
            case "average":  # within bounds, so that one odd reading adds little
                readings = inputs.readings.clip(bounds[:, :1], bounds[:, 1:])
                return _mean(readings, reach(window))
            case "roughness":
                return middle(unbroken(np.abs(np.diff(relation, 2, axis=1)), 3), max(window, 9))
            case _:
                return deviation(inputs.readings, inputs.spread, window)

    features = np.stack([of(name)[:, -count:] for name in layout.features], axis=2)
    return np.where(np.isnan(inputs.readings[:, -count:, None]), np.nan, features)


def middle(values: Array, window: int) -> Array:
    """About the median of a window: the median of the medians of its three thirds."""
    ninth = max(window // 9, 1)
    return _median(_median(_mean(values, ninth), ninth), window // 3)


def jump(values: Array) -> Array:
    """How far each step is outside the range of the six before it and their trend."""
    earlier, later = _lagged(_median(values[:, :-1], 1), 2, 3)
    heading = later + (later - earlier) * (2 / 3)
    low, high = np.minimum(earlier, heading), np.maximum(earlier, heading)
    return np.asarray(values[:, 6:] - np.minimum(np.maximum(values[:, 6:], low), high))


def change(values: Array) -> Array:
    """How far both of two steps are from the median of the three before."""
    before = _median(values[:, :-2], 1)
    return np.asarray(_median_of(before, values[:, 3:-1], values[:, 4:]) - before)


def slope(values: Array, window: int) -> Array:
    """The least-squares change per step."""
    ages = np.arange(window) - (window - 1) / 2
    parts = zip(ages / (ages @ ages), _lagged(values, window, 1), strict=True)
    return np.asarray(sum(weight * part for weight, part in parts))


def deviation(means: Array, spreads: Array, window: int) -> Array:
    """The standard deviation of all the readings in a window, those within a step included."""
    variance = _mean(means**2 + spreads**2, window) - _mean(means, window) ** 2
    return np.sqrt(np.maximum(variance, 0))


def _span_of_middle(window: int) -> int:
    return 3 * max(window // 9, 1) + 2 * (window // 3)


def _capped(values: Array, newest: Array) -> Array:
    """At most twice the newest residuals, so that what is over does not linger in a window."""
    return _median_of(values[:, -newest.shape[1] :], 2 * newest, 0.0)


def _lagged(values: Any, count: int, stride: int) -> list[Any]:
    """`count` views of equal length, each `stride` steps later than the one before."""
    length = values.shape[1] - (count - 1) * stride
    return [values[:, n * stride : n * stride + length] for n in range(count)]


def _mean(values: Array, count: int) -> Array:
    first, *others = _lagged(values, count, 1)
    return np.asarray(sum(others, first) / count) if others else values


def _median(values: Array, stride: int) -> Array:
    return _median_of(*_lagged(values, 3, stride))


def _median_of(a: Array, b: Array, c: Array | float) -> Array:
    return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))
