"""Arrays by station and step.

They are kept in column order, so that numpy's inner loop runs over the stations or, for one
station, over the steps. With the few channels innermost, arithmetic is several times slower.
"""

import numpy as np

from monitor.series import Array, Indices, Mask


def pick(table: Array, *places: Indices | Mask) -> Array:
    """`table[station, *places]` for each station and step. Each place is by station and step."""
    size = len(table)
    flat = np.arange(size)
    for axis, place in enumerate(places, 1):
        flat, size = flat + size * place.T, size * table.shape[axis]
    rest = table.T.shape[: -1 - len(places)]
    return table.T.reshape(*rest, size).take(flat, axis=-1).T


def select(values: Array, steps: Indices | Mask) -> Array:
    """`values[steps]` of one station, which numpy would give in row order."""
    return values.T.take(np.flatnonzero(steps) if steps.dtype == bool else steps, axis=-1).T


def percentile(values: Array, rank: float) -> Array:
    """Along the first axis, of the values that are there. Much quicker than numpy's own."""
    ordered = np.sort(values.T, axis=-1).reshape(-1, len(values))
    place = np.maximum(len(values) - 1 - np.isnan(ordered).sum(axis=1), 0) * rank / 100
    columns, first = np.arange(len(ordered)), place.astype(np.intp)
    low, high = ordered[columns, first], ordered[columns, first + (place > first)]
    return np.asarray(low + (high - low) * (place - first)).reshape(values.T.shape[:-1]).T
