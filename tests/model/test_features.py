"""Each feature on numbers that can be worked by hand."""

import numpy as np
import pytest

from monitor.model import stacked, state
from monitor.model.features import KINDS, Inputs, feature, span, whole_window


def newest(name, values, window=4, spread=0.0, off=False, unbroken=99.0):
    column = np.array(values, float)[None, :, None]
    parts = (np.broadcast_to(np.reshape(part, (1, -1, 1)), column.shape) for part in (spread, off))
    spreads, offs = parts
    inputs = Inputs(column, spreads, column, column, offs, np.full(column.shape, unbroken))
    return feature(name, inputs, window, 1).item()


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("value", [9, 7], 7),
        ("mean", [1, 100, 2, 4], 3),  # the median of four
        ("seasonal", [-5, -1, -3, 50], -2),
        ("slope", [0, 1, 5, 6], 2.2),  # (-1.5*0 - 0.5*1 + 0.5*5 + 1.5*6) / 5
        ("std", [1, 3, 1, 3], 1),
        ("change", [10, 12, 11, 99, 20, 23], 10),  # 21.5 less 11.5
        ("change", [10, 10, 10, 10, 90, 10], 0),  # the odd reading is over
        ("jump", [5, 5, 5, 5, 5, 5, 5, 5, 8], 3),
        ("jump", [1, 2, 3, 4, 5, 6, 7, 8, 9], 0),  # a steady rise
        ("jump", [1, 2, 3, 4, 5, 6, 7, 8, 12], 3),
        ("jump", [1, 2, 3, 4, 5, 6, 7, 8, 0], -2.5),  # below the older four's median
        ("long_mean", [1] * 4 + [2] * 4 + [90] * 4 + [4] * 4, 3),
        ("shift", [6] * 12 + [1] * 4, 2),  # at most twice the newest window
        ("shift", [6] * 12 + [-1] * 4, 0),
        ("roughness", [1, -1] * 9, 4),
        ("roughness", range(18), 0),
        ("roughness", [0] * 9 + [50] + [0] * 8, 0),  # one odd reading is no fluctuation
    ],
)
def test_a_feature_of_a_window_of_four(name, values, expected):
    assert newest(name, values) == pytest.approx(expected)


def test_a_longer_window_is_the_median_of_its_quarters_means():
    assert newest("mean", [0, 2, 2, 4, 4, 6, 90, 92], window=8) == 4


def test_the_standard_deviation_counts_the_readings_within_each_step():
    assert newest("std", [-3, 3, -3, 3], spread=4.0) == 5


def test_starts_and_stops_are_no_fluctuation():
    values = [8, 0] * 9
    assert newest("roughness", values, off=[not value for value in values]) == 0


@pytest.mark.parametrize("name", KINDS)
def test_no_window_spans_a_gap_in_time(name):
    length, values = span(name, 4), np.arange(18.0) ** 2
    assert np.isfinite(newest(name, values, unbroken=length))
    assert np.isnan(newest(name, values, unbroken=length - 1))


def test_a_window_is_one_step_or_four_equal_parts():
    assert [whole_window(steps) for steps in (0, 1, 2, 5, 6, 12, 999)] == [1, 1, 4, 4, 8, 12, 120]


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


def test_picking_and_percentiles_agree_with_numpy():
    chance = np.random.default_rng(1)
    table, off = chance.normal(size=(3, 2, 5, 4)), chance.random((3, 7)) < 0.5
    slots, stations = chance.integers(5, size=(3, 7)), np.arange(3)[:, None]
    assert (stacked.pick(table, off, slots) == table[stations, off.astype(int), slots]).all()
    values = np.where(chance.random((40, 2, 3)) < 0.2, np.nan, chance.normal(size=(40, 2, 3)))
    for rank in (0, 50, 96, 100):
        assert np.allclose(stacked.percentile(values, rank), np.nanpercentile(values, rank, axis=0))
