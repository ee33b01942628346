"""Sending one request, over HTTP unless a receiver has its own way, and how that can fail.

No text from here reveals a URL or a key.
"""

import json
import logging
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

import httpx

from monitor.config.receivers import Endpoint
from monitor.config.tls import client_context

# These log every URL, and most receivers' URLs are secrets.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

_MAX_ANSWER_BYTES = 65_536
_MAX_RETRY_AFTER_SECONDS = 3600


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    url: str
    body: bytes | None = None  # over HTTP, JSON to POST; without it, a GET
    headers: Mapping[str, str] = field(default_factory=dict)


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: float = 0
    date: float | None = None  # by the receiver's clock, in whole seconds


class Failure(Exception):
    """The alerts are kept whatever the failure. `blame` says if others may get through.

    receiver: none will until it is back, or its settings are mended. message: it refused this
    request, and may take another. unclear: most likely the receiver.
    """

    def __init__(
        self,
        text: str,
        blame: Literal["receiver", "unclear", "message"] = "receiver",
        retry_after: float = 0,
    ) -> None:
        super().__init__(text)
        self.blame = blame
        self.retry_after = retry_after


class WrongTime(Failure):
    """The request must be made again, now that the transport knows the receiver's time."""


def encode(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def check_status(answer: Answer) -> None:
    status = answer.status
    if 200 <= status < 300:
        return
    # The body is left out, as error pages often quote the URL.
    text = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status in (400, 413, 422):
        text += ": check the key and the account, and the receiver's own log"
        raise Failure(text, "message", answer.retry_after)
    if status < 500 and status not in (408, 409, 423, 425, 429):
        text += ": check the url and credentials"
    general = status < 400 or status in (401, 404, 408, 410, 429, 502, 503, 504)
    raise Failure(text, "receiver" if general else "unclear", answer.retry_after)


def parse_retry_after(header: str, now: float) -> float:
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        is_number = header.replace(".", "").isdigit()
        seconds = float(header) if is_number else parsedate_to_datetime(header).timestamp() - now
    return min(max(seconds, 0), _MAX_RETRY_AFTER_SECONDS)


def tls_context(endpoint: Endpoint) -> ssl.SSLContext:
    try:
        return client_context(endpoint.ca_file)
    except OSError as error:
        raise Failure(f"cannot read ca_file: {error.strerror}") from None


class Transport:
    """For one thread."""

    def send(self, request: Request) -> None:
        """Returns once the receiver has accepted it, and else raises Failure."""
        raise NotImplementedError

    def now(self) -> float:
        """The time to put in a request."""
        return time.time()

    def open(self) -> object:
        """Does ahead of time what would delay the first request."""

    def close(self) -> None:
        pass


class HttpTransport(Transport):
    """Follows no redirect, which could carry a secret elsewhere."""

    def __init__(
        self,
        endpoint: Endpoint,
        stopping: threading.Event,
        check: Callable[[Answer], None] = check_status,
    ) -> None:
        self._check = check
        self._endpoint = endpoint
        self._stopping = stopping
        self._client: httpx.Client | None = None

    def send(self, request: Request) -> None:
        timeout = self._endpoint.timeout
        headers = httpx.Headers({"User-Agent": "Stationwatch", "Accept-Encoding": "identity"})
        if request.body is not None:
            headers["Content-Type"] = "application/json"
        headers.update({k: v.get_secret_value() for k, v in self._endpoint.headers.items()})
        headers.update(request.headers)
        try:
            with self.open().stream(
                "GET" if request.body is None else "POST",
                request.url,
                content=request.body,
                headers=headers,
                timeout=timeout,
                extensions={"trace": self._give_up_if_stopped},
            ) as response:
                body, deadline = b"", time.monotonic() + timeout
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) > _MAX_ANSWER_BYTES or time.monotonic() > deadline:
                        break
        except httpx.TimeoutException:
            raise Failure(f"no answer within {timeout:g} s") from None
        except httpx.ConnectError as error:
            reason = str(error).replace(httpx.URL(request.url).host, "the host")
            raise Failure(f"cannot connect: {reason}") from None
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise Failure(f"the request failed: {type(error).__name__}") from None
        retry_after = parse_retry_after(response.headers.get("Retry-After", ""), time.time())
        date = None
        with suppress(ValueError, OverflowError):
            date = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
        self._check(Answer(response.status_code, body, retry_after, date))

    def close(self) -> None:
        if self._client:
            self._client.close()

    def open(self) -> httpx.Client:
        if self._client is None:
            try:
                self._client = httpx.Client(verify=tls_context(self._endpoint))
            except (ValueError, ImportError, httpx.InvalidURL):
                raise Failure("set the proxy variables to an http:// URL") from None
        return self._client

    def _give_up_if_stopped(self, event: str, _details: object) -> None:
        # After a reload, a request that was slow to connect could land behind newer ones.
        if event.endswith("send_request_headers.started") and self._stopping.is_set():
            raise Failure("stopped")
