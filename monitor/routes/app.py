"""Puts the page, the API and the checks together, and turns failures into short answers."""

import warnings

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from monitor.backend.fleet import Backend
from monitor.backend.shard import NotFound
from monitor.records import ConflictError, UserError
from monitor.routes.access import Guard
from monitor.routes.api import api
from monitor.routes.forms import conflict_page, forms, refusal_page
from monitor.routes.pages import pages
from monitor.routes.readings import readings
from monitor.web.logins import GUESS_SECONDS, Logins
from monitor.web.render import STATIC

# FastAPI causes this warning itself, and mutes it in a way that another thread can undo.
warnings.filterwarnings("ignore", "The 'alias' attribute with value", module="pydantic")

_STATUSES = {TimeoutError: 503, NotFound: 404, UserError: 400}
_REFUSAL_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": str(GUESS_SECONDS)}}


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
    app.state.backend = backend
    logins = Logins(lambda: backend.config, backend.logins)
    app.add_middleware(Guard, lambda: backend.config.http, logins, _explain)
    for kind in (HTTPException, RequestValidationError, ValidationError, *_STATUSES):
        app.add_exception_handler(kind, _explain)

    @app.exception_handler(ConflictError)
    def conflict(request: Request, error: ConflictError) -> Response:
        other = backend.action(error.action)
        if not request.scope["path"].startswith("/api/"):
            return conflict_page(request, other)
        return JSONResponse({"detail": str(error), "conflict": other.model_dump(mode="json")}, 409)

    # These two run on the event loop, as requests that wait for the engine can take every thread.
    @app.api_route("/healthz", methods=["GET", "HEAD"], include_in_schema=False)
    async def healthz(exclude: str = "") -> Response:
        return _check(*backend.health(with_storage=exclude != "storage"))

    @app.api_route("/readyz", methods=["GET", "HEAD"], include_in_schema=False)
    async def readyz() -> Response:
        return _check(*backend.readiness())

    @app.get("/metrics", include_in_schema=False)
    def metrics(request: Request) -> Response:
        parts = backend.metrics(with_table=request.state.user is not None)
        return StreamingResponse(parts, media_type="text/plain; version=0.0.4")

    app.include_router(api(backend))
    app.include_router(readings(backend))
    app.include_router(pages(backend.lenient()))
    app.include_router(forms(backend, logins))
    app.mount("/static", StaticFiles(directory=STATIC))
    return app


def _check(good: bool, text: str) -> Response:
    return PlainTextResponse(text + "\n", 200 if good else 503)


async def _explain(request: Request, error: Exception) -> Response:
    status, text = _status_and_text(error)
    browser = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if request.scope["path"].startswith(("/api/", "/metrics")) and not browser:
        response: Response = JSONResponse({"detail": text}, status)
    else:
        response = await refusal_page(request, status, text)
    response.headers.update(_REFUSAL_HEADERS.get(status, {}))
    return response


def _status_and_text(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        field = [part for part in first["loc"] if isinstance(part, str) and part != "body"][-1:]
        why = "there is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        text = ": ".join([*field, why.removeprefix("Value error, ")])
        return 422, text.encode(errors="replace").decode()
    return next(code for kind, code in _STATUSES.items() if isinstance(error, kind)), str(error)
