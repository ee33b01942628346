"""Loads tables and captures into tracks, each by the quickest reader that can read it."""

from collections.abc import Iterator
from functools import partial

from monitor.files.grid import Row
from monitor.files.recordings import Recordings
from monitor.files.table import Table
from monitor.meters.tracks import Tracks

COLUMNAR_BYTES = 1 << 20  # from which a table is read column by column
LOOKAHEAD = 20_000  # rows that the layout of such a table is judged by


def load(recordings: Recordings, tracks: Tracks) -> None:
    def add(table: Table, rows: Iterator[Row], whole: bool) -> None:
        for time, station, meter, readings, _ in table.records(rows, whole):
            tracks.add(time, station, meter, readings)

    columnar = None
    for path in recordings.tables:
        progress = partial(recordings.advance, [path], 1.0)
        if path.stat().st_size * (5 if path.suffix == ".gz" else 1) >= COLUMNAR_BYTES:
            from monitor.meters.columnar import ColumnarReader, Irregular  # slow to import

            columnar = columnar or ColumnarReader(tracks)
            try:
                for table in recordings.reader.tables(path, LOOKAHEAD):
                    add(table, columnar.read(table, progress), whole=False)
                continue
            except Irregular:
                pass  # readings that are now taken twice count once
        for table in recordings.reader.tables(path):
            add(table, table.columns.rows(progress), whole=True)
    for _, sample in recordings.capture_samples():
        tracks.add(sample.time, sample.station, "", (sample.channels, sample.values, sample.units))
    if not len(tracks):
        recordings.require_readings()
