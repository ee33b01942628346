"""The page's views. Every link is relative, so it works under any proxy's prefix."""

import time
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal
from urllib.parse import unquote, urlencode

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from monitor.backend.fleet import Backend
from monitor.backend.shard import NotFound
from monitor.engine.view import Condition
from monitor.routes.api import DUE
from monitor.routes.ranking import add_ranking_pages
from monitor.web.history import longest_span
from monitor.web.render import render
from monitor.web.requests import (
    ActionQuery,
    AlertQuery,
    FleetQuery,
    Id,
    Moment,
    Offset,
    Paged,
    Search,
    epoch_of,
)
from monitor.web.station_charts import Scene, silence_bands
from monitor.web.views import GRAVITY
from monitor.worklist.impact import EXCESS_FLOW

NAME_COOKIE = "stationwatch_name"
_PAGE_SIZE = 100
_JOBS = 50
_REPORT_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
)
_SPANS = (60, 600, 3600, 6 * 3600, 86400, 3 * 86400, 7 * 86400, 30 * 86400, 90 * 86400)


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    path = request.scope["raw_path"].decode("latin-1")
    user = request.state.user
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "done"])
    values = {
        "root": "../" * (path.count("/") - 1) or "./",
        "here": path[1:] + (f"?{query}" if query else ""),
        "person": unquote(request.cookies.get(NAME_COOKIE, "")),
        "zone": request.app.state.backend.config.timezone,
        "user": user,
        "operator": user is not None and user.role == "operator",
    } | values
    return HTMLResponse(render(template, **values), status)


def _last_page(total: int, size: int, beyond: int) -> int:
    """Its offset. A list may have shrunk since a link to a later page was drawn."""
    return max(min(total, beyond) - 1, 0) // size * size


def pages(backend: Backend) -> APIRouter:
    def find_actions(request: Request, done: Id | None = None) -> None:
        """The action that the form before this view has stored, and the newest of all.

        This runs before a view reads anything, so the view reflects every action up to `seen`.
        """
        newest = backend.actions(ActionQuery(limit=1))
        request.state.seen, request.state.done = newest[0].id if newest else 0, None
        with suppress(NotFound):
            request.state.done = done and backend.action(done)

    router = APIRouter(include_in_schema=False, dependencies=[Depends(find_actions)])

    def show(request: Request, template: str, **values: Any) -> Response:
        values |= {"now": time.time(), "done": request.state.done, "seen": request.state.seen}
        values |= {"proxy": backend.config.http.proxy}
        return page(request, template, overview=backend.overview(), **values)

    @router.get("/")
    def fleet(
        request: Request, q: Search = "", state: Condition | None = None, offset: Offset = 0
    ) -> Response:
        query = FleetQuery(q=q, state=state, offset=offset, limit=_PAGE_SIZE)
        found = backend.fleet(query)
        if offset and not found.stations:
            return fleet(request, q, state, _last_page(found.total, _PAGE_SIZE, offset))
        return show(
            request,
            "fleet.html",
            query=query,
            fleet=found,
            topics=None if found.total or q or state else backend.topics(),
            shared=backend.shared_alerts(_PAGE_SIZE),
            warnings=backend.config_warnings(),
            nodes=backend.nodes(),
            groups=list(backend.config.groups),
            has_broker=bool(backend.config.filters),
        )

    @router.post("/topics")
    def look_at_topics() -> Response:
        backend.look_at_topics()
        return RedirectResponse("./topics", 303)

    @router.get("/topics")
    def topics(request: Request) -> Response:
        if request.state.user.role != "operator":  # other programs' messages are shown too
            raise HTTPException(403, "only an operator may see the broker's topics")
        return show(request, "topics.html", topics=backend.topics())

    @router.get("/worklist")
    def worklist(
        request: Request, tab: Literal["due", "put_off", "closed"] = "due", offset: Offset = 0
    ) -> Response:
        part = Paged(offset=offset, limit=_JOBS)
        statuses = DUE if tab == "due" else [tab]
        found = backend.worklist(statuses, part)
        if offset and not found.jobs:
            total = sum(found.counts[status] for status in statuses)
            return worklist(request, tab, _last_page(total, _JOBS, offset))
        return show(
            request, "worklist.html", worklist=found, tab=tab, part=part, excess_flow=EXCESS_FLOW
        )

    @router.get("/report")
    def report() -> Response:
        headers = {"content-security-policy": _REPORT_POLICY}
        return HTMLResponse(backend.report(7 * 86400).html, headers=headers)

    @router.get("/station")
    def station(
        request: Request,
        name: str,
        span: Annotated[float | None, Query(gt=0, lt=1e10)] = None,
        at: Moment | None = None,
    ) -> Response:
        """Without `at`, the charts follow the newest reading."""
        station, zone = backend.station(name), backend.config.timezone
        step, middle = station.step_seconds or 1, epoch_of(at, zone)
        longest = longest_span(step, len(station.readings))
        spans = [each for each in _SPANS if 6 * step <= each <= longest]
        span = span or next((each for each in spans if each >= 250 * step), 250 * step)
        span = min(max(span, 6 * step), longest)
        history = backend.history(name, middle and middle + span / 2, span)
        firing = backend.alerts(AlertQuery(station=station.station, status="firing"))
        period = {"since": max(history.start, 1), "until": max(history.end + step, 1)}
        drawn = backend.alerts(AlertQuery.model_validate(period | {"station": station.station}))
        actions = backend.actions(ActionQuery(station=station.station))
        return show(
            request,
            "station.html",
            station=station,
            scene=Scene(history, zone, drawn, silence_bands(actions), middle),
            job=backend.job(station.station),
            nearest=min(history.times, key=lambda t: abs(t - middle))
            if middle and history.times
            else None,
            firing=sorted(firing, key=lambda alert: GRAVITY[alert.severity]),
            resolved=backend.alerts(
                AlertQuery(station=station.station, status="resolved", limit=10)
            ),
            span=span,
            spans=spans,
            local=datetime.fromtimestamp(middle or history.end, zone),
            actions=actions,
        )

    @router.get("/alerts")
    def alerts(request: Request) -> Response:
        shift, actions = backend.shift(_PAGE_SIZE), backend.actions(ActionQuery(limit=_JOBS))
        return show(request, "alerts.html", shift=shift, actions=actions)

    @router.get("/alerts/{id}")
    def alert(request: Request, id: str) -> Response:
        alert, station, scene = backend.alert(id), None, None
        actions = backend.actions(ActionQuery(station=alert.station)) if alert.station else []
        # The words must get through even if the station is retired, or the engine is busy.
        with suppress(NotFound):
            station = backend.station(alert.station or "")
        with suppress(NotFound, TimeoutError):
            if alert.station:
                history, zone = backend.evidence(alert), backend.config.timezone
                scene = Scene(history, zone, [alert], silence_bands(actions))
        silences = [a for a in actions if a.type == "silence" and a.time >= alert.started][:3]
        shown = {"alert": alert, "station": station, "scene": scene, "silences": silences}
        return show(request, "alert.html", **shown)

    add_ranking_pages(router, backend, show)
    return router
