"""History into and out of `state_dir`: `backfill` and `export`."""

import time
from collections.abc import Iterable
from itertools import islice
from typing import TextIO

import numpy as np

from monitor.config.root import Config
from monitor.engine.engine import Engine
from monitor.engine.intake import RATE_MARK
from monitor.files.csv_out import CsvWriter
from monitor.records import Sample, format_time
from monitor.runtime import archive, checkpoint
from monitor.store import history, snapshot
from monitor.store.database import open_for_reading, open_for_writing, transaction

_SAMPLES_PER_WRITE = 100_000


def backfill(config: Config, samples: Iterable[Sample]) -> Engine:
    """All or nothing: a file that turns out to be unreadable leaves the state as it was."""
    with open_for_writing(config.state_dir) as db, transaction(db):
        checkpoint.check_shard(db, config)
        engine = checkpoint.restore(db, config, snapshot.load_models(db))
        # Alerts in the journal were committed with it, and the daemon closes any that new
        # settings have ended. Steps that waited for a model stay unscored.
        engine.only_gather()
        remaining = iter(samples)
        while batch := list(islice(remaining, _SAMPLES_PER_WRITE)):
            for sample in batch:
                engine.ingest(sample)
            engine.drain()
            checkpoint.save(db, engine)
            checkpoint.saved(engine)
        engine.close_steps(before=time.time())
        engine.drain()
        checkpoint.save(db, engine)
    return engine


def export(config: Config, out: TextIO) -> None:
    """Works beside a running daemon, and includes all that it has acknowledged."""
    with open_for_reading(config.state_dir) as db:
        engine = checkpoint.restore(db, config, {}, judging=False)
        engine.close_steps()
        known = history.channels(db)
        for station in (*engine.retired, *engine.stations.values()):
            known.setdefault(station.name, set()).update(station.channels, station.state.tracks)
        measured: set[str] = set()  # a replay works the others out again
        for name, names in known.items():
            own = config.settings_for(name)
            measured |= names.difference(own.derived, own.borrowed)
        channels, settings = tuple(sorted(measured)), [config, *config.groups.values()]
        rates = [name for name in channels if any(s.channel(name).counter for s in settings)]
        writer = CsvWriter(out, ["time", "station"], [*channels, *(n + RATE_MARK for n in rates)])
        for name in sorted(known):
            series = archive.between(db, engine, name).with_channels(channels)
            means = np.where(series.count > 0, series.mean, np.nan)
            marks = [1 if config.settings_for(name).channel(n).counter else None for n in rates]
            for place in np.flatnonzero((series.count > 0).any(axis=1)).tolist():
                start = format_time(float(series.start[place]))
                writer.write([start, name, *means[place].tolist(), *marks])
