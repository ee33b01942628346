"""One HTTP exchange, and what its answer means. No text from here reveals a URL or a key."""

import json
import logging
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

import httpx

from monitor.config.receivers import Endpoint

# These log every URL, and most receivers' URLs are secrets.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)

_MAX_ANSWER_BYTES = 65_536
_MAX_RETRY_AFTER_SECONDS = 3600


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    url: str
    body: bytes | None = None  # JSON to POST; without it, a GET
    headers: Mapping[str, str] = field(default_factory=dict)


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: float


class Failure(Exception):
    """`blame` decides what happens to the alerts.

    passing: a retry may work. settings: nothing will work until the user mends something, so the
    alerts wait for that. message: the receiver will never take this message.
    """

    def __init__(
        self,
        text: str,
        blame: Literal["passing", "settings", "message"] = "passing",
        retry_after: float = 0,
    ) -> None:
        super().__init__(text)
        self.blame = blame
        self.retry_after = retry_after


def encode(document: object) -> bytes:
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def check_status(answer: Answer) -> None:
    status = answer.status
    if 200 <= status < 300:
        return
    # The body is left out, as error pages often quote the URL.
    text = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status in (400, 413, 422):
        raise Failure(f"{text}: the receiver refused the message", "message")
    if status < 500 and status not in (408, 409, 423, 425, 429):
        raise Failure(f"{text}: check the url and credentials", "settings", answer.retry_after)
    raise Failure(text, "passing", answer.retry_after)


def parse_retry_after(header: str, now: float) -> float:
    seconds = 0.0
    with suppress(ValueError, OverflowError):
        is_number = header.replace(".", "").isdigit()
        seconds = float(header) if is_number else parsedate_to_datetime(header).timestamp() - now
    return min(max(seconds, 0), _MAX_RETRY_AFTER_SECONDS)


class Transport:
    """For one thread. Follows no redirect, which could carry a secret elsewhere."""

    def __init__(self, endpoint: Endpoint, stopping: threading.Event) -> None:
        self._endpoint = endpoint
        self._stopping = stopping
        self._client: httpx.Client | None = None

    def exchange(self, request: Request) -> Answer:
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
        return Answer(response.status_code, body, retry_after)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def open(self) -> httpx.Client:
        if self._client is None:
            try:
                context = ssl.create_default_context(cafile=self._endpoint.ca_file)
            except OSError as error:
                raise Failure(f"cannot read ca_file: {error.strerror}", "settings") from None
            try:
                self._client = httpx.Client(verify=context)
            except (ValueError, ImportError, httpx.InvalidURL):
                raise Failure("set the proxy variables to an http:// URL", "settings") from None
        return self._client

    def _give_up_if_stopped(self, event: str, _details: object) -> None:
        # After a reload, a request that was slow to connect could land behind newer ones.
        if event.endswith("send_request_headers.started") and self._stopping.is_set():
            raise Failure("stopped")
