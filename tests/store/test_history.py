"""History on disk: exact, compact, and deleted only by age."""

import numpy as np
import pytest

from monitor.records import Sample
from monitor.series import blank, merge
from monitor.store import blocks, history
from tests.support.plant import DAY, HOUR, START
from tests.support.recording import commit, configured, recording, stored

pytestmark = pytest.mark.usefixtures("either_database")


def test_small_blocks_are_joined_and_every_bit_of_a_mean_survives(tmp_path):
    random = np.random.default_rng(0)
    series = blank(("a", "b"), 1300)
    series.table[:] = random.normal(size=series.table.shape).astype(np.float32)
    series.start[:], series.mean[:] = np.arange(1300), random.normal(size=(1300, 2)) * 1e30
    series.mean[7] = series.expected[:] = np.nan
    with stored(configured(tmp_path)) as (store, _), store.writing() as db:
        history.name_origin(db, 1, "s")
        for first in range(0, 1300, 13):
            history.write(db, 1, first, series[first : first + 13])
            history.compact(db, 1, history.EVERY_BLOCK)
        blocks = history.read_between(db, "s")
        assert len(blocks[0]) == history.BLOCK_STEPS and len(blocks) <= 17
        assert merge(blocks).table.tobytes() == series.table.tobytes()
        recent = history.read_rows(db, 1, 1000, 1300, history.EVERY_BLOCK)
        assert recent.table.tobytes() == series[1000:].table.tobytes()


def test_blocks_that_are_joined_across_a_long_gap_outlive_an_unfinished_checkpoint(tmp_path):
    series = blank(("a",), 960)
    series.start[:] = START + 60 * np.arange(960) + 30 * DAY * (np.arange(960) >= 900)
    with stored(configured(tmp_path)) as (store, _), store.writing() as db:
        history.name_origin(db, 1, "s")
        history.write(db, 1, 0, series[:900])
        history.write(db, 1, 900, series[900:])
        history.compact(db, 1, whole := db.last_id("history"))
        assert (merge(history.read_between(db, "s", newest=whole)).start == series.start).all()


@pytest.mark.parametrize(("level", "noise"), [(80, 1), (101_325, 2), (1e-6, 1e-8)])
def test_a_full_block_is_small_and_its_expected_values_stay_well_within_the_noise(level, noise):
    random, series = np.random.default_rng(0), blank(("a",), 512)
    series.start[:], series.count[:] = 900 * np.arange(512), 1
    series.expected[:, 0] = level + 5 * noise * np.sin(np.arange(512) / 30)
    series.mean[:] = np.round(series.expected / noise + random.normal(size=(512, 1)), 1) * noise
    series.mean[200:] += 100 * noise  # a fault must not make the healthy part coarse
    data = blocks.encode_full(series)
    back = blocks.decode(512, ("a",), data)
    assert back.mean.tobytes() == series.mean.tobytes()
    assert np.abs(back.expected - series.expected).max() < noise / 4
    assert len(data) < 0.6 * len(blocks.encode_growing(series))


@pytest.mark.parametrize("wrong", ["neither", "the station's", "ours"])
def test_retention_deletes_nothing_because_one_clock_is_far_ahead(tmp_path, wrong):
    def hours(first, end, ahead=0.0):
        return [
            Sample("s", START + n * HOUR + ahead, ("x",), (n + 0.0,)) for n in range(first, end)
        ]

    config = configured(tmp_path, step="1h", retention="60d", model={"warmup": "2000 steps"})
    with recording(config) as recorder:
        recorder.archive.engine.stop_judging()  # as in a backfill, which believes every stamp
        end, ahead = START + 6000 * HOUR, 36 * 365 * DAY
        for batch, now in (
            (hours(0, 5000), end),
            (
                hours(5000, 6000, ahead * (wrong == "the station's")),
                end + ahead * (wrong == "ours"),
            ),
        ):
            recorder.turn(batch, now, 0)
            recorder.archive.engine.drain()
            commit(recorder, checkpoint=True)
        oldest = recorder.archive.between("s").mean[0, 0]
    kept = 60 * 24 + 2000  # a station without a model keeps its warm-up too
    assert 6000 - kept - 7 * 24 <= oldest <= 6000 - kept
