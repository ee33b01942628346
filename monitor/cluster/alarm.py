"""A node's own `monitor` alerts, and its heartbeat.

They must get out when the cluster's database is away, or no shard runs. So they have an outbox of
their own, in a small SQLite file in `state_dir`.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from socket import gethostname

from monitor.alerts.owner import Alerts
from monitor.cluster.node import Node
from monitor.config.layout import Layout
from monitor.config.root import Config
from monitor.daemon.reminders import reminder
from monitor.daemon.threads import in_background
from monitor.notify.dispatcher import Dispatcher
from monitor.rules.wording import listing
from monitor.runtime.recorder import Recorder
from monitor.store.database import SqliteFile
from monitor.store.outbox import Outbox
from monitor.store.sql import Database, Unreachable

log = logging.getLogger(__name__)

# Delays before an alert, in leases. They outlast a database restart and a takeover.
_OUTAGE_LEASES, _UNWATCHED_LEASES = 1.5, 3
# A shard's unwatched time is paid back so many times faster while it runs. It is not reset at once,
# so a shard that keeps starting and failing still raises the alert.
_RECOVERY = 5


class Alarm:
    def __init__(self, node: Node, review_folders: Callable[[Alerts, float], None]) -> None:
        self._node, self._review_folders = node, review_folders
        self._store = SqliteFile(node.config.state_dir / f"node-{node.port}")
        self._unwatched: dict[int, float] = {}  # by shard: its recent unwatched time, in leases
        # The outage's length in leases, and the time of the last review.
        self._outage, self._reviewed = 0.0, time.monotonic()
        self._all_watched = False
        self._stopping = threading.Event()

    def running(self) -> AbstractContextManager[None]:
        with self._store.writing():  # so that a mistake in `state_dir` stops the start
            pass
        return in_background("alarm", self._run, self._stopping.set, wait_seconds=3)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with self._store.writing() as db:
                    self._watch(db, self._node.config)
            except Exception:  # the heartbeat has stopped with it
                log.exception("this node cannot raise alerts of its own, and tries again")
                self._stopping.wait(10)

    def _watch(self, db: Database, config: Config) -> None:
        """Reviews and delivers the node's alerts, until the config is replaced."""
        recorder = Recorder(db, config.as_shard(Layout(), 0))
        dispatcher = Dispatcher(
            config.notify,
            config.heartbeat,
            Outbox(self._store),
            None,  # the page has no view of these alerts to link to
            partial(reminder, recorder),
            lambda: self._all_watched,
        )
        dispatcher.start()
        try:
            while self._node.config is config and not self._stopping.wait(0.2):
                self._review(recorder.monitor, time.time())
                with suppress(sqlite3.OperationalError):  # a full disk; the next commit has it too
                    for alert in recorder.commit(dispatcher.route):
                        log.info("%s: %s", alert.status, alert.summary, extra={"id": alert.id})
                        dispatcher.wake()
        finally:
            self._all_watched = False
            dispatcher.stop()

    def _review(self, monitor: Alerts, now: float) -> None:
        node, before, self._reviewed = self._node, self._reviewed, time.monotonic()
        # Time in which this process was frozen does not count.
        leases = min(self._reviewed - before, 1) / node.config.cluster.lease
        self._review_folders(monitor, now)
        outage, unwatched = node.outage(), node.unwatched()
        self._outage = self._outage + leases if outage else 0
        self._all_watched = not (outage or unwatched)
        if not outage:
            monitor.resolve("monitor", now, "database")
            self._review_shards(monitor, now, unwatched, leases)
            return
        due = self._outage > _OUTAGE_LEASES and not monitor.firing("monitor", "database")
        if due and self._must_tell():
            text = f"no station is being judged, unless by a node that {gethostname()} cannot reach"
            monitor.announce("monitor", "database", now, f"{text}; {outage}")

    def _review_shards(
        self, monitor: Alerts, now: float, unwatched: list[int], leases: float
    ) -> None:
        counts = self._unwatched
        for number in {*counts, *unwatched}:
            change = leases if number in unwatched else -_RECOVERY * leases
            counts[number] = min(counts.get(number, 0) + change, _UNWATCHED_LEASES)
            if counts[number] <= 0:
                del counts[number]
        if not counts:
            monitor.resolve("monitor", now, "shards")
        elif max(counts.values()) == _UNWATCHED_LEASES and self._node.is_oldest:
            shards = listing([f"shard {number}" for number in unwatched])
            text = [f"no node is watching the stations of {shards}", *self._node.problems()]
            monitor.announce("monitor", "shards", now, "; ".join(text))

    def _must_tell(self) -> bool:
        """Whether this node should report the database outage.

        It should not if another node still has the database, or has a lower id and so reports it.
        """
        node, roster = self._node, self._node.roster
        for member in roster.members.values() if roster else ():
            with suppress(Unreachable):
                id, has_database = node.caller.presence(member.address, node.secret or b"")
                if has_database or id < node.id:
                    return False
        return True
