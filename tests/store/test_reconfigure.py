"""A reload reaches the stations a few at a time, and must come to the same as a restart."""

import pytest

from benchmarks.durability.fleet import SETTINGS, histories
from monitor.store.alerts import find_alerts
from tests.support.recording import commit, configured, feed, fit_all, recording, samples

CHANGES = {
    "limits": {"channels": {"flow": {"max": 21.5}}},
    "meaning": {"channels": SETTINGS["channels"] | {"supply": {"counter": True}}},
    "step": {"step": "120s"},
    "window": {"model": SETTINGS["model"] | {"window": "30 steps"}},
    "no group": {"groups": {}},
    "pooled": {"groups": {"all": {"stations": ["*"], "model": {"scope": "pooled"}}}},
}


def outcome(recorder):
    steps = {name: series.table.tobytes() for name, series in histories(recorder.archive).items()}
    return steps, sorted((a.id, a.status, a.resolution) for a in find_alerts(recorder.db))


def go_on(recorder):
    recorder.turn(samples(4, 77, 78)[:2], recorder.view.now, 0)  # before their turn has come
    while recorder.view.reloading:
        recorder.turn([], recorder.view.now, 0)
        commit(recorder)
    fit_all(recorder, recorder.view.now)
    feed(recorder, samples(4, 77, 110)[2:])
    return outcome(recorder)


@pytest.mark.parametrize("change", CHANGES)
def test_a_reload_is_like_a_restart(tmp_path, monkeypatch, change):
    monkeypatch.setattr("monitor.engine.engine._RENEWED_AT_ONCE", 1)
    with recording(configured(tmp_path / "restart")) as recorder:
        feed(recorder, samples(4, 0, 77), checkpoint=True)
    with recording(configured(tmp_path / "restart", **CHANGES[change])) as recorder:
        restarted = go_on(recorder)

    new = configured(tmp_path / "reload", **CHANGES[change])
    with recording(configured(tmp_path / "reload")) as recorder:
        feed(recorder, samples(4, 0, 75), checkpoint=True)
        feed(recorder, samples(4, 75, 77))
        assert recorder.view.firing()
        recorder.reconfigure(new)
        commit(recorder)
        assert recorder.view.reloading
        assert go_on(recorder) == restarted
        while recorder.busy:
            commit(recorder)
        assert not recorder.view.counts["internal_errors"]
    with recording(new) as recorder:  # no input from before the reload is taken again
        assert outcome(recorder) == restarted


def test_a_start_with_a_longer_window_reads_more_history(tmp_path):
    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(1, 0, 77), checkpoint=True)
    with recording(configured(tmp_path, **CHANGES["window"])) as recorder:
        rows = recorder.archive.engine.fleet.stations["p0"].stream.rows
        held = rows.series(0, rows.end)
        assert len(held) > 60
        assert (held.mean == recorder.archive.between("p0").mean[-len(held) :]).all()
