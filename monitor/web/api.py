"""The JSON API. Names travel in queries and bodies, as no path can hold `..` or a slash safely."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Security
from fastapi.security import HTTPBearer
from pydantic import AwareDatetime

from monitor.config.values import PositiveDuration
from monitor.web.models import (
    ActionView,
    AlertView,
    Backend,
    Command,
    Fleet,
    History,
    Overview,
    State,
    StationView,
    Status,
    Undo,
)

Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Search = Annotated[str, Query(max_length=200, description="Words in its name, group or table row.")]
ActionId = Annotated[int, Path(ge=1, le=2**62)]


def api(backend: Backend) -> APIRouter:
    # This only describes the token; `Guard` checks it.
    router = APIRouter(prefix="/api/v1", dependencies=[Security(HTTPBearer(auto_error=False))])

    @router.get("/status")
    def status() -> Overview:
        """Why nothing is scored or delivered, where that is so."""
        return backend.overview()

    @router.get("/stations")
    def stations(
        q: Search = "", state: State | None = None, offset: Offset = 0, limit: Limit = 1000
    ) -> Fleet:
        """Those with alerts first, and then by their index."""
        return backend.fleet(q, state, offset, limit)

    @router.get("/station")
    def station(name: str) -> StationView:
        return backend.station(name)

    @router.get("/history")
    def history(
        station: str,
        end: AwareDatetime | None = None,
        span: Annotated[
            PositiveDuration | None, Query(json_schema_extra={"anyOf": [{"type": "string"}]})
        ] = None,
    ) -> History:
        """The steps of a `span` such as 24h, up to `end` or the station's newest reading."""
        return backend.history(station, end.timestamp() if end else None, span)

    @router.get("/alerts")
    def alerts(
        station: str | None = None, status: Status | None = None, limit: Limit = 100
    ) -> list[AlertView]:
        """Newest first."""
        return backend.alerts(station, status, limit)

    @router.get("/alerts/{id}")
    def alert(id: str) -> AlertView:
        return backend.alert(id)

    @router.get("/actions")
    def actions(station: str | None = None, limit: Limit = 100) -> list[ActionView]:
        """Newest first."""
        return backend.actions(station, limit)

    @router.post("/actions")
    def act(command: Command) -> ActionView:
        """Answers once the action is stored."""
        return backend.act(command)

    @router.post("/actions/{id}/undo")
    def undo(id: ActionId, body: Undo | None = None) -> ActionView:
        return backend.undo(id, (body or Undo()).by)

    return router
