"""Keeps the work list up to date on a thread of its own.

The thread goes round the fleet a few stations at a time, and rests so that this takes a small
share of a core. A station with a new alert or action is looked at out of turn. The engine's thread
only hands over the steps that it has not stored yet.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any, TypeVar

from monitor.runtime.recorder import Recorder
from monitor.series import Series
from monitor.store.changes import Changes
from monitor.store.sql import Store
from monitor.survey.surveyor import Surveyor
from monitor.worklist.entry import Entry, ranked

log = logging.getLogger(__name__)
T = TypeVar("T")

_BATCH = 100  # stations
# A turn competes with the engine, and keeps SQLite from emptying its write-ahead log.
_TURN_SECONDS = 0.2
_SHARE = 0.03  # of a core
_FIRST_SHARE = 0.15  # while some stations have never been looked at
_SHORTEST_REST = 2.0  # seconds
_REST_AFTER_ERROR = 60.0
_LONGEST_PAUSE = 30.0  # while the engine drains a backlog, and no reader asks
_WAIT = 0.6  # seconds for which a reader waits for the newest changes


class WorkList:
    def __init__(
        self, recorder: Recorder, store: Store, call: Callable[[Callable[[Recorder], Any]], Any]
    ):
        """`call` runs a function on the engine's thread."""
        self._recorder, self._store, self._call = recorder, store, call
        self._entries: dict[str, Entry] = {}
        self._ranked: list[Entry] = []
        self.unjudged: dict[str, str] = {}  # by station: why its cooling is not judged
        self._surveyed: set[str] = set()
        self._changes = Changes()
        self._changed: set[str] = set()
        self._round: list[str] = []  # the stations that are left of it
        self._surveyor, self._config = self._new_surveyor(), recorder.view.config
        self._wake, self._caught_up = threading.Event(), threading.Event()
        self._running = False

    @property
    def unsurveyed(self) -> int:
        """How many stations have not been looked at yet."""
        return sum(name not in self._surveyed for name in self._recorder.view.names())

    def cached(self) -> list[Entry]:
        """Ranked, with those that are put off or closed at the end."""
        return self._ranked

    def entries(self) -> list[Entry]:
        """The same, after a short wait for the newest alerts and actions to be taken in."""
        caught_up = self._caught_up
        self._wake.set()
        caught_up.wait(_WAIT if self._running else 0)
        return self._ranked

    def record(self, station: str) -> str | None:
        """Its entry as it stands now, in the form that is stored with an action."""
        return self._surveyor.record(station, time.time())

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="worklist")
        self._running = True
        thread.start()
        try:
            yield
        finally:
            self._running = False
            self._wake.set()
            thread.join()

    def _run(self) -> None:
        while self._running:
            self._wake.clear()
            asked, self._caught_up = self._caught_up, threading.Event()
            began, rest = time.thread_time(), _SHORTEST_REST
            try:
                behind = self._turn()
                rest = (time.thread_time() - began) * (1 / (_FIRST_SHARE if behind else _SHARE) - 1)
                if not behind:
                    asked.set()
                    rest = rest if self._round else max(rest, _SHORTEST_REST)
            except TimeoutError:
                pass  # the engine is too busy, or stopping
            except Exception:
                log.exception("the work list could not be brought up to date")
                rest = _REST_AFTER_ERROR
            self._wake.wait(rest)
            resume = time.monotonic() + _LONGEST_PAUSE
            while (
                self._recorder.is_behind and time.monotonic() < resume and not self._wake.wait(0.5)
            ):
                pass

    def _turn(self) -> bool:
        """Surveys one batch. Returns whether more stations wait to be looked at out of turn."""
        view = self._recorder.view
        with self._store.reading() as db:
            self._changed |= self._changes.take(db)
        present = set(view.names())
        if not self._round or self._surveyor.view is not view or self._config is not view.config:
            self._config = view.config  # another after a reload
            self._round, self._surveyor = list(present), self._new_surveyor()
        # Those that were retired or renamed are looked at too, which drops their entries.
        unseen = (present ^ self._surveyed) - self._changed
        urgent, names = self._changed | unseen, chain(self._changed, unseen, reversed(self._round))
        batch, done, deadline = list(dict.fromkeys(islice(names, _BATCH))), set(), None
        with closing(self._surveyor.entries(batch, time.time())) as entries:
            for name, entry in entries:
                _put(self._entries, name, entry)
                _put(self.unjudged, name, self._surveyor.unjudged.pop(name, ""))
                done.add(name)
                deadline = deadline or time.monotonic() + _TURN_SECONDS  # after the engine's answer
                if time.monotonic() > deadline:
                    break
        while self._round and self._round[-1] in done:
            self._round.pop()
        self._ranked = ranked(self._entries.values())
        self._changed -= done
        self._surveyed |= done
        self._surveyed -= done - present
        return not urgent <= done

    def _new_surveyor(self) -> Surveyor:
        return Surveyor(self._recorder.view, self._store.reading, self.unstored)

    def unstored(self, names: Sequence[str]) -> dict[str, list[Series]]:
        """Those stations' newest steps, fetched from the engine's thread."""

        def copy(recorder: Recorder) -> dict[str, list[Series]]:
            return {name: recorder.archive.unstored(name, unclosed=True) for name in names}

        return dict(self._call(copy)) if names else {}


def _put(values: dict[str, T], name: str, value: T | None) -> None:
    if value:
        values[name] = value
    else:
        values.pop(name, None)
