"""Tables and captures as one stream of samples."""

import heapq
import tempfile
import time as clock
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter, itemgetter
from pathlib import Path

from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.decode.filter import combine, to_readings
from monitor.decode.times import AHEAD_SECONDS
from monitor.decode.units import Quantity
from monitor.files.capture import is_capture, read_capture
from monitor.files.grid import Progress
from monitor.files.options import TableOptions
from monitor.files.sorting import sort_records
from monitor.files.table import Reader, Record, with_several_meters
from monitor.files.text import open_bytes, require_file, share_read
from monitor.records import Message, Sample, UserError, format_time

__all__ = ["Recordings", "TableOptions", "read_recordings"]

MAX_COMBINED_ROWS = 10_000  # of one station and instant; further rows start new samples
_SORTING_SHARE = 0.2  # of a table's progress, since using its samples takes longer than reading
_APART_SECONDS = 7 * 86400  # after the row before, from which such a row is no simulation


class Recordings:
    """Iterate once, for (arrival, sample). The counts fill as it goes."""

    def __init__(
        self,
        paths: Iterable[Path],
        config: Config,
        options: TableOptions,
        progress: Progress,
        past_only: bool,
    ) -> None:
        self._config, self._progress, self._past_only = config, progress, past_only
        self.decoder = Decoder(config)
        self.rejections = self.decoder.rejections
        self.recent_rejections = self.decoder.recent_rejections
        self.reader = Reader(config, options, self.decoder, clock.time() + AHEAD_SECONDS)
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

    def _table_records(self, path: Path) -> Iterator[Record]:
        for table in self.reader.tables(path):
            progress = partial(self.advance, [path], _SORTING_SHARE)
            yield from table.records(table.columns.rows(progress))

    def _without_future(self, records: Iterator[Record]) -> Iterator[Record]:
        """A simulation may run on into the future. A row that stands alone there is a mistake."""
        latest = None
        for record in records:
            time, place = record[0], record[5]
            if place and (self._past_only or (latest and time - latest > _APART_SECONDS)):
                self.decoder.reject("future_time", place, f"{format_time(time)} is in the future")
            else:
                latest = time
                yield record

    def _table_samples(self) -> Iterator[tuple[float, Sample]]:
        try:
            with tempfile.TemporaryFile() as spill:
                unsorted = chain.from_iterable(map(self._table_records, self.tables))
                count, records = sort_records(unsorted, spill)
                if several := with_several_meters(self.reader.meters):
                    records = (
                        (r[0], f"{r[1]}/{r[6]}", *r[2:]) if r[1] in several else r for r in records
                    )
                done = reported = 0
                for (time, station), group in groupby(
                    self._without_future(records), itemgetter(0, 1)
                ):
                    while rows := list(islice(group, MAX_COMBINED_ROWS)):
                        done += len(rows)
                        if len(rows) == 1:
                            channels, values, units = rows[0][2:5]
                            yield time, Sample(station, time, channels, values, units=units)
                            break
                        for readings in combine(map(_quantities, rows)):
                            channels, values, units = to_readings(dict(sorted(readings.items())))
                            yield time, Sample(station, time, channels, values, units=units)
                    if done - reported >= 1_000:
                        reported = done
                        fraction = _SORTING_SHARE + (1 - _SORTING_SHARE) * done / count
                        self.advance(self.tables, 1.0, fraction)
        except OSError as error:
            raise UserError(
                f"cannot sort the table in a temporary file: {error.strerror}; "
                "set TMPDIR to a folder with room"
            ) from None

    def capture_samples(self) -> Iterator[tuple[float, Sample]]:
        for message in heapq.merge(*map(self._messages, self._captures), key=attrgetter("arrival")):
            if self._past_only and message.arrival > self.reader.future:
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


def _quantities(record: Record) -> Iterable[tuple[str, float]]:
    channels, values, units = record[2:5]
    if units:
        values = tuple(Quantity(v, u) if u else v for v, u in zip(values, units, strict=True))
    return zip(channels, values, strict=True)


def read_recordings(
    paths: Iterable[Path],
    config: Config,
    options: TableOptions | None = None,
    progress: Progress | None = None,
    past_only: bool = False,
) -> Recordings:
    """Tables come in time order and captures in file order, all merged by arrival.

    `past_only` refuses every row in the future, as history that will be stored must.
    """
    options, progress = options or TableOptions(), progress or (lambda _: None)
    return Recordings(paths, config, options, progress, past_only)
