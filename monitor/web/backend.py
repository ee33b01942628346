"""What the page and the API need of the daemon."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.records import Report, UserError
from monitor.web.logins import LoginStore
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
from monitor.web.requests import ActionQuery, AlertQuery, Command, FleetQuery, Paged
from monitor.worklist.ranking import Ranking, RankingRequest


class NotFound(UserError):
    pass


class Backend(Protocol):
    """Raises `UserError` for a wrong request, and `TimeoutError` when it cannot answer now."""

    @property
    def config(self) -> Config: ...

    @property
    def logins(self) -> LoginStore: ...

    def lenient(self) -> "Backend":
        """One whose lists leave out the shards that are out of reach, where this one would raise.

        `overview` names those shards, so this is only for views that show it.
        """

    def nodes(self) -> list[NodeView]:
        """Those of the cluster, if this is one."""

    def metrics(self, with_table: bool) -> Iterator[bytes]: ...

    def health(self, with_storage: bool) -> tuple[bool, str]:
        """Never blocks, nor does `readiness`."""

    def readiness(self) -> tuple[bool, str]: ...

    def overview(self) -> Overview: ...

    def config_warnings(self) -> list[str]: ...

    def topics(self) -> Topics | None:
        """What the latest look at the broker's topics has found, if there was one."""

    def look_at_topics(self) -> None:
        """Starts a look, unless one is under way."""

    def take_table(self, path: Path, settings: TableSettings, named: bool) -> Stored:
        """Returns once the rows are on disk, as does `take_payload`.

        `named` says that the sender chose the file's name, which may then name its station.
        """

    def take_payload(self, topic: str, payload: bytes) -> Stored: ...

    def fleet(self, query: FleetQuery) -> Fleet: ...

    def station(self, name: str) -> StationView: ...

    def history(self, name: str, end: float | None, span: float | None) -> History: ...

    def evidence(self, alert: AlertView) -> History:
        """The history around an alert, with what was expected at the time."""

    def alerts(self, query: AlertQuery) -> list[AlertView]: ...

    def alert(self, id: str) -> AlertView: ...

    def shared_alerts(self, most: int) -> list[AlertView]:
        """Those that are firing for a whole group, or for the daemon itself."""

    def shift(self, most: int) -> Shift: ...

    def worklist(self, statuses: Sequence[str], part: Paged) -> WorkList: ...

    def ranking(self, request: RankingRequest, key: str) -> Ranking:
        """`key` is the request as it was written. A repeated one may be answered from memory."""

    def job(self, station: str) -> Job | None:
        """Its entry on the work list."""

    def report(self, seconds: float) -> Report: ...

    def actions(self, query: ActionQuery) -> list[ActionView]: ...

    def action(self, id: int) -> ActionView: ...

    def act(self, command: Command) -> ActionView: ...

    def undo(self, id: int, by: str, seen: int | None) -> ActionView: ...
