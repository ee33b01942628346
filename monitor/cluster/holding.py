"""A shard that this node has claimed, on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from monitor.backend.reports import Build, sending_reports
from monitor.backend.shard import ShardBackend
from monitor.config.layout import Layout
from monitor.config.root import Config
from monitor.daemon.service import Daemon, long_lived
from monitor.daemon.signals import Flags
from monitor.daemon.workers import Pool
from monitor.records import UserError
from monitor.store import cluster
from monitor.store.postgres import LeasedShard, Refused, Server
from monitor.store.sql import Unreachable

log = logging.getLogger(__name__)


class Holding:
    def __init__(
        self,
        server: Server,
        lease: cluster.Lease,
        epoch: int,
        layout: Layout,
        config: Callable[[], Config],
        pool: Pool,
        report: Build,
    ) -> None:
        self.flags = Flags()
        self.backend: ShardBackend | None = None  # while it runs
        self.failure: str | None = None  # a fault that loading it again may not mend
        self._server, self._number, self._epoch = server, lease.number, epoch
        self._store = LeasedShard(server, lease.schema, epoch)
        self._layout, self._node_config, self._pool, self._report = layout, config, pool, report
        self._draining: tuple[int, float] | None = None  # the attempt, and since when
        self._drained: int | None = None
        self.thread = threading.Thread(target=self._run, name=f"shard {lease.number}", daemon=True)

    def drain(self, attempt: int) -> None:
        """Call repeatedly. Stops the shard once it has read what was queued at the first call."""
        if not self._draining or self._draining[0] != attempt:
            self._draining = attempt, time.monotonic()
        backend = self.backend
        if backend and not self.flags.stop and backend.daemon.has_caught_up(self._draining[1]):
            self._drained, self.flags.stop = attempt, True

    def abandon(self) -> None:
        """Leaves the broker at once, even if the engine's thread is stuck."""
        self.flags.stop = True
        if backend := self.backend:
            backend.daemon.subscriber.stop()

    def _config(self) -> Config:
        """The shard's config. The node sends the heartbeat, and the client id is in the tables."""
        config = self._node_config()
        own = {"heartbeat": None, "mqtt": config.mqtt.model_copy(update={"client_id": None})}
        return config.model_copy(update=own).as_shard(self._layout, self._number)

    def _run(self) -> None:
        fields, drained = {"shard": self._number}, None
        try:
            self._serve()
            drained = self._drained
            log.info("handed over", extra=fields)
        except Unreachable as error:
            self.failure = str(error) if isinstance(error, Refused) else None
            log.warning("gave up the shard: %s", error, extra=fields)
        except Exception as error:
            known = isinstance(error, UserError)
            self.failure = str(error) if known else f"an internal error ({type(error).__name__})"
            log.error("cannot run the shard: %s", self.failure, extra=fields, exc_info=not known)
        self.backend = None
        with suppress(TimeoutError), self._server.borrowed() as link:
            cluster.release(link, self._epoch, drained)

    def _serve(self) -> None:
        with self._store.writing() as db, ExitStack() as stack:
            with long_lived():
                daemon = Daemon(
                    self._config(),
                    self._store,
                    db,
                    self._pool,
                    self.flags,
                    lambda _: self._config(),
                )
            self.backend = ShardBackend(daemon)
            if self._number == 0:  # what the fleet needs only once
                stack.enter_context(self.backend.topic_watch.running())
                stack.enter_context(sending_reports(daemon, self._report))
            log.info(
                "took over", extra={"shard": self._number, "stations": len(daemon.recorder.view)}
            )
            daemon.run()
