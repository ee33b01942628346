"""Clusterings, and the curves by which their parameters are chosen."""

import warnings
from functools import cache
from typing import Any

import numpy as np

from monitor.config.detector import Detector
from monitor.series import Array, Indices

_LEAST_EPS = 0.05  # standard deviations; rows that are copies of each other would make it zero


def cluster(rows: Array, settings: Detector) -> tuple[Indices, Array]:
    """Each row's cluster as CBLOF sees it, and the centres. DBSCAN's noise is labelled -1."""
    if settings.clustering == "kmeans":
        return _kmeans(rows, settings.clusters, settings)
    labels = dbscan(rows)
    return labels, np.array([rows[labels == n].mean(axis=0) for n in range(labels.max() + 1)])


def silhouettes(rows: Array, settings: Detector) -> dict[int, float]:
    """The mean silhouette of k-means for 2 to `settings.clusters` clusters, where it is defined."""
    from sklearn.metrics import pairwise_distances, silhouette_score

    distances, curve = pairwise_distances(rows), {}
    for count in range(2, settings.clusters + 1):
        labels, centres = _kmeans(rows, count, settings)
        if len(centres) == count < len(rows):
            curve[count] = float(silhouette_score(distances, labels, metric="precomputed"))
    return curve


def k_distances(rows: Array) -> tuple[Array, int]:
    """The radius at which each row becomes a core point, sorted, and the place of its knee."""
    from sklearn.metrics import pairwise_distances

    curve = np.sort(np.sort(pairwise_distances(rows), axis=1)[:, min_samples(rows) - 1])
    return curve, int(np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve))


def min_samples(rows: Array) -> int:
    """Twice the dimension, the row itself included."""
    return min(2 * int(rows.shape[1]), len(rows))


def dbscan(rows: Array) -> Indices:
    """Each row's cluster, or -1 for noise. `eps` is the knee of the k-distance curve."""
    from sklearn.cluster import DBSCAN

    curve, knee = k_distances(rows)
    # The row at the knee is a core point, however its distance is rounded.
    eps = max(float(curve[knee]), _LEAST_EPS) * (1 + 1e-6)
    return np.asarray(DBSCAN(eps=eps, min_samples=min_samples(rows)).fit_predict(rows))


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
