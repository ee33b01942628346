"""The detectors. Each says which rows of a history are normal, and groups them into points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from monitor.config.detector import Detector
from monitor.model import method
from monitor.model.clusters import cluster, dbscan, silhouettes
from monitor.series import Array, Indices, Mask

_CLUSTERED = 0.2  # the least silhouette at which rows count as clustered
_CLEAR = 0.05  # the difference in silhouette that overturns an earlier choice
_TREES, _HEIGHT = 25, 8  # of Half-Space Trees


class Groups(NamedTuple):
    labels: Indices  # by row: its point, or -1 where the row is not normal
    neighbours: int  # how many points a step is compared with
    description: str  # for users: what was fitted, and why


def group_rows(rows: Array, settings: Detector, previous: str = "") -> Groups:
    """`rows` are scaled so that plain distances apply. `previous` is an earlier description."""
    count = max(min(settings.neighbours, len(rows) // 4), 1)
    if not method.METHOD.neighbours:  # one linear model, for the benchmarks to compare with
        return Groups(np.zeros(len(rows), np.intp), 1, "one mean")
    normal: Mask
    match settings.detector:
        case "auto":
            return _automatic(rows, settings, previous)
        case "cblof":
            return _large_clusters(rows, settings)
        case "lof":
            normal, chosen_by = np.ones(len(rows), dtype=bool), ""
        case "ensemble":
            names = dict.fromkeys(settings.members)
            normal = np.mean([_INLIERS[name](rows, settings) for name in names], axis=0) >= 0.5
            chosen_by = f", among the rows that at least half of {', '.join(names)} find normal"
        case "review":
            normal = _INLIERS[settings.screen](rows, settings) | _dense(rows, settings)
            chosen_by = f", among the rows that {settings.screen} passes or LOF clears on review"
        case name:
            normal = _INLIERS[name](rows, settings)
            chosen_by = f", among the rows that {name} finds normal"
    count = max(min(count, int(normal.sum()) // 4), 1)
    labels = np.where(normal, np.cumsum(normal) - 1, -1)
    return Groups(labels, count, f"LOF with {count} neighbours{chosen_by}")


def count_large(sizes: Indices, settings: Detector) -> int:
    """How many clusters are large, given their sizes from the biggest down (He et al., 2003)."""
    share = settings.alpha * sizes.sum()
    if settings.large_rule == "size":
        return int(np.count_nonzero((sizes >= share) | (sizes * settings.beta >= sizes[0])))
    covers = sizes.cumsum()[:-1] >= share
    drops = sizes[:-1] >= settings.beta * sizes[1:]
    for cuts in (covers & drops, covers, drops):
        if cuts.any():
            return int(cuts.argmax()) + 1
    return len(sizes)


def _large_clusters(rows: Array, settings: Detector) -> Groups:
    labels = cluster(rows, settings)[0]
    sizes = np.bincount(labels[labels >= 0])
    order = np.argsort(-sizes, kind="stable")
    large, ranks = count_large(sizes[order], settings), np.argsort(order)[labels]
    kind = "k-means" if settings.clustering == "kmeans" else "DBSCAN"
    description = f"CBLOF on {len(sizes)} {kind} clusters, {large} of them large"
    count = max(min(method.METHOD.nearest_clusters, large // 4), 1)
    return Groups(np.where((labels >= 0) & (ranks < large), ranks, -1), count, description)


def _automatic(rows: Array, settings: Detector, previous: str) -> Groups:
    """CBLOF with the best count of clusters, or LOF where the rows form none."""
    curve = silhouettes(rows, settings)
    count = max(curve, key=curve.__getitem__, default=0)
    best = curve.get(count, 0.0)
    needed = _CLUSTERED + {"CBL": -_CLEAR, "LOF": _CLEAR}.get(previous[:3], 0)
    choice = {"detector": "cblof", "clustering": "kmeans", "clusters": count}
    chosen = settings.model_copy(update=choice if best >= needed else {"detector": "lof"})
    groups = group_rows(rows, chosen)
    why = f"; the best silhouette is {best:.2f}, and CBLOF needs {needed:.2f}"
    return groups._replace(description=groups.description + why)


def _least_strange(scores: Array) -> Mask:
    return np.asarray(scores <= np.quantile(scores, method.METHOD.inliers))


def _dense(rows: Array, settings: Detector) -> Mask:
    from sklearn.neighbors import LocalOutlierFactor

    distinct, places = np.unique(rows, axis=0, return_inverse=True)  # copies have no distance
    if len(distinct) < 2:
        return np.ones(len(rows), dtype=bool)
    fitted = LocalOutlierFactor(min(settings.neighbours, len(distinct) - 1)).fit(distinct)
    return _least_strange(-fitted.negative_outlier_factor_[places.ravel()])


def _not_isolated(rows: Array, settings: Detector) -> Mask:
    from sklearn.ensemble import IsolationForest

    return _least_strange(
        -IsolationForest(random_state=settings.seed).fit(rows).score_samples(rows)
    )


def _in_full_half_spaces(rows: Array, settings: Detector) -> Mask:
    from river.anomaly import HalfSpaceTrees

    bounds = zip((rows.min(axis=0) - 1).tolist(), (rows.max(axis=0) + 1).tolist(), strict=True)
    forest = HalfSpaceTrees(_TREES, _HEIGHT, len(rows), dict(enumerate(bounds)), settings.seed)
    samples = [dict(enumerate(row)) for row in rows.tolist()]
    for sample in samples:
        forest.learn_one(sample)
    return _least_strange(np.array([forest.score_one(sample) for sample in samples]))


_INLIERS: dict[str, Callable[[Array, Detector], Mask]] = {
    "lof": _dense,
    "cblof": lambda rows, settings: _large_clusters(rows, settings).labels >= 0,
    "dbscan": lambda rows, _: dbscan(rows) >= 0,
    "iforest": _not_isolated,
    "hst": _in_full_half_spaces,
}
