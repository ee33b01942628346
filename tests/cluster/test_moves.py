"""What backups carry between layouts and databases. Shards run in this process, with no broker."""

import io
import time
from contextlib import closing

import pytest

from monitor.config.root import Config
from monitor.export.table import Selection, export
from monitor.model.fitting import try_fit
from monitor.moves import backups
from monitor.moves.handover import NewShard, OldShard, move
from monitor.records import Action, Sample, UserError
from monitor.runtime.backfill import backfill
from monitor.store import cluster, decoder_state, session, spool
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from monitor.store.backup import back_up
from monitor.store.database import SqliteFile, open_for_reading, open_for_writing
from monitor.store.outbox import Outbox
from monitor.store.postgres import Server
from monitor.store.schema import TABLES
from monitor.store.shards import read_shards, stopped_cluster
from monitor.store.sql import get_meta
from tests.deploy import fleet
from tests.support.recording import commit, recording


def config(folder, **settings):
    return Config.model_validate(fleet.SETTINGS | {"state_dir": folder} | settings)


def feed(recorder, samples, listened=0.0, fitting=True, checkpoint=False):
    recorder.turn(list(samples), time.time(), listened)
    while fitting and ((fit := recorder.next_fit()) or recorder.archive.engine.queues.any_ready):
        if fit:
            recorder.fitted(fit[0].key, try_fit(*fit).pack())
        recorder.turn([], time.time(), 0.0)
    return commit(recorder, checkpoint)


def reading(station, minute=0):
    return Sample(station, fleet.day(0) + 60 * minute, ("flow",), (1.0,))


def backed_up(*configs):
    files = [each.state_dir.with_suffix(".backup") for each in configs]
    for each, file in zip(configs, files, strict=True):
        if each.database:
            backups.back_up_cluster(each.database.get_secret_value(), file)
        else:
            back_up(each.state_dir, file)
    return files


def divide(settings):
    """What a cluster does by itself, less the broker's sessions."""
    with stopped_cluster(settings) as (link, roster):
        sources = [OldShard(db) for db in cluster.shards_of(link, roster.leases)]
        new = enumerate(cluster.replace_shards(link, settings.layout))
        move(sources, [NewShard(db, settings.as_shard(settings.layout, n)) for n, db in new])


@pytest.mark.parametrize("scope", ["station", "pooled"])
def test_from_sqlite_to_three_shards_and_back_changes_no_alert(tmp_path, postgres, scope):
    def run(settings, first, end, waiting=0.0, clean_stop=True):
        """Its last `waiting` days get no new model, so steps wait across the move."""
        alerts = []
        for number in range(settings.shard.count):
            with recording(settings, number) as recorder:
                alerts += feed(recorder, fleet.samples(first, end - waiting))
                alerts += feed(recorder, fleet.samples(end - waiting, end), 0, False, clean_stop)
        return alerts

    model = fleet.SETTINGS["model"] | {"scope": scope}
    one, before, after = (config(tmp_path / name, model=model) for name in "abc")
    three = config(
        tmp_path / "d", model=model, database=postgres.new_database(), shard={"count": 3}
    )
    expected = run(one, 0, 4.5)
    alerts = run(before, 0, 2.2, waiting=0.3)
    backups.restore(backed_up(before), three, take_over=True)
    divide(three)
    alerts += run(three, 2.1, 3.2, clean_stop=False)  # the overlap is known for a repeat
    backups.restore(backed_up(three), after, take_over=True)
    alerts += run(after, 3.1, 4.5)
    assert {alert.station for alert in expected} >= {"S01", "S02", "S04", "S05", "S07", "S08"}
    assert sorted(alerts, key=repr) == sorted(expected, key=repr)
    assert fleet.exported([after]) == fleet.exported([one])


