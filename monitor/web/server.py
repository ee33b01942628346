"""Serves the application from a thread of the daemon."""

import errno
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse, Response

from monitor.config.root import Http
from monitor.records import UserError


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
def serving(backend: Any, listener: socket.socket) -> Iterator[None]:
    app = FastAPI()
    app.get("/metrics")(lambda: Response(backend.metrics(), media_type="text/plain; version=0.0.4"))

    def answer(good: bool, text: str) -> Response:
        return PlainTextResponse(text + "\n", 200 if good else 503)

    app.get("/healthz")(lambda: answer(*backend.health()))
    app.get("/readyz")(lambda: answer(*backend.readiness()))
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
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
