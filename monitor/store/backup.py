"""A private, verified copy of the database, and the way back.

A backup has its broker session detached, so no copy of it evicts the daemon that it came from.
`restore` attaches the session again where the backup replaces that daemon's own database.
"""

import os
import pwd
import socket
import sqlite3
import tempfile
import time
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from monitor.records import UserError
from monitor.store import actions, alerts, checkpoints, history, session, spool
from monitor.store.database import FILE_NAME, explained, locked, open_as_it_is, open_for_reading
from monitor.store.sql import get_meta, set_meta
from monitor.store.sqlite import Sqlite, connect

ARCHIVE_MARK = b"Stationwatch backup"
_FILES = (FILE_NAME, f"{FILE_NAME}-wal", f"{FILE_NAME}-shm")


class Restored(NamedTuple):
    taken: float | None  # when the backup was made; None for a plain copy of a database
    has_session: bool
    replaced: Path | str | None  # where the database from before is now


def back_up(folder: Path, target: Path) -> None:
    live = folder / FILE_NAME
    if target.resolve() in [(folder / name).resolve() for name in (*_FILES, "lock")]:
        raise UserError(f"{target} is the daemon's own file; back up to another")
    with replacing(target) as draft, open_as_it_is(live) as source:
        with _copy_of(source, draft) as copy:
            origin = {"time": time.time(), "place": _place(folder), "user": _user_of(live)}
            set_meta(copy, "backup", origin | {"session": session.detach(copy)})
        verify(draft, live)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a draft file that replaces `target` once complete. Only a backup is replaced."""
    if target.exists() and not _is_replaceable(target):
        raise UserError(f"{target} exists and is no backup, so it is kept; name another file")
    with _draft(target.parent) as draft:
        yield draft
        _put_in_place(draft, target)


def is_archive(path: Path) -> bool:
    """Whether it holds the backups of several shards."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == ARCHIVE_MARK
    return False


def restore(file: Path, folder: Path, client_id: str | None, take_over: bool) -> Restored:
    """`client_id` is the config's. `take_over` says that the daemon of the backup is gone."""
    if not file.is_file():
        raise UserError(f"{file}: no such file")
    verify(file, file)
    created = [path for path in (folder, *folder.resolve().parents) if not path.exists()]
    with open_as_it_is(file) as source:
        origin: dict[str, Any] = get_meta(source, "backup") or {}
        owner = _future_owner(folder, origin.get("user"))
        with locked(folder), _draft(folder) as draft:
            if owner:
                empty = {path.name for path in folder.iterdir()} == {"lock", draft.name}
                for path in (*created, *[folder] * empty, folder / "lock", draft):
                    os.chown(path, *owner, follow_symlinks=False)
            with _copy_of(source, draft) as copy:
                old = session.detach(copy) or origin.get("session", {})
                take_over = take_over or _is_home(folder, origin.get("place"), old.get("client_id"))
                if take_over:
                    session.attach(copy, old)
                elif client_id and old.get("client_id_in_use") in (client_id, None):
                    raise UserError(
                        f"mqtt.client_id is {client_id}, which the daemon of this backup may still"
                        " use, and each would then get half the readings. If that daemon is gone"
                        " for good, add --take-over; else change the id"
                    )
                copy.execute("DELETE FROM meta WHERE key = 'backup'")
            replaced = _set_aside(folder)
            _put_in_place(draft, folder / FILE_NAME)
    return Restored(origin.get("time"), take_over, replaced)


def _is_replaceable(path: Path) -> bool:
    """An empty file, or a database of ours that no daemon has used since it was copied."""
    with suppress(UserError):
        if path.is_file() and path.stat().st_size and not is_archive(path):
            with open_as_it_is(path) as db:
                return bool(db.execute("PRAGMA journal_mode").fetchone()[0] != "wal")
        return path.is_file()
    return False


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """A new file that only its owner can read. It is deleted unless it has been renamed."""
    try:
        handle, name = tempfile.mkstemp(".part", ".stationwatch-", folder)
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    os.close(handle)
    try:
        yield Path(name)
    finally:
        for end in ("", "-wal", "-shm", "-journal"):
            Path(name + end).unlink(missing_ok=True)


@contextmanager
def _copy_of(source: Sqlite, draft: Path) -> Iterator[Sqlite]:
    try:
        with closing(connect(draft)) as copy:
            copy.execute("PRAGMA synchronous = OFF")  # the finished file is synced
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # one file, readable on read-only media
            yield copy
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot write the copy in {draft.parent}: {error}") from None


def verify(path: Path, name: Path | str) -> None:
    """Checks every page and index, and decodes the rows that a start or a query would."""
    with open_for_reading(path.parent, path.name) as db, explained(name):
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
        if checkpoint := checkpoints.latest(db):
            deque(checkpoints.stations(db, checkpoint.generation), 0)
        deque(checkpoints.journal(db, 0), 0)
        for _, station in history.origins(db):
            history.read_between(db, station)
        after = 0
        while after := spool.oldest(db, 1, after)[0]:
            pass
        alerts.find_alerts(db)
        actions.find_actions(db)


def _put_in_place(draft: Path, target: Path) -> None:
    _sync(draft)
    draft.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def _set_aside(folder: Path) -> Path | None:
    """Moves the present database away, with its WAL, which would corrupt any other."""
    if not (present := [folder / name for name in _FILES if (folder / name).exists()]):
        return None
    aside = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-"), dir=folder))
    for path in present:
        path.rename(aside / path.name)
    return aside


def _place(folder: Path) -> list[str]:
    return [socket.gethostname(), str(folder.resolve())]


def _is_home(folder: Path, place: list[str] | None, own_id: str | None) -> bool:
    """Whether the backup is of this folder. Its daemon is then stopped, as we hold the lock."""
    if place == _place(folder):
        return True
    with suppress(UserError), open_as_it_is(folder / FILE_NAME) as db:
        return bool(session.own_client_id(db) == own_id)
    return False


def _user_of(path: Path) -> str | None:
    with suppress(KeyError):
        return path.owner()
    return None


def _future_owner(folder: Path, user: str | None) -> tuple[int, int] | None:
    """The uid and gid for files that root restores: the folder's owner, or else `user`."""
    if os.geteuid():
        return None
    folder = folder.resolve()
    for path in (folder / FILE_NAME, folder, *folder.parents):
        if path.exists():
            if (status := path.stat()).st_uid:
                return status.st_uid, status.st_gid
            if path.is_dir():
                break
    with suppress(KeyError):
        entry = pwd.getpwnam(user or "")
        return entry.pw_uid, entry.pw_gid
    return None
