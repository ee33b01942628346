"""Each method against an example worked on paper, and against a reference implementation."""

import numpy as np
import pytest
from pyod.models.cblof import CBLOF
from river.anomaly import HalfSpaceTrees
from sklearn.cluster import DBSCAN, KMeans
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor

from monitor.config.detector import Detector
from monitor.model.detectors.cblof import count_large
from monitor.model.detectors.choose import fit_detector
from monitor.model.detectors.clusters import cluster, k_distances, silhouettes
from monitor.model.detectors.neighbours import make_table, nearest


def fit(rows, floor=0.0, previous=None, **settings):
    return fit_detector(rows, Detector(**settings), floor, previous)


def column(*values):
    return np.array(values, dtype=float)[:, None]


def blobs(centres, sizes, seed=0):
    rows = np.repeat(centres, sizes, axis=0)
    rows = rows + np.random.default_rng(seed).normal(size=rows.shape)
    return rows.astype(np.float32).astype(float)


CENTRES = [(0, 0), (12, 0), (0, 12), (40, 40), (-30, 35), (35, -30)]
GROUPS = blobs(CENTRES, [250] * 3 + [5] * 3)
FRESH = blobs(CENTRES, 20, seed=1)


@pytest.mark.parametrize("offset", [0, 3000])
def test_neighbours_are_exact_also_where_float32_cannot_rank_them(offset):
    rows, queries = blobs([[offset] * 3], 700), blobs([[offset] * 3], 300, seed=1)
    exact = np.sort(np.linalg.norm(queries[:, None] - rows, axis=2), axis=1)[:, :15]
    np.testing.assert_allclose(nearest(make_table(rows, 15), queries, 15)[0], exact, rtol=1e-12)


def test_lof_on_paper():
    # Rows 0, 1, 3 with k = 2 have k-distances 3, 2, 3 and densities 2/5, 1/3, 2/5.
    # Both 2 and 7 have the neighbours 1 and 3, whose mean density is 11/30.
    # Their mean reachabilities are (2 + 3) / 2 and (6 + 4) / 2.
    scores = fit(column(0, 1, 3), neighbours=2).score(column(2, 7))
    assert scores == pytest.approx([11 / 12, 11 / 6])


@pytest.mark.parametrize("distance", ["euclidean", "mahalanobis"])
def test_lof_agrees_with_scikit_learn(distance):
    skew = np.array([[1, 0.9], [0, 0.2]])
    rows, fresh = GROUPS @ skew, FRESH @ skew
    params = {"VI": np.linalg.inv(np.cov(rows.T))} if distance == "mahalanobis" else None
    theirs = LocalOutlierFactor(15, novelty=True, metric=distance, metric_params=params).fit(rows)
    ours = fit(rows, distance=distance)
    np.testing.assert_allclose(ours.score(fresh), -theirs.score_samples(fresh), rtol=1e-4)


@pytest.mark.parametrize("floor", [0, 1])
def test_lof_stays_calm_on_rounded_readings(floor):
    rows, fresh = (np.round(blobs([(0, 0)], 1000, seed)) for seed in (0, 1))
    assert -LocalOutlierFactor(15, novelty=True).fit(rows).score_samples(fresh).min() > 1e6
    assert fit(rows, floor).score(fresh).max() < 3


def test_cblof_on_paper():
    # Centres 0 and 10 hold ten rows each and are large; centre 30 holds one.
    rows, fresh = column(*[-1, 1, 9, 11] * 5, 30), column(2, 7, 29)
    assert fit(rows, detector="cblof", clusters=3).score(fresh) == pytest.approx([2, 3, 19])
    weighted = fit(rows, detector="cblof", clusters=3, weighted=True)
    assert weighted.score(fresh) == pytest.approx([20, 30, 19])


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
    assert count_large(np.array(sizes), Detector(large_rule=rule)) == large


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("clusters", [4, 6, 8])
def test_cblof_agrees_with_pyod(clusters, weighted):
    kmeans = KMeans(clusters, n_init=1, random_state=0)
    theirs = CBLOF(clusters, clustering_estimator=kmeans, use_weights=weighted).fit(GROUPS)
    ours = fit(GROUPS, detector="cblof", clusters=clusters, weighted=weighted)
    np.testing.assert_allclose(ours.score(FRESH), theirs.decision_function(FRESH), rtol=1e-4)


