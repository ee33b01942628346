"""Who may see and do what. Every request passes `Guard`, so no route can forget a check."""

import hmac
import ipaddress
import time
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.root import Http

MAX_BODY_BYTES = 32_768
LOGIN_SECONDS = 30 * 86400
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; img-src 'self';"
    " form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "x-frame-options": "DENY",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # under no-referrer, our own forms would have no Origin
    "cache-control": "no-store",
}
_BEFORE_LOGIN = ("/login", "/static/style.css", "/static/icon.svg")


class Guard:
    def __init__(
        self,
        app: ASGIApp,
        settings: Callable[[], Http],
        refuse: Callable[[Request, int, str], Response],
    ) -> None:
        self._app, self._settings, self._refuse = app, settings, refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, size = Request(scope), 0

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

        refusal = _refusal(request, self._settings())
        app = self._refuse(request, *refusal) if refusal else self._app
        await app(scope, bounded, with_headers)


def _refusal(request: Request, http: Http) -> tuple[int, str] | None:
    path, token, headers = request.scope["path"], token_of(http), request.headers
    if path in ("/healthz", "/readyz"):
        return None
    # Another site can point its own name at our address, and so become our origin. It still has
    # no token, so this matters where none is asked for. Scrapers elsewhere may use any name.
    browser = headers.get("user-agent", "").startswith("Mozilla/")
    exposed = (path == "/metrics" or not token) and (http.on_loopback or browser)
    if exposed and not _is_our_name(headers.get("host", ""), http):
        return 403, "this host name is not ours; set `http.external_url` to the page's address"
    if path == "/metrics":
        return None
    if request.method not in ("GET", "HEAD") and _is_from_another_site(request, http):
        return 403, "another site may not act here"
    if path in _BEFORE_LOGIN:
        return None
    if not token:
        why = "set `http.token` in the config: off loopback, the page and the API need it"
        return None if http.on_loopback else (403, why)
    scheme, _, given = headers.get("authorization", "").partition(" ")
    # Headers arrive as Latin-1, whatever their sender meant.
    if scheme.lower() == "bearer" and is_token(given.encode("latin-1"), http):
        return None
    cookie = request.cookies.get(cookie_name(http), "")
    expiry = cookie.partition(".")[0]
    if hmac.compare_digest(cookie.encode(), _signed(expiry, token)) and int(expiry) > time.time():
        return None
    return 401, "send the config's `http.token` as `Authorization: Bearer ...`"


def token_of(http: Http) -> bytes:
    return http.token.get_secret_value().strip().encode() if http.token else b""


def is_token(given: bytes, http: Http) -> bool:
    return bool(token_of(http)) and hmac.compare_digest(given.strip(), token_of(http))


def cookie_name(http: Http) -> str:
    """Cookies ignore ports, and shards may share a host."""
    return f"stationwatch_{http.address[1]}"


def new_login(http: Http) -> str:
    """Proof of having known the token. It ends when it expires, or when the token changes."""
    return _signed(str(int(time.time()) + LOGIN_SECONDS), token_of(http)).decode()


def _signed(expiry: str, token: bytes) -> bytes:
    return f"{expiry}.{hmac.new(token, expiry.encode(), 'sha256').hexdigest()}".encode()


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
