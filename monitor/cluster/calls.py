"""One node's calls to the `ShardBackend` of another: signed MessagePack over the page's port."""

import asyncio
import hashlib
import hmac
import inspect
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from io import BytesIO
from typing import Any, Protocol, get_type_hints

import httpx
import numpy as np
from msgspec import DecodeError, Raw, msgpack
from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from monitor.backend.shard import NotFound, ShardBackend
from monitor.records import ConflictError, UserError
from monitor.store.sql import Unreachable

PATH, HEADER = "/cluster/call", "stationwatch-signature"

_FRESH_SECONDS = 300  # by which a signature's time may differ from ours
_LONG, _LONG_SECONDS = ("metered", "period", "take_rows"), 600.0  # calls that read or write much
_THREADS = 32  # a separate pool, since all the page's threads may be waiting for the calling node
_ERRORS = (NotFound, ConflictError, UserError, Unreachable, TimeoutError, OSError)  # narrow first
_METHODS = {name: f for name, f in vars(ShardBackend).items() if inspect.isfunction(f)}
_METHODS = {name: method for name, method in _METHODS.items() if not name.startswith("_")}


class Callee(Protocol):
    @property
    def secret(self) -> bytes | None: ...

    def own_shard(self, generation: int, number: int) -> ShardBackend:
        """Raises `Unreachable` unless it runs here."""

    def presence(self) -> tuple[str, bool]:
        """The process's id, and whether it can use the database."""


class Caller:
    def __init__(self) -> None:
        self._client = httpx.Client(trust_env=False, limits=httpx.Limits(keepalive_expiry=2))

    def presence(self, address: str, secret: bytes) -> tuple[str, bool]:
        id, has_database = msgpack.decode(self.send(address, secret, None, 2.0))
        return id, has_database

    def send(self, address: str, secret: bytes, call: object, seconds: float) -> Raw:
        """Returns the result, or raises what the other node did."""
        body = _ENCODER.encode(call)
        headers = {HEADER: _signed(secret, f"{time.time():.0f} {len(body)} {_digest(body)}")}
        try:
            timeout = httpx.Timeout(seconds, connect=2.0)
            answer = self._client.post(
                address + PATH, content=body, headers=headers, timeout=timeout
            )
            if not answer.is_success:
                raise Unreachable(f"the node at {address} answers HTTP {answer.status_code}")
            error, result = msgpack.decode(answer.content, type=tuple[int | None, Raw])
        except (httpx.HTTPError, DecodeError):
            raise Unreachable(f"the node at {address} does not answer") from None
        if error is not None:
            raise _ERRORS[error](*msgpack.decode(result))
        return result


class RemoteShard:
    """Stands in for the `ShardBackend` on another node."""

    def __init__(
        self, generation: int, number: int, send: Callable[[object, float], Raw], seconds: float
    ) -> None:
        self._seconds = seconds  # for which an answer is waited for
        self._generation, self._number, self._send = generation, number, send

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        call = self._generation, self._number, method, arguments
        try:
            result = self._send(call, _LONG_SECONDS if method in _LONG else self._seconds)
        except Unreachable as error:
            raise Unreachable(f"shard {self._number} is out of reach: {error}") from None
        return _decoders(method)[1].decode(result)


def answering_calls(callee: Callee, app: ASGIApp) -> ASGIApp:
    """Passes every other request on to `app`."""
    threads = ThreadPoolExecutor(_THREADS, "call")

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if (scope["path"], scope["method"]) != (PATH, "POST"):
            return await app(scope, receive, send)
        body = await _verified_body(Request(scope, receive), callee.secret)
        response = Response("only the cluster's nodes may ask here\n", 403, media_type="text/plain")
        if body is not None:
            loop = asyncio.get_running_loop()
            response = Response(await loop.run_in_executor(threads, _answer, callee, body))
        await response(scope, receive, send)

    return answer


async def _verified_body(request: Request, secret: bytes | None) -> bytes | None:
    """The signature covers the body's length and digest, so a stranger's is never read."""
    given = request.headers.get(HEADER, "")
    claims = given.rpartition(" ")[0]
    if not secret or not hmac.compare_digest(given.encode(), _signed(secret, claims).encode()):
        return None
    sent, length, digest = claims.split()
    is_fresh = abs(time.time() - int(sent)) <= _FRESH_SECONDS
    sizes = request.headers.get("content-length"), request.headers.get("transfer-encoding")
    if not is_fresh or sizes != (length, None):
        return None
    try:
        body = await request.body()
    except ClientDisconnect:
        return None
    return body if _digest(body) == digest else None


def _answer(callee: Callee, body: bytes) -> bytes:
    call = msgpack.decode(body, type=tuple[int, int, str, Raw] | None)
    try:
        if call is None:
            return _ENCODER.encode((None, callee.presence()))
        generation, number, method, arguments = call
        shard = callee.own_shard(generation, number)
        result = _METHODS[method](shard, *_decoders(method)[0].decode(arguments))
        return _ENCODER.encode((None, result))
    except _ERRORS as error:
        kind = next(place for place, kind in enumerate(_ERRORS) if isinstance(error, kind))
        details = [str(error), *([error.action] if isinstance(error, ConflictError) else [])]
        return _ENCODER.encode((kind, details))


def _digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def _signed(secret: bytes, claims: str) -> str:
    return f"{claims} {hmac.digest(secret, claims.encode(), 'sha256').hex()}"


@cache
def _decoders(method: str) -> tuple["msgpack.Decoder[Any]", "msgpack.Decoder[Any]"]:
    """Decoders for a method's arguments and result, built from its annotations."""
    *arguments, result = get_type_hints(_METHODS[method]).values()
    types = tuple[*arguments], result  # type: ignore[valid-type]
    return msgpack.Decoder(types[0], dec_hook=_built), msgpack.Decoder(types[1], dec_hook=_built)


def _plain(value: object) -> object:
    if isinstance(value, BaseModel):
        return dict(value)  # with the fields that the API leaves out
    if isinstance(value, np.ndarray):
        np.save(file := BytesIO(), value, allow_pickle=False)
        return file.getvalue()
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(type(value))


def _built(kind: Any, plain: Any) -> object:
    return np.load(BytesIO(plain)) if isinstance(plain, bytes) else kind.model_validate(plain)


_ENCODER = msgpack.Encoder(enc_hook=_plain)
