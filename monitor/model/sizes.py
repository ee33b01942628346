"""From steps to sizes: each feature of each signal, in times what it takes to alert."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.model import method, state
from monitor.model.features import Inputs, features_of
from monitor.model.normal import Layout, Records, residuals_of, standardised
from monitor.model.training import HUGE
from monitor.series import FIXED, MEAN, PER_CHANNEL, SPREAD, START, Array


class Sized(NamedTuple):
    sizes: Array  # by station, step, feature and signal; signed
    residuals: NDArray[np.float32]  # by station, offset or relation, step and signal
    expected: Array  # by station, step and signal, of the steps whose residuals were not given
    running: Array  # by station and step: see `state`


def sizes_of(
    layout: Layout, records: Records, table: Array, earlier: Any = None, running: Any = None
) -> Sized:
    """`table` is by station and step. The first `reach - 1` steps are only looked back on.

    `earlier` holds the residuals of those, and `running` each step's state, if they are known.
    """
    known, times = 0 if earlier is None else earlier.shape[2], table[..., START]
    values = np.clip(table[..., FIXED + MEAN :: PER_CHANNEL], -HUGE, HUGE)
    rows = standardised(layout, records, times[:, known:], values[:, known:])
    offset, relation, expected = residuals_of(layout, records, rows)
    residuals = np.stack([offset, relation], axis=1, dtype=np.float32, casting="same_kind")
    if known:
        residuals = np.concatenate([earlier, residuals], axis=2)
    readings = np.ascontiguousarray(values[..., layout.judged])
    spread = table[..., FIXED + SPREAD :: PER_CHANNEL][..., layout.judged]
    if running is None:
        running = state.running(readings, records["cuts"][:, None])
    inputs = Inputs(times, readings, spread, running, residuals[:, 0], residuals[:, 1])
    sizes = scaled(
        layout, records, features_of(layout, inputs, records["spacing"], records["bounds"])
    )
    return Sized(sizes, residuals, expected, running[:, -sizes.shape[1] :])


def scaled(layout: Layout, records: Records, features: Array) -> Array:
    """The features over their limits. One that is not known is 0."""
    excess, limits = features - records["usual"][:, None], records["limits"][:, :, None]
    excess[np.isnan(excess)] = 0
    sizes: Array = np.clip(excess / np.where(excess > 0, limits[:, 0], limits[:, 1]), -HUGE, HUGE)
    if "change" in layout.features and len(layout.signals) > 1:
        # A sensor may jump by itself, but seldom two at once.
        changes = sizes[:, :, layout.features.index("change")]
        second = np.sort(np.abs(changes), axis=2)[..., -2:-1]
        together = np.maximum(np.abs(changes), method.METHOD.together * second)
        changes[:] = np.where(np.abs(changes) >= second, np.sign(changes) * together, changes)
    return sizes
