import shutil
import sqlite3
import stat
import threading
from contextlib import closing
from pathlib import Path

import pytest

from monitor.records import UserError
from monitor.store.database import FILE_NAME, SqliteFile, open_for_writing
from monitor.store.migrations import migrate
from monitor.store.outbox import Outbox
from monitor.store.schema import FORMAT
from monitor.store.sql import get_meta, set_meta
from monitor.store.sqlite import Sqlite, connect
from tests.support.recording import configured, recording


@pytest.fixture
def path(tmp_path):
    path = shutil.copy(Path(__file__).parent / "format2" / "sample.sqlite", tmp_path / FILE_NAME)
    with closing(connect(path)) as db:
        migrate(db)
    return path


def alter(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA journal_mode = WAL")  # as a daemon leaves it
        db.execute(statement)


def overwrite_pages(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (f"PRAGMA user_version = {FORMAT + 1}", "from a newer Stationwatch"),
        ("PRAGMA application_id = 7", "not a Stationwatch database"),
        ("UPDATE stations SET record = x'80'", "damaged .a station's state"),
        ("UPDATE journal SET entries = '[[1'", "damaged .the journal"),
        ("UPDATE history SET data = x'01'", "damaged .a block"),
        (overwrite_pages, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "damaged"),
        (lambda path: path.write_text("notes"), "damaged"),
        (lambda path: path.write_text(""), "damaged"),
    ],
)
def test_a_bad_file_is_refused_and_left_untouched(path, harm, words):
    harm(path) if callable(harm) else alter(path, harm)
    before = path.read_bytes()
    with pytest.raises(UserError, match=words), recording(configured(path.parent)):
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
    with recording(configured(tmp_path)) as recorder:
        assert not recorder.view.names()


def test_no_delivery_writes_while_a_commit_checkpoints(tmp_path):
    """SQLite gives up its own write lock before the checkpoint that follows a commit."""
    outbox, seen = Outbox(SqliteFile(tmp_path)), []
    delivery = threading.Thread(target=outbox.register, args=[{"hook": "abc"}, 0])

    class Checkpointing(Sqlite):
        def __exit__(self, *error):
            super().__exit__(*error)
            delivery.start()
            delivery.join(0.1)
            seen.extend(outbox.backlogs())  # reading does not wait

    with (
        open_for_writing(tmp_path),
        closing(sqlite3.connect(tmp_path / FILE_NAME, factory=Checkpointing)) as db,
    ):
        with db.transaction():
            set_meta(db, "key", 1)
        delivery.join()
        assert (seen, list(outbox.backlogs()), get_meta(db, "key")) == ([], ["hook"], 1)
