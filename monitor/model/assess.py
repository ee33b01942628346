"""Applies models to steps: many steps of one station, or one step of many.

Queries of one shape are stacked along a leading station axis, so each numpy call serves them all.
"""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from monitor.config.detection import Detection
from monitor.model.assessment import Assessment
from monitor.model.features import reach, window_of
from monitor.model.model import Model
from monitor.model.normal import Layout, record_type
from monitor.model.sizes import sizes_of
from monitor.model.training import HUGE
from monitor.records import Value
from monitor.series import FIXED, PER_CHANNEL, START, Array, Series, blank

_STATIONS_AT_ONCE = 128  # so that their points stay in the processor's cache


class Query(Value, frozen=True):
    """Asks for the last `count` of a station's steps. The others are there to look back on."""

    model: Model
    channels: tuple[str, ...]
    rows: "array[float]"  # of a series' table, one after another; at most as many as are read
    count: int
    earlier: bytes = b""  # `Assessment.residuals` of the step before these, under the same model

    @staticmethod
    def of(model: Model, steps: Series, count: int) -> "Query":
        rows = array("d", steps.table[1 - count - model.reach :].tobytes())
        return Query(model, steps.channels, rows, count)


def look_back(settings: Detection, step: float) -> int:
    """How many earlier steps any model that is fitted under these settings may read."""
    return reach(window_of(settings, step))


def assess(queries: Sequence[Query]) -> list[Assessment]:
    shapes: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, query in enumerate(queries):
        shapes[query.model.layout, query.channels, query.count, not query.earlier].append(place)
    results: dict[int, Assessment] = {}
    for places in shapes.values():
        most = -(-_STATIONS_AT_ONCE * 4 // max(queries[places[0]].count, 4))
        for first in range(0, len(places), most):
            part = places[first : first + most]
            results.update(zip(part, _assess([queries[place] for place in part]), strict=True))
    return [results[place] for place in range(len(queries))]


def _assess(queries: Sequence[Query]) -> list[Assessment]:
    models, first = [query.model for query in queries], queries[0]
    layout, channels, count = first.model.layout, first.channels, first.count
    records = np.frombuffer(b"".join([model.packed for model in models]), record_type(layout))
    table, earlier = _table(queries, layout, count + first.model.reach - 1), None
    if first.earlier:
        earlier = np.frombuffer(b"".join([query.earlier for query in queries]), np.float32)
        earlier = earlier.reshape(len(queries), 2, -1, len(layout.signals))
    sizes, residuals, expected, running = sizes_of(layout, records, table, earlier)

    by_channel = np.full((len(queries), count, len(channels)), np.nan)
    for place, name in enumerate(layout.signals):
        if name in channels:
            by_channel[..., channels.index(name)] = expected[:, -count:, place]
    states = np.where(np.isnan(running), None, running > 0).tolist()  # type: ignore[call-overload]
    tops, wanted = _settled(np.abs(sizes).max(axis=2)), _settled(by_channel)
    kept = np.ascontiguousarray(residuals[:, :, count:])
    return [
        Assessment(
            channels, model, tops[n], wanted[n], states[n], sizes[n], table[n], kept[n].tobytes()
        )
        for n, model in enumerate(models)
    ]


def _table(queries: Sequence[Query], layout: Layout, length: int) -> Array:
    """The last steps of each query, with the layout's channels. Blank ones pad a short history."""
    channels, parts = queries[0].channels, [query.rows for query in queries]
    width = FIXED + PER_CHANNEL * len(channels)
    for place, rows in enumerate(parts):
        if len(rows) < length * width:
            padding = blank(channels, length - len(rows) // width)
            padding.start[:] = rows[START]
            parts[place] = array("d", padding.table.tobytes()) + rows
    steps = Series(channels, np.frombuffer(b"".join(parts)).reshape(-1, width))
    table = steps.with_channels(layout.channels).table
    return table.reshape(len(queries), length, -1)


def _settled(values: Array) -> list[Any]:
    """Rounded, since the last bits of a matrix product depend on the size of the batch."""
    rounded: list[Any] = np.clip(values, -HUGE, HUGE).astype(np.float32).tolist()
    return rounded
