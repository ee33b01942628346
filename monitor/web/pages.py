"""The page's views. Every link is relative, so it works under any proxy's prefix."""

import time
from contextlib import suppress
from datetime import datetime
from math import inf
from typing import Annotated, Any
from urllib.parse import unquote, urlencode

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, Response

from monitor.web import figures
from monitor.web.api import Offset, Search
from monitor.web.models import Backend, Moment, NotFound, State, epoch_of
from monitor.web.render import render
from monitor.web.station_charts import Scene, silence_bands

NAME_COOKIE = "stationwatch_name"
_PAGE_SIZE = 100
_SPANS = (60, 600, 3600, 6 * 3600, 86400, 3 * 86400, 7 * 86400, 30 * 86400, 90 * 86400)


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    path = request.scope["raw_path"].decode("latin-1")
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "done"])
    values = {
        "root": "../" * (path.count("/") - 1) or "./",
        "here": path[1:] + (f"?{query}" if query else ""),
        "person": unquote(request.cookies.get(NAME_COOKIE, "")),
    } | values
    return HTMLResponse(render(template, **values), status)


def pages(backend: Backend) -> APIRouter:
    def find_done(
        request: Request, done: Annotated[int | None, Query(ge=1, le=2**62)] = None
    ) -> None:
        """The action that the form before this view has just stored."""
        found = [action for action in backend.actions(None, _PAGE_SIZE) if action.id == done]
        request.state.done = found[0] if found else None

    router = APIRouter(include_in_schema=False, dependencies=[Depends(find_done)])

    def show(request: Request, template: str, **values: Any) -> Response:
        values |= {"zone": backend.config.timezone, "now": time.time(), "done": request.state.done}
        logged_in = request.state.logged_in
        return page(request, template, overview=backend.overview(), logged_in=logged_in, **values)

    @router.get("/")
    def fleet(
        request: Request, q: Search = "", state: State | None = None, offset: Offset = 0
    ) -> Response:
        fleet = backend.fleet(q, state, offset, _PAGE_SIZE)
        shared = [a for a in backend.alerts(None, "firing", _PAGE_SIZE) if a.station is None]
        query = {"q": q, "state": state, "offset": offset, "size": _PAGE_SIZE}
        groups = list(backend.config.groups)
        return show(request, "fleet.html", fleet=fleet, shared=shared, groups=groups, **query)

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
        longest = figures.longest_span(step, len(station.readings))
        spans = [each for each in _SPANS if 6 * step <= each <= longest]
        span = span or next((each for each in spans if each >= 250 * step), 250 * step)
        span = min(max(span, 6 * step), longest)
        history = backend.history(name, middle and middle + span / 2, span)
        alerts, actions = backend.alerts(name, None, _PAGE_SIZE), backend.actions(name, _PAGE_SIZE)
        return show(
            request,
            "station.html",
            station=station,
            scene=Scene(history, zone, alerts, silence_bands(actions), middle),
            span=span,
            spans=spans,
            local=datetime.fromtimestamp(middle or history.end, zone),
            actions=actions,
        )

    @router.get("/alerts")
    def alerts(request: Request) -> Response:
        return show(
            request,
            "alerts.html",
            firing=backend.alerts(None, "firing", 5 * _PAGE_SIZE),
            resolved=backend.alerts(None, "resolved", _PAGE_SIZE),
            actions=backend.actions(None, _PAGE_SIZE),
        )

    @router.get("/alerts/{id}")
    def alert(request: Request, id: str) -> Response:
        alert, station, scene = backend.alert(id), None, None
        actions = backend.actions(alert.station, _PAGE_SIZE) if alert.station else []
        # The words must get through even if the station is retired, or the engine is busy.
        with suppress(NotFound, TimeoutError):
            station = backend.station(alert.station or "")
            newest = station.newest.timestamp() if station.newest else inf
            window = figures.around(alert, station.step_seconds or 1, len(station.readings), newest)
            history = backend.history(station.station, *window)
            scene = Scene(history, backend.config.timezone, [alert], silence_bands(actions))
        silences = [a for a in actions if a.type == "silence" and a.time >= alert.started][:3]
        return show(
            request, "alert.html", alert=alert, station=station, scene=scene, silences=silences
        )

    return router
