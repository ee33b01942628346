"""Crashes and faults at chosen points, where kills of the real process seldom land."""

import io
import sqlite3
from itertools import count

import numpy as np
import pytest

from benchmarks.durability.fleet import histories
from monitor.engine import scoring
from monitor.engine.schedule import Schedule
from monitor.export.table import Selection, export
from monitor.records import UserError
from monitor.rules.limit import LimitRule
from monitor.rules.stuck import StuckRule
from monitor.runtime.backfill import backfill
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from tests.support.recording import act, commit, configured, feed, recording, samples, turn

pytestmark = pytest.mark.usefixtures("either_database")


def everything(recorder):
    steps = histories(recorder.archive)
    outbox = recorder.db.execute("SELECT alert FROM outbox ORDER BY seq").fetchall()
    return {name: series.table.tobytes() for name, series in steps.items()}, outbox


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with recording(configured(tmp_path_factory.mktemp("calm"))) as recorder:
        assert feed(recorder, samples(4, 0, 140))
        return everything(recorder)


def test_crashes_and_redelivery_change_nothing(tmp_path, undisturbed):
    for first in range(0, 140, 7):
        with recording(configured(tmp_path)) as recorder:
            feed(recorder, samples(4, max(first - 2, 0), first + 3), checkpoint=first % 3 == 0)
            feed(recorder, samples(4, first + 3, first + 7))
            turn(recorder, samples(4, first + 7, first + 9))  # never committed
    with recording(configured(tmp_path)) as recorder:
        assert everything(recorder) == undisturbed


@pytest.mark.parametrize("either_database", ["sqlite"], indirect=True)  # the other never retries
def test_a_checkpoint_can_fail_at_every_point(tmp_path, undisturbed):
    with recording(configured(tmp_path)) as recorder:
        turn(recorder, samples(4, 0, 100))
        for allowed in range(0, 5000, 3):
            calls = count()
            recorder.db.set_progress_handler(lambda: next(calls) == allowed, 5)  # noqa: B023
            try:
                commit(recorder, checkpoint=True)
                break
            except sqlite3.OperationalError:
                recorder.db.set_progress_handler(None, 0)
                assert not recorder.db.in_transaction
        assert 100 < allowed < 4000
    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(4, 100, 140))
        assert everything(recorder) == undisturbed


def test_a_crash_and_then_other_settings_leave_no_alert_untold(tmp_path):
    with recording(configured(tmp_path, model={})) as recorder:
        (old,) = feed(recorder, samples(1, 0, 111))
    # The backfill is the one to go through the journal, and it tells no one.
    config = configured(tmp_path, model={}, channels={"flow": {"max": 1}})
    backfill(config, [])
    with recording(config) as recorder:
        told = [(a.channel, a.status, a.resolution) for a in find_alerts(recorder.db)]
        assert told == [(old.channel, "resolved", "reconfigured"), ("flow", "firing", None)]
        assert len(everything(recorder)[1]) == 3
        assert recorder.archive.between("p0").count.sum() == 111 * 9


def test_actions_and_a_rename_outlive_a_crash(tmp_path):
    with recording(configured(tmp_path)) as recorder:
        (alert,) = feed(recorder, samples(1, 0, 76))
        act(recorder, "acknowledge", alert=alert.id)
        silence = act(recorder, "silence", station="p0")
        act(recorder, "rename", station="p0", new_name="pump")
        with pytest.raises(UserError):
            act(recorder, "retire", station="p0")
        commit(recorder)
    with recording(configured(tmp_path)) as recorder:
        assert recorder.view.names() == ["pump"] and recorder.taken == {alert.id}
        assert recorder.view.station("pump").silenced(silence.time)
        recorder.undo(silence.id, "bob", silence.time)
        commit(recorder)
    with recording(configured(tmp_path)) as recorder:
        news = feed(recorder, [s.replace(station="pump") for s in samples(1, 76, 105)])
        assert [(change.id, change.status) for change in news] == [(alert.id, "resolved")]
        steps = recorder.archive.between("pump")
        assert len(steps) == 104 and (steps.count == 3).all()
        assert np.isfinite(steps.score[60:]).all()
        assert not len(recorder.archive.between("p0"))


