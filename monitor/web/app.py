"""Puts the page, the API and the checks together, and turns failures into short answers."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from monitor.records import UserError
from monitor.web.access import Guard
from monitor.web.api import api
from monitor.web.models import Backend, NotFound
from monitor.web.pages import page, pages
from monitor.web.render import STATIC


def create_app(backend: Backend) -> FastAPI:
    app = FastAPI(
        title="Stationwatch",
        version="1",
        openapi_url="/api/v1/openapi.json",
        servers=[{"url": "../.."}],
        docs_url=None,  # both viewers load their scripts from elsewhere
        redoc_url=None,
        redirect_slashes=False,  # it would leave a proxy's prefix out
    )
    app.add_middleware(Guard, settings=lambda: backend.config.http, refuse=_refuse)
    for kind in (HTTPException, RequestValidationError, ValidationError, UserError, TimeoutError):
        app.add_exception_handler(kind, _explain)

    # These two run on the event loop, as requests that wait for the engine can take every thread.
    @app.api_route("/healthz", methods=["GET", "HEAD"], include_in_schema=False)
    async def healthz() -> Response:
        return _check(*backend.health())

    @app.api_route("/readyz", methods=["GET", "HEAD"], include_in_schema=False)
    async def readyz() -> Response:
        return _check(*backend.readiness())

    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(backend.metrics(), media_type="text/plain; version=0.0.4")

    app.include_router(api(backend))
    app.include_router(pages(backend))
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def _check(good: bool, text: str) -> Response:
    return PlainTextResponse(text + "\n", 200 if good else 503)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _refuse(request, error.status_code, error.detail)
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        field = [part for part in first["loc"] if isinstance(part, str) and part != "body"][-1:]
        text = ": ".join([*field, first["msg"].removeprefix("Value error, ")])
        return _refuse(request, 422, text.encode(errors="replace").decode())
    status = 503 if isinstance(error, TimeoutError) else 404 if isinstance(error, NotFound) else 400
    return _refuse(request, status, str(error))


def _refuse(request: Request, status: int, text: str) -> Response:
    if request.scope["path"].startswith(("/api/", "/metrics")):
        challenge = {"www-authenticate": "Bearer"} if status == 401 else None
        return JSONResponse({"detail": text}, status, challenge)
    if status == 401:
        after_form = {"here": ""} if request.method == "POST" else {}
        return page(request, "login.html", status, wrong=False, **after_form)
    return page(request, "error.html", status, text=text)
