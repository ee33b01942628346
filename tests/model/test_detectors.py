"""Each detector against what it promises, and against a reference implementation."""

import numpy as np
import pytest
from pyod.models.cblof import CBLOF
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from monitor.config.detector import Detector
from monitor.model.assess import Query, assess
from monitor.model.detectors import count_large, group_rows
from monitor.model.fitting import FitRequest, fit
from monitor.model.model import Model
from monitor.model.normal import BARRED, GRID, completed, residuals_of, standardised
from monitor.model.training import Source
from monitor.series import blank
from tests.support.plant import HOUR, START, configured

VARIANTS = {
    **{name: {"detector": name} for name in ["cblof", "lof", "dbscan", "iforest", "hst"]},
    **{name: {"detector": name} for name in ["ensemble", "review"]},
    "auto": {"detector": "auto", "clusters": 12},
    "cblof-dbscan": {"detector": "cblof", "clustering": "dbscan"},
    "lof-mahalanobis": {"detector": "lof", "distance": "mahalanobis"},
}


def blobs(centres, sizes, seed=0):
    rows = np.repeat(centres, sizes, axis=0)
    return rows + np.random.default_rng(seed).normal(size=rows.shape)


GROUPS = blobs([(0, 0), (12, 0), (0, 12), (40, 40), (-30, 35), (35, -30)], [100] * 3 + [2] * 3)


def steps_of(readings):
    series = blank(tuple("abcdef"[: readings.shape[1]]), len(readings))
    series.start[:] = START + HOUR * np.arange(len(readings))
    series.mean[:], series.count[:] = readings, 1
    return series


def fitted(readings, **model):
    config = configured(model={"time_of_day": False} | model)
    request = FitRequest("", (Source("s", np.inf, len(readings), ()),), config, "UTC", HOUR, None)
    return fit(request, [steps_of(readings)])


def sizes(model, readings):
    (assessment,) = assess([Query.of(model, steps_of(readings), len(readings))])
    return np.array(assessment.by_signal)


def on_a_circle(count, seed):
    """No line describes it, and its middle has each channel at its mean."""
    rng = np.random.default_rng(seed)
    angles = np.cumsum(rng.uniform(0, 0.5, count))
    return 50 + 10 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(0, 0.1, (count, 2))


@pytest.mark.parametrize("variant", sorted(VARIANTS.keys() - {"auto", "cblof-dbscan"}))
def test_a_fault_that_no_line_shows_is_found_also_by_a_stored_model(variant):
    model = Model.unpack(fitted(on_a_circle(1000, 0), **VARIANTS[variant]).pack())
    healthy = on_a_circle(200, 1)
    assert sizes(model, healthy).max() < 1
    assert sizes(model, np.tile([50, 51.0], (30, 1)))[-1].max() > 1