def test_a_name_that_returns_before_a_checkpoint_keeps_both_histories(tmp_path):
    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(1, 0, 10), checkpoint=True)
        feed(recorder, samples(1, 10, 20))
        act(recorder, "retire", station="p0")
        turn(recorder, samples(1, 20, 30))
        for _ in ("in memory", "on disk"):
            steps = recorder.archive.between("p0")
            assert len(steps) == 29 and (steps.count == 3).all()
            commit(recorder, checkpoint=True)


def test_an_action_that_fails_half_way_is_taken_back(tmp_path, monkeypatch):
    monkeypatch.setattr(
        Schedule, "refit_soon", lambda *_: 1 / 0
    )  # the last thing that a rename does
    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(1, 0, 10))
        before = everything(recorder)
        with pytest.raises(ZeroDivisionError):
            act(recorder, "rename", station="p0", new_name="pump")
        commit(recorder)
        assert everything(recorder) == before and not find_actions(recorder.db)


def break_for_p1(monkeypatch, owner, name):
    real = getattr(owner, name)

    def broken(*arguments):
        subjects = arguments[-1] if isinstance(arguments[-1], list) else arguments
        if any(getattr(s, "station", getattr(s, "name", None)) == "p1" for s in subjects):
            raise ZeroDivisionError
        return real(*arguments)

    monkeypatch.setattr(owner, name, broken)


@pytest.mark.parametrize(
    ("owner", "name"),
    [(LimitRule, "on_readings"), (scoring.Scoring, "prepare"), (StuckRule, "on_assessment")],
)
def test_a_bug_costs_one_station_one_step_and_stops_no_restart(tmp_path, monkeypatch, owner, name):
    def unscored(recorder):
        steps = {name: recorder.archive.between(name)[60:] for name in ("p0", "p1", "s2")}
        return {name: int(np.isnan(series.score).sum()) for name, series in steps.items()}

    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(3, 0, 65), checkpoint=True)
        break_for_p1(monkeypatch, owner, name)
        feed(recorder, samples(3, 65, 66))
        assert recorder.view.counts["internal_errors"]
    with recording(configured(tmp_path)) as recorder:
        assert recorder.view.counts["internal_errors"]
        monkeypatch.undo()
        assert ("p0", "anomaly") in [
            (a.station, a.kind) for a in feed(recorder, samples(3, 66, 78))
        ]
        assert unscored(recorder) == {"p0": 0, "p1": int(owner is not LimitRule), "s2": 0}


def test_a_checkpoint_in_parts_can_crash_after_any_of_them(tmp_path, monkeypatch, undisturbed):
    monkeypatch.setattr("monitor.runtime.recorder._WRITE_SECONDS", 0)
    monkeypatch.setattr("monitor.runtime.checkpoint._AT_ONCE", 1)  # one station in each commit
    monkeypatch.setattr("monitor.runtime.recorder.CHECKPOINT_SAMPLES", 1)
    step = 0
    for run in count():
        with recording(configured(tmp_path)) as recorder:
            for _ in range(min(run % 13 + 1, 140 - step)):
                feed(recorder, samples(4, step, step := step + 1))
            if step == 140:
                assert everything(recorder) == undisturbed
                break


def test_export_leaves_out_what_a_replay_derives_again(tmp_path):
    config = configured(tmp_path, groups={"g": {"stations": ["*"], "derived": {"d": "flow * 2"}}})
    with recording(config) as recorder:
        feed(recorder, samples(1, 0, 3), checkpoint=True)
        assert "d" in recorder.archive.between("p0").channels
    export(config, out := io.StringIO(), Selection())
    header, *rows = out.getvalue().splitlines()
    assert header == "time,station,flow,pressure,supply" and len(rows) == 3
