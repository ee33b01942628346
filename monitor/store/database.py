"""Creates, checks and opens the SQLite database, and keeps a second writer out."""

import fcntl
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from monitor.records import UserError
from monitor.store import migrations
from monitor.store.schema import FORMAT, SCHEMA
from monitor.store.sqlite import WRITER, Sqlite, connect

FILE_NAME = "stationwatch.db"
_APPLICATION_ID = 0x53745761
_SMALL = 500_000_000  # bytes; in a larger file, the large tables are checked only as they are read


class NothingStored(UserError):
    pass


class SqliteFile:
    """The `Store` in a `state_dir`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def writing(self) -> AbstractContextManager[Sqlite]:
        return open_for_writing(self._folder)

    def reading(self) -> AbstractContextManager[Sqlite]:
        return open_for_reading(self._folder)

    @contextmanager
    def side_transaction(
        self, write: bool, timeout: float, synced: bool = True
    ) -> Iterator[Sqlite]:
        if write and not WRITER.acquire(timeout=timeout):
            raise OSError("the database is unavailable: it is busy")
        try:
            mode = "rw" if write else "ro"
            with closing(connect(self._folder / FILE_NAME, mode, timeout)) as db, db:
                db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
        except sqlite3.Error as error:
            raise OSError(f"the database is unavailable: {error}") from None
        finally:
            if write:
                WRITER.release()

    def size(self) -> int:
        return sum(path.stat().st_size for path in self._folder.glob(f"{FILE_NAME}*"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates the folder if need be, and keeps every other Stationwatch from writing in it."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise UserError(f"state_dir: cannot write to {folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{folder} is in use by another Stationwatch. Stop that one first,"
                " or choose another `state_dir`."
            ) from None
        yield


@contextmanager
def open_for_writing(folder: Path) -> Iterator[Sqlite]:
    path = folder / FILE_NAME
    with locked(folder), explained(path):
        if not path.exists():
            _create(path)
        with open_as_it_is(path) as reader:  # so that a bad file is left untouched
            _check_pages(reader, path)
        db = connect(path)
        try:
            db.execute("PRAGMA journal_mode = WAL")  # a restored backup is not in that mode
            db.execute("PRAGMA synchronous = FULL")  # acknowledged means on disk
            # Some builds wipe every page that is freed, which doubles a checkpoint's writes.
            db.execute("PRAGMA secure_delete = FAST")
            db.execute("PRAGMA journal_size_limit = 67108864")
            if migrations.is_needed(db):
                migrations.migrate(db)
                if path.stat().st_size < _SMALL:  # a larger file would need as much room again
                    db.execute("VACUUM")
            yield db
        finally:
            with WRITER:
                db.close()


@contextmanager
def open_for_reading(folder: Path, name: str = FILE_NAME) -> Iterator[Sqlite]:
    """One consistent view, also of a running daemon's database.

    A database of an earlier format is left as it is, and read through an upgraded copy.
    """
    with open_as_it_is(folder / name) as db:
        if not migrations.is_needed(db):
            yield db
            return
        with (
            tempfile.TemporaryDirectory(prefix="stationwatch-") as scratch,
            closing(connect(Path(scratch, FILE_NAME))) as copy,
        ):
            copy.execute("PRAGMA synchronous = OFF")
            db.backup(copy)
            migrations.migrate(copy)
            yield copy


@contextmanager
def open_as_it_is(path: Path) -> Iterator[Sqlite]:
    """Opens a database for reading, without migrating it."""
    if not path.exists():
        raise NothingStored(
            f"{path} does not exist: nothing has been stored in this `state_dir` yet"
        )
    with explained(path), closing(connect(path, "ro")) as db:
        db.execute("BEGIN")
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is not a Stationwatch database")
        if (version := migrations.format_of(db)) > FORMAT:
            raise UserError(
                f"{path} has format {version}, from a newer Stationwatch; this one reads format"
                f" {FORMAT}. Upgrade, or restore a backup. The file is untouched."
            )
        yield db


@contextmanager
def open_scratch(path: Path) -> Iterator[Sqlite]:
    """Opens a throwaway database, as for `replay`."""
    with explained(path):
        _create(path)
        with closing(connect(path)) as db:
            db.execute("PRAGMA synchronous = OFF")
            yield db


@contextmanager
def explained(path: Path | str) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot use {path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{path} is damaged ({error}), and was left as it is."
            " Restore a backup, or move it away to start afresh."
        ) from None


def _create(path: Path) -> None:
    """Creates the database under a temporary name, so that a crash leaves no half-made one."""
    draft = path.with_suffix(".new")
    for stale in (draft, *(f"{file}-{end}" for file in (draft, path) for end in ("wal", "shm"))):
        Path(str(stale)).unlink(missing_ok=True)
    draft.touch(0o600)  # SQLite gives its other files the same mode
    with closing(connect(draft)) as db:
        db.executescript(
            f"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA user_version = {FORMAT};"
            f"PRAGMA application_id = {_APPLICATION_ID}; {SCHEMA} PRAGMA synchronous = FULL;"
        )
    draft.rename(path)


def _check_pages(db: Sqlite, path: Path) -> None:
    whole = path.stat().st_size < _SMALL
    for scope in ["1"] if whole else ["meta", "alerts", "outbox"]:
        if (verdict := db.execute(f"PRAGMA quick_check({scope})").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])
