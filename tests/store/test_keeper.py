"""Crashes and faults at chosen points, where kills of the real process seldom land."""

import io
import sqlite3
from itertools import count

import numpy as np
import pytest

from benchmarks.durability.fleet import histories
from monitor.engine import actions, engine, intake
from monitor.records import UserError
from monitor.runtime import archive, transfer
from monitor.store import tickets
from tests.store.keeping import act, commit, configured, feed, keeping, samples, turn


def everything(keeper):
    steps = histories(keeper.db, keeper.engine)
    outbox = keeper.db.execute("SELECT alert FROM outbox").fetchall()
    return {name: series.table.tobytes() for name, series in steps.items()}, outbox


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    with keeping(configured(tmp_path_factory.mktemp("calm"))) as keeper:
        assert feed(keeper, samples(4, 0, 140))
        return everything(keeper)


def test_crashes_and_redelivery_change_nothing(tmp_path, undisturbed):
    for first in range(0, 140, 7):
        with keeping(configured(tmp_path)) as keeper:
            feed(keeper, samples(4, max(first - 2, 0), first + 3), checkpoint=first % 3 == 0)
            feed(keeper, samples(4, first + 3, first + 7))
            turn(keeper, samples(4, first + 7, first + 9))  # never committed
    with keeping(configured(tmp_path)) as keeper:
        assert everything(keeper) == undisturbed


def test_a_checkpoint_can_fail_at_every_point(tmp_path, undisturbed):
    with keeping(configured(tmp_path)) as keeper:
        turn(keeper, samples(4, 0, 100))
        empty = list(keeper.db.iterdump())
        for allowed in range(0, 5000, 3):
            calls = count()
            keeper.db.set_progress_handler(lambda: next(calls) == allowed, 5)  # noqa: B023
            try:
                commit(keeper, checkpoint=True)
                break
            except sqlite3.OperationalError:
                keeper.db.set_progress_handler(None, 0)
                assert list(keeper.db.iterdump()) == empty
        assert 100 < allowed < 4000
    with keeping(configured(tmp_path)) as keeper:
        feed(keeper, samples(4, 100, 140))
        assert everything(keeper) == undisturbed


def test_a_crash_and_then_other_settings_leave_no_alert_untold(tmp_path):
    with keeping(configured(tmp_path, model={})) as keeper:
        (old,) = feed(keeper, samples(1, 0, 111))
    # The backfill is the one to go through the journal, and it tells no one.
    config = configured(tmp_path, model={}, channels={"flow": {"max": 1}})
    transfer.backfill(config, [])
    with keeping(config) as keeper:
        told = [(a.channel, a.status, a.resolution) for a in tickets.find_alerts(keeper.db)]
        assert told == [(old.channel, "resolved", "reconfigured"), ("flow", "firing", None)]
        assert len(everything(keeper)[1]) == 3
        assert archive.between(keeper.db, keeper.engine, "p0").count.sum() == 111 * 9


def test_actions_and_a_rename_outlive_a_crash(tmp_path):
    with keeping(configured(tmp_path)) as keeper:
        (alert,) = feed(keeper, samples(1, 0, 76))
        act(keeper, "acknowledge", alert=alert.id)
        silence = act(keeper, "silence", station="p0")
        act(keeper, "rename", station="p0", new_name="pump")
        with pytest.raises(UserError):
            act(keeper, "retire", station="p0")
        commit(keeper)
    with keeping(configured(tmp_path)) as keeper:
        assert list(keeper.engine.stations) == ["pump"] and keeper.acknowledged == {alert.id}
        assert keeper.engine.stations["pump"].silenced(silence.time)
        keeper.undo(silence.id, "bob")
        commit(keeper)
    with keeping(configured(tmp_path)) as keeper:
        news = feed(keeper, [s._replace(station="pump") for s in samples(1, 76, 105)])
        assert [(change.id, change.status) for change in news] == [(alert.id, "resolved")]
        steps = archive.between(keeper.db, keeper.engine, "pump")
        assert len(steps) == 104 and (steps.count == 3).all()
        assert np.isfinite(steps.score[60:]).all()
        assert not len(archive.between(keeper.db, keeper.engine, "p0"))


def test_a_name_that_returns_before_a_checkpoint_keeps_both_histories(tmp_path):
    with keeping(configured(tmp_path)) as keeper:
        feed(keeper, samples(1, 0, 10), checkpoint=True)
        feed(keeper, samples(1, 10, 20))
        act(keeper, "retire", station="p0")
        turn(keeper, samples(1, 20, 30))
        for _ in ("in memory", "on disk"):
            steps = archive.between(keeper.db, keeper.engine, "p0")
            assert len(steps) == 29 and (steps.count == 3).all()
            commit(keeper)


def test_an_action_that_fails_half_way_is_taken_back(tmp_path, monkeypatch):
    monkeypatch.setattr(actions, "_refit", lambda *_: 1 / 0)  # the last thing that a rename does
    with keeping(configured(tmp_path)) as keeper:
        feed(keeper, samples(1, 0, 10))
        before = everything(keeper)
        with pytest.raises(ZeroDivisionError):
            act(keeper, "rename", station="p0", new_name="pump")
        commit(keeper)
        assert everything(keeper) == before and not tickets.find_actions(keeper.db)


@pytest.mark.parametrize(("owner", "name"), [(intake.Intake, "take"), (engine, "judge")])
def test_a_bug_stops_neither_the_engine_nor_its_restart(tmp_path, monkeypatch, owner, name):
    with keeping(configured(tmp_path)) as keeper:
        feed(keeper, samples(1, 0, 65), checkpoint=True)
        monkeypatch.setattr(owner, name, lambda *_, **__: 1 / 0)
        feed(keeper, samples(1, 65, 66))
        assert keeper.engine.ledger.counts["internal_errors"]
    with keeping(configured(tmp_path)) as keeper:
        assert keeper.engine.ledger.counts["internal_errors"]
        monkeypatch.undo()
        assert [alert.kind for alert in feed(keeper, samples(1, 66, 78))] == ["anomaly"]


def test_export_leaves_out_what_a_replay_derives_again(tmp_path):
    config = configured(tmp_path, groups={"g": {"stations": ["*"], "derived": {"d": "flow * 2"}}})
    with keeping(config) as keeper:
        feed(keeper, samples(1, 0, 3), checkpoint=True)
        assert "d" in keeper.engine.stations["p0"].channels
    transfer.export(config, out := io.StringIO())
    header, *rows = out.getvalue().splitlines()
    assert header == "time,station,flow,pressure,supply" and len(rows) == 3
