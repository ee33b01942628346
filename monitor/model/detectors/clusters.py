"""Clusterings, and the curves by which their parameters are chosen."""

import warnings
from functools import cache
from typing import Any

import numpy as np

from monitor.config.detector import Detector
from monitor.model.detectors.neighbours import make_table, nearest, resolution
from monitor.model.detectors.scorer import Array, Indices

_SILHOUETTE_ROWS = 600  # the silhouette is quadratic in rows


def cluster(rows: Array, settings: Detector, floor: float = 0.0) -> tuple[Indices, Array]:
    """Each row's cluster as CBLOF sees it, and the centres. DBSCAN's noise is labelled -1."""
    if settings.clustering == "kmeans":
        return _kmeans(rows, settings.clusters, settings)
    labels = dbscan(rows, floor)[0]
    return labels, np.array([rows[labels == n].mean(axis=0) for n in range(labels.max() + 1)])


def silhouettes(rows: Array, settings: Detector) -> dict[int, float]:
    """The mean silhouette of k-means for 2 to `settings.clusters` clusters, where it is defined."""
    from sklearn.metrics import pairwise_distances, silhouette_score

    sample = np.random.default_rng(settings.seed).permutation(len(rows))[:_SILHOUETTE_ROWS]
    distances = pairwise_distances(rows[sample])
    curve = {}
    for count in range(2, settings.clusters + 1):
        labels, centres = _kmeans(rows, count, settings)
        if len(centres) == count and 1 < len(set(labels[sample])) < len(sample):
            curve[count] = float(silhouette_score(distances, labels[sample], metric="precomputed"))
    return curve


def k_distances(rows: Array) -> tuple[Array, int]:
    """The radius at which each row becomes a core point, sorted, and the place of its knee."""
    k = min_samples(rows)
    curve = np.sort(nearest(make_table(rows, k), rows, k)[0][:, -1])
    return curve, int(np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve))


def min_samples(rows: Array) -> int:
    """Twice the dimension, the row itself included."""
    return min(2 * int(rows.shape[1]), len(rows))


def dbscan(rows: Array, floor: float) -> tuple[Indices, Indices, float]:
    """Labels, the core rows and eps, which is the knee of the k-distance curve."""
    from sklearn.cluster import DBSCAN

    curve, knee = k_distances(rows)
    eps = max(float(curve[knee]), floor) or resolution(rows)
    eps *= 1 + 1e-6  # the row at the knee is a core point, however its distance is rounded
    model = DBSCAN(eps=eps, min_samples=min_samples(rows), algorithm="kd_tree").fit(rows)
    return model.labels_, model.core_sample_indices_, eps


def _kmeans(rows: Array, count: int, settings: Detector) -> tuple[Indices, Array]:
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    model = KMeans(min(count, len(rows)), n_init=settings.n_init, random_state=settings.seed)
    # Threads make the sums depend on the machine, and crawl when its cores are busy.
    with (
        _thread_pools().limit(limits=1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        model.fit(rows)  # too few distinct rows leave some clusters empty
    used, labels = np.unique(model.labels_, return_inverse=True)
    return labels, model.cluster_centers_[used]


@cache
def _thread_pools() -> Any:
    """Finds the libraries that are loaded by now, which takes milliseconds."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
