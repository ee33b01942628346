"""The way of tables into the engine: other threads spool them, and the engine's takes them."""

import sqlite3
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from monitor.config.root import Config
from monitor.daemon.delivery import MAX_ROWS, Delivery
from monitor.records import Sample
from monitor.runtime.recorder import Recorder
from monitor.store import spool
from monitor.store.database import FILE_NAME
from monitor.store.sql import side_transaction

ROW_OUTCOMES = ("stored", "repeated", "left_out")
_WAIT_SECONDS = 10.0


class Intake:
    def __init__(
        self, db: sqlite3.Connection, config: Config, stopping: Callable[[], bool]
    ) -> None:
        self.waiting = spool.waiting_rows(db)
        self.rows: Counter[str] = Counter()  # by outcome
        self.refused_tables = 0
        self._path, self._stopping = config.state_dir / FILE_NAME, stopping
        self._storing = threading.Lock()  # from the look for repeats until the rows are stored
        self._changed = threading.Condition()
        self._taken, self._done = (0, 0), 0  # a part's number and the rows up to it; the last done

    @contextmanager
    def delivery(self, config: Config, give_way: Callable[[], None]) -> Iterator[Delivery]:
        """Raises TimeoutError if too much waits already, or once the daemon is stopping."""

        def progress(_: float) -> None:
            give_way()
            if self._stopping():
                raise TimeoutError("the daemon is stopping")

        if self.waiting >= MAX_ROWS:
            raise TimeoutError(f"{self.waiting:,} rows wait for the engine; try again later")
        with tempfile.TemporaryFile() as spill:
            yield Delivery(config, spill, progress)

    def store(self, delivery: Delivery, left_out: int) -> tuple[int, int]:
        """Puts the new rows on disk. Returns their count, and a number for `wait_for`.

        Raises OSError, and has then stored none.
        """
        with self._storing:
            with side_transaction(self._path, False, _WAIT_SECONDS) as db:
                parts = spool.new_parts(db, delivery.samples())
            with side_transaction(self._path, True, _WAIT_SECONDS) as db:
                last = spool.add(db, parts)
            stored = sum(part.rows for part in parts)
            with self._changed:
                self.waiting += stored
            self.rows.update(stored=stored, repeated=delivery.rows - stored, left_out=left_out)
        return stored, last

    def wait_for(self, part: int) -> None:
        """Until the engine has committed that part, or for ten seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._done >= part, _WAIT_SECONDS)

    def take(self, recorder: Recorder) -> tuple[list[Sample], bool]:
        """The rows for the engine's next turn, and whether more wait. Then call `committed`."""
        if self.waiting <= 0:
            return [], False
        last, samples = spool.oldest(recorder.db, spool.PART_ROWS)
        recorder.with_commit(partial(spool.remove, recorder.db, last))
        self._taken = last, len(samples)
        return samples, self.waiting > len(samples)

    def committed(self) -> None:
        (last, rows), self._taken = self._taken, (0, 0)
        if rows:
            with self._changed:
                self._done, self.waiting = last, self.waiting - rows
                self._changed.notify_all()
