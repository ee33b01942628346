"""The page: plain HTML and forms. Every link is relative, so it works under any proxy's prefix."""

from contextlib import suppress
from math import inf
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, unquote

from fastapi import APIRouter, Depends, Query, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from monitor.web import access, figures
from monitor.web.api import ActionId, Offset, Search
from monitor.web.chart import Band
from monitor.web.models import ActionView, Backend, Command, NotFound, State, Undo
from monitor.web.render import render

_PAGE_SIZE = 100
_SPANS = (60, 600, 3600, 6 * 3600, 86400, 3 * 86400, 7 * 86400, 30 * 86400, 90 * 86400)
_NAME_COOKIE = "stationwatch_name"


async def _form(request: Request) -> dict[str, str]:
    """Fields that were left empty are left out."""
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


Form = Annotated[dict[str, str], Depends(_form)]


def page(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    path, query = request.scope["raw_path"].decode("latin-1"), request.url.query
    values = {
        "root": "../" * (path.count("/") - 1) or "./",
        "here": path[1:] + (f"?{query}" if query else ""),
        "person": unquote(request.cookies.get(_NAME_COOKIE, "")),
    } | values
    return HTMLResponse(render(template, **values), status)


def _back(request: Request, place: str, person: str = "") -> Response:
    """`place` comes from the form. After the leading dots it can only be a path on this host."""
    root = "../" * (request.url.path.count("/") - 1) or "./"
    response = RedirectResponse(root + place, 303)
    if person:
        response.set_cookie(_NAME_COOKIE, quote(person, safe=""), 365 * 86400, httponly=True)
    return response


def _maintenance(actions: list[ActionView]) -> list[Band]:
    return [
        Band(action.start.timestamp(), action.end.timestamp(), "maintenance")
        for action in actions
        if action.type == "silence" and action.start and action.end and not action.undone
    ]


def pages(backend: Backend) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def show(request: Request, template: str, **values: Any) -> Response:
        zone, overview = backend.config.timezone, backend.overview()
        return page(request, template, zone=zone, overview=overview, **values)

    @router.get("/")
    def fleet(
        request: Request, q: Search = "", state: State | None = None, offset: Offset = 0
    ) -> Response:
        fleet = backend.fleet(q, state, offset, _PAGE_SIZE)
        shared = [a for a in backend.alerts(None, "firing", _PAGE_SIZE) if a.station is None]
        query = {"q": q, "state": state, "offset": offset, "size": _PAGE_SIZE}
        return show(request, "fleet.html", fleet=fleet, shared=shared, **query)

    @router.get("/station")
    def station(
        request: Request,
        name: str,
        span: Annotated[float | None, Query(gt=0, lt=1e10)] = None,
        end: Annotated[float | None, Query(gt=0, lt=1e10)] = None,
    ) -> Response:
        station = backend.station(name)
        step = station.step_seconds or 1
        longest = figures.longest_span(step, len(station.readings))
        spans = [each for each in _SPANS if 20 * step <= each <= longest]
        span = span or next((each for each in spans if each >= 250 * step), None)
        history, alerts = backend.history(name, end, span), backend.alerts(name, None, _PAGE_SIZE)
        actions = backend.actions(name, _PAGE_SIZE)
        return show(
            request,
            "station.html",
            station=station,
            history=history,
            spans=spans,
            alerts=alerts,
            actions=actions,
            bands=_maintenance(actions) + figures.bands_of(alerts),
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
        alert, station, history = backend.alert(id), None, None
        # The words must get through even if the station is retired, or the engine is busy.
        with suppress(NotFound, TimeoutError):
            station = backend.station(alert.station or "")
            newest = station.newest.timestamp() if station.newest else inf
            window = figures.around(alert, station.step_seconds or 1, len(station.readings), newest)
            history = backend.history(station.station, *window)
        actions = backend.actions(alert.station, _PAGE_SIZE) if alert.station else []
        return show(
            request,
            "alert.html",
            alert=alert,
            station=station,
            history=history,
            silences=[a for a in actions if a.type == "silence" and a.time >= alert.started][:3],
            bands=_maintenance(actions) + figures.bands_of([alert]),
        )

    @router.post("/actions")
    def act(request: Request, form: Form) -> Response:
        place = form.pop("back", "")
        # One form serves all of a ticket's buttons.
        for name in ["alert"] if form.get("type") == "silence" else ["station", "duration"]:
            form.pop(name, None)
        return _back(request, place, backend.act(Command.model_validate(form)).by)

    @router.post("/actions/{id}/undo")
    def undo(request: Request, id: ActionId, form: Form) -> Response:
        person = Undo.model_validate(form).by
        backend.undo(id, person)
        return _back(request, form.get("back", ""), person)

    @router.post("/login")
    def login(request: Request, form: Form) -> Response:
        http, place = backend.config.http, form.get("back", "")
        if not access.is_token(form.get("token", "").encode(), http):
            return page(request, "login.html", 401, wrong=True, here=place)
        response = _back(request, place)
        # Lax, since a link in a chat app comes from another site. With no path, the cookie
        # belongs to the folder that the browser sees, which is the proxy's prefix.
        response.set_cookie(
            access.cookie_name(http),
            access.new_login(http),
            access.LOGIN_SECONDS,
            path=None,
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="lax",
        )
        return response

    return router
