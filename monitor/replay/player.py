"""Plays samples into an engine, with their arrival as the clock and fits done on the spot."""

import sqlite3
from collections.abc import Callable, Iterable
from itertools import islice
from math import inf

from threadpoolctl import threadpool_limits

from monitor.engine.engine import Engine
from monitor.engine.fitting import try_fit
from monitor.engine.ledger import Score
from monitor.records import Alert, Sample
from monitor.runtime import archive
from monitor.store.database import transaction

_BATCH = 5000
_BATCHES_PER_WRITE = 10

Sink = Callable[[list[Score], list[Alert]], None]


def play(
    db: sqlite3.Connection, engine: Engine, samples: Iterable[tuple[float, Sample]], sink: Sink
) -> None:
    """Gives `sink` the scores and alerts in the order of the samples that decided them."""
    engine.ledger.scores = []
    remaining, now, batches = iter(samples), None, 0
    with threadpool_limits(1):  # the matrices are small, and threads only get in each other's way
        while batch := list(islice(remaining, _BATCH)):
            for arrival, sample in batch:
                if now is None or arrival > now:
                    _pass_time(engine, now, arrival)
                    now = arrival
                engine.ingest(sample)
            _finish(db, engine, sink)
            if (batches := batches + 1) % _BATCHES_PER_WRITE == 0:
                with transaction(db):
                    archive.store_steps(db, engine, inf)
                archive.steps_stored(engine)
        engine.close_steps()
        _finish(db, engine, sink)


def _pass_time(engine: Engine, now: float | None, until: float) -> None:
    """Stops at every moment when something falls due, as a daemon's clock would."""
    if now is None:
        engine.tick(until, 0.0)
        return
    while (wait := max(engine.silence.next_due - engine.fleet.clock, 1e-3)) < until - now:
        now += wait
        engine.tick(now, wait)
    engine.tick(until, until - now)


def _finish(db: sqlite3.Connection, engine: Engine, sink: Sink) -> None:
    engine.drain()
    while requests := engine.schedule.requests:
        request = requests.pop(next(iter(requests)))
        engine.fitted(request.key, try_fit(request, archive.for_fit(db, engine, request)))
        engine.drain()
    scores, engine.ledger.scores = engine.ledger.scores or [], []
    sink(sorted(scores, key=lambda score: score.sequence), engine.ledger.take_alerts())
