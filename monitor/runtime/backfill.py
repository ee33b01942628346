"""Loads recorded readings into `state_dir` as history."""

import time
from collections.abc import Iterable
from itertools import islice

from monitor.config.root import Config
from monitor.engine.view import EngineView
from monitor.records import Sample
from monitor.runtime import checkpoint, restore
from monitor.store import checkpoints
from monitor.store.database import open_for_writing
from monitor.store.sql import transaction

_SAMPLES_PER_WRITE = 100_000


def backfill(config: Config, samples: Iterable[Sample]) -> EngineView:
    """All or nothing: a file that turns out to be unreadable leaves the state as it was."""
    with open_for_writing(config.state_dir) as db, transaction(db):
        checkpoints.discard_unfinished(db)
        archive = restore.restore(db, config)
        engine, remaining, now = archive.engine, iter(samples), time.time()
        restore.check_shard(db, engine)
        # No one is told of any change to alerts here: the daemon's start brings them in line.
        engine.stop_judging()
        last_run = engine.state.now
        while batch := list(islice(remaining, _SAMPLES_PER_WRITE)):
            for sample in batch:
                engine.ingest(sample, now)
            engine.drain()
            checkpoint.write_whole(archive)
        engine.finish(before=now)
        engine.drain()
        engine.state.now = last_run  # or the daemon would not see how long it has been away
        checkpoint.write_whole(archive)
    return archive.view
