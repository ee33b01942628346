"""Who may see and do what. Every request passes `Guard`, so no route can forget a check."""

import ipaddress
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.http import Http
from monitor.web.logins import Logins
from monitor.web.users import User, signed_on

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
    """Lets a viewer read and an operator do anything, and puts the `user` in `request.state`.

    Roles go by the method, so a route that changes anything must not be a GET.
    """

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
            if size > (most := request.state.max_body_bytes):
                raise HTTPException(413, f"a request may hold {most} bytes")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({k: v for k, v in _HEADERS.items() if k not in headers})
            await send(message)

        request, app = Request(scope, bounded), self._app
        request.state.user = None
        request.state.max_body_bytes = MAX_BODY_BYTES  # which a route may raise
        try:
            self._check(request, self._settings())
        except HTTPException as refusal:
            app = await self._explain(request, refusal)
        await app(scope, bounded, with_headers)

    def _check(self, request: Request, http: Http) -> None:
        path, reads = request.scope["path"], request.method in ("GET", "HEAD")
        if path in ("/healthz", "/readyz") or (reads and path.startswith("/static/")):
            return
        if not reads and _is_from_another_site(request, http):
            raise HTTPException(403, "another site may not act here")
        user = request.state.user = self._identify(request, http)
        has_tokens = bool(http.token or http.tokens)
        if path in ("/login", "/logout"):
            return
        if user:
            if not reads and user.role != "operator":
                raise HTTPException(403, f"{user.name} is a viewer, and this takes an operator")
        elif has_tokens:
            raise HTTPException(401, "send a token as `Authorization: Bearer ...`")
        elif http.proxy:
            raise HTTPException(403, "sign on at the proxy; programs need one of `http.tokens`")
        elif path != "/metrics":
            why = "set `http.token` in the config: off loopback, the page and the API need it"
            raise HTTPException(403, why)
        elif request.headers.get("user-agent", "").startswith("Mozilla/"):
            _check_host(request, http)  # scrapers may use any name

    def _identify(self, request: Request, http: Http) -> User | None:
        headers, proxy = request.headers, http.proxy
        if proxy and proxy.is_at(request.scope["peer"]) and (user := signed_on(proxy, headers)):
            _check_host(request, http)
            return user
        if not (http.token or http.tokens):
            if proxy or not http.on_loopback:
                return None
            _check_host(request, http)
            return User(None, "operator", "loopback")
        if user := self._logins.user_of(request.cookies.get(self._logins.cookie_name, "")):
            return user
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or request.scope["path"] in ("/login", "/logout"):
            return None
        # Headers arrive as Latin-1, whatever their sender meant.
        if user := self._logins.holder_of(given.encode("latin-1"), address_of(request)):
            return user
        raise HTTPException(401, "that is none of the config's tokens")


def name_of(request: Request, stated: str) -> str:
    """The name that an action is stored under. A verified one replaces the one that was stated."""
    user: User = request.state.user
    return user.name or stated


def address_of(request: Request) -> str:
    """From a proxy on loopback, the server has put its X-Forwarded-For here."""
    return request.client.host if request.client else ""


def _check_host(request: Request, http: Http) -> None:
    """For requests that are trusted by their address, and not by a token.

    Another site can point its own name at our address, and its scripts then share our origin.
    """
    if not _is_our_name(request.headers.get("host", ""), http):
        why = "this host name is not ours; set `http.external_url` to the page's address"
        raise HTTPException(403, why)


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
