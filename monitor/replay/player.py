"""Plays samples into an engine, with their arrival as the clock and fits done on the spot."""

import multiprocessing
import os
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from math import inf
from typing import TypeVar

from threadpoolctl import threadpool_limits

from monitor.alerts.sharing import FEWEST
from monitor.config.root import Config
from monitor.engine import actions
from monitor.engine.engine import Engine
from monitor.engine.publishing import publish
from monitor.model.fitting import try_fit
from monitor.records import Action, Alert, Sample, Score
from monitor.runtime import checkpoint
from monitor.runtime.archive import Archive
from monitor.store.sql import Database

_BATCH = 5000
_SAMPLES_PER_WRITE = 50_000
_HEAP_BYTES = 30_000_000

Sink = Callable[[list[Score], list[Alert]], None]
Event = TypeVar("Event", Score, Alert)


def play(player: "Player", samples: Iterable[tuple[float, Sample]], sink: Sink) -> None:
    """Plays a whole recording. `sink` gets scores and alerts in time order, as they settle."""
    held_scores: list[Score] = []
    held_alerts: list[Alert] = []

    def in_time_order(scores: list[Score], alerts: list[Alert]) -> None:
        held_scores.extend(scores)
        held_alerts.extend(alerts)
        settled = player.settled
        sink(_take_before(held_scores, settled), _take_before(held_alerts, settled))

    player.sink = in_time_order
    # Once it has freed so large a block, glibc stops returning each fit's arrays to the system,
    # which saves about a tenth of the time.
    bytes(_HEAP_BYTES)
    with threadpool_limits(1):  # the matrices are small, and threads only get in each other's way
        player.play(samples)
        player.finish()


def other_process() -> ProcessPoolExecutor:
    """For a replay that runs beside this process's own work."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _end_with_parent)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _take_before(events: list[Event], time: float) -> list[Event]:
    events.sort(key=lambda event: (event.time, event.station or ""))
    count = bisect_left(events, time, key=lambda event: event.time)
    taken, events[:count] = events[:count], []
    return taken


class Player:
    """Gives `sink` the scores and alerts in the order of the samples that decided them."""

    def __init__(self, db: Database, config: Config, fit_first: int | None = None) -> None:
        """`db` is a scratch database, for the history that fits read."""
        self._engine = Engine(config, fit_first=fit_first)
        self.archive = Archive(db, self._engine)
        self.view = self.archive.view
        self.sink: Sink = lambda scores, alerts: None
        self._now: float | None = None
        self._unwritten = 0
        # Numbers of inputs, up to which all stations are judged in turn.
        self._marks: list[float] = []
        self._engine.scoring.scores = []

    @property
    def settled(self) -> float:
        """The time before which no open step can give a score any more."""
        stations = self._engine.fleet.stations.values()
        return min((station.stream.open_since for station in stations), default=inf)

    def play(self, samples: Iterable[tuple[float, Sample]]) -> None:
        """Takes pairs of an arrival and a sample."""
        remaining, engine = iter(samples), self._engine
        while batch := list(islice(remaining, _BATCH)):
            for arrival, sample in batch:
                if self._now is None or arrival > self._now:
                    self._mark()
                    self.pass_time(arrival)
                engine.ingest(sample, engine.state.now)
            self.settle()
            self._unwritten += len(batch)
            if self._unwritten >= _SAMPLES_PER_WRITE:
                with self.archive.db.transaction():
                    checkpoint.write_whole(self.archive, history_only=True)
                self._unwritten = 0

    def pass_time(self, until: float) -> None:
        """Stops at every moment when something falls due, as a daemon's clock would."""
        engine, now = self._engine, until if self._now is None else self._now
        while (wait := max(engine.next_due, 1e-3)) < until - now:
            if engine.awaits_steps:  # a daemon has judged them by now
                self.settle()
            now += wait
            engine.tick(now, wait)
        engine.tick(until, until - now)
        self._now = until

    def act(self, action: Action, alert: Alert | None = None) -> Action:
        """Applies an operator's action now. A verdict comes with its alert."""
        self.settle()
        action = actions.apply(self._engine, action, alert)
        self.settle()
        return action

    def undo(self, action: Action) -> None:
        actions.undo(self._engine, action, self._engine.state.now)
        self.settle()

    def settle(self) -> None:
        """Judges every closed step, with the fits that this takes."""
        engine = self._engine
        marks, self._marks = self._marks, []
        for until in (*marks, inf):
            engine.drain(until=until)
            while requests := engine.schedule.requests:
                request = requests.pop(next(iter(requests)))
                engine.fitted(request.key, try_fit(request, self.archive.for_fit(request)))
                if not requests:
                    engine.drain(until=until)
        scores, engine.scoring.scores = engine.scoring.scores or [], []
        publish(engine, self.view)
        self.sink(sorted(scores, key=lambda score: score.sequence), engine.log.take())

    def finish(self) -> None:
        self._engine.finish()
        self.settle()

    def _mark(self) -> None:
        """Keeps stations in step, as in a daemon. Else what they share would go unseen."""
        count, sequence = len(self._engine.fleet.stations), self._engine.state.sequence
        if count >= FEWEST and sequence >= (self._marks[-1] if self._marks else 0) + 2 * count:
            self._marks.append(sequence)