def test_weighting_by_size_hides_small_clusters():
    def recall(weighted):
        scores = fit(GROUPS, detector="cblof", clusters=6, weighted=weighted).score(GROUPS)
        return np.mean(np.argsort(scores)[-15:] >= 750)

    assert recall(weighted=False) == 1
    assert recall(weighted=True) < 0.4


def test_dbscan_on_paper():
    # The gaps to the nearest other row are 1, 1, 1, 1 and 7: eps is 1, and 10 is noise.
    rows = column(0, 1, 2, 3, 10)
    curve, knee = k_distances(rows)
    assert (list(curve), knee) == ([1, 1, 1, 1, 7], 3)
    assert list(cluster(rows, Detector(clustering="dbscan"))[0]) == [0, 0, 0, 0, -1]
    scores = fit(rows, detector="dbscan").score(column(1.5, 10))
    assert scores == pytest.approx([0.5, 7], rel=1e-5)


def test_dbscan_scores_above_one_exactly_the_noise():
    scorer = fit(GROUPS, detector="dbscan")
    noise = DBSCAN(eps=float(scorer.eps[0]), min_samples=4).fit_predict(GROUPS) < 0
    assert 0 < noise.mean() < 0.1
    np.testing.assert_array_equal(scorer.score(GROUPS) > 1, noise)


def test_isolation_forest_gives_the_odds_of_scikit_learns_score():
    theirs = -IsolationForest(random_state=7).fit(GROUPS).score_samples(GROUPS)
    ours = fit(GROUPS, detector="iforest", seed=7).score(GROUPS)
    np.testing.assert_allclose(ours / (1 + ours), theirs)


def test_half_space_trees_map_rivers_score():
    spread = np.sqrt(GROUPS.var(axis=0).mean())
    limits = {
        n: (values.min() - spread, values.max() + spread) for n, values in enumerate(GROUPS.T)
    }
    model = HalfSpaceTrees(25, 8, len(GROUPS), limits, seed=7)
    rows = [dict(enumerate(row)) for row in GROUPS]
    for row in rows:
        model.learn_one(row)
    ours = fit(GROUPS, detector="hst", seed=7).score(GROUPS)
    np.testing.assert_allclose(1 - np.exp(1 - ours), [model.score_one(row) for row in rows])


@pytest.mark.parametrize("members", ["dbscan", ["cblof", "lof", "hst"]])
def test_an_ensemble_is_calibrated_on_unseen_rows(members):
    scorer = fit(blobs([(0, 0, 0)], 800), detector="ensemble", members=members)
    scores = scorer.score(blobs([(0, 0, 0)], 2000, seed=1))
    assert np.percentile(scores, 95) == pytest.approx(1, abs=0.2)


def test_review_leaves_only_borderline_rows_to_lof():
    # A loose mode and a tight one: only LOF knows that 2.5 from the tight one is far.
    rows = np.vstack([blobs([(0, 0)], 400), blobs([(400, 0)], 400, seed=1) / 20])
    rows = np.random.default_rng(0).permutation(rows)
    probes = [[0.1, 0], [2.5, 0], [22.5, 0], [90, 0]]
    scorer = fit(rows, detector="review", clusters=2)
    scores, screened = scorer.score(probes), scorer.members[0].score(probes) / scorer.units[0]
    assert list(np.isclose(scores, screened)) == [True, False, False, True]
    assert scores[2] > 5 * scores[1]


def test_auto_counts_clusters_and_says_why():
    rows = GROUPS[:750]
    curve = silhouettes(rows, Detector())
    assert list(curve) == list(range(2, 9))
    scorer = fit(rows, detector="auto")
    assert (scorer.name, scorer.settings.clusters) == ("cblof", 3)
    assert f"3 clusters have the best silhouette, {curve[3]:.2f}" in scorer.reason
    assert scorer.refit(blobs([[0] * 12], 200)).settings == scorer.settings


def test_auto_changes_its_mind_only_on_clear_evidence():
    cblof, lof = fit(GROUPS[:750], detector="auto"), fit(blobs([[0] * 12], 400), detector="auto")
    assert lof.name == "lof" and "under the 0.20" in lof.reason
    doubtful = blobs([[0] * 4], 400)
    assert 0.15 < max(silhouettes(doubtful, Detector()).values()) < 0.25
    assert fit(doubtful, previous=lof, detector="auto").name == "lof"
    assert fit(doubtful, previous=cblof, detector="auto").settings == cblof.settings
    assert fit(GROUPS, previous=lof, detector="auto").name == "cblof"
    assert fit(blobs([[0] * 12], 400), previous=cblof, detector="auto").name == "lof"
