"""Tables and captures as one stream of samples."""

import heapq
import sqlite3
import sys
import time as clock
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby, islice, zip_longest
from operator import attrgetter, itemgetter
from pathlib import Path

from msgspec import msgpack

from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.decode.filter import Readings, combine, to_readings
from monitor.decode.times import AHEAD_SECONDS
from monitor.decode.units import Quantity
from monitor.files.capture import is_capture, read_capture
from monitor.files.grid import Progress
from monitor.files.table import Reader, with_several_meters
from monitor.files.text import open_bytes, require_file, share_read
from monitor.records import Message, Sample, UserError, format_time, shared

MAX_COMBINED_ROWS = 10_000  # of one station and instant; further rows start new samples
_SORTING_SHARE = 0.2  # of a table's progress, since using its samples takes longer than reading
_APART_SECONDS = 7 * 86400  # after the row before, from which such a row is no simulation
_ENCODE, _DECODE = msgpack.Encoder().encode, msgpack.Decoder(Readings).decode


class Recordings:
    """Iterate once, for (arrival, sample). The counts fill as it goes.

    Tables come in time order and captures in file order, all merged by arrival.
    """

    def __init__(
        self,
        paths: Iterable[Path],
        config: Config,
        options: TableSettings | None = None,
        progress: Progress = lambda _: None,
        past_only: bool = False,
    ) -> None:
        """`past_only` refuses every row in the future, as history that will be stored must."""
        self._config, self._progress, self._past_only = config, progress, past_only
        self.decoder = Decoder(config)
        self.rejections = self.decoder.rejections
        self.recent_rejections = self.decoder.recent_rejections
        self.reader = Reader(config, options or TableSettings(), self.decoder)
        self._future = clock.time() + AHEAD_SECONDS
        self.missing_cells = self.reader.missing_cells
        self._empty = True
        self._captures: list[Path] = []
        self.tables: list[Path] = []
        self._sizes: dict[Path, int] = {}
        for path in dict.fromkeys(paths):
            require_file(path)
            (self._captures if is_capture(path) else self.tables).append(path)
            self._sizes[path] = path.stat().st_size + 1
        self._done = dict.fromkeys(self._sizes, 0.0)

    def __iter__(self) -> Iterator[tuple[float, Sample]]:
        for item in heapq.merge(self._table_samples(), self.capture_samples(), key=itemgetter(0)):
            self._empty = False
            yield item
        self._progress(1.0)

    def left_out(self) -> list[str]:
        """A line for each reason why rows or messages were refused, with the last few places."""
        return [
            f"{self.rejections[reason]:,} {reason.replace('_', ' ')}, such as "
            + "; ".join(f"{place}: {detail}" for place, detail in list(examples)[-3:])
            for reason, examples in self.recent_rejections.items()
        ]

    def require_readings(self) -> None:
        """Call after iterating. Raises UserError, with the reasons, if nothing could be read."""
        if self._empty:
            reasons = self.left_out()
            if cells := self.missing_cells.total():
                reasons.append(f"{cells:,} cells without a valid number")
            raise UserError("\n  ".join(["there are no readings in these files", *reasons]))

    def advance(self, paths: list[Path], share: float, fraction: float) -> None:
        self._done.update(dict.fromkeys(paths, share * fraction))
        done = sum(self._done[path] * size for path, size in self._sizes.items())
        self._progress(done / sum(self._sizes.values()))

    def _sorted_rows(self, db: sqlite3.Connection) -> Iterator[tuple[float, str, Readings]]:
        """By time and station, and else in file order. The database sorts in bounded memory."""
        db.execute("CREATE TABLE rows (time, station, meter, readings, file, line)")
        for number, path in enumerate(self.tables):
            for table in self.reader.tables(path):
                rows = table.columns.rows(partial(self.advance, [path], _SORTING_SHARE))
                packed = ((*r[:3], _ENCODE(r[3]), number, r[4]) for r in table.records(rows))
                db.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", packed)
        query = "SELECT station, min(time), max(time) FROM rows WHERE meter != '' GROUP BY 1, meter"
        several, latest = with_several_meters(db.execute(query)), None
        query = "SELECT * FROM rows ORDER BY time, station, meter, rowid"
        for done, (time, station, meter, readings, file, line) in enumerate(db.execute(query), 1):
            if not done % 1_000:
                share = _SORTING_SHARE + (1 - _SORTING_SHARE) * done / db.total_changes
                self.advance(self.tables, 1.0, share)
            # A simulation may run on into the future. A row that stands alone there is a mistake.
            if time > self._future and (
                self._past_only or time - (latest or time) > _APART_SECONDS
            ):
                place = f"{self.tables[file].name}, line {line}"
                self.decoder.reject("future_time", place, f"{format_time(time)} is in the future")
                continue
            latest, name = time, f"{station}/{meter}" if station in several and meter else station
            yield time, sys.intern(name), _DECODE(readings)

    def _table_samples(self) -> Iterator[tuple[float, Sample]]:
        try:
            with closing(sqlite3.connect("", check_same_thread=False)) as db:  # a temporary file
                for (time, station), group in groupby(self._sorted_rows(db), itemgetter(0, 1)):
                    while rows := [row[2] for row in islice(group, MAX_COMBINED_ROWS)]:
                        for channels, values, units in _combined(rows) if rows[1:] else rows:
                            yield time, Sample(station, time, shared(channels), values, units=units)
        except sqlite3.OperationalError as error:
            remedy = "set TMPDIR to a folder with room"
            raise UserError(
                f"cannot sort the table in a temporary file: {error}; {remedy}"
            ) from None

    def capture_samples(self) -> Iterator[tuple[float, Sample]]:
        for message in heapq.merge(*map(self._messages, self._captures), key=attrgetter("arrival")):
            if self._past_only and message.arrival > self._future:
                detail = f"{format_time(message.arrival)} is in the future"
                self.decoder.reject("future_time", message.topic, detail)
                continue
            for sample in self.decoder.decode(message):
                yield message.arrival, sample

    def _messages(self, path: Path) -> Iterator[Message]:
        count = 0
        with open_bytes(path) as file:
            messages = read_capture(file, path.name, self._config, self.decoder.reject)
            for count, message in enumerate(messages, 1):
                yield message
                if not count % 1_000:
                    self.advance([path], 1.0, share_read(file))
        if not count:
            raise UserError(
                f"{path}: holds no messages; a capture has a JSON object on each line, "
                "as `mosquitto_sub -F %j` writes it"
            )


def _combined(rows: list[Readings]) -> list[Readings]:
    parts = (
        [
            (name, Quantity(value, unit) if unit else value)
            for name, value, unit in zip_longest(*row)
        ]
        for row in rows
    )
    return [to_readings(dict(sorted(readings.items()))) for readings in combine(parts)]
