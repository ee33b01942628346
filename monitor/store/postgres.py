"""Connections to PostgreSQL. Each shard has a schema with the same tables as a SQLite file.

Any failure ends its connection and raises `Unreachable`, so nothing is retried by accident.
"""

import logging
import os
import re
import socket
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import count
from math import inf
from typing import Any

from monitor.records import UserError
from monitor.store.database import explained
from monitor.store.sql import Unreachable

try:
    import psycopg
except ImportError:
    raise UserError("`database` needs psycopg. In the checkout: pip install '.[cluster]'") from None

log = logging.getLogger(__name__)

SHARED = "stationwatch"  # the schema of the tables that belong to no shard

_MOST_BORROWED, _MOST_IDLE = 24, 8  # connections of a process, beside one for each shard
_WAIT_SECONDS = 5  # for a connection
# The SQLSTATE classes of a lost connection, a failover, a deadlock and a shutdown.
_PASSING = ("08", "25", "40", "57")
# Sequential scans are off: every query has an index, but a new table has no statistics yet. An
# acknowledged reading must be on disk, whatever the server's default. If a firewall drops just one
# connection, the lease goes on, so both ends need keepalives to notice.
_SESSION = f"""
SET search_path = {SHARED}; SET enable_seqscan = off; SET jit = off;
SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'
"""


class Refused(Unreachable):
    """The server answers, but will not do this, as when its disk is full."""


class Server:
    """One process's connections. PostgreSQL lists them under `name`."""

    def __init__(self, url: str, name: str = "stationwatch") -> None:
        self.deadline = inf  # on the monotonic clock; after it, every statement is refused
        self._url, self._name = url, name
        self._lock, self._slots = threading.Lock(), threading.Semaphore(_MOST_BORROWED)
        self._links: set[Link] = set()
        self._idle: list[Link] = []

    def connect(self) -> "Link":
        self.check_deadline()
        try:
            connection = psycopg.connect(
                self._url,
                autocommit=True,
                cursor_factory=psycopg.RawCursor,
                application_name=self._name,
                client_encoding="UTF8",
                connect_timeout=_WAIT_SECONDS,
                keepalives_idle=10,
                keepalives_interval=5,
                keepalives_count=3,
                tcp_user_timeout=25_000,
            )
        except psycopg.ProgrammingError:  # its text quotes the URL
            raise UserError(
                "database: PostgreSQL cannot read this URL; check its options"
            ) from None
        except psycopg.Error as error:
            raise _unreachable(error) from None
        with self._lock:
            self._links.add(link := Link(self, connection))
        link.script(_SESSION)
        return link

    @contextmanager
    def borrowed(self, schema: str = SHARED) -> Iterator["Link"]:
        if not self._slots.acquire(timeout=_WAIT_SECONDS):
            raise TimeoutError("too many requests wait for the database")
        try:
            with self._lock:
                self._idle.sort(key=lambda link: link.schema == schema)
                idle = self._idle.pop() if self._idle else None
            link = idle or self.connect()
            try:
                yield link
            finally:
                with self._lock:
                    if kept := link in self._links and len(self._idle) < _MOST_IDLE:
                        self._idle.append(link)
                if not kept:
                    link.close()
        finally:
            self._slots.release()

    def extend(self, deadline: float) -> None:
        with self._lock:
            self.check_deadline()
            self.deadline = deadline

    def check_deadline(self) -> None:
        if time.monotonic() > self.deadline:
            raise Unreachable("this node's lease has run out")

    def forget(self, link: "Link") -> None:
        with self._lock:
            self._links.discard(link)

    def close_idle(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for link in idle:
            link.close()

    def close(self) -> None:
        """Closes all connections, from any thread. That wakes those waiting on a dead server."""
        self.close_idle()
        with self._lock:
            self.deadline = -inf
            for link in self._links:
                with suppress(OSError):
                    link.socket.shutdown(socket.SHUT_RDWR)


class Link:
    """A connection, which can serve several schemas within one transaction."""

    def __init__(self, server: Server, connection: psycopg.Connection[Any]) -> None:
        self.schema: str | None = SHARED
        self.socket = socket.socket(fileno=os.dup(connection.fileno()))
        self._server, self._connection = server, connection

    def close(self) -> None:
        self._server.forget(self)
        self.socket.close()
        self._connection.close()

    def use(self, schema: str) -> None:
        """Switches to this schema. The shared tables stay on the search path."""
        if schema not in (self.schema, SHARED):
            self.script(f"SET search_path = {schema}, {SHARED}")
            self.schema = schema

    def script(self, statements: str) -> psycopg.Cursor[Any]:
        """Sends them together, and returns the last one's result."""
        with self._guarded():
            cursor = self._connection.execute(statements, prepare=False)
        while cursor.nextset():
            pass
        return cursor

    def execute(self, query: str, values: Sequence[Any] = ()) -> psycopg.Cursor[Any]:
        with self._guarded():
            return self._connection.execute(_numbered(query), _storable(values), binary=True)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]]) -> None:
        if storable := [*map(_storable, rows)]:
            with self._guarded():
                self._connection.cursor().executemany(_numbered(query), storable)

    @contextmanager
    def transaction(self, write: bool = True, epoch: int | None = None) -> Iterator[None]:
        """A transaction. With `epoch`, it fails unless a shard's lease still has that epoch.

        A write keeps that lease locked until it ends.
        """
        begin = "BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        fence = f"; SELECT 1 FROM shards WHERE epoch = {epoch}" + " FOR UPDATE" * write
        found = self.script(begin if epoch is None else begin + fence)
        try:
            if epoch is not None and not found.fetchone():
                raise Unreachable("the shard has another owner now")
            yield
        except BaseException:
            self.schema = None
            with suppress(Unreachable):
                self.script("ROLLBACK")
            raise
        self.script("COMMIT")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            self._server.check_deadline()
            yield
        except (psycopg.Error, Unreachable) as error:
            self.close()
            self._server.close_idle()  # after a restart of the server, those are dead too
            raise _unreachable(error) from None


