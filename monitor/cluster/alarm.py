"""A node's own `monitor` alerts, and its heartbeat.

They must get out when the cluster's database is away, or no shard runs. So they have an outbox of
their own, in a small SQLite file in `state_dir`.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from monitor.alerts.owner import Alerts
from monitor.cluster.node import Node
from monitor.config.layout import Layout
from monitor.config.root import Config
from monitor.daemon.reminders import reminder
from monitor.notify.dispatcher import Dispatcher
from monitor.rules.wording import listing
from monitor.runtime.recorder import Recorder
from monitor.store.database import SqliteFile
from monitor.store.outbox import Outbox
from monitor.store.sql import Database, Unreachable

log = logging.getLogger(__name__)

# A restart of the database, or a takeover, wakes no one.
_OUTAGE_LEASES, _UNWATCHED_LEASES = 1.5, 3


class Alarm:
    def __init__(self, node: Node, review_folders: Callable[[Alerts, float], None]) -> None:
        self._node, self._review_folders = node, review_folders
        self._store = SqliteFile(node.config.state_dir / f"node-{node.port}")
        self._since: dict[int | None, float] = {}  # by unwatched shard, and None for an outage
        self._all_watched = False
        self._stopping = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._store.writing():  # so that a mistake in `state_dir` stops the start
            pass
        (thread := threading.Thread(target=self._run, name="alarm", daemon=True)).start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join(3)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                with self._store.writing() as db:
                    self._watch(db, self._node.config)
            except Exception:  # the heartbeat has stopped with it
                log.exception("this node cannot raise alerts of its own, and tries again")
                self._stopping.wait(10)

    def _watch(self, db: Database, config: Config) -> None:
        """Until the config is replaced."""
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
        node, clock, lease = self._node, time.monotonic(), self._node.config.cluster.lease
        self._review_folders(monitor, now)
        outage = node.outage()
        troubles: list[int | None] = [None] if outage else [*node.unwatched()]
        self._since = {key: self._since.get(key, clock) for key in troubles}
        self._all_watched = not troubles
        leases = max((clock - since for since in self._since.values()), default=0) / lease
        if outage:
            if leases > _OUTAGE_LEASES and not self._told(monitor) and self._must_tell():
                text = f"no station is being judged, and readings wait at the broker: {outage}"
                monitor.announce("monitor", "database", now, text)
            return
        monitor.resolve("monitor", now, "database")
        if not troubles:
            monitor.resolve("monitor", now, "shards")
        elif leases > _UNWATCHED_LEASES and node.is_oldest:
            shards = listing([f"shard {number}" for number in troubles])
            text = "; ".join([f"no node is watching the stations of {shards}", *node.problems()])
            monitor.announce("monitor", "shards", now, text)

    def _told(self, monitor: Alerts) -> bool:
        return monitor.firing("monitor", "database") is not None

    def _must_tell(self) -> bool:
        """No, if another node has the database and so takes over, or if that one will tell."""
        node, roster = self._node, self._node.roster
        for member in roster.members.values() if roster else ():
            with suppress(Unreachable):
                id, has_database = node.caller.presence(member.address, node.secret or b"")
                if has_database or id < node.id:
                    return False
        return True
