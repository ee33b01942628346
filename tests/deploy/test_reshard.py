"""What a move carries, and what it refuses. Shards run in this process, without a broker."""

import sqlite3
import time
from contextlib import contextmanager

import pytest

from monitor.config.root import Config
from monitor.model.fitting import try_fit
from monitor.moves import reshard
from monitor.moves.placement import Placement
from monitor.records import Action, Sample, UserError
from monitor.runtime.recorder import Recorder
from monitor.store import decoder_state
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from monitor.store.database import FILE_NAME, SqliteFile, open_for_writing
from monitor.store.outbox import Outbox
from monitor.store.schema import SCHEMA
from tests.deploy import fleet


def config(folder, **settings):
    return Config.model_validate(fleet.SETTINGS | {"state_dir": folder} | settings)


def hashed(folder, count):
    return [config(folder / str(n), shard={"index": n, "count": count}) for n in range(count)]


@contextmanager
def running(settings, clean_stop=True):
    with open_for_writing(settings.state_dir) as db:
        recorder = Recorder(db, settings)
        recorder.remember("filters", [source.filter for source in settings.inputs])
        commit(recorder)
        yield recorder
        recorder.wants_checkpoint = clean_stop
        commit(recorder)


def commit(recorder):
    return recorder.commit(lambda _: ["hook"])


def feed(recorder, samples, listened=0.0, fitting=True):
    recorder.turn(list(samples), time.time(), listened)
    while fitting and ((fit := recorder.next_fit()) or recorder.archive.engine.queues.any_ready):
        if fit:
            recorder.fitted(fit[0].key, try_fit(*fit).pack())
        recorder.turn([], time.time(), 0.0)
    return commit(recorder)


def move(old, new, accept_gap=True, **hints):
    shards = {f"new{n}": settings for n, settings in enumerate(new)}
    return reshard.move([c.state_dir for c in old], Placement(shards, **hints), accept_gap)


def reading(station, minute=0):
    return Sample(station, fleet.day(0) + 60 * minute, ("flow",), (1.0,))


@pytest.mark.parametrize("scope", ["station", "pooled"])
def test_one_to_three_and_back_changes_no_alert(tmp_path, scope):
    def shards(name, count):
        model = fleet.SETTINGS["model"] | {"scope": scope}
        return [
            config(c.state_dir, shard=dict(c.shard), model=model)
            for c in hashed(tmp_path / name, count)
        ]

    def run(layout, first, end, waiting=0.0):
        """Its last `waiting` days get no new model, so steps wait across the move."""
        alerts = []
        for settings in layout:
            with running(settings) as recorder:
                alerts += feed(recorder, fleet.samples(first, end - waiting))
                alerts += feed(recorder, fleet.samples(end - waiting, end), fitting=False)
        return alerts

    one, before, three, after = shards("one", 1), shards("a", 1), shards("b", 3), shards("c", 1)
    expected = run(one, 0, 4.5)
    alerts = run(before, 0, 2.2, waiting=0.3)
    if scope == "pooled":
        with pytest.raises(UserError, match="would lose its pooled model"):
            move(before, [config(three[0].state_dir, groups={})])
    move(before, three)
    alerts += run(three, 2.1, 3.2)  # the overlap is known for a repeat
    move(three, after)
    alerts += run(after, 3.1, 4.5)
    assert {alert.station for alert in expected} >= {"S01", "S02", "S04", "S05", "S07", "S08"}
    assert sorted(alerts, key=repr) == sorted(expected, key=repr)
    assert fleet.exported(after) == fleet.exported(one)


def test_a_merge_keeps_apart_what_had_the_same_numbers(tmp_path):
    old = []
    for n, (district, station) in enumerate([("north", "S01"), ("south", "S04")]):
        limit = {"flow": {"max": 0}}
        old.append(config(tmp_path / district, inputs=fleet.inputs(district), channels=limit))
        with running(old[-1]) as recorder:
            feed(recorder, [s for s in fleet.samples(0, 2.2) if s.station == station])
            feed(recorder, [], listened=1000.0 * n)
            (limit_alert,) = [a for a in recorder.view.firing() if a.kind == "limit"]
            recorder.act(Action("acknowledge", "a", time.time(), alert=limit_alert.id))
            commit(recorder)
            recorder.act(Action("pause", "a", time.time(), group=district))
            births = {f"{district}/node": {"time": 5, "names": {"1": "flow"}, "datatypes": {}}}
            decoder_state.write(
                recorder.db, {"sparkplug": {f"{district}/node": {"bd_seq": 1, "births": births}}}
            )
    queued = [a for c in old for _, a in Outbox(SqliteFile(c.state_dir)).waiting("hook", 99, ())]
    files = [(c.state_dir / FILE_NAME).read_bytes() for c in old]

    new = config(tmp_path / "new", inputs=fleet.inputs("+"), channels=limit)
    assert move(old, [new]) == {"new0": 2}
    assert files == [(c.state_dir / FILE_NAME).read_bytes() for c in old]
    assert fleet.exported([new]) == fleet.exported(old)
    outbox = Outbox(SqliteFile(new.state_dir))
    assert [alert for _, alert in outbox.waiting("hook", 99, ())] == queued
    assert outbox.backlogs()["hook"][0] == len(queued)
    with running(new) as recorder:
        view, db = recorder.view, recorder.db
        north, south = view.station("S01"), view.station("S04")
        assert [station.condition(time.time()) for station in (north, south)] == ["firing"] * 2
        assert north.model.pack() != south.model.pack()
        assert set(decoder_state.read(db)["sparkplug"]) == {"north/node", "south/node"}
        limits = [*north.alerts, *south.alerts]
        assert recorder.taken == {alert.id for alert in limits}
        assert len(outbox.told("hook", limits)) == 2

        pause = next(e.action for e in find_actions(db) if e.action.group == "south")
        recorder.undo(pause.id, "b", time.time())
        assert view.paused_groups(time.time()) == {"north": "command"}
        assert recorder.act(Action("silence", "b", time.time(), station="S01")).id == 5