DEGENERATE = {
    "constant": np.full((100, 2), 7.0),
    "rounded": np.round(blobs([(0, 0)], 200) / 2),
    "duplicated": np.tile(blobs([(0, 0)], 4), (30, 1)),
    "eight rows": blobs([(0, 0)], 8),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("data", DEGENERATE)
def test_degenerate_history_gives_finite_sizes_and_finds_a_gross_fault(variant, data):
    model = fitted(DEGENERATE[data], **VARIANTS[variant])
    faulty = sizes(model, np.vstack([DEGENERATE[data], np.full((30, 2), 3.4e38)]))
    assert np.isfinite(faulty).all() and faulty[:-30].max() < 1 < faulty[-1].max()


def test_a_model_of_six_channels_is_under_16_kb():
    assert len(fitted(blobs([[0] * 6], 5000), time_of_day=True).pack()) < 16_000


def test_the_offset_is_from_the_neighbours_that_scikit_learn_finds():
    model = fitted(blobs([(0, 0, 0), (9, 3, 0)], 400)[np.random.default_rng(0).permutation(800)])
    record, readings = model.record, blobs([(0, 0, 0), (5, 5, 5)], 20, seed=1)
    rows = standardised(model.layout, record, np.zeros((1, 40)), readings[None])
    points = record["points"][0, record["norms"][0] < BARRED, :-1] / GRID
    whitening = np.linalg.cholesky(record["metric"][0].astype(float))
    search = NearestNeighbors(n_neighbors=model.layout.neighbours).fit(points @ whitening)
    means = points[search.kneighbors(rows[0] @ whitening)[1]].mean(axis=1)
    offset = residuals_of(model.layout, record, rows).offset[0]
    # Rounding may swap two points that are all but equally near.
    assert np.isclose(offset, (rows[0] - means) * record["scale"], atol=1e-6).mean() > 0.95


def test_the_same_offset_counts_for_more_where_the_normal_is_tight():
    rng = np.random.default_rng(0)
    tight = np.arange(1000)[:, None] // 5 % 2
    model = fitted(np.where(tight, rng.normal(40, 0.3, (1000, 2)), rng.normal(20, 3, (1000, 2))))
    probes = np.array([[[40.0, 46], [20, 34]]])
    rows = standardised(model.layout, model.record, np.zeros((1, 2)), probes)
    offset, relation, _ = residuals_of(model.layout, model.record, rows)
    near_tight, near_loose = relation[0, :, 1] / offset[0, :, 1]
    assert near_tight > 4 * near_loose


def test_a_missing_value_is_completed_on_paper():
    precision = np.linalg.inv([[[1, 0.8], [0.8, 1]]])
    rows = np.array([[[2, np.nan], [np.nan, -1], [np.nan, np.nan]]])
    expected = [[2, 1.6], [-0.8, -1], [0, 0]]
    np.testing.assert_allclose(completed(rows, np.isnan(rows), precision)[0], expected)


@pytest.mark.parametrize(
    ("sizes", "rule", "large"),
    [
        ([80, 11, 8, 1], "cut", 3),  # the first place for both, though each holds earlier
        ([50, 30, 12, 8], "cut", 3),  # alpha alone
        ([72, 14, 14], "cut", 1),  # beta alone
        ([25, 25, 25, 25], "cut", 4),
        ([100], "cut", 1),
        ([50, 30, 10, 9, 1], "size", 3),
    ],
)
def test_large_clusters(sizes, rule, large):
    assert count_large(np.array(sizes), Detector(large_rule=rule, alpha=0.9)) == large


@pytest.mark.parametrize("clusters", [4, 6, 8])
def test_cblof_has_the_large_clusters_of_pyod(clusters):
    kmeans = KMeans(clusters, n_init=1, random_state=0)
    theirs = CBLOF(clusters, clustering_estimator=kmeans).fit(GROUPS)
    ours = group_rows(GROUPS, Detector(detector="cblof", clusters=clusters, alpha=0.9))
    is_large = np.isin(theirs.cluster_labels_, theirs.large_cluster_labels_)
    assert (ours.labels >= 0).tolist() == is_large.tolist() and not is_large.all()


@pytest.mark.parametrize("detector", ["dbscan", "iforest", "hst", "ensemble", "review"])
def test_a_screening_detector_leaves_out_the_strays(detector):
    labels = group_rows(GROUPS, Detector(detector=detector, clusters=6, alpha=0.9)).labels
    assert (labels[300:] < 0).all() and (labels[:300] >= 0).mean() > 0.9


def test_auto_counts_clusters_says_why_and_changes_its_mind_only_on_clear_evidence():
    def choice(rows, previous=""):
        return group_rows(rows, Detector(detector="auto", clusters=8), previous).description

    cblof, lof, doubtful = (
        choice(GROUPS[:300]),
        choice(blobs([[0] * 12], 300)),
        blobs([[0] * 4], 300),
    )
    assert cblof.startswith("CBLOF on 3 k-means") and "silhouette is 0.8" in cblof
    assert lof.startswith("LOF") and lof.endswith("CBLOF needs 0.20")
    assert choice(doubtful, lof).startswith("LOF") and choice(doubtful, cblof).startswith("CBLOF")
    assert choice(GROUPS[:300], lof).startswith("CBLOF")
