"""Changes the layout, once every node's config asks for the same new one.

1. One node opens the new shards' sessions, so that the broker queues for old and new alike.
2. Each old shard reads on until it has passed that moment, and stops with a checkpoint.
3. One transaction moves the stations to new schemas, and drops the old.

Until that commits, the old shards are whole and their sessions hold every reading. So after any
failure they just go on.
"""

import logging
import threading
import time
from contextlib import closing, suppress

from monitor.config.root import Config
from monitor.moves.handover import NewShard, OldShard, move
from monitor.mqtt.sessions import end_session, open_session
from monitor.records import UserError
from monitor.store import cluster
from monitor.store.cluster import Roster
from monitor.store.postgres import Link, Server
from monitor.store.session import own_client_id
from monitor.store.sql import set_meta

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 120.0  # at most
_REST_LEASES = 30  # after a failure


class Resize:
    def __init__(self, server: Server, node: str) -> None:
        self.failure: str | None = None  # of this node's last attempt
        self._server, self._node = server, node
        self._thread, self._rest_until = threading.Thread(), 0.0

    def review(self, link: Link, roster: Roster, config: Config, may_begin: bool) -> None:
        """Call at each beat."""
        if self._thread.is_alive():
            return
        if roster.mover:
            if roster.mover == self._node or roster.mover not in roster.members:  # it has failed
                query = "UPDATE cluster SET mover = NULL, draining = NULL WHERE mover ="
                query += " (SELECT mover FROM cluster WHERE mover = ? FOR UPDATE SKIP LOCKED)"
                link.execute(query, [roster.mover])
            return
        if config.layout == roster.layout:
            self.failure = None
            return
        members = roster.members.values()
        agreed = {member.wants for member in members} == {cluster.digest(config.layout)}
        # Begin only when no shard is behind: until the old ones stop, messages are received twice.
        sound = {number for member in members if member.caught_up for number in member.running}
        rested = time.monotonic() > self._rest_until
        if may_begin and agreed and rested and len(sound) == len(roster.leases):
            query = "UPDATE cluster SET mover = ? WHERE mover IS NULL AND generation = ?"
            if link.execute(query, [self._node, roster.generation]).rowcount:
                self._thread = threading.Thread(
                    target=self._run, args=[roster, config], daemon=True
                )
                self._thread.start()

    def _run(self, roster: Roster, config: Config) -> None:
        count = config.layout.count
        log.info("changing the layout", extra={"from": roster.layout.count, "to": count})
        ids = cluster.client_ids(config.mqtt.client_id, roster.id, roster.generation + 1, count)
        unused = ids
        try:
            with closing(self._server.connect()) as link:
                for id in ids if config.filters else ():
                    open_session(config.mqtt, id, config.filters)
                self._drain(link)
                with link.transaction():
                    # A commit that reports failure may have succeeded, so keep the new sessions.
                    needless, unused = self._move(link, config, ids), []
                unused, self.failure = needless, None
            log.info("the layout is changed", extra={"shards": count})
        except Exception as error:
            known = isinstance(error, UserError | OSError)
            self.failure = str(error) if known else f"an internal error ({type(error).__name__})"
            self._rest_until = time.monotonic() + _REST_LEASES * config.cluster.lease
            log.error("the layout could not be changed: %s", self.failure, exc_info=not known)
        with suppress(OSError):  # a session that stays expires by itself
            for id in unused if config.filters else ():
                self._server.check_deadline()  # or the next mover may be using these ids
                end_session(config.mqtt, id)

    def _drain(self, link: Link) -> None:
        link.execute(
            "UPDATE cluster SET draining = nextval('epochs') WHERE mover = ?", [self._node]
        )
        query = "SELECT number FROM shards, cluster WHERE (drained = draining) IS NOT TRUE"
        deadline = time.monotonic() + _DRAIN_SECONDS
        while busy := link.execute(query).fetchone():
            if time.monotonic() > deadline:
                raise UserError(f"shard {busy[0]} did not catch up with the broker")
            time.sleep(0.05)

    def _move(self, link: Link, config: Config, ids: list[str]) -> list[str]:
        """Moves the stations to new shards. Returns the client ids that are no longer needed."""
        link.script("SET LOCAL lock_timeout = '30s'; SELECT 1 FROM shards, cluster FOR UPDATE")
        roster, layout = cluster.roster(link), config.layout
        if roster.mover != self._node:
            raise UserError("another node has called it off")
        sources = [OldShard(db) for db in cluster.shards_of(link, roster.leases)]
        stay = (layout.shard_of(name) == n for n, old in enumerate(sources) for name in old.names)
        if layout.count == len(sources) and all(stay):
            cluster.set_layout(link, layout)
            return ids
        old_ids = [own_client_id(old.db) for old in sources]
        shards = enumerate(cluster.replace_shards(link, layout))
        targets = [NewShard(db, config.as_shard(layout, number)) for number, db in shards]
        move(sources, targets)
        for target, id in zip(targets, ids, strict=True):
            set_meta(target.db, "client_id", id)
            set_meta(target.db, "filters", config.filters)
        link.script(f"DROP SCHEMA {', '.join(lease.schema for lease in roster.leases)} CASCADE")
        return old_ids