def test_a_monitor_alert_stays_open_on_one_shard(tmp_path):
    old, new = config(tmp_path / "old"), hashed(tmp_path / "new", 3)
    with running(old) as recorder:
        feed(recorder, [reading(name) for name in ("S01", "S02", "S03", "airport")])
        recorder.monitor.announce("monitor", "broker", time.time(), "lost")
    move([old], new)
    found = []
    for settings in new:
        with running(settings) as recorder:
            found += [alert.status for alert in find_alerts(recorder.db)]
    assert found == ["firing"]


def test_every_table_is_moved():
    """A new table needs a line in `reshard` too."""
    db = sqlite3.connect(":memory:")
    db.executescript(SCHEMA)
    assert {
        name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")
    } == {
        *(
            "meta",
            "journal",
            "stations",
            "models",
            "origins",
            "history",
            "receipts",
            "alerts",
            "actions",
        ),
        *("outbox", "decoder", "outbox_open", "outbox_receivers", "sqlite_sequence"),
        *("spool", "spooled"),  # the first must be empty, and the second stays behind
    }


@pytest.mark.parametrize(
    ("station", "old_filter", "hints", "home"),
    [
        ("S01", "north/+", {}, "north"),
        ("boiler", "#", {"assigned": [("b*", "plant")]}, "plant"),
        ("S01", "+/+", {"heard": {"south": {"S01"}}}, "south"),
        ("mill/node/pump", "spBv1.0/#", {}, "plant"),
        ("S01", "+/+", {}, "could belong to north or south\\."),
        ("dock/node", "spBv1.0/#", {}, "no new shard would watch dock/node"),
    ],
)
def test_inputs_say_whose_a_station_is(station, old_filter, hints, home):
    plant = [
        {"topic": "spBv1.0/mill/+/node/+", "format": "sparkplug"},
        {"topic": "cellar/1", "station": "boiler"},
    ]
    topics = {"north": fleet.inputs("north"), "south": fleet.inputs("south"), "plant": plant}
    placement = Placement({name: config(name, inputs=own) for name, own in topics.items()}, **hints)
    if home in topics:
        assert placement.place({station: [old_filter]}) == {station: home}
    else:
        with pytest.raises(UserError, match=home):
            placement.place({station: [old_filter]})


def test_peers_are_not_split():
    shards = {name: config(name, inputs=fleet.inputs(name)) for name in ("a", "b")}
    with pytest.raises(UserError, match="the group north is scored together"):
        Placement(shards).place({"S01": ["a/+"], "S02": ["b/+"]})


def test_what_would_lose_something_is_refused(tmp_path, embedded_port):
    old = hashed(tmp_path / "old", 2)
    broker = {"url": f"mqtt://127.0.0.1:{embedded_port}", "version": "3.1.1"}
    new = [config(tmp_path / "new", mqtt=broker)]

    def refused(message, old=old, new=new, **options):
        with pytest.raises(UserError, match=message):
            move(old, new, **options)

    def run_all():
        for settings in old:
            with running(settings) as recorder:
                feed(recorder, [reading(f"P{n}") for n in range(8)])

    run_all()
    with running(old[0], clean_stop=False) as recorder:
        feed(recorder, [reading(f"P{n}", 15) for n in range(8)])
        refused("is in use")
    refused("did not stop cleanly")
    run_all()
    refused("shard 1 of 2 is missing", old=old[:1])
    refused("no new shard would watch", new=hashed(tmp_path / "few", 2)[:1])
    refused("has no session at the broker", accept_gap=False)
    reshard.subscribe(new[0])
    refused("stopped before new0 subscribed", accept_gap=False)
    with pytest.raises(UserError, match="stationwatch reshard"), running(new[0]):
        pass
    run_all()
    assert move(old, new, accept_gap=False) == {"new0": 8}
    refused("holds a shard already")
