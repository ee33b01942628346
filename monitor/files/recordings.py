"""Tables and captures as one stream of samples."""

import heapq
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from operator import attrgetter, itemgetter
from pathlib import Path

from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.decode.filter import combine
from monitor.files.capture import is_capture, open_bytes, read_capture
from monitor.files.grid import require_file
from monitor.files.options import TableOptions
from monitor.files.sorting import sort_records
from monitor.files.table import Record, Table
from monitor.records import Message, Sample, UserError

__all__ = ["Recordings", "TableOptions", "read_recordings"]

MAX_COMBINED_ROWS = 10_000  # of one station and instant; further rows start new samples
_SORTING_SHARE = 0.2  # of a table's progress, since using its samples takes longer than reading

Progress = Callable[[float], None]


class Recordings:
    """Iterate once, for (arrival, sample). The counts fill as it goes."""

    def __init__(
        self, paths: Iterable[Path], config: Config, options: TableOptions, progress: Progress
    ) -> None:
        self._config, self._options, self._progress = config, options, progress
        self.decoder = Decoder(config)
        self.rejections = self.decoder.rejections
        self.recent_rejections = self.decoder.recent_rejections
        self.missing_cells: Counter[tuple[str, str]] = Counter()
        self._captures: list[Path] = []
        self._tables: list[Path] = []
        self._sizes: dict[Path, int] = {}
        for path in dict.fromkeys(paths):
            require_file(path)
            (self._captures if is_capture(path) else self._tables).append(path)
            self._sizes[path] = path.stat().st_size + 1
        self._done = dict.fromkeys(self._sizes, 0.0)

    def __iter__(self) -> Iterator[tuple[float, Sample]]:
        yield from heapq.merge(self._table_samples(), self._capture_samples(), key=itemgetter(0))
        self._progress(1.0)

    def _advance(self, paths: list[Path], share: float, fraction: float) -> None:
        self._done.update(dict.fromkeys(paths, share * fraction))
        done = sum(self._done[path] * size for path, size in self._sizes.items())
        self._progress(done / sum(self._sizes.values()))

    def _table_records(self, path: Path) -> Iterator[Record]:
        table = Table(path, self._config, self._options, self.decoder, self.missing_cells)
        yield from table.records(partial(self._advance, [path], _SORTING_SHARE))

    def _table_samples(self) -> Iterator[tuple[float, Sample]]:
        try:
            with tempfile.TemporaryFile() as spill:
                unsorted = chain.from_iterable(map(self._table_records, self._tables))
                count, records = sort_records(unsorted, spill)
                done = reported = 0
                for (time, station), group in groupby(records, itemgetter(0, 1)):
                    while rows := list(islice(group, MAX_COMBINED_ROWS)):
                        done += len(rows)
                        if len(rows) == 1:
                            yield time, Sample(station, time, rows[0][2], rows[0][3])
                            break
                        for readings in combine(zip(r[2], r[3], strict=True) for r in rows):
                            channels, values = zip(*sorted(readings.items()), strict=True)
                            yield time, Sample(station, time, channels, values)
                    if done - reported >= 1_000:
                        reported = done
                        fraction = _SORTING_SHARE + (1 - _SORTING_SHARE) * done / count
                        self._advance(self._tables, 1.0, fraction)
        except OSError as error:
            raise UserError(
                f"cannot sort the table in a temporary file: {error.strerror}; "
                "set TMPDIR to a folder with room"
            ) from None

    def _capture_samples(self) -> Iterator[tuple[float, Sample]]:
        for message in heapq.merge(*map(self._messages, self._captures), key=attrgetter("arrival")):
            for sample in self.decoder.decode(message):
                yield message.arrival, sample

    def _messages(self, path: Path) -> Iterator[Message]:
        count = 0
        with open_bytes(path) as file:
            messages = read_capture(file, path.name, self._config, self.decoder.reject)
            for count, message in enumerate(messages, 1):
                yield message
                if not count % 1_000:
                    self._advance([path], 1.0, min(1.0, file.tell() / self._sizes[path]))
        if not count:
            raise UserError(
                f"{path}: holds no messages; a capture is UTF-8 with a JSON object on each line, "
                "as `mosquitto_sub -F %j` writes it"
            )


def read_recordings(
    paths: Iterable[Path],
    config: Config,
    options: TableOptions | None = None,
    progress: Progress | None = None,
) -> Recordings:
    """Tables come in time order and captures in file order, all merged by arrival."""
    return Recordings(paths, config, options or TableOptions(), progress or (lambda _: None))
