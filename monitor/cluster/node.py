"""A process in a cluster: the `Host` of the shards that it holds, and its way to the others."""

import logging
import os
import secrets
import time
from functools import partial
from pathlib import Path
from typing import NoReturn, cast

from monitor.backend.host import Shards
from monitor.backend.reports import Build
from monitor.backend.shard import ShardBackend
from monitor.cluster.calls import Caller, RemoteShard
from monitor.cluster.logins import SharedLogins
from monitor.cluster.membership import BEATS, Membership
from monitor.config.root import Config
from monitor.daemon.logs import Throttle
from monitor.daemon.service import Daemon, Reread
from monitor.daemon.signals import Flags
from monitor.daemon.workers import Pool
from monitor.store import cluster
from monitor.store.cluster import Roster
from monitor.store.postgres import Server
from monitor.store.sql import Unreachable
from monitor.web.models import NodeView

log = logging.getLogger(__name__)

_MISSED_BEATS = 4  # after which a node is not asked any more, so that no page waits for it
_WATCHER = ".stationwatch.node"  # in a folder: the id of the node that takes its files


class Node:
    def __init__(self, config: Config, port: int, pool: Pool, signals: Flags) -> None:
        self.config, self.port, self.pool, self.reloaded = config, port, pool, True
        self.id, self.caller = secrets.token_hex(6), Caller()
        self.logins = SharedLogins(self._server)
        self._signals, self._throttle = signals, Throttle()
        self._member: Membership | None = None
        self._last_roster: Roster | None = None
        self._last_problem = "it has not joined the cluster yet"

    def run(self, reread: Reread, report: Build) -> None:
        """Joins again and again, until told to stop. This thread never waits for the database."""
        while not self._signals.stop:
            self._member = member = Membership(lambda: self.config, self.port, self.pool, report)
            while not (self._signals.stop or member.lapsed):
                if member.fatal:
                    raise member.fatal
                if member.problem and self._throttle.allows(member.problem):
                    log.error("%s", member.problem)
                if self._signals.reload:
                    self._signals.reload = False
                    self._reload(reread, member)
                time.sleep(0.02)
            self._last_roster = self.roster
            self._last_problem = member.problem or "it could not renew its lease in the database"
            if member.lapsed and member.roster:
                log.warning("the lease has run out, so this node gives up its shards")
            member.leave()

    def _reload(self, reread: Reread, member: Membership) -> None:
        config = reread(self.config)
        self.config, self.reloaded = config or self.config, config is not None
        if config:
            for holding in member.holdings.values():
                holding.flags.reload = True
            log.info("the config was reloaded")

    @property
    def roster(self) -> Roster | None:
        """The last that was read, however long ago."""
        return (self._member and self._member.roster) or self._last_roster

    @property
    def secret(self) -> bytes | None:
        return roster.secret if (roster := self.roster) else None

    @property
    def stopping(self) -> bool:
        return self._signals.stop

    @property
    def loading(self) -> bool:
        holdings = self._member.holdings.values() if self._member else ()
        return any(holding.backend is None for holding in holdings)

    @property
    def is_oldest(self) -> bool:
        member, roster = self._member, self.roster
        return bool(member and roster and next(iter(roster.members), None) == member.id)

    def outage(self) -> str | None:
        member = self._member
        if member and member.roster and not (member.problem or member.lapsed):
            return None
        why = (member and member.problem) or self._last_problem
        return f"this node runs no shard, and leaves readings at the broker: {why}"

    def presence(self) -> tuple[str, bool]:
        return self.id, not self.outage()

    def unwatched(self) -> list[int]:
        """The shards that run nowhere, or have lost the broker.

        A lost broker does not count while shard 0 has lost it too, since that raises its own alert.
        """
        if not (roster := self.roster):
            return []
        members = roster.members.values()
        running = {number for member in members for number in member.running}
        deaf = {number for member in members for number in member.deaf}
        watched = running if 0 in deaf else running - deaf
        return [lease.number for lease in roster.leases if lease.number not in watched]

    def problems(self) -> list[str]:
        member, roster = self._member, self.roster
        if (outage := self.outage()) or not (member and roster):
            return [outage or self._last_problem]
        problems = [f"shard {n} cannot be run: {why}" for n, (_, why) in member.failures.items()]
        if member.resize.failure:
            problems.append(f"the layout of shards could not be changed: {member.resize.failure}")
        if len({each.wants for each in roster.members.values()}) > 1:
            problems.append(
                "the nodes' configs differ in `shard.count`, or in the groups that are scored"
                " together. The shards stay as they are until all agree"
            )
        return problems

    def nodes(self) -> list[NodeView]:
        member, roster = self._member, self.roster
        if not (member and roster) or self.outage():
            return []
        return [
            NodeView(
                name=each.name,
                address=each.address,
                shards=sorted(each.running),
                answering=id == member.id,
            )
            for id, each in roster.members.items()
            if not self._is_quiet(roster, id)
        ]

    def daemons(self) -> list[Daemon]:
        return [backend.daemon for backend in self._running().values()]

    def own_shard(self, generation: int, number: int) -> ShardBackend:
        roster, backend = self.roster, self._running().get(number)
        if not (backend and roster and roster.generation == generation):
            raise Unreachable("it is being handed over, or that is another node's address")
        return backend

    def shards(self) -> Shards:
        roster, running, outage = self.roster, self._running(), self.outage()
        if roster is None or outage:
            return Shards([cast(ShardBackend, _Away(outage or self._last_problem))])
        found = (
            running.get(lease.number) or self._remote(roster, lease) for lease in roster.leases
        )
        return Shards(found, roster.layout)

    def takes_files_of(self, folder: Path) -> bool:
        """Of the nodes that see one folder, the first takes its files for as long as it lives.

        Should two take the same file, its rows are still stored once.
        """
        member, roster, mark = self._member, self.roster, folder / _WATCHER
        if not (member and roster) or self.outage():
            raise Unreachable(self.outage())
        folder.mkdir(parents=True, exist_ok=True)
        with open(os.open(mark, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b") as file:
            if (watcher := file.read(100).decode(errors="replace")) not in roster.members:
                file.seek(0)
                file.truncate(file.write((watcher := member.id).encode()))
        return watcher == member.id

    def _running(self) -> dict[int, ShardBackend]:
        holdings = self._member.holdings if self._member else {}
        found = {number: (holding, holding.backend) for number, holding in holdings.items()}
        return {n: backend for n, (own, backend) in found.items() if backend and not own.flags.stop}

    def _remote(self, roster: Roster, lease: cluster.Lease) -> ShardBackend:
        owner = roster.members.get(lease.owner or "")
        seconds = self.config.cluster.lease
        if owner is None or self._is_quiet(roster, lease.owner or ""):
            return cast(ShardBackend, _Away(f"shard {lease.number} is not being watched"))
        send = partial(self.caller.send, owner.address, roster.secret)
        return cast(ShardBackend, RemoteShard(roster.generation, lease.number, send, seconds))

    def _is_quiet(self, roster: Roster, node: str) -> bool:
        return roster.quiet[node] > _MISSED_BEATS * self.config.cluster.lease / BEATS

    def _server(self) -> Server:
        if (outage := self.outage()) or not self._member:
            raise Unreachable(outage)
        return self._member.server


class _Away:
    """Stands in for a shard that cannot be asked."""

    def __init__(self, why: str) -> None:
        self._why = why

    def __getattr__(self, method: str) -> NoReturn:
        raise Unreachable(self._why)
