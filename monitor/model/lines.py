"""Linear expectations, for what must be judged long after the detector has moved on."""

from collections.abc import Collection, Sequence

import numpy as np

from monitor.model import method
from monitor.records import Line
from monitor.series import Array


def line_of(channels: Sequence[str], rows: Array, channel: str, unused: Collection[str]) -> Line:
    """A ridge regression of one channel on the others that are not `unused`. NaN is missing."""
    place = channels.index(channel)
    rows = rows[~np.isnan(rows[:, place])]
    known, lowest = ~np.isnan(rows), -np.inf if rows[:, place].min() < -1e-3 else 0.0
    # A glitch must not tilt the line. Sorting puts what is missing last.
    ends = np.array([[0.01], [0.99]]) * np.maximum(known.sum(axis=0) - 1, 0)
    rows = np.clip(rows, *np.take_along_axis(np.sort(rows, axis=0), ends.round().astype(int), 0))
    centre = np.where(known, rows, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    rows = np.where(known, rows - centre, 0)
    scale = rows.std(axis=0)
    moves = scale > 1e-9 * np.abs(centre)
    used = [n for n, name in enumerate(channels) if moves[n] and name not in (channel, *unused)]
    others = rows[:, used] / scale[used]
    ridge = (method.METHOD.ridge * len(rows) + 1) * np.eye(len(used))
    slopes = np.linalg.solve(others.T @ others + ridge, others.T @ rows[:, place])
    terms = tuple(
        (channels[n], float(centre[n]), float(np.float32(slope / scale[n])))
        for n, slope in zip(used, slopes, strict=True)
    )
    scatter = float(np.float32((rows[:, place] - others @ slopes).std()))
    return Line(float(centre[place]), terms, scatter, lowest)


def expected_by(line: Line, channels: Sequence[str], rows: Array) -> Array:
    """By row. A channel that is missing counts as being at its centre."""
    expected = np.full(len(rows), line.level)
    for name, centre, slope in line.terms:
        expected += slope * np.nan_to_num(rows[:, channels.index(name)] - centre)
    return expected.clip(line.lowest)
