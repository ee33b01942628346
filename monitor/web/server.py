"""Serves the application from a thread of the daemon."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from monitor.config.root import Http
from monitor.records import UserError
from monitor.web.app import create_app
from monitor.web.backend import Backend

_MAX_CONNECTIONS = 500


def bind(http: Http) -> socket.socket:
    """Done first of all, so that a taken port stops the daemon before it does anything."""
    host, port = http.address
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        why = "the port is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise UserError(
            f"cannot listen on {http.listen}: {why}. Choose another `http.listen`."
        ) from None


@contextmanager
def serving(backend: Backend, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        create_app(backend),
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        ws="none",
        lifespan="off",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(3)
