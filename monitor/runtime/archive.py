"""A station's history, which is partly on disk and partly still in the engine."""

import sqlite3
from collections.abc import Iterator
from math import inf

from monitor.engine.engine import Engine
from monitor.engine.fitting import FitRequest
from monitor.engine.station import BLOCK_ROWS, Block, Station
from monitor.features.series import Series, merge
from monitor.store import history


def between(
    db: sqlite3.Connection, engine: Engine, name: str, first: float = -inf, end: float = inf
) -> Series:
    """The closed steps that start in [first, end), late readings included."""
    held, parts = _in_memory(engine, name)
    series = merge([*history.read_between(db, name, held, first, end), *parts])
    return series[(series.start >= first) & (series.start < end)]


def for_fit(db: sqlite3.Connection, engine: Engine, request: FitRequest) -> list[Series]:
    histories = []
    for source in request.sources:
        held, parts = _in_memory(engine, source.station)
        histories.append(merge([*history.read_for_fit(db, source, held), *parts]))
    return histories


def _in_memory(engine: Engine, name: str) -> tuple[tuple[int, int], list[Series]]:
    """Also of earlier stations of that name, retired since the last checkpoint."""
    stations = [s for s in (*engine.retired, engine.stations.get(name)) if s and s.name == name]
    if not stations:
        return (-1, 0), []
    number, steps = stations[-1].unstored()
    earlier = [station.steps(station.stored, station.state.rows) for station in stations[:-1]]
    late = [part for station in stations for part in station.late]
    return (stations[-1].state.origin, number), [*earlier, steps, *late]


def store_steps(db: sqlite3.Connection, engine: Engine, retention: float) -> None:
    """Within a transaction. Once that is committed, call `steps_stored`."""
    stations = _changed(engine)
    history.write(db, _blocks([*engine.retired, *stations]))
    for station in stations:
        state = station.state
        grew = state.rows // BLOCK_ROWS > station.stored // BLOCK_ROWS or station.late
        if grew and retention < inf:
            model = engine.schedule.model_of(station)
            age = retention if model else retention + _warmup_seconds(station)
            oldest_held = station.steps(0, state.rows).start.min(initial=inf)
            before = min(state.newest - age, float(oldest_held))
            history.prune(db, station.name, before, (model.first, model.last) if model else (0, 0))


def steps_stored(engine: Engine) -> None:
    for station in _changed(engine):
        model = engine.schedule.model_of(station)
        station.mark_stored(model.windows.reach if model else 0)
    engine.changed.clear()
    engine.retired.clear()


def _changed(engine: Engine) -> list[Station]:
    return [engine.stations[name] for name in engine.changed if name in engine.stations]


def _blocks(stations: list[Station]) -> Iterator[Block]:
    for station in stations:
        yield from station.blocks()
        if station.late:
            yield history.late_block(station.name, station.state.origin, station.late)


def _warmup_seconds(station: Station) -> float:
    return station.settings.model.warmup.in_seconds(station.state.step or 1)
