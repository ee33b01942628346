"""`POST /api/v1/readings`: a table, or one payload, in place of a message from the broker."""

import asyncio
import tempfile
from pathlib import Path
from typing import Annotated, Self

from fastapi import APIRouter, Query, Request, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from pydantic import Field, model_validator
from starlette.requests import ClientDisconnect

from monitor.backend.fleet import Backend
from monitor.config.folder import TableSettings
from monitor.records import UserError
from monitor.web.models import Stored

_AT_ONCE = 4  # tables that are received and read; others wait
_IDLE_SECONDS = 60.0  # without a byte of the body
_BODY = {
    "requestBody": {
        "required": True,
        "content": {"*/*": {"schema": {"type": "string", "format": "binary"}}},
    }
}


class ReadingsQuery(TableSettings):
    topic: str | None = Field(None, min_length=1, max_length=1000)
    name: str | None = Field(None, pattern=r"^[^./\x00-\x1f][^/\x00-\x1f]*$", max_length=60)

    @model_validator(mode="after")
    def _payload_or_table(self) -> Self:
        if self.topic and (others := self.model_dump(exclude={"topic"}, exclude_defaults=True)):
            raise ValueError(f"{', '.join(others)} is for a table, and `topic` for a payload")
        return self


def readings(backend: Backend) -> APIRouter:
    router = APIRouter(prefix="/api/v1", dependencies=[Security(HTTPBearer(auto_error=False))])
    tables = asyncio.Semaphore(_AT_ONCE)

    @router.post("/readings", openapi_extra=_BODY)
    async def post_readings(request: Request, query: Annotated[ReadingsQuery, Query()]) -> Stored:
        """A table, or with `topic` one payload. The answer comes once the readings are stored."""
        bounds = backend.config.bounds
        request.state.max_body_bytes = bounds.payload_bytes if query.topic else bounds.table_bytes
        try:
            if query.topic:
                payload = await request.body()
                return await run_in_threadpool(backend.take_payload, query.topic, payload)
            async with tables:
                with tempfile.TemporaryDirectory(prefix="stationwatch-") as folder:
                    path = await _receive(request, Path(folder), query.name)
                    return await run_in_threadpool(
                        backend.take_table, path, query, bool(query.name)
                    )
        except ClientDisconnect:
            raise UserError("the request was cut short, and nothing was stored") from None
        except OSError as error:  # such as a full disk, which the client should outwait
            raise TimeoutError(error.strerror or str(error) or "the body stalled") from None

    return router


async def _receive(request: Request, folder: Path, name: str | None) -> Path:
    name = name or "table.csv"
    if request.headers.get("content-encoding", "").lower() == "gzip":
        name = name.removesuffix(".gz") + ".gz"
    path = folder / name
    with path.open("wb") as file:
        chunks = request.stream()
        while chunk := await asyncio.wait_for(anext(chunks, b""), _IDLE_SECONDS):
            file.write(chunk)
    return path
