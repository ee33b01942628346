"""A station's history, which is partly on disk and partly still in the engine."""

from functools import cached_property
from math import inf

from monitor.engine.engine import Engine
from monitor.engine.publishing import publish
from monitor.engine.view import EngineView
from monitor.model.fitting import FitRequest
from monitor.series import Series, merge
from monitor.store import history
from monitor.store.sql import Database


class Archive:
    """Reads history, on the engine's thread only. Blocks after `newest` are ignored."""

    def __init__(self, db: Database, engine: Engine, newest: int = 0) -> None:
        self.db, self.engine, self.newest = db, engine, newest

    @cached_property
    def view(self) -> EngineView:
        """The engine as it is when this is first read. `publish` brings it up to date."""
        return publish(self.engine, EngineView(self.engine.config))

    def between(
        self, name: str, first: float = -inf, end: float = inf, unclosed: bool = False
    ) -> Series:
        """The steps that start in [first, end), late readings included, and open ones if asked."""
        parts = history.read_between(self.db, name, first, end, self.newest)
        series = merge([*parts, *self.unstored(name, unclosed)])
        return series[(series.start >= first) & (series.start < end)]

    def for_fit(self, request: FitRequest) -> list[Series]:
        """At least the steps that each of the request's sources asks for."""
        histories = []
        for name, until, steps, gaps, recalled in request.sources:
            whole = [(gap.start, gap.end) for gap in gaps if gap.channel is None]
            parts = history.read_latest(self.db, name, until, steps, whole, recalled, self.newest)
            histories.append(merge([*parts, *self.unstored(name)]))
        return histories

    def fill_look_back(self) -> None:
        """After a start or a reload, reads the earlier steps that stations' models will need."""
        engine = self.engine
        while engine.resumed:
            station = engine.resumed.pop()
            rows = station.rows
            if (first := max(rows.judged - engine.scoring.look_back(station), 0)) < rows.first:
                read = history.read_rows(self.db, station.origin, first, rows.stored, self.newest)
                rows.prepend(read[: max(len(read) - (rows.stored - rows.first), 0)])

    def unstored(self, name: str, unclosed: bool = False) -> list[Series]:
        """The steps that are not on disk yet, also of stations of this name that were retired.

        `unclosed` adds open steps, and late ones that wait to be judged.
        """
        fleet, parts = self.engine.fleet, []
        for station in filter(None, (*fleet.gone.get(name, ()), fleet.stations.get(name))):
            rows = station.rows
            parts += [rows.series(rows.stored, rows.end), *rows.late]
            parts += [station.stream.steps.unclosed()] if unclosed else []
        queued = self.engine.queues.late.get(name, ()) if unclosed else ()
        return parts + [late.series for late in queued]

    def channels(self) -> dict[str, set[str]]:
        """Every station that has any history, and its channels."""
        known, fleet = history.channels(self.db), self.engine.fleet
        for name in {*fleet.stations, *fleet.gone}:
            parts = self.unstored(name, unclosed=True)
            known.setdefault(name, set()).update(*(part.channels for part in parts))
        return known
