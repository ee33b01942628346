"""What every detector promises."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from monitor.config.detector import Detector
from monitor.model.detectors.choose import fit_detector, load_scorer, score_many

VARIANTS = {
    **{name: {"detector": name} for name in ["cblof", "lof", "dbscan", "iforest", "hst"]},
    **{name: {"detector": name} for name in ["ensemble", "review", "auto"]},
    "cblof-dbscan": {"detector": "cblof", "clustering": "dbscan"},
    "cblof-weighted": {"detector": "cblof", "weighted": True, "large_rule": "size"},
    "lof-mahalanobis": {"detector": "lof", "distance": "mahalanobis"},
}
every_detector = pytest.mark.parametrize("variant", VARIANTS)


def modes(seed, count=400, width=4):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, width)) + rng.choice([-3, 3], size=(count, 1))


def fit(variant, rows, floor=0.0):
    return fit_detector(rows, Detector(**VARIANTS[variant]), floor)


@cache
def fitted(variant):
    return fit(variant, modes(0), 0.01)


@every_detector
def test_scores_are_positive_and_keep_growing_far_from_the_data(variant):
    healthy = fitted(variant).score(modes(1))
    assert healthy.dtype == np.float64 and (healthy > 0).all()
    for direction in ([1, 0, 0, 0], [1, -1, 1, -1]):
        far = fitted(variant).score(np.outer([25, 100, 1e4, 1e300], direction))
        assert far[0] > 2 * np.percentile(healthy, 99)
        assert np.isfinite(far).all() and (np.diff(far) > 0).all()


@every_detector
def test_a_broken_correlation_stands_out_though_each_value_is_usual(variant):
    scorer = fitted(variant)
    assert scorer.score([[4, -4, 4, -4]])[0] > np.percentile(scorer.score(modes(1)), 95)


@every_detector
def test_a_stored_model_gives_identical_scores(variant):
    scorer = fitted(variant)
    assert all(a.dtype == np.float32 and not a.flags.writeable for a in scorer.arrays().values())
    loaded = load_scorer(json.loads(json.dumps(scorer.meta())), scorer.arrays())
    assert (loaded.name, loaded.reason) == (scorer.name, scorer.reason)
    np.testing.assert_array_equal(loaded.score(modes(1)), scorer.score(modes(1)))


@every_detector
def test_refitting_is_seeded_and_leaves_the_rows_alone(variant):
    rows = modes(0)
    again = fitted(variant).refit(rows)
    np.testing.assert_array_equal(rows, modes(0))
    rows[:] = 0
    np.testing.assert_array_equal(again.score(modes(1)), fitted(variant).score(modes(1)))


@every_detector
def test_a_score_does_not_depend_on_its_batch_even_among_ties(variant):
    scorer, rows = fit(variant, np.round(modes(0, 600)) / 3), np.round(modes(1, 1100)) / 3
    together = scorer.score(rows)[-60:]
    alone = [scorer.score(row[None])[0] for row in rows[-60:]]
    np.testing.assert_allclose(alone, together, rtol=1e-12)
    np.testing.assert_allclose(score_many([scorer] * 60, rows[-60:]), together, rtol=1e-12)
    assert scorer.score(rows[:0]).shape == (0,)


DEGENERATE = {
    "evenly spread": np.mgrid[-2:2:12j, -2:2:12j].reshape(2, -1).T,
    "constant": np.full((100, 2), 1.0),
    "one constant channel": modes(0, 100, 2) * [0.3, 0],
    "rounded": np.round(modes(0, 200, 2) / 3),
    "duplicated": np.repeat(modes(0, 4, 2) / 3, 30, axis=0),
    "three rows": modes(0, 3, 2) / 3,
    "one row": np.ones((1, 2)),
}


@every_detector
@pytest.mark.parametrize("data", DEGENERATE)
def test_degenerate_data_gives_finite_scores_in_order(variant, data):
    rows = DEGENERATE[data]
    scorer = fit(variant, rows)
    known, (near, far) = scorer.score(rows), scorer.score([[15, 15], [90, 90]])
    assert 0 < known.min() <= known.max() < near < far < np.inf


def test_one_call_scores_a_mixed_fleet():
    scorers = [fitted(variant) for variant in VARIANTS]
    for seed in range(70):
        variant = ["lof", "cblof", "lof-mahalanobis", "lof"][seed % 4]
        scorers.append(fit(variant, modes(seed, 5 + 11 * seed, 2 + seed % 3), seed / 50))
    scorers *= 9
    rows = [modes(n, 1, scorer.width)[0] for n, scorer in enumerate(scorers)]
    alone = [scorer.score([row])[0] for scorer, row in zip(scorers, rows, strict=True)]
    np.testing.assert_allclose(score_many(scorers, rows), alone, rtol=1e-12)
    assert score_many([], []).shape == (0,)


def test_unusable_input_is_refused():
    for rows in (np.empty((0, 3)), [[1.0, np.nan]], [1.0, 2.0]):
        with pytest.raises(ValueError, match="at least one row"):
            fit("lof", rows)
    with pytest.raises(ValueError, match="rows of 4 values"):
        fitted("cblof").score([[1.0]])
    with pytest.raises(ValueError, match="format 99"):
        load_scorer(fitted("lof").meta() | {"format": 99}, fitted("lof").arrays())


def test_loading_and_scoring_import_no_learning_library(tmp_path):
    names = ["cblof", "lof", "dbscan", "review"]
    for name in names:
        np.savez(tmp_path / name, **fitted(name).arrays())
        (tmp_path / f"{name}.json").write_text(json.dumps(fitted(name).meta()))
    program = """
import json, sys, numpy as np
from monitor.model.detectors.choose import load_scorer
for path in sys.argv[1:]:
    load_scorer(json.load(open(path + ".json")), np.load(path + ".npz")).score(np.eye(4))
assert not {"sklearn", "river", "scipy"} & set(sys.modules)
"""
    command = [sys.executable, "-c", program, *(tmp_path / name for name in names)]
    assert subprocess.run(command, check=False).returncode == 0
