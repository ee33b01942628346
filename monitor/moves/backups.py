"""Backups of a cluster, and restoring any backups into either kind of database.

A shard's backup is a SQLite file, wherever it ran. That of several shards is a ZIP of those files.
Several are restored as one shard, which a cluster then divides by its own `shard.count`.
"""

import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from monitor.config.layout import Layout
from monitor.config.root import Config
from monitor.moves.handover import NewShard, OldShard, move
from monitor.moves.rows import copy_tables
from monitor.records import UserError
from monitor.runtime import checkpoint
from monitor.runtime.restore import restore as restore_engine
from monitor.store import backup, checkpoints, session
from monitor.store.backup import Restored
from monitor.store.database import FILE_NAME, open_for_reading, open_for_writing, open_scratch
from monitor.store.shards import cluster_snapshot, stopped_cluster
from monitor.store.sql import Database, get_meta, set_meta


def back_up_cluster(url: str, target: Path) -> None:
    from monitor.store.cluster import shards_of

    with backup.replacing(target) as draft, _scratch(target.parent) as folder:
        with cluster_snapshot(url) as (link, roster):
            files = [folder / f"shard-{lease.number}.db" for lease in roster.leases]
            origin = {"time": time.time(), "place": ["cluster", roster.id]}
            for number, source in enumerate(shards_of(link, roster.leases)):
                with open_scratch(files[number]) as copy:
                    with copy.transaction():
                        copy_tables(source, copy)
                        set_meta(copy, "shard", [number, len(files)])
                        set_meta(copy, "backup", origin | {"session": session.detach(copy)})
                    copy.execute("PRAGMA journal_mode = DELETE")
        for file in files:
            backup.verify(file, "the database")
        if len(files) == 1:
            files[0].replace(draft)
            return
        with zipfile.ZipFile(draft, "w") as archive:
            archive.comment = backup.ARCHIVE_MARK
            for file in files:
                archive.write(file, file.name)


def restore(files: Sequence[Path], config: Config, take_over: bool) -> Restored:
    with _scratch(None) as scratch:
        folders = [*_unpacked(files, scratch)]
        _check_complete(folders)
        with open_for_reading(folders[0]) as db:
            place = (get_meta(db, "backup") or {}).get("place")
        file = _merged(folders, config, scratch, shared_ids=len(files) == 1)
        if config.database is None:
            return backup.restore(file, config.state_dir, config.mqtt.client_id, take_over)
        return _into_cluster(file, config, scratch / "ready", place, take_over)


@contextmanager
def _scratch(parent: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".stationwatch-", dir=parent) as name:
        yield Path(name)


def _unpacked(files: Sequence[Path], scratch: Path) -> Iterator[Path]:
    """For each shard, a verified copy in a `state_dir` of its own."""
    for file in files:
        with ExitStack() as stack:
            try:
                if backup.is_archive(file):
                    archive = stack.enter_context(zipfile.ZipFile(file))
                    sources = [archive.open(member) for member in archive.infolist()]
                else:
                    sources = [stack.enter_context(file.open("rb"))]
                for source in sources:
                    path = Path(tempfile.mkdtemp(dir=scratch), FILE_NAME)
                    with path.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
                    backup.verify(path, file)
                    yield path.parent
            except zipfile.BadZipFile as error:
                raise UserError(f"{file} is damaged ({error})") from None


def _check_complete(folders: Sequence[Path]) -> None:
    given = set()
    for folder in folders:
        with open_for_reading(folder) as db:
            given.add(tuple(get_meta(db, "shard") or (0, 1)))
    if missing := {(index, total) for _, total in given for index in range(total)} - given:
        raise UserError("the backup of shard {} of {} is missing; add it".format(*min(missing)))


def _merged(folders: Sequence[Path], config: Config, scratch: Path, shared_ids: bool) -> Path:
    """One backup of them all. It keeps the broker's session of the one that stopped first."""
    if len(folders) == 1:
        return folders[0] / FILE_NAME
    with ExitStack() as stack:
        sources: list[OldShard] = []
        for folder in folders:
            db = stack.enter_context(open_for_writing(folder))
            _take_in_journal(db, config)
            sources.append(OldShard(db, None if shared_ids or not sources else sources[-1]))
        merged = stack.enter_context(open_scratch(file := scratch / "merged.db"))
        with merged.transaction():
            move(sources, [NewShard(merged, config.as_shard(Layout(), 0))])
            first = min(sources, key=lambda old: old.fleet.now)
            set_meta(merged, "backup", get_meta(first.db, "backup"))
        merged.execute("PRAGMA journal_mode = DELETE")
    return file


def _take_in_journal(db: Database, config: Config) -> None:
    """The backup of a running shard has its newest readings only there."""
    index, count = get_meta(db, "shard") or (0, 1)
    layout = config.as_shard(Layout(count), index).own_layout()
    with db.transaction():
        checkpoints.discard_unfinished(db)
        checkpoint.write_whole(restore_engine(db, config.as_shard(layout, index)))


def _into_cluster(
    file: Path, config: Config, folder: Path, place: list[str] | None, take_over: bool
) -> Restored:
    from monitor.store import cluster

    with stopped_cluster(config) as (link, roster):
        take_over = take_over or place == ["cluster", roster.id]
        done = backup.restore(file, folder, config.mqtt.client_id, take_over)
        old = zip(roster.leases, cluster.shards_of(link, roster.leases), strict=True)
        used = {lease.schema: checkpoints.latest(db) is not None for lease, db in old}
        (target,) = cluster.replace_shards(link, Layout())
        with open_for_writing(folder) as source:
            copy_tables(source, target)
        (new,) = cluster.client_ids(config.mqtt.client_id, roster.id, roster.generation + 1, 1)
        kept = get_meta(target, "client_id_in_use") or config.mqtt.client_id
        set_meta(target, "client_id", kept or get_meta(target, "client_id") or new)
        if not any(used.values()):
            link.script(f"DROP SCHEMA {', '.join(used)} CASCADE")
    return done._replace(replaced=f"the schemas {', '.join(used)}" if any(used.values()) else None)
