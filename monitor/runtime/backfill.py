"""Loads recorded readings as history."""

import time
from collections.abc import Iterable
from itertools import islice

from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.engine.view import EngineView
from monitor.records import Sample
from monitor.runtime import checkpoint, restore
from monitor.runtime.archive import Archive
from monitor.store import checkpoints, decoder_state
from monitor.store.shards import write_shards
from monitor.store.sql import Database

_SAMPLES_PER_WRITE = 100_000


def backfill(config: Config, samples: Iterable[Sample]) -> list[EngineView]:
    """Returns a view of each shard. If a file is unreadable, the stored state is unchanged."""
    with write_shards(config) as shards:
        archives, now = [_stopped(db, own) for own, db in shards], time.time()
        last_runs = [archive.engine.state.now for archive in archives]
        decoder = Decoder(config, decoder_state.read(archives[0].db))
        remaining = map(decoder.filter.in_first_units, samples)
        while batch := list(islice(remaining, _SAMPLES_PER_WRITE)):
            for archive in archives:  # each keeps its own stations
                for sample in batch:
                    archive.engine.ingest(sample, now)
                archive.engine.drain()
                checkpoint.write_whole(archive)
        units = decoder.take_changes()
        for archive, last_run in zip(archives, last_runs, strict=True):
            decoder_state.write(archive.db, units)
            archive.engine.finish(before=now)
            archive.engine.drain()
            archive.engine.state.now = last_run  # or the daemon would not see how long it was away
            checkpoint.write_whole(archive)
    return [archive.view for archive in archives]


def _stopped(db: Database, config: Config) -> Archive:
    checkpoints.discard_unfinished(db)
    archive = restore.restore(db, config)
    restore.check_shard(db, archive.engine)
    # No notification is sent here. The daemon reconciles the alerts at its next start.
    archive.engine.stop_judging()
    return archive
