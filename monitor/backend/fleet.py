"""The whole fleet, as the routes see it. It asks one shard, or asks all and merges."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from copy import copy
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Self, TypeVar, get_args

from monitor.backend import merging
from monitor.backend.host import Host
from monitor.backend.merging import joined
from monitor.backend.metrics import Metrics
from monitor.backend.ranking import Rankings
from monitor.backend.shard import NotFound, Selection, ShardBackend
from monitor.config.folder import Folder, TableSettings
from monitor.config.root import Config
from monitor.config.values import normal_name
from monitor.daemon.delivery import MAX_ROWS
from monitor.daemon.intake import Intake
from monitor.engine.view import Condition
from monitor.files.text import unpacked
from monitor.records import Action, Report, Sample, UserError
from monitor.store import spool
from monitor.store.sql import Unreachable
from monitor.survey.surveyor import unjudged_notes
from monitor.web import views
from monitor.web.models import (
    ActionView,
    AlertView,
    Fleet,
    History,
    Job,
    NodeView,
    Overview,
    Shift,
    StationView,
    Stored,
    Topics,
    WorkList,
)
from monitor.web.render import render
from monitor.web.requests import ActionQuery, AlertQuery, Command, FleetQuery, Paged, epoch_of
from monitor.worklist.entry import Entry, Status, ranked
from monitor.worklist.ranking import Metered, Ranking, RankingRequest

T = TypeVar("T")

_AT_ONCE = 16  # shards that one request asks
_WARNINGS_SHARE = 0.005  # of a core; a large fleet's warnings are kept for as long as that takes


class Backend:
    """Raises `UserError` for a wrong request, and `TimeoutError` when it cannot answer now."""

    def __init__(self, host: Host) -> None:
        self._host, self.logins = host, host.logins
        self._lenient = False
        self.intake = Intake(self._spool, self._refuse_if_stopping)
        self._metrics, self._rankings = Metrics(host, self.intake), Rankings()
        self._warnings: tuple[float, Config | None, list[str]] = 0.0, None, []

    @property
    def config(self) -> Config:
        return self._host.config

    def lenient(self) -> Self:
        """One whose lists leave out the shards that are out of reach, where this one would raise.

        `overview` names those shards, so this is only for views that show it.
        """
        backend = copy(self)
        backend._lenient = True
        return backend

    def metrics(self, with_table: bool) -> Iterator[bytes]:
        return self._metrics.parts(with_table)

    def health(self, with_storage: bool) -> tuple[bool, str]:
        """Never blocks, nor does `readiness`."""
        healths, outage = [daemon.health for daemon in self._host.daemons()], self._host.outage()
        problems = [*filter(None, (outage, *(health.problem() for health in healths)))]
        stalled = any(health.problem() and not health.storage_problem for health in healths)
        lines = problems[:1] or ["ok"]
        if any(health.backpressure for health in healths):
            lines.append("too many steps wait for models, so messages wait at the broker")
        if restarts := self._host.pool.restarts:
            lines.append(f"refit workers were restarted {restarts} times")
        return not (problems if with_storage else stalled), "\n".join(lines)

    def readiness(self) -> tuple[bool, str]:
        if outage := self._host.outage():
            return False, outage
        brokers = [daemon.subscriber.status() for daemon in self._host.daemons()]
        ready = all(broker.subscribed for broker in brokers) and not self._host.loading
        problem = next((broker.problem for broker in brokers if broker.problem), None)
        return ready, problem or ("ok" if ready else "connecting")

    def overview(self) -> Overview:
        problems = self._host.problems()
        if not self._host.reloaded:
            problems.append("the config was not reloaded; the log says why")

        def ask(shard: ShardBackend) -> Overview | None:
            try:
                return shard.overview()
            except Unreachable as error:
                problems.append(f"{error}. Its stations and alerts are missing here")
                return None

        topics = [f"{s.folder}/" if isinstance(s, Folder) else s.topic for s in self.config.sources]
        return merging.overview(self._ask(ask), problems, topics)

    def nodes(self) -> list[NodeView]:
        """Those of the cluster, if this is one."""
        return self._host.nodes()

    def config_warnings(self) -> list[str]:
        until, config, warnings = self._warnings
        if time.monotonic() > until or config is not self.config:
            try:
                facts, seconds = self._ask_at_cost(lambda shard: shard.station_facts())
            except Unreachable:  # a setting may be for the very stations that are missing
                return []
            warnings = views.warnings_from(self.config, facts)
            self._warnings = time.monotonic() + seconds / _WARNINGS_SHARE, self.config, warnings
        return warnings

    def topics(self) -> Topics | None:
        """What the latest look at the broker's topics has found, if there was one."""
        with suppress(Unreachable):
            return self._host.shards()[0].topics()
        return None

    def look_at_topics(self) -> None:
        """Starts a look, unless one is under way."""
        self._host.shards()[0].look_at_topics()

    def take_table(self, path: Path, settings: TableSettings, named: bool) -> Stored:
        """Returns once the rows are on disk, as does `take_payload`.

        `named` says that the sender chose the file's name, which may then name its station.
        """
        intake, stem = self.intake, unpacked(path).stem
        with intake.delivery(self.config) as delivery:
            try:
                table = delivery.add(path, settings)
                after_file = any(name.partition("/")[0] == stem for name in table.stations)
                if after_file and not (named or settings.station):
                    raise UserError("the table names no station: add ?station= or ?station_column=")
            except UserError:
                intake.refused_tables += 1
                raise
            stored = intake.store(delivery, table.rejections.total(), wait=True)
        return Stored(rows=stored, repeated=table.rows - stored, left_out=table.left_out)

    def take_payload(self, topic: str, payload: bytes) -> Stored:
        """Every shard decodes it, as if from the broker."""
        now = time.time()
        rows, reasons = self._ask(lambda shard: shard.take_message(topic, payload, now))[0]
        if reasons and not rows:
            raise UserError("; ".join(reasons))
        return Stored(rows=rows, repeated=0, left_out=reasons)

    def fleet(self, query: FleetQuery) -> Fleet:
        end, counts = query.offset + query.limit, Counter(dict.fromkeys(get_args(Condition), 0))
        found = self._ask(lambda shard: shard.search(query.q, query.state, end))
        for states, _ in found:
            counts.update(states)
        names = [place[-1] for place in sorted(joined(p for _, p in found))[query.offset : end]]
        rows = {row.station: row for row in joined(self._ask(lambda shard: shard.rows(names)))}
        total = counts[query.state] if query.state else counts.total()
        return Fleet(states=counts, total=total, stations=[rows[n] for n in names if n in rows])

    def station(self, name: str) -> StationView:
        return self._owner(name).station(name)

    def history(self, name: str, end: float | None, span: float | None) -> History:
        return self._owner(name).history(name, end, span)

    def evidence(self, alert: AlertView) -> History:
        """The history around an alert, with what was expected at the time."""
        return self._owner(alert.station or "").evidence(alert)

    def alerts(self, query: AlertQuery) -> list[AlertView]:
        firing = None if query.status is None else query.status == "firing"
        shards, selection, part = self._selection(query)
        found = self._ask(lambda shard: shard.alerts(selection, firing, query.kind), shards)
        return sorted(joined(found), key=lambda alert: (-alert.started.timestamp(), alert.id))[part]

    def alert(self, id: str) -> AlertView:
        return self._holders(lambda shard: shard.alert(id))[0][1]

    def shared_alerts(self, most: int) -> list[AlertView]:
        """Those that are firing for a whole group, or for the daemon itself."""
        return merging.gravest(self._ask(lambda shard: shard.shared_alerts(most)), most)

    def shift(self, most: int) -> Shift:
        return merging.shift(self._ask(lambda shard: shard.shift(most)), most)

    def worklist(self, statuses: Sequence[str], part: Paged) -> WorkList:
        end = part.offset + part.limit
        lists = self._ask(lambda shard: shard.worklist(statuses, end))
        entries = ranked(joined(each.entries for each in lists))
        return WorkList(
            counts={s: sum(each.counts.get(s, 0) for each in lists) for s in get_args(Status)},
            unsurveyed=sum(each.unsurveyed for each in lists),
            notes=unjudged_notes(dict(joined(each.unjudged.items() for each in lists))),
            jobs=[*map(self._job, entries[part.offset : end])],
        )

    def job(self, station: str) -> Job | None:
        """Its entry on the work list."""
        entry = self._owner(station).entry(station)
        return self._job(entry) if entry else None

    def ranking(self, request: RankingRequest, key: str) -> Ranking:
        """`key` is the request as it was written. A repeated one may be answered from memory."""

        def gather(first: float, end: float) -> tuple[list[tuple[str, Metered | str]], float]:
            return self._ask_at_cost(lambda shard: shard.metered(first, end))

        return self._rankings.get(self.config, request, key, gather)

    def report(self, seconds: float) -> Report:
        config, now = self.config, time.time()
        first = max(now - seconds, 0)
        period = merging.period(self._ask(lambda shard: shard.period(first, now), whole=True))
        since, until = (datetime.fromtimestamp(moment, config.timezone) for moment in (first, now))
        title = f"Report for {since.day} {since:%b} to {until.day} {until:%b %Y}"
        values = {"period": period, "title": title, "info_for": config.info_for}
        html = render("weekly.html", zone=config.timezone, **values)
        return Report(title, "\n".join(period.lines()), html)

    def actions(self, query: ActionQuery) -> list[ActionView]:
        shards, selection, part = self._selection(query)
        return merging.actions(self._ask(lambda shard: shard.actions(selection), shards))[part]

    def action(self, id: int) -> ActionView:
        return self._holders(lambda shard: shard.action(id))[0][1]

    def act(self, command: Command) -> ActionView:
        now, start = time.time(), epoch_of(command.start, self.config.timezone)
        end = (start or now) + command.duration if command.duration else None
        given = command.model_dump(exclude={"start", "duration"})
        action = Action(**given, time=now, start=start, end=end)
        if action.station:
            return self._owner(action.station).act(action)
        shards: list[ShardBackend] = self._host.shards()
        if len(shards) > 1 and (alert := action.alert):
            shards = [self._holders(lambda shard: shard.alert(alert))[0][0]]
        self._ask(lambda shard: shard.overview(), shards[1:])  # so that it is not done by halves
        return _on_each(shards, lambda shard, id: shard.act(replace(action, id=id)))

    def undo(self, id: int, by: str, seen: int | None) -> ActionView:
        shards: list[ShardBackend] = self._host.shards()
        if len(shards) > 1:
            shards = [shard for shard, _ in self._holders(lambda shard: shard.action(id))]
        return _on_each(shards, lambda shard, _: shard.undo(id, by, seen))

    def has_room(self) -> bool:
        """For more rows of tables."""
        return all(daemon.spool.waiting < MAX_ROWS for daemon in self._host.daemons())

    def _owner(self, station: str) -> ShardBackend:
        return self._host.shards().of(normal_name(station))

    def _ask(
        self,
        question: Callable[[ShardBackend], T],
        shards: Sequence[ShardBackend] | None = None,
        whole: bool = False,
    ) -> list[T]:
        """The answers of these shards, or of all. With `whole`, even a lenient one needs each."""
        shards = self._host.shards() if shards is None else shards

        def answer(shard: ShardBackend) -> list[T]:
            try:
                return [question(shard)]
            except Unreachable:
                if whole or not self._lenient:
                    raise
                return []

        if len(shards) < 2:
            return joined(map(answer, shards))
        with ThreadPoolExecutor(_AT_ONCE, "ask") as threads:
            return joined(threads.map(answer, shards))

    def _ask_at_cost(
        self, question: Callable[[ShardBackend], tuple[list[T], float]]
    ) -> tuple[list[T], float]:
        """For a question that shards answer with a list, and the CPU seconds that it took."""
        answers = self._ask(question, whole=True)
        return joined(part for part, _ in answers), sum(seconds for _, seconds in answers)

    def _holders(self, find: Callable[[ShardBackend], T]) -> list[tuple[ShardBackend, T]]:
        """The shards that have a thing, each with its copy. Raises `NotFound` if none has."""
        missing: list[NotFound] = []

        def look(shard: ShardBackend) -> list[tuple[ShardBackend, T]]:
            try:
                return [(shard, find(shard))]
            except NotFound as error:
                missing.append(error)
                return []

        if found := joined(self._ask(look)) or joined(self._ask(look, whole=True)):
            return found
        raise missing[0]

    def _selection(self, query: ActionQuery) -> tuple[Sequence[ShardBackend], Selection, slice]:
        """Whom to ask, for what, and which part of their merged answers is the page."""
        shards = [self._owner(query.station)] if query.station else self._host.shards()
        since, until = (epoch_of(time, self.config.timezone) for time in (query.since, query.until))
        # Of several shards, any may hold all the rows before the page.
        ahead = query.offset if len(shards) > 1 else 0
        selection = Selection(
            station=query.station,
            since=since,
            until=until,
            offset=query.offset - ahead,
            limit=query.limit + ahead,
        )
        return shards, selection, slice(ahead, ahead + query.limit)

    def _job(self, entry: Entry) -> Job:
        return Job.model_validate(entry.to_json() | {"info": self.config.info_for(entry.station)})

    def _spool(self, samples: Iterable[Sample], wait: bool) -> int:
        """Gives each shard its stations' rows, and those of the stations that lend context."""
        shards, lenders = self._host.shards(), self.config.lenders
        batches = {shard: spool.Batches() for shard in shards}
        for sample in samples:
            for shard in shards if sample.station in lenders else (shards.of(sample.station),):
                batches[shard].add(sample)
        packed = {shard: rows for shard, own in batches.items() if (rows := own.packed())}
        return sum(self._ask(lambda shard: shard.take_rows(packed[shard], wait), [*packed]))

    def _refuse_if_stopping(self) -> None:
        if self._host.stopping:
            raise TimeoutError("the daemon is stopping")


def _on_each(
    shards: Sequence[ShardBackend], do: Callable[[ShardBackend, int], ActionView]
) -> ActionView:
    """Does an action on each shard, under the id that the first gives it.

    Some may refuse, since they have it already from an attempt that was cut short.
    """
    done, refusals = list[ActionView](), list[UserError]()
    for shard in shards:
        try:
            done.append(do(shard, done[0].id if done else 0))
        except UserError as error:
            refusals.append(error)
    if not done:
        raise refusals[0]
    return done[0]
