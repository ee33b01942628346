"""An HTTP server that records what it is sent, and can be down, hang or refuse."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.programs import free_port, wait_until


@dataclass
class Request:
    path: str  # with the query
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class WebhookServer:
    """`respond(request)` returns (status, body) or (status, body, headers), and may be replaced.

    `attempts` holds every request, and `requests` those answered with 2xx. With a server's
    `tls` context, it speaks HTTPS.
    """

    def __init__(self, respond=lambda request: (200, "ok"), tls=None):
        self._tls = tls
        self.respond = respond
        self.attempts = []
        self.requests = []
        self.port = free_port()
        self._server = None
        self._answering = threading.Event()

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/hook"

    def alerts(self, status=None, **labels):
        """The alerts in the accepted Alertmanager-style bodies, in order."""
        return [
            alert
            for request in list(self.requests)
            for alert in request.json["alerts"]
            if status in (None, alert["status"]) and labels.items() <= alert["labels"].items()
        ]

    def wait_for(self, status=None, count=1, timeout=20.0, **labels):
        wait_until(lambda: len(self.alerts(status, **labels)) >= count, timeout, self.alerts)
        return self.alerts(status, **labels)

    def start(self):
        """Also brings it back, on the same port, after `stop` or `hang`."""
        self._answering.set()
        if self._server is None:
            self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
            self._server.owner = self
            if self._tls:
                self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
            threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def stop(self):
        """Connections are refused from now on."""
        if self._server is not None:
            self._server.shutdown()
            self._server.server_close()
            self._server = None
        self._answering.set()

    def hang(self):
        """Requests get no answer. `start` or `stop` then closes them, still unanswered."""
        self._answering.clear()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        owner = self.server.owner
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.path, self.headers, self.rfile.read(length))
        if len(request.body) < length:  # the sender was killed
            return
        hanging = not owner._answering.is_set()
        owner.attempts.append(request)
        if hanging:
            owner._answering.wait()
            return
        status, body, *headers = owner.respond(request)
        if 200 <= status < 300:
            owner.requests.append(request)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
