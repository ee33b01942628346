"""Puts the engine's thread before those that serve pages, metrics and the work list.

Python shares its interpreter evenly among busy threads. So a scrape of a large fleet would halve
the engine's speed for seconds, and a breach would wait behind it.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_RUN_SECONDS = 0.005
_WAIT_SECONDS = 0.05  # at most, so that a daemon which is behind still answers


class Priority(threading.local):
    """One object for all threads. Only the event is shared."""

    def __init__(self, engine_idle: threading.Event) -> None:
        self._engine_idle, self._resumed, self._is_engine = engine_idle, 0.0, False

    @contextmanager
    def engine_at_work(self) -> Iterator[None]:
        self._is_engine = True
        self._engine_idle.clear()
        try:
            yield
        finally:
            self._engine_idle.set()

    def give_way(self) -> None:
        """Call often in a long loop. After running for a while, it waits for the engine."""
        if not self._is_engine and time.monotonic() - self._resumed > _RUN_SECONDS:
            self._engine_idle.wait(_WAIT_SECONDS)
            self._resumed = time.monotonic()
