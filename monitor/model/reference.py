"""Learns the normal: the points that stand for a history, and how loose each of them is."""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from monitor.config.detector import Detector
from monitor.model import method
from monitor.model.detectors import group_rows
from monitor.model.normal import (
    BARRED,
    FURTHEST,
    GRID,
    Layout,
    Records,
    completed,
    distances_to_points,
    nearest,
    record_type,
    standardised,
)
from monitor.model.training import Training
from monitor.series import Array, Indices

_PADDED = 64  # points are a multiple of this, so that more stations share a layout


class Reference(NamedTuple):
    layout: Layout
    record: Records  # with all but the features' scales
    barred: Array  # by block and point: what keeps a block of the history from its own points
    description: str


def learn_reference(
    training: Training, layout: Layout, settings: Detector, previous: str
) -> Reference:
    """`previous` describes the detector of the model before, which `auto` prefers to keep."""
    constants, frame = method.METHOD, np.zeros(1, record_type(layout))
    frame["centre"], frame["scale"] = training.centre, training.scale
    frame["bounds"], frame["cuts"] = training.bounds[:, layout.judged], training.cuts
    frame["spacing"] = training.spacing
    bends = np.sort(np.abs(np.diff(training.readings[-2000:, layout.judged], 2, axis=0)), axis=0)
    often = (0.75 * (~np.isnan(bends)).sum(axis=0)).astype(np.intp)  # what is missing sorts last
    frame["swing"] = np.nan_to_num(np.take_along_axis(bends, often[None], axis=0)) / 2
    picked = training.sample(constants.reference_rows, settings.seed)
    readings = np.clip(training.readings[picked], *training.plausible)
    rows = standardised(layout, frame, training.times[None, picked], readings[None])
    missing, identity = np.isnan(rows), np.eye(rows.shape[2])
    covariance = _covariance(rows[0])
    frame["joint"] = np.linalg.inv(covariance + constants.least_variance * identity)
    rows = np.clip(completed(rows, missing, frame["joint"])[0], -FURTHEST, FURTHEST)

    # Partly whitened, or a load that several channels measure would count many times.
    spherical = (
        constants.spherical if settings.distance == "euclidean" else constants.least_variance
    )
    weights = np.ones(len(identity))
    weights[len(layout.channels) :] = (
        constants.seasonal_weight if "seasonal" in layout.features else constants.clock_weight
    )
    metric = np.linalg.inv(covariance * np.outer(weights, weights) + spherical * identity)
    frame["metric"] = metric = metric * np.outer(weights, weights)
    groups = group_rows(rows @ np.linalg.cholesky(metric), settings, previous)

    members = groups.labels[:, None] == np.arange(groups.labels.max() + 1)
    shares = members / members.sum(axis=0)
    layout = structs.replace(
        layout, points=-(-shares.shape[1] // _PADDED) * _PADDED, neighbours=groups.neighbours
    )
    record = np.zeros(1, record_type(layout))
    for name in frame.dtype.names[:-2]:
        record[name] = frame[name]
    points, used = np.rint(shares.T @ rows * GRID), slice(shares.shape[1])
    record["points"][0, used, :-1], record["norms"] = points, 2 * BARRED
    record["norms"][0, used] = np.rint((points @ metric * points).sum(axis=1))
    barred = np.zeros((len(training.blocks) - 1, layout.points))
    barred[:, used] = BARRED * (training.near_blocks(picked) @ shares > 0.5)

    blocks = training.blocks.searchsorted(picked, "right") - 1
    offsets, distances, near = _held_out(record, rows, barred[blocks], layout.neighbours)
    looseness = np.maximum(distances @ shares, np.quantile(distances, constants.tightest) + 1e-3)
    around = near[:, used] @ looseness
    looseness /= np.median(looseness)
    if constants.density:
        record["points"][0, used, -1] = np.rint(np.minimum(looseness, FURTHEST) * GRID)
    else:
        record["points"][0, used, -1] = GRID
    # A row that is far looser than its own neighbours was seen on one occasion only: that is the
    # local outlier factor. It is no part of the normal until something like it is seen again.
    factor = distances / around
    is_young = training.span < constants.calendar  # and has seen everything only once or twice
    outlying = np.flatnonzero((factor @ shares > constants.outlier_factor) & (not is_young))
    record["norms"][0, outlying[: max(used.stop - 4 * layout.neighbours, 0)]] = 2 * BARRED

    offsets[missing[0]] = np.nan
    ordinary = offsets[distances <= np.quantile(distances, constants.ordinary)]
    rounding = np.zeros(len(identity))
    rounding[: len(layout.channels)] = (training.resolution / training.scale) ** 2 / 12
    slack = np.diag(constants.least_variance + rounding)
    record["local"] = np.linalg.inv(_covariance(ordinary) + slack)
    return Reference(layout, record, barred, groups.description)


def _held_out(
    record: Records, rows: Array, barred: Array, count: int
) -> tuple[Array, Array, Array]:
    """Each row's offset from its neighbours of other days, its mean distance, and their weights."""
    points = record["points"].astype(np.float64)
    keys = distances_to_points(record, points, rows[None])[0]
    near = nearest(keys + barred, count)
    near /= near.sum(axis=1, keepdims=True)
    squares = keys / GRID**2 + (rows @ record["metric"][0] * rows).sum(axis=1, keepdims=True)
    distances = (np.sqrt(np.maximum(squares, 0)) * near).sum(axis=1)
    return rows - near @ points[0, :, :-1] / GRID, distances, near


def _covariance(rows: Array) -> Array:
    """About zero. A missing value counts as zero, except towards its own column's variance."""
    known = ~np.isnan(rows)
    counts: Indices = np.maximum(known.sum(axis=0), 1)
    filled = np.where(known, rows, 0) / np.sqrt(counts)
    return np.asarray(filled.T @ filled)
