"""Writes the stored history as a table."""

from typing import TextIO

import numpy as np

from monitor.config.root import Config
from monitor.files.csv_out import CsvWriter
from monitor.records import format_time
from monitor.runtime.restore import restore
from monitor.steps.channels import RATE_MARK
from monitor.store.database import open_for_reading


def export(config: Config, out: TextIO) -> None:
    """Works beside a running daemon, and includes all that it has acknowledged."""
    with open_for_reading(config.state_dir) as db:
        archive = restore(db, config)
        archive.engine.finish()
        known = archive.channels()
        measured: set[str] = set()  # a replay works the others out again
        for name, names in known.items():
            own = config.settings_for(name)
            measured |= names.difference(own.derived, own.borrowed)
        channels, settings = tuple(sorted(measured)), [config, *config.groups.values()]
        rates = [name for name in channels if any(s.channel(name).counter for s in settings)]
        writer = CsvWriter(out, ["time", "station"], [*channels, *(n + RATE_MARK for n in rates)])
        for name in sorted(known):
            series = archive.between(name).with_channels(channels)
            means = np.where(series.count > 0, series.mean, np.nan)
            marks = [1 if config.settings_for(name).channel(n).counter else None for n in rates]
            for place in np.flatnonzero((series.count > 0).any(axis=1)).tolist():
                start = format_time(float(series.start[place]))
                writer.write([start, name, *means[place].tolist(), *marks])