def test_a_merge_keeps_apart_what_had_the_same_numbers(tmp_path):
    old, limit = [], {"flow": {"max": 0}}
    for n, (district, station) in enumerate([("north", "S01"), ("south", "S04")]):
        old.append(config(tmp_path / district, inputs=fleet.inputs(district), channels=limit))
        with recording(old[-1]) as recorder:
            feed(recorder, [s for s in fleet.samples(0, 2.2) if s.station == station])
            feed(recorder, [], listened=1000.0 * n)
            (limit_alert,) = [a for a in recorder.view.firing() if a.kind == "limit"]
            recorder.act(Action("acknowledge", "a", time.time(), alert=limit_alert.id))
            commit(recorder)
            recorder.act(Action("pause", "a", time.time(), group=district))
            commit(recorder)
            births = {f"{district}/node": {"time": 5, "names": {"1": "flow"}, "datatypes": {}}}
            node = {f"{district}/node": {"bd_seq": 1, "births": births}}
            decoder_state.write(recorder.db, {"sparkplug": node})
            spool.add(recorder.db, spool.new_parts(recorder.db, [reading(station, 9999)]))
    queued = [a for c in old for _, a in Outbox(SqliteFile(c.state_dir)).waiting("hook", 99, ())]

    new = config(tmp_path / "new", inputs=fleet.inputs("+"), channels=limit)
    backups.restore(backed_up(*old), new, take_over=False)
    assert fleet.exported([new]) == fleet.exported(old)
    outbox = Outbox(SqliteFile(new.state_dir))
    assert [alert for _, alert in outbox.waiting("hook", 99, ())] == queued
    assert outbox.backlogs()["hook"][0] == len(queued)
    with recording(new) as recorder:
        view, db = recorder.view, recorder.db
        north, south = view.station("S01"), view.station("S04")
        assert [station.condition(time.time()) for station in (north, south)] == ["firing"] * 2
        assert north.model.pack() != south.model.pack()
        assert set(decoder_state.read(db)["sparkplug"]) == {"north/node", "south/node"}
        assert spool.waiting_rows(db) == 2 and not spool.new_parts(db, [reading("S04", 9999)])
        limits = [*north.alerts, *south.alerts]
        assert recorder.taken == {alert.id for alert in limits}
        assert len(outbox.told("hook", limits)) == 2

        pause = next(e.action for e in find_actions(db) if e.action.group == "south")
        recorder.undo(pause.id, "b", time.time())
        commit(recorder)
        assert view.paused_groups(time.time()) == {"north": "command"}
        assert recorder.act(Action("silence", "b", time.time(), station="S01")).id == 5


def test_a_monitor_alert_goes_to_one_shard_and_a_pause_to_all(tmp_path, postgres):
    old = config(tmp_path / "old")
    new = config(tmp_path / "new", database=postgres.new_database(), shard={"count": 3})
    with recording(old) as recorder:
        feed(recorder, [reading(name) for name in ("S01", "S02", "S03", "airport")])
        recorder.monitor.announce("monitor", "broker", time.time(), "lost")
        recorder.act(Action("pause", "a", time.time(), group="west"))
        commit(recorder, checkpoint=True)
    backups.restore(backed_up(old), new, take_over=False)
    divide(new)
    for number in range(3):
        with recording(new, number) as recorder:
            assert [alert.status for alert in find_alerts(recorder.db)] == ["firing"] * (not number)
            assert recorder.view.paused_groups(time.time()) == {"west": "command"}


def test_the_session_at_the_broker_moves_only_when_it_is_taken_over(tmp_path, postgres):
    old, back = config(tmp_path / "old"), config(tmp_path / "back")
    new = config(tmp_path / "new", database=postgres.new_database())
    with open_for_writing(old.state_dir) as db:
        session.note_ids(db, "ours", "ours")
    for take_over in (False, True):
        backups.restore(backed_up(old), new, take_over)
        with read_shards(new) as [(_, db)]:
            assert (get_meta(db, "client_id") == "ours") == take_over
    backups.restore(backed_up(new), back, take_over=True)
    with open_for_reading(back.state_dir) as db:
        assert get_meta(db, "client_id") == "ours"


def test_a_backfill_fills_each_shard_and_what_would_lose_something_is_refused(tmp_path, postgres):
    url, alone = postgres.new_database(), config(tmp_path / "alone")
    shared = config(tmp_path / "shared", database=url, shard={"count": 3})
    with pytest.raises(UserError, match="nothing has been stored"):
        export(shared, io.StringIO(), Selection())
    assert sorted(map(len, backfill(shared, fleet.samples(0, 0.5)))) == [3, 3, 4]
    backfill(alone, fleet.samples(0, 0.5))
    assert fleet.exported([shared]) == fleet.exported([alone])

    (file,) = backed_up(shared)
    assert backed_up(shared) == [file]  # which replaces it
    assert "stationwatch_1_0" in backups.restore([file], shared, take_over=False).replaced
    assert fleet.exported([shared]) == fleet.exported([alone])
    with pytest.raises(UserError, match="is in several shards"):
        backups.restore([file, *backed_up(alone)], shared, take_over=False)
    backfill(half := config(tmp_path / "half", shard={"index": 0, "count": 2}), [reading("a")])
    with pytest.raises(UserError, match="shard 1 of 2 is missing"):
        backups.restore(backed_up(half), shared, take_over=False)
    with closing(Server(url).connect()) as link:
        cluster.renew(link, "id", cluster.Member("host:1", "", "", True, (), ()), 60)
    with pytest.raises(UserError, match="Stop host:1 first"):
        backups.restore([file], shared, take_over=False)


def test_every_table_is_moved():
    """A new table needs a line in `moves/handover.py` too."""
    assert set(TABLES) == {
        *("meta", "stations", "models", "origins", "history", "alerts", "actions", "decoder"),
        *("outbox", "outbox_open", "outbox_receivers", "spool", "spooled"),
        *("journal", "receipts"),  # the first is empty, and the second belongs to the old session
    }
