import shutil
import sqlite3
import stat
from contextlib import closing

import numpy as np
import pytest

from benchmarks.durability.fleet import START, STEP
from monitor.records import UserError
from monitor.runtime import archive
from monitor.store import snapshot, tickets
from monitor.store.database import FILE_NAME, open_for_reading, open_for_writing
from monitor.store.outbox import Outbox
from tests.store.format1.make import SAMPLE
from tests.store.keeping import configured, feed, keeping, samples


@pytest.fixture
def path(tmp_path):
    return shutil.copy(SAMPLE, tmp_path / FILE_NAME)


def alter(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA journal_mode = WAL")  # as a daemon leaves it
        db.execute(statement)


def test_the_sample_of_format_1_opens_whole(path):
    with open_for_reading(path.parent) as db:
        assert sum(len(entry.samples) for entry in snapshot.journal(db)) == 9
    with keeping(configured(path.parent)) as keeper:
        engine, db = keeper.engine, keeper.db
        assert engine.schedule.model_of(engine.stations["p0"])
        assert not feed(keeper, samples(1, 78, 79))  # does any refit that newer defaults call for
        steps = archive.between(db, engine, "p0")
        assert steps.start.tolist() == [START + STEP * n for n in range(78)]
        assert (steps.count == 3).all() and np.isfinite(steps.score[60:]).all()
        (alert,) = engine.firing()
        assert alert.kind == "anomaly" and tickets.find_alerts(db) == [alert]
        assert keeper.acknowledged == {alert.id}
        assert [entry.action.note for entry in tickets.find_actions(db)] == ["on my way"]
        assert [entry for _, entry in Outbox(path).waiting("hook", 9, ())] == [alert]
        news = feed(keeper, samples(1, 79, 105))
        assert [(change.id, change.status) for change in news] == [(alert.id, "resolved")]


def overwrite_pages(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        ("PRAGMA user_version = 2", "from a newer Stationwatch"),
        ("PRAGMA application_id = 7", "not a Stationwatch database"),
        ("UPDATE stations SET state = '[{}]'", "damaged .a station's state"),
        ("UPDATE models SET data = substr(data, 1, 2500)", "damaged .a model"),
        ("UPDATE journal SET entry = '[[1'", "damaged .the journal"),
        ("UPDATE blocks SET exact = x'01'", "damaged .a block"),
        (overwrite_pages, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: path.write_text("notes"), "damaged"),
        (lambda path: path.write_text(""), "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_left_untouched(path, harm, words):
    harm(path) if callable(harm) else alter(path, harm)
    before = path.read_bytes()
    with pytest.raises(UserError, match=words), keeping(configured(path.parent)):
        pass
    assert path.read_bytes() == before


def test_new_state_is_private(tmp_path):
    folder = tmp_path / "state"
    with open_for_writing(folder) as db:
        db.execute("DELETE FROM meta")
        modes = {stat.S_IMODE(file.stat().st_mode) for file in folder.glob(f"{FILE_NAME}*")}
    assert modes == {0o600} and stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_crash_while_creating_leaves_nothing_in_the_way(tmp_path):
    (tmp_path / "stationwatch.new").write_text("half a database")
    with keeping(configured(tmp_path)) as keeper:
        assert not keeper.engine.stations
