"""The process that serves the page: the shards that it runs, and its way to all the others."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from monitor.backend.shard import ShardBackend
from monitor.config.layout import Layout
from monitor.config.root import Config
from monitor.daemon.service import Daemon
from monitor.daemon.workers import Pool
from monitor.web.logins import LoginFiles, LoginStore
from monitor.web.models import NodeView


class Shards(list[ShardBackend]):
    """All of one layout, by number. A method of one that is out of reach raises `Unreachable`."""

    def __init__(self, shards: Iterable[ShardBackend], layout: Layout | None = None) -> None:
        super().__init__(shards)
        self._layout = layout or Layout()

    def of(self, station: str) -> ShardBackend:
        return self[self._layout.shard_of(station)]


class Host(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def stopping(self) -> bool: ...

    @property
    def loading(self) -> bool:
        """Whether it holds a shard that does not run yet."""

    @property
    def reloaded(self) -> bool:
        """Whether the last reload worked."""

    @property
    def pool(self) -> Pool: ...

    @property
    def logins(self) -> LoginStore: ...

    def daemons(self) -> Sequence[Daemon]:
        """Of the shards that run here."""

    def shards(self) -> Shards: ...

    def outage(self) -> str | None:
        """Why it can run no shard at all, if so."""

    def problems(self) -> list[str]:
        """Those that are no one shard's."""

    def unwatched(self) -> list[int]:
        """The shards that no node is known to watch."""

    def nodes(self) -> list[NodeView]: ...


class Alone:
    """The host of one shard on SQLite, which knows of no other."""

    loading = False

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self.shard = daemon, ShardBackend(daemon)
        self.pool, self.logins = daemon.workers.pool, LoginFiles(daemon.config)

    @property
    def config(self) -> Config:
        return self._daemon.config

    @property
    def stopping(self) -> bool:
        return self._daemon.signals.stop

    @property
    def reloaded(self) -> bool:
        return self._daemon.reloaded

    def daemons(self) -> list[Daemon]:
        return [self._daemon]

    def shards(self) -> Shards:
        return Shards([self.shard])

    def outage(self) -> None:
        return None

    def problems(self) -> list[str]:
        return []

    def unwatched(self) -> list[int]:
        return []

    def nodes(self) -> list[NodeView]:
        return []
