"""How commands reach the running daemon's API."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from monitor.records import UserError

_PAGE = 1000  # the most rows that the API gives at once
Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        help="The daemon's address, in place of the config's. Its token is STATIONWATCH_TOKEN.",
    ),
]


@dataclass(frozen=True)
class Client:
    config: Path | None
    url: str | None
    timeout: float = 30.0

    def ask(self, path: str, body: dict[str, Any] | None = None, **query: Any) -> Any:
        """The answer's JSON, or the report's HTML."""
        import httpx

        url, token = self._address()
        try:
            response = httpx.request(
                "GET" if body is None else "POST",
                f"{url}/api/v1/{path}",
                params={name: value for name, value in query.items() if value is not None},
                json=body,
                headers={b"authorization": f"Bearer {token}".encode()} if token else None,
                timeout=self.timeout,
                trust_env=url.startswith("https:"),  # no proxy is shown a token in the clear
            )
            if path == "report" and response.is_success:
                return response.text
            answer = response.json()
        except httpx.LocalProtocolError:  # its text would quote the token
            raise UserError("the token holds characters that cannot be sent") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UserError(
                f"cannot reach the daemon at {url}: {error}. Is it running? See --config and --url."
            ) from None
        except ValueError:
            raise UserError(f"{url} does not answer as Stationwatch does") from None
        if response.status_code == 401:
            raise UserError(
                "the daemon wants its token: use its --config if that has `http.token`,"
                " or put one of `http.tokens` in STATIONWATCH_TOKEN"
            )
        if not response.is_success:
            raise UserError(plain(answer.get("detail", response.reason_phrase)))
        if (left := response.headers.get("stationwatch-unsurveyed", "0")) != "0":
            typer.echo(
                f"Not whole yet: {plain(left)} stations are still to be looked at.", err=True
            )
        if "offset" not in response.url.params:
            for note in json.loads(response.headers.get("stationwatch-notes", "[]")):
                typer.echo(plain(note), err=True)
        return answer

    def rows(self, path: str, limit: int | None, within: str = "", **query: Any) -> list[Any]:
        """Up to `limit` rows of a list, page by page. `within` is the answer's key for them."""
        rows: list[Any] = []
        while (wanted := _PAGE if limit is None else min(limit - len(rows), _PAGE)) > 0:
            answer = self.ask(path, offset=len(rows) or None, limit=wanted, **query)
            rows += (page := answer[within] if within else answer)
            if len(page) < wanted:
                break
        return rows

    def _address(self) -> tuple[str, str]:
        token = os.environ.get("STATIONWATCH_TOKEN", "").strip()
        if self.url:
            return self.url.rstrip("/"), token
        from monitor.config.load import load_config

        try:
            http = load_config(self.config).http
        except UserError as error:
            raise UserError(f"{error}\nUntil that is mended, name the daemon with --url.") from None
        host, port = http.address
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        token = http.token.get_secret_value() if http.token else token
        return f"http://{f'[{host}]' if ':' in host else host}:{port}", token


def plain(value: object) -> str:
    """A name or a note must not steer the terminal."""
    return "".join(c if c.isprintable() else " " for c in str(value))
