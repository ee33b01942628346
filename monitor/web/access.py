"""Who may see and do what. Every request passes `Guard`, so no route can forget a check."""

import ipaddress
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.root import Http
from monitor.web.logins import Logins, token_of

MAX_BODY_BYTES = 32_768
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src 'self';"
    " script-src 'self'; connect-src 'self'; form-action 'self';"
    " frame-ancestors 'none'; base-uri 'none'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # under no-referrer, our own forms would have no Origin
    "cache-control": "no-store",
}


class Guard:
    """Tells the routes, in `request.state`, whether the caller is `trusted` and `logged_in`."""

    def __init__(
        self,
        app: ASGIApp,
        settings: Callable[[], Http],
        logins: Logins,
        explain: Callable[[Request, Exception], Awaitable[Response]],
    ) -> None:
        self._app, self._settings, self._logins, self._explain = app, settings, logins, explain

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def bounded() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY_BYTES:
                raise HTTPException(413, f"a request may hold {MAX_BODY_BYTES} bytes")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request, app = Request(scope, bounded), self._app
        try:
            self._check(request, self._settings())
        except HTTPException as refusal:
            app = await self._explain(request, refusal)
        await app(scope, bounded, with_headers)

    def _check(self, request: Request, http: Http) -> None:
        path, token, headers = request.scope["path"], token_of(http), request.headers
        if path in ("/healthz", "/readyz"):
            return
        # Another site can point its own name at our address, and so become our origin. It still has
        # no token, so this matters where none is asked for. Scrapers elsewhere may use any name.
        public = path == "/metrics" and not http.metrics_need_token
        browser = headers.get("user-agent", "").startswith("Mozilla/")
        exposed = (public or not token) and (http.on_loopback or browser)
        if exposed and not _is_our_name(headers.get("host", ""), http):
            why = "this host name is not ours; set `http.external_url` to the page's address"
            raise HTTPException(403, why)
        if request.method not in ("GET", "HEAD") and _is_from_another_site(request, http):
            raise HTTPException(403, "another site may not act here")

        state, cookie = request.state, request.cookies.get(self._logins.cookie_name)
        state.logged_in = bool(cookie and self._logins.is_open(cookie))
        state.trusted = state.logged_in if token else http.on_loopback
        if state.trusted or path in ("/login", "/logout") or path.startswith("/static/"):
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if token and scheme.lower() == "bearer":
            # Headers arrive as Latin-1, whatever their sender meant.
            state.trusted = self._logins.is_token(given.encode("latin-1"), address_of(request))
            if not state.trusted:
                raise HTTPException(401, "that is not the config's `http.token`")
        elif token and not public:
            raise HTTPException(
                401, "send the config's `http.token` as `Authorization: Bearer ...`"
            )
        elif not public:
            why = "set `http.token` in the config: off loopback, the page and the API need it"
            raise HTTPException(403, why)


def address_of(request: Request) -> str:
    """From a proxy on loopback, the server has put its X-Forwarded-For here."""
    return request.client.host if request.client else ""


def _is_our_name(host: str, http: Http) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        ipaddress.ip_address(name)
    except ValueError:
        ours = "localhost", http.address[0].lower(), urlsplit(http.external_url or "").hostname
        return name.lower() in ours
    return True


def _is_from_another_site(request: Request, http: Http) -> bool:
    """Browsers send Sec-Fetch-Site only to HTTPS and loopback. Programs send neither header."""
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    ours = request.headers.get("host"), urlsplit(http.external_url or "").netloc or None
    return origin is not None and origin.partition("://")[2] not in ours
