"""A node's time in the cluster, from joining until it leaves or fails to renew its lease.

Its thread beats ten times in a lease: it renews the lease, reads the roster, and claims or hands
over shards. It gives up well before the others may take over.
"""

import ipaddress
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from math import inf

from monitor.backend.reports import Build
from monitor.cluster.holding import Holding
from monitor.cluster.resize import Resize
from monitor.cluster.shares import share_out
from monitor.config.root import Config
from monitor.daemon.workers import Pool
from monitor.records import UserError
from monitor.store import cluster
from monitor.store.cluster import Member, Roster
from monitor.store.database import FILE_NAME
from monitor.store.postgres import Link, Server
from monitor.store.sql import Unreachable

BEATS = 10  # renewals in one lease
_TRUSTED = 0.7  # after asking for a renewal, the node works on for this share of a lease
_REST_LEASES = 6  # after one of its shards fails, a node takes no new ones for so many leases


class Membership:
    def __init__(self, config: Callable[[], Config], port: int, pool: Pool, report: Build) -> None:
        database, self._lease = config().database, config().cluster.lease
        assert database
        self.id, self.name = secrets.token_hex(6), f"{socket.gethostname()}:{port}"
        self.server = Server(database.get_secret_value(), cluster.connection_name(self.id))
        self.server.deadline = time.monotonic() + _TRUSTED * self._lease
        self.roster: Roster | None = None
        self.holdings: dict[int, Holding] = {}  # replaced and never changed, as others read it
        self.failures: dict[int, tuple[float, str]] = {}  # by shard: until when it rests, and why
        self.problem: str | None = None  # why the last beat failed
        self.fatal: UserError | None = None
        self.resize = Resize(self.server, self.id)
        self._config, self._port, self._pool, self._report = config, port, pool, report
        self._leaving, self._joined = False, inf
        self._thread = threading.Thread(target=self._run, name="lease", daemon=True)
        self._thread.start()

    @property
    def lapsed(self) -> bool:
        return time.monotonic() > self.server.deadline

    def leave(self) -> None:
        """Hands the shards over, with a checkpoint each, for as long as the database answers."""
        self._leaving = True
        while self._thread.is_alive() and not self.lapsed and not self.problem:
            for holding in self.holdings.values():
                holding.flags.stop = True
            self._thread.join(0.02)
        self.abandon()

    def abandon(self) -> None:
        self.server.close()
        for holding in self.holdings.values():
            holding.abandon()

    def _run(self) -> None:
        while not self.lapsed:
            try:
                with closing(self.server.connect()) as link:
                    return self._stay(link)
            except Unreachable as error:
                if not self.lapsed:  # else the error is only that of our own giving up
                    self.problem = str(error)
                time.sleep(self._lease / BEATS / 2)
            except UserError as error:
                self.fatal = error
                return

    def _stay(self, link: Link) -> None:
        config = self._config()
        if (config.state_dir / FILE_NAME).exists() and not cluster.exists(link):
            raise UserError(
                f"the `database` is empty, but {config.state_dir} holds an earlier daemon's. Move"
                " that with `backup` and `restore --take-over`, or choose another `state_dir`."
            )
        cluster.create(link, config.layout, config.mqtt.client_id)
        address, self._joined = self._address(link), time.monotonic()
        while self.holdings or not self._leaving:
            asked = time.monotonic()
            cluster.renew(link, self.id, self._state(address), self._lease)
            self.server.extend(asked + _TRUSTED * self._lease)
            with link.transaction(write=False):
                roster = cluster.roster(link, self.roster)
            self._act_on(link, roster)
            self.roster, self.problem = roster, None
            leaving = self._leaving
            while time.monotonic() < asked + self._lease / BEATS and leaving == self._leaving:
                time.sleep(0.02)
                if leaving and not any(h.thread.is_alive() for h in self.holdings.values()):
                    break
        cluster.leave(link, self.id)

    def _state(self, address: str) -> Member:
        now = time.monotonic()
        self.failures = {n: failure for n, failure in self.failures.items() if failure[0] > now}
        daemons = {n: b.daemon for n, holding in self.holdings.items() if (b := holding.backend)}
        brokers = {n: d.subscriber.status() for n, d in daemons.items() if not d.health.problem()}
        deaf = [n for n, broker in brokers.items() if broker.problem or not broker.subscribed]
        caught_up = all(daemon.has_caught_up(0) for daemon in daemons.values())
        wants, takes = cluster.digest(self._config().layout), not (self._leaving or self.failures)
        return Member(self.name, address, wants, takes, tuple(brokers), tuple(deaf), caught_up)

    def _act_on(self, link: Link, roster: Roster) -> None:
        self._forget_ended()
        # After an outage of the database every lease has run out. The others get time to return.
        settled = time.monotonic() - self._joined > 2 * self._lease / BEATS
        if settled:
            cluster.remove_dead(link)
            self.resize.review(link, roster, self._config(), may_begin=not self._leaving)
        alive = roster.members
        owners = {n: owner if owner in alive else None for n, _, owner, _ in roster.leases}
        takers = [id for id, member in alive.items() if member.takes_shards]
        # If every node has had a shard fail, each must still take those that have not.
        shares = share_out(owners, takers or ([] if self._leaving else [self.id]))
        for lease in roster.leases:
            is_ours = shares.get(lease.number, owners[lease.number]) == self.id
            if holding := self.holdings.get(lease.number):
                if not is_ours:
                    holding.flags.stop = True
                elif roster.draining:
                    holding.drain(roster.draining)
                continue
            if lease.owner == self.id:  # it ended while the database was away
                cluster.disown(link, self.id, lease.number)
            if is_ours and (settled or lease.owner in (None, self.id)):
                self._claim(link, roster, lease)

    def _forget_ended(self) -> None:
        ended = {
            n: holding for n, holding in self.holdings.items() if not holding.thread.is_alive()
        }
        self.holdings = {n: holding for n, holding in self.holdings.items() if n not in ended}
        until = time.monotonic() + _REST_LEASES * self._lease
        failed = {n: (until, holding.failure) for n, holding in ended.items() if holding.failure}
        self.failures = self.failures | failed

    def _claim(self, link: Link, roster: Roster, lease: cluster.Lease) -> None:
        if self._leaving or lease.number in self.failures:
            return
        if epoch := cluster.claim(link, self.id, roster.generation, lease.number):
            parts = self._config, self._pool, self._report
            holding = Holding(self.server, lease, epoch, roster.layout, *parts)
            holding.thread.start()
            self.holdings = self.holdings | {lease.number: holding}

    def _address(self, link: Link) -> str:
        """This node's URL. If it listens on all addresses, the one that reaches the database."""
        config = self._config()
        host = config.http.address[0]
        if host in ("0.0.0.0", "::"):
            host = socket.gethostname()
            with suppress(ValueError, IndexError, OSError):  # as on a Unix socket
                if not (own := ipaddress.ip_address(link.socket.getsockname()[0])).is_loopback:
                    host = str(own)
        return (
            config.cluster.address or f"http://{f'[{host}]' if ':' in host else host}:{self._port}"
        )
