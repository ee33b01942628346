"""The way of tables into the engine: other threads spool them, and the engine's takes them."""

import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from monitor.config.root import Config
from monitor.daemon.delivery import MAX_ROWS, Delivery
from monitor.records import Sample
from monitor.runtime.recorder import Recorder
from monitor.store import spool
from monitor.store.sql import Database, Store

ROW_OUTCOMES = ("stored", "repeated", "left_out")
_WAIT_SECONDS = 10.0


class Intake:
    """One for a process. It reads tables, and counts what became of them."""

    def __init__(
        self, store: Callable[[Iterable[Sample], bool], int], progress: Callable[[], None]
    ) -> None:
        """`store` spools samples in their shards, and returns how many were new.

        `progress` is called often, and may raise to stop the work.
        """
        self.rows: Counter[str] = Counter()  # by outcome
        self.refused_tables = 0
        self._store, self._progress = store, progress

    @contextmanager
    def delivery(self, config: Config) -> Iterator[Delivery]:
        with tempfile.TemporaryFile() as spill:
            yield Delivery(config, spill, lambda _: self._progress())

    def store(self, delivery: Delivery, left_out: int, wait: bool = False) -> int:
        """Stores the new rows, and returns their count. `wait` is for the engine to take them.

        Raises OSError. The delivery can then be repeated, as rows are stored only once.
        """
        stored = self._store(delivery.samples(), wait)
        self.rows.update(stored=stored, repeated=delivery.rows - stored, left_out=left_out)
        return stored


class Spool:
    """The rows that wait for one shard's engine."""

    def __init__(self, db: Database, store: Store) -> None:
        self.waiting, self._store = spool.waiting_rows(db), store
        self._storing = threading.Lock()  # from the look for repeats until the rows are stored
        self._changed = threading.Condition()
        self._taken, self._done = (0, 0), 0  # a part's number and the rows up to it; the last done

    def add(self, samples: Iterable[Sample], wait: bool) -> list[spool.Part]:
        """Stores all the new ones, or raises OSError.

        With `wait`, it returns once the engine has committed them, or after ten seconds.
        """
        if self.waiting >= MAX_ROWS:
            raise TimeoutError(f"{self.waiting:,} rows wait for the engine; try again later")
        with self._storing:
            with self._store.side_transaction(False, _WAIT_SECONDS) as db:
                parts = spool.new_parts(db, samples)
            with self._store.side_transaction(True, _WAIT_SECONDS) as db:
                last = spool.add(db, parts)
            with self._changed:
                self.waiting += sum(part.rows for part in parts)
        with self._changed:
            self._changed.wait_for(lambda: self._done >= last, _WAIT_SECONDS * wait)
        return parts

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
