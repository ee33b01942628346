"""Serves the application from a thread of the daemon."""

import errno
import os
import socket
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from monitor.backend.fleet import Backend
from monitor.config.http import Http
from monitor.daemon.threads import in_background
from monitor.records import UserError
from monitor.routes.app import create_app

_MAX_CONNECTIONS = 500


def bind(http: Http) -> socket.socket:
    """Done first of all, so that a taken port stops the daemon before it does anything."""
    host, port = http.address
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        why = "the port is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise UserError(
            f"cannot listen on {http.listen}: {why}. Choose another `http.listen`."
        ) from None
    # Or an answer's body would wait 40 ms behind its headers, on a connection that is kept open.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _noting_peer(app: Any) -> Any:
    """X-Forwarded-For replaces the scope's `client`, so `peer` keeps the socket's own address."""
    forwarded = ProxyHeadersMiddleware(app, os.environ.get("FORWARDED_ALLOW_IPS", "127.0.0.1,::1"))

    async def with_peer(scope: Any, receive: Any, send: Any) -> None:
        await forwarded(scope | {"peer": scope["client"][0]}, receive, send)

    return with_peer


def serving(
    backend: Backend, listener: socket.socket, wrap: Callable[[ASGIApp], ASGIApp] = lambda app: app
) -> AbstractContextManager[None]:
    config = uvicorn.Config(
        wrap(_noting_peer(create_app(backend))),
        proxy_headers=False,
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)

    def stop() -> None:
        server.should_exit = True

    return in_background("http", partial(server.run, [listener]), stop, wait_seconds=3)
