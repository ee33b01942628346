"""The JSON API. Names travel in queries and bodies, as no path can hold `..` or a slash safely."""

import json
from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import APIRouter, Query, Request, Response, Security
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPBearer

from monitor.backend.fleet import Backend
from monitor.routes.access import name_of
from monitor.routes.ranking import add_ranking_api
from monitor.web.models import (
    ActionView,
    AlertView,
    Fleet,
    History,
    Job,
    NodeView,
    Overview,
    StationView,
)
from monitor.web.requests import (
    ActionQuery,
    AlertQuery,
    Command,
    FleetQuery,
    HistoryQuery,
    Id,
    Paged,
    ReportQuery,
    StationQuery,
    Strict,
    Undo,
    WorkQuery,
)
from monitor.worklist.entry import Status as WorkStatus

Q = TypeVar("Q", bound=Paged)
T = TypeVar("T")
NoQuery = Annotated[Strict, Query()]
DUE: tuple[WorkStatus, ...] = ("open", "taken")


def _paged(find: Callable[[Q], list[T]], query: Q, request: Request, response: Response) -> list[T]:
    """Names the next page in a `Link` header, if there is one."""
    found = find(query.model_copy(update={"limit": query.limit + 1}))
    if len(found) > query.limit:
        following = request.url.include_query_params(offset=query.offset + query.limit)
        name = following.path.rpartition("/")[2]
        response.headers["link"] = f'<{name}?{following.query}>; rel="next"'
    return found[: query.limit]


def api(backend: Backend) -> APIRouter:
    # This only describes the token; `Guard` checks it.
    router = APIRouter(prefix="/api/v1", dependencies=[Security(HTTPBearer(auto_error=False))])

    @router.get("/status")
    def status(_: NoQuery) -> Overview:
        """Why nothing is scored or delivered, where that is so."""
        return backend.overview()

    @router.get("/nodes")
    def nodes(_: NoQuery) -> list[NodeView]:
        """A cluster's live nodes, with the shards that they run. Empty without a cluster."""
        return backend.nodes()

    @router.get("/stations")
    def stations(query: Annotated[FleetQuery, Query()]) -> Fleet:
        """An exact match first, then by their gravest alert, then by their index."""
        return backend.fleet(query)

    @router.get("/station")
    def station(query: Annotated[StationQuery, Query()]) -> StationView:
        return backend.station(query.name)

    @router.get("/history")
    def history(query: Annotated[HistoryQuery, Query()]) -> History:
        """The steps of a `span` such as 24h, up to `end` or the station's newest reading."""
        end = query.end.timestamp() if query.end else None
        return backend.history(query.station, end, query.span)

    @router.get("/alerts")
    def alerts(
        query: Annotated[AlertQuery, Query()], request: Request, response: Response
    ) -> list[AlertView]:
        """Those that were firing at some time from `since` and before `until`, newest first."""
        return _paged(backend.alerts, query, request, response)

    @router.get("/alerts/{id}")
    def alert(id: str, _: NoQuery) -> AlertView:
        return backend.alert(id)

    @router.get("/worklist")
    def worklist(
        query: Annotated[WorkQuery, Query()], request: Request, response: Response
    ) -> list[Job]:
        """The stations that need a visit, the most costly first.

        The list is whole when the header `Stationwatch-Unsurveyed` is 0. `Stationwatch-Notes`
        is a JSON array that says why some substations could not be judged.
        """
        statuses = (*DUE, "put_off", "closed") if query.all else DUE

        def find(part: Paged) -> list[Job]:
            found = backend.worklist(statuses, part)
            response.headers["stationwatch-unsurveyed"] = str(found.unsurveyed)
            if found.notes:
                response.headers["stationwatch-notes"] = json.dumps(
                    [n[:400] for n in found.notes[:5]]
                )
            return found.jobs

        return _paged(find, query, request, response)

    @router.get("/report", response_class=HTMLResponse)
    def report(query: Annotated[ReportQuery, Query()]) -> Response:
        """The report on a period, as one HTML file."""
        headers = {"content-disposition": 'attachment; filename="report.html"'}
        return HTMLResponse(backend.report(query.since).html, headers=headers)

    @router.get("/actions")
    def actions(
        query: Annotated[ActionQuery, Query()], request: Request, response: Response
    ) -> list[ActionView]:
        """Newest first."""
        return _paged(backend.actions, query, request, response)

    @router.post("/actions")
    def act(command: Command, _: NoQuery, request: Request) -> ActionView:
        """Answers once the action is stored."""
        return backend.act(command.model_copy(update={"by": name_of(request, command.by)}))

    @router.post("/actions/{id}/undo")
    def undo(id: Id, _: NoQuery, request: Request, body: Undo | None = None) -> ActionView:
        body = body or Undo()
        return backend.undo(id, name_of(request, body.by), body.seen)

    add_ranking_api(router, backend)
    return router
