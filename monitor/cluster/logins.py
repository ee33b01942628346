"""Logins in the cluster's database, so that one holds on every node."""

import time
from collections.abc import Callable
from contextlib import suppress

from monitor.store.postgres import Server
from monitor.web.logins import MAX_LOGINS


class SharedLogins:
    """A `LoginStore`. While the database is away, the logins that this node has seen still hold."""

    scope = "cluster"

    def __init__(self, server: Callable[[], Server]) -> None:
        """`server` raises OSError while the database is known to be away."""
        self._server = server
        self._seen: dict[str, float] = {}

    def add(self, name: str) -> None:
        with self._server().borrowed() as link:
            link.execute("INSERT INTO logins VALUES (?, ?)", [name, time.time()])
            oldest = "SELECT name FROM logins ORDER BY began DESC OFFSET ?"
            link.execute(f"DELETE FROM logins WHERE name IN ({oldest})", [MAX_LOGINS])

    def began(self, name: str) -> float:
        with suppress(OSError), self._server().borrowed() as link:
            found = link.execute("SELECT began FROM logins WHERE name = ?", [name]).fetchone()
            self._seen.pop(name, None)
            if found:
                self._seen = dict([*self._seen.items()][1 - MAX_LOGINS :]) | {name: found[0]}
        return self._seen.get(name, 0.0)

    def remove(self, names: list[str]) -> None:
        with self._server().borrowed() as link:
            link.executemany("DELETE FROM logins WHERE name = ?", [[name] for name in names])
        for name in names:
            self._seen.pop(name, None)
