"""The normal that is nearest to a step, and the step's residuals from it.

A row is a step's standardised readings, followed by its clock columns. Arrays are by station, step
and column, so that one call serves many steps of one station or one step of many.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.model import method
from monitor.model.clock import clock_columns
from monitor.series import Array, Mask

# Points are whole numbers of this part of a standard deviation. Sums of whole numbers are exact,
# so a step has the same neighbours however the steps are batched.
GRID = 256
FURTHEST = 100.0  # standard deviations; a point must fit in 16 bits
BARRED = 1e12  # a squared distance beyond any other, which keeps a point from being a neighbour
_PROBE_GRID = 4096

Records = NDArray[Any]  # of `record_type`, one for each station


class Layout(Struct, frozen=True, cache_hash=True):
    """The shape of a model. Stations whose models have the same one are assessed together."""

    context: tuple[str, ...]
    signals: tuple[str, ...]
    periods: tuple[float, ...]  # of the clock columns
    zone: str
    features: tuple[str, ...]
    window: int
    points: int = 0
    neighbours: int = 1

    @property
    def channels(self) -> tuple[str, ...]:
        return self.context + self.signals

    @property
    def judged(self) -> slice:
        """The signals' columns."""
        return slice(len(self.context), len(self.context) + len(self.signals))


@cache
def record_type(layout: Layout) -> np.dtype[Any]:
    """All the arrays of one model, so that a fleet's are stacked by joining their bytes."""
    channels, signals = len(layout.channels), len(layout.signals)
    width = channels + 2 * len(layout.periods)
    return np.dtype(
        [
            ("centre", "<f8", (channels,)),
            ("scale", "<f8", (channels,)),  # infinite for a channel that has no level to keep
            ("bounds", "<f8", (2, signals)),  # the lowest and the highest plausible reading
            ("cuts", "<f8", (signals,)),  # see `state`
            ("swing", "<f4", (signals,)),  # how far a reading bends from its neighbours in time
            ("spacing", "<f8"),  # the usual time between steps
            ("usual", "<f4", (len(layout.features), signals)),  # each feature in health
            ("limits", "<f4", (2, len(layout.features), signals)),  # above that, and below
            ("metric", "<f4", (width, width)),
            ("joint", "<f4", (width, width)),  # the inverse covariance of the rows
            ("local", "<f4", (width, width)),  # the same of their offsets from their neighbours
            ("norms", "<f4", (layout.points,)),  # each point's squared length under the metric
            ("points", "<i2", (layout.points, width + 1)),  # the last column is the looseness
        ],
        align=True,
    )


class Residuals(NamedTuple):
    """By station, step and signal, in the signal's unit. They are 0 where a reading is missing."""

    offset: Array  # the reading less the mean of its neighbours
    relation: Array  # the part of that which the other offsets do not explain, over the looseness
    expected: Array  # the reading that would have no such part; there is one for a missing one too


def standardised(layout: Layout, records: Records, times: Array, readings: Array) -> Array:
    """The rows of these steps."""
    rows = (readings - records["centre"][:, None]) / records["scale"][:, None]
    rows = _clipped(layout, np.clip(rows, -FURTHEST, FURTHEST), method.METHOD.wildest_context)
    if not layout.periods:
        return np.asarray(rows)
    return np.concatenate([rows, clock_columns(times, layout.zone, layout.periods)], axis=2)


def _clipped(layout: Layout, rows: Array, furthest: float) -> Array:
    """The rows, with their context no further than so many standard deviations."""
    if given := len(layout.context):
        return np.concatenate([rows[..., :given].clip(-furthest, furthest), rows[..., given:]], 2)
    return rows


def completed(rows: Array, missing: Mask, precision: Array) -> Array:
    """The rows, with each missing value replaced by what the others make likeliest."""
    stations, steps = np.nonzero(missing.any(axis=2))
    if not len(steps):
        return rows
    masks, rows = missing[stations, steps], np.where(missing, 0, rows)
    # Neighbouring steps mostly lack the same channels, and then share one matrix.
    new = np.append(True, (masks[1:] != masks[:-1]).any(axis=1) | (np.diff(stations) != 0))
    equations = np.where(masks[new, :, None], precision[stations[new]], np.eye(rows.shape[2]))
    solutions = np.linalg.inv(equations)[np.cumsum(new) - 1]
    rows[stations, steps] = (solutions @ rows[stations, steps, :, None])[..., 0]
    return rows


def distances_to_points(records: Records, points: Array, rows: Array) -> Array:
    """Squared, by station, step and point, and less the row's own squared length."""
    probes = np.rint(rows @ records["metric"] * (GRID * _PROBE_GRID)) * (-2 / _PROBE_GRID)
    keys: Array = probes.astype(points.dtype) @ points[..., :-1].swapaxes(1, 2)
    keys += records["norms"][:, None]
    return keys


def nearest(keys: Array, count: int) -> Array:
    """1 for each row's nearest points and for any that tie with them, else 0."""
    last = np.partition(keys, count - 1, axis=-1)[..., count - 1 : count]
    return np.less_equal(keys, last, out=np.empty_like(keys))


def residuals_of(
    layout: Layout, records: Records, rows: Array, barred: NDArray[np.float32] | None = None
) -> Residuals:
    """`barred` is added to the distances, to keep a step of the history from finding itself."""
    # A fit has no batches to be independent of, and single precision is twice as fast.
    points: Any = records["points"].astype(np.float64 if barred is None else np.float32)
    missing = np.isnan(rows)
    rows = completed(rows, missing, records["joint"])
    # Weather beyond all that was seen has the same neighbours as that at the edge.
    keys = distances_to_points(records, points, _clipped(layout, rows, method.METHOD.edge))
    if barred is not None:
        keys += barred
    near = nearest(keys, layout.neighbours)
    means = (near @ points) / (near @ np.full((layout.points, 1), GRID, near.dtype))
    offset, local = completed(rows - means[..., :-1], missing, records["local"]), records["local"]
    judged, own = layout.judged, local.diagonal(axis1=1, axis2=2)[:, None]
    unexplained = (offset @ local[..., judged]) / own[..., judged]

    scale, bounds = records["scale"][:, None, judged], records["bounds"][:, :, None]
    expected = means[..., judged] + offset[..., judged] - unexplained
    has_level = np.isfinite(scale)
    expected = records["centre"][:, None, judged] + expected * np.where(has_level, scale, np.nan)
    units = np.where(has_level & ~missing[..., judged], scale, 0)
    return Residuals(
        offset[..., judged] * units,
        unexplained * units / means[..., -1:],
        np.minimum(np.maximum(expected, bounds[:, 0]), bounds[:, 1]),
    )
