"""`backup` and `restore`."""

import os
import pwd
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from monitor.records import UserError
from monitor.store import session
from monitor.store.backup import back_up, restore
from monitor.store.database import FILE_NAME, open_for_reading, open_for_writing
from monitor.store.sql import get_meta, set_meta
from tests.support.daemon import stationwatch


@pytest.fixture
def state(tmp_path):
    (folder := tmp_path / "state").mkdir()
    shutil.copy(Path(__file__).parent / "format2/sample.sqlite", folder / FILE_NAME)
    with open_for_writing(folder) as db:
        session.note_ids(db, "own", "in-use")
    return folder


@pytest.fixture
def file(state):
    back_up(state, state.parent / "backup.db")
    return state.parent / "backup.db"


def stored(folder, key="client_id"):
    with open_for_reading(folder) as db:
        return get_meta(db, key)


def test_the_commands_work_from_cron_without_the_configs_secrets(state, tmp_path):
    file, config = tmp_path / "backup.db", tmp_path / "config.yaml"
    config.write_text("http:\n  token: ${NOT_IN_CRON}")
    with open_for_writing(state):
        done = stationwatch("backup", file, "-c", config, umask=0, cwd=tmp_path)
    assert (done.stdout + done.stderr, stat.S_IMODE(file.stat().st_mode)) == ("", 0o600)
    config.write_text(f"state_dir: {tmp_path}/copy\n{config.read_text()}")
    assert "new session" in stationwatch("restore", file, "-c", config).stdout
    assert stored(tmp_path / "copy", "shard") == [0, 1]


def test_a_second_run_replaces_the_first_and_leaves_nothing_else(state, file):
    with open_for_writing(state) as db:
        set_meta(db, "newest", 1)
        back_up(state, file)
        with pytest.raises(UserError, match="in use"):
            restore(file, state, None, False)
        set_meta(db, "newest", 2)
    assert sorted(path.name for path in state.parent.iterdir()) == ["backup.db", "state"]
    replaced = restore(file, state, None, False).replaced
    assert (stored(state, "newest"), stored(replaced, "newest")) == (1, 2)


@pytest.mark.parametrize("name", ["config.yaml", "state", f"state/{FILE_NAME}", "other.db"])
def test_only_a_backup_is_overwritten(state, name):
    (state.parent / "config.yaml").write_text("step: 1s")
    shutil.copy(state / FILE_NAME, state.parent / "other.db")  # another daemon's
    with pytest.raises(UserError, match="another"):
        back_up(state, state.parent / name)


def test_damage_is_neither_backed_up_nor_restored(state, file):
    good = file.read_bytes()
    for path in (state / FILE_NAME, shutil.copy(file, state.parent / "bad.db")):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE history SET data = x'01' WHERE id = (SELECT min(id) FROM history)")
    with pytest.raises(UserError, match=f"{FILE_NAME} is damaged"):
        back_up(state, file)
    assert file.read_bytes() == good
    (state.parent / "cut.db").write_bytes(good[: len(good) // 2])
    for name in ("bad.db", "cut.db"):
        with pytest.raises(UserError, match=f"{name} is damaged"):
            restore(state.parent / name, state.parent / "new", None, False)
    assert not (state.parent / "new").exists()


def test_the_session_goes_only_to_the_daemons_own_folder_or_on_request(state, file, monkeypatch):
    copy, by_hand = state.parent / "copy", state.parent / "by hand"
    by_hand.mkdir()
    shutil.copy(file, by_hand / FILE_NAME)
    with pytest.raises(UserError, match="--take-over"):
        restore(file, copy, "in-use", False)
    restore(file, copy, "changed", False)
    assert stored(copy) is stored(by_hand) is None
    restore(file, copy, "in-use", True)
    (state / FILE_NAME).write_text("damaged")
    restore(file, state, "in-use", False)
    monkeypatch.setattr("socket.gethostname", lambda: "another container")
    restore(file, state, None, False)
    assert stored(copy) == stored(state) == "own"


def test_a_backup_of_an_older_format_keeps_it(tmp_path):
    shutil.copy(Path(__file__).parent / "format1/sample.sqlite", tmp_path / FILE_NAME)
    back_up(tmp_path, tmp_path / "backup.db")
    restore(tmp_path / "backup.db", tmp_path / "new", None, False)
    with closing(sqlite3.connect(tmp_path / "new" / FILE_NAME)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
@pytest.mark.parametrize("owned", ["home", f"state/{FILE_NAME}"])
def test_root_restores_for_the_daemons_user(state, owned):
    user, root = pwd.getpwnam("nobody").pw_uid, state.parent
    (root / "home").mkdir()
    os.chown(root / owned, user, -1)
    back_up(state, root / "backup.db")
    restore(root / "backup.db", root / "home/new", None, False)
    made = [root / "home/new", *(root / "home/new").iterdir()]
    assert {path.stat().st_uid for path in made} == {user}
    assert not (root / "home/new" / FILE_NAME).stat().st_mode & 0o077