class Postgres:
    """One schema, as a `Database`."""

    def __init__(self, link: Link, schema: str, epoch: int | None = None) -> None:
        self._link, self._schema, self._epoch = link, schema, epoch

    def execute(self, query: str, values: Sequence[Any] = (), /) -> psycopg.Cursor[Any]:
        self._link.use(self._schema)
        return self._link.execute(query, values)

    def executemany(self, query: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._link.use(self._schema)
        self._link.executemany(query, rows)

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        self._link.use(self._schema)
        with self._link.transaction(write, self._epoch):
            yield

    # All shards draw a table's ids from one sequence, so an action's id names it in the fleet.

    def last_id(self, table: str) -> int:
        query = f"SELECT last_value FROM {table}_ids"
        return int(self._link.execute(query).fetchall()[0][0])

    def new_id(self, table: str) -> int:
        return int(self._link.execute(f"SELECT nextval('{table}_ids')").fetchall()[0][0])

    def reserve_ids(self, table: str, last: int) -> None:
        if last > self.last_id(table):
            self._link.execute(f"SELECT setval('{table}_ids', ?)", [last])


class LeasedShard:
    """The `Store` of a shard, for as long as its lease has this epoch."""

    def __init__(self, server: Server, schema: str, epoch: int) -> None:
        self._server, self._schema, self._epoch = server, schema, epoch

    @contextmanager
    def writing(self) -> Iterator[Postgres]:
        with closing(self._server.connect()) as link, explained(f"the schema {self._schema}"):
            yield Postgres(link, self._schema, self._epoch)

    @contextmanager
    def reading(self) -> Iterator[Postgres]:
        with explained(f"the schema {self._schema}"), self.side_transaction(False) as db:
            yield db

    @contextmanager
    def side_transaction(
        self, write: bool, timeout: float = inf, synced: bool = True
    ) -> Iterator[Postgres]:
        """It is always synced, and waits for the engine's transaction for as long as that takes."""
        with self._server.borrowed(self._schema) as link:
            db = Postgres(link, self._schema, self._epoch)
            with db.transaction(write):
                yield db

    def size(self) -> int:
        query = "SELECT coalesce(sum(pg_total_relation_size(oid)), 0) FROM pg_class"
        query += " WHERE relkind = 'r' AND relnamespace = to_regnamespace(?)"
        with self._server.borrowed() as link:
            return int(link.execute(query, [self._schema]).fetchall()[0][0])


@lru_cache(maxsize=256)
def _numbered(query: str) -> str:
    """`?` and `?2` become `$1` and `$2`."""
    numbers = count(1)
    return re.sub(r"\?(\d*)", lambda mark: f"${mark[1] or next(numbers)}", query)


def _storable(values: Sequence[Any]) -> list[Any]:
    """PostgreSQL's text cannot hold a NUL. No name has one, but a request may ask for one."""
    return [value.replace("\0", "\ufffd") if type(value) is str else value for value in values]


def _unreachable(error: psycopg.Error | Unreachable) -> Unreachable:
    if isinstance(error, Unreachable):
        return error
    text = " ".join(str(error).partition("\n")[0].split())
    if not error.sqlstate or error.sqlstate.startswith(_PASSING):
        return Unreachable(f"cannot use the database: {text}")
    log.error("the database refused a statement: %s", text)
    return Refused(f"the database refused a statement: {text}")
