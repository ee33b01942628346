"""Each feature on numbers that can be worked by hand."""

import numpy as np
import pytest

from monitor.model import state
from monitor.model.features import Inputs, features_of, reach
from monitor.model.normal import Layout


def newest(name, values, window=9, spread=0.0, running=1.0, gap_at=None):
    """The values serve as readings and as residuals. The first fills the rest of the look-back."""

    def padded(part):
        part = np.broadcast_to(np.array(part, float), len(values))
        return np.pad(part, (reach(window) - len(values), 0), "edge")[None]

    column, times = padded(values)[..., None], np.arange(reach(window), dtype=float)
    if gap_at:
        times[gap_at:] += 100
    inputs = Inputs(times[None], column, padded(spread)[..., None], padded(running), column, column)
    layout = Layout((), ("x",), (), "UTC", (name,), window)
    return features_of(layout, inputs, np.ones(1), np.array([[[0], [12]]])).item()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("value", [9, 100, 7], 9),
        ("mean", [1, 2, 3, 4, 99, 6, 7, 8, 9], 6),  # the median of 2, 6 and 8
        ("mean", [6] * 7 + [1] * 2, 2),  # at most twice the newest
        ("mean", [6] * 7 + [-1] * 2, 0),
        ("long_mean", [1] * 9 + [90] * 9 + [4] * 9, 4),
        ("shift", [1] * 9 + [3] * 9 + [4] * 9, 3),
        ("average", [0] * 26 + [12, 0, 999, 6], 1),
        ("slope", range(0, 18, 2), 2),
        ("change", [10, 12, 11, 20, 23], 9),  # the nearer of the two, less 11
        ("change", [10, 10, 10, 10, 90], 0),  # one odd reading
        ("change", [10, 10, 10, 90, 10], 0),
        ("jump", [5, 5, 5, 5, 5, 5, 8], 3),
        ("jump", [1, 2, 3, 4, 5, 6, 7], 0),  # a steady rise
        ("jump", [1, 2, 3, 4, 5, 6, 10], 3),
        ("jump", [1, 2, 3, 4, 5, 6, 0], -2),  # below the older three's median
        ("roughness", [1, -1] * 6, 4),
        ("roughness", range(12), 0),
        ("roughness", [0] * 8 + [50] + [0] * 3, 0),  # one odd reading is no fluctuation
    ],
)
def test_a_feature_of_a_window_of_nine(name, values, expected):
    assert newest(name, values) == pytest.approx(expected)


def test_the_standard_deviation_counts_the_readings_within_each_step():
    assert newest("std", [-3, 3, -3, 3], window=4, spread=4.0) == 5


def test_starts_and_stops_are_neither_a_change_nor_a_fluctuation():
    assert newest("roughness", [8, 0] * 9, running=[1, 0] * 9) == 0
    assert newest("change", [0, 0, 0, 8, 8], running=[0, 0, 0, 1, 1]) == 0


def test_a_residual_counts_for_less_at_rest_and_just_after():
    running = ([0] * 9 + [1] * steps for steps in (0, 3, 5))
    at_rest, starting, under_way = (newest("value", [8] * len(r), running=r) for r in running)
    assert 0 < at_rest == starting < under_way / 2 == 4


@pytest.mark.parametrize("name", ["jump", "change", "slope"])
def test_no_sudden_change_spans_a_gap_in_time(name):
    values = [1, 1, 1, 1, 1, 1, 1, 9, 30]
    assert newest(name, values) > 0 == newest(name, values, gap_at=-2)


def test_the_state_comes_from_the_channels_that_fall_to_zero():
    on = np.arange(200) % 20 < 8
    noise = np.random.default_rng(0).normal(1, 0.01, (3, 200))
    rare = np.arange(200) % 17 == 0
    cuts = state.learn_cuts(np.c_[12 * on * noise[0], 80 * on * noise[1], 40 * noise[2], rare])
    assert cuts == pytest.approx([3, 20, np.nan, np.nan], rel=0.02, nan_ok=True)
    dry, off, unknown = [7, 0, 40, 0], [0, 0, 60, 1], [np.nan, np.nan, 40, 0]
    assert state.running(np.array([dry, off, unknown]), cuts) == pytest.approx(
        [1, 0, np.nan], nan_ok=True
    )
