"""Plays samples into an engine, with their arrival as the clock and fits done on the spot."""

import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import islice
from math import inf
from typing import TypeVar

from threadpoolctl import threadpool_limits

from monitor.engine.engine import Engine
from monitor.engine.fitting import try_fit
from monitor.engine.ledger import Score
from monitor.records import Alert, Sample
from monitor.runtime import archive
from monitor.store.database import transaction

_BATCH = 5000
_SAMPLES_PER_WRITE = 50_000

Sink = Callable[[list[Score], list[Alert]], None]
Event = TypeVar("Event", Score, Alert)


def play(
    db: sqlite3.Connection, engine: Engine, samples: Iterable[tuple[float, Sample]], sink: Sink
) -> None:
    """Scores and alerts come in time order, so a prefix gives a prefix of the whole's."""
    held_scores: list[Score] = []
    held_alerts: list[Alert] = []

    def in_time_order(scores: list[Score], alerts: list[Alert]) -> None:
        held_scores.extend(scores)
        held_alerts.extend(alerts)
        starts = (step.start for station in engine.stations.values() for step in station.state.open)
        settled = min(starts, default=inf)
        sink(_take_before(held_scores, settled), _take_before(held_alerts, settled))

    player = Player(db, engine, in_time_order)
    with threadpool_limits(1):  # the matrices are small, and threads only get in each other's way
        player.play(samples)
        player.finish()


def _take_before(events: list[Event], time: float) -> list[Event]:
    events.sort(key=lambda event: (event.time, event.station or ""))
    count = bisect_left(events, time, key=lambda event: event.time)
    taken, events[:count] = events[:count], []
    return taken


class Player:
    """Gives `sink` the scores and alerts in the order of the samples that decided them."""

    def __init__(self, db: sqlite3.Connection, engine: Engine, sink: Sink) -> None:
        self._db, self._engine, self._sink = db, engine, sink
        self._now: float | None = None
        self._unwritten = 0
        engine.ledger.scores = []

    def play(self, samples: Iterable[tuple[float, Sample]]) -> None:
        remaining, engine = iter(samples), self._engine
        while batch := list(islice(remaining, _BATCH)):
            for arrival, sample in batch:
                if self._now is None or arrival > self._now:
                    self.pass_time(arrival)
                engine.ingest(sample)
            self.settle()
            self._unwritten += len(batch)
            if self._unwritten >= _SAMPLES_PER_WRITE:
                with transaction(self._db):
                    archive.store_steps(self._db, engine, inf)
                archive.steps_stored(engine)
                self._unwritten = 0

    def pass_time(self, until: float) -> None:
        """Stops at every moment when something falls due, as a daemon's clock would."""
        engine, now = self._engine, until if self._now is None else self._now
        while (wait := max(engine.silence.next_due - engine.fleet.clock, 1e-3)) < until - now:
            now += wait
            self._tick(now, wait)
        self._tick(until, until - now)
        self._now = until

    def _tick(self, now: float, listened: float) -> None:
        self._engine.tick(now, listened)
        if self._engine.silence.deferred:  # in a daemon, those steps were judged long ago
            self.settle()
            self._engine.tick(now, 0.0)

    def settle(self) -> None:
        engine = self._engine
        engine.drain()
        while requests := engine.schedule.requests:
            request = requests.pop(next(iter(requests)))
            engine.fitted(request.key, try_fit(request, archive.for_fit(self._db, engine, request)))
            engine.drain()
        scores, engine.ledger.scores = engine.ledger.scores or [], []
        self._sink(sorted(scores, key=lambda score: score.sequence), engine.ledger.take_alerts())

    def finish(self) -> None:
        self._engine.close_steps()
        self.settle()
