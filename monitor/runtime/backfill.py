"""Loads recorded readings into `state_dir` as history."""

import time
from collections.abc import Iterable
from itertools import islice

from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.engine.view import EngineView
from monitor.records import Sample
from monitor.runtime import checkpoint, restore
from monitor.store import checkpoints, decoder_state
from monitor.store.database import open_for_writing

_SAMPLES_PER_WRITE = 100_000


def backfill(config: Config, samples: Iterable[Sample]) -> EngineView:
    """All or nothing: a file that turns out to be unreadable leaves the state as it was."""
    with open_for_writing(config.state_dir) as db, db.transaction():
        checkpoints.discard_unfinished(db)
        archive = restore.restore(db, config)
        engine, now, decoder = archive.engine, time.time(), Decoder(config, decoder_state.read(db))
        remaining = map(decoder.filter.in_first_units, samples)
        restore.check_shard(db, engine)
        # No one is told of any change to alerts here: the daemon's start brings them in line.
        engine.stop_judging()
        last_run = engine.state.now
        while batch := list(islice(remaining, _SAMPLES_PER_WRITE)):
            for sample in batch:
                engine.ingest(sample, now)
            engine.drain()
            checkpoint.write_whole(archive)
        decoder_state.write(db, decoder.take_changes())
        engine.finish(before=now)
        engine.drain()
        engine.state.now = last_run  # or the daemon would not see how long it has been away
        checkpoint.write_whole(archive)
    return archive.view
