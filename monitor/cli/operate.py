"""Commands that talk to the running daemon through its API."""

import functools
import getpass
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from monitor.cli.common import ConfigOption
from monitor.records import UserError

Url = Annotated[
    str | None,
    typer.Option(
        "--url",
        metavar="URL",
        help="The daemon's address, in place of the config's. Its token is STATIONWATCH_TOKEN.",
    ),
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who does it; else your login name.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Stored with the action.")]
AlertId = Annotated[str, typer.Argument(metavar="ALERT", help="Its id, as `alerts` lists it.")]
OfStation = Annotated[str | None, typer.Option("--station", metavar="NAME", help="Only its own.")]
Limit = Annotated[int, typer.Option(min=1, max=1000, help="The most to list.")]
Length = typer.Option("--for", metavar="DURATION", help="Such as 4h; at most 30d.")


@dataclass(frozen=True)
class Client:
    config: Path | None
    url: str | None

    def ask(self, path: str, body: dict[str, Any] | None = None, **query: Any) -> Any:
        import httpx

        url, token = self._address()
        try:
            response = httpx.request(
                "GET" if body is None else "POST",
                f"{url}/api/v1/{path}",
                params={name: value for name, value in query.items() if value is not None},
                json=body,
                headers={b"authorization": f"Bearer {token}".encode()} if token else None,
                timeout=30,
                trust_env=url.startswith("https:"),  # no proxy is shown a token in the clear
            )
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
            raise UserError("the daemon wants its token: use its --config, or STATIONWATCH_TOKEN")
        if not response.is_success:
            raise UserError(_plain(answer.get("detail", response.reason_phrase)))
        return answer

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
        token = http.token.get_secret_value().strip() if http.token else token
        return f"http://{f'[{host}]' if ':' in host else host}:{port}", token


def _action(describe: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    """Makes a command of a function that returns an action, with the options that all share."""

    def send(
        *, note: Note = "", by: By = None, config: ConfigOption = None, url: Url = None, **own: Any
    ) -> None:
        body = describe(**own) | {"note": note, "by": by or getpass.getuser()}
        done = Client(config, url).ask("actions", body)
        undo = f" `stationwatch undo {done['id']}` takes it back." if done["undoable"] else ""
        print(f"Done: {_plain(_describe(done))}.{undo}")

    own, shared = ([*inspect.signature(f).parameters.values()] for f in (describe, send))
    functools.update_wrapper(send, describe, ("__name__", "__doc__"))
    send.__signature__ = inspect.Signature(own + shared[:-1])  # type: ignore[attr-defined]
    send.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared[:-1]}
    return send


def stations(
    search: Annotated[str, typer.Argument(help="Words in its name, group or table row.")] = "",
    limit: Limit = 50,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """List the stations, worst first."""
    fleet = Client(config, url).ask("stations", q=search, limit=limit)
    _table(
        ["STATE", "INDEX", "STATION"],
        (
            [
                f"warming {row['warmup']:.0%}" if row["state"] == "warming" else row["state"],
                "-" if row["index"] is None else f"{row['index']:.0f}",
                row["station"] + " (silenced)" * row["silenced"],
            ]
            for row in fleet["stations"]
        ),
    )
    if fleet["total"] > limit:
        typer.echo(f"and {fleet['total'] - limit} more; see --limit", err=True)


def alerts(
    resolved: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    station: OfStation = None,
    limit: Limit = 50,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """List the firing alerts, newest first."""
    status = None if resolved else "firing"
    found = Client(config, url).ask("alerts", station=station, status=status, limit=limit)
    rows = ([a["id"], _second(a["started"]), a["status"], a["kind"], a["summary"]] for a in found)
    _table(["ID", "STARTED", "STATUS", "KIND", "SUMMARY"], rows)


def actions(
    station: OfStation = None, limit: Limit = 50, config: ConfigOption = None, url: Url = None
) -> None:
    """List what operators did, newest first."""
    found = Client(config, url).ask("actions", station=station, limit=limit)
    rows = ([a["id"], _second(a["time"]), a["by"], _describe(a)] for a in found)
    _table(["ID", "TIME", "BY", "ACTION"], rows)


def undo(
    action: Annotated[int, typer.Argument(help="Its id, as `actions` lists it.")],
    by: By = None,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """Take back a verdict, a silence or a pause."""
    undone = Client(config, url).ask(f"actions/{action}/undo", {"by": by or getpass.getuser()})
    print(_plain(_describe(undone)))


@_action
def ack(alert: AlertId) -> dict[str, Any]:
    """Acknowledge an alert, which stops its reminders."""
    return {"type": "acknowledge", "alert": alert}


@_action
def confirm(alert: AlertId) -> dict[str, Any]:
    """Confirm an alert as a fault, which keeps it out of training."""
    return {"type": "confirm", "alert": alert}


@_action
def false_alarm(alert: AlertId, duration: Annotated[str, Length] = "7d") -> dict[str, Any]:
    """Mark an alert as false, so that the same again pages no one for a while."""
    return {"type": "false_alarm", "alert": alert, "duration": duration}


@_action
def accept(alert: AlertId) -> dict[str, Any]:
    """Accept what an alert shows as the new normal."""
    return {"type": "accept", "alert": alert}


@_action
def silence(
    station: str,
    duration: Annotated[str, Length] = "4h",
    start: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Such as 2026-03-01T08:00.")
    ] = None,
) -> dict[str, Any]:
    """Silence a station for a maintenance window."""
    return {"type": "silence", "station": station, "duration": duration, "start": start}


@_action
def pause(group: str) -> dict[str, Any]:
    """Pause a group: no training, and no alerts but its limits."""
    return {"type": "pause", "group": group}


@_action
def resume(group: str) -> dict[str, Any]:
    """End a group's pause."""
    return {"type": "resume", "group": group}


@_action
def reset(
    station: str,
    channel: Annotated[str | None, typer.Option(help="Only this replaced sensor.")] = None,
) -> dict[str, Any]:
    """Relearn a station, or one of its sensors. This cannot be undone."""
    return {"type": "reset", "station": station, "channel": channel}


@_action
def rename(station: str, new_name: str) -> dict[str, Any]:
    """Rename a station, keeping its model and history."""
    return {"type": "rename", "station": station, "new_name": new_name}


@_action
def retire(station: str) -> dict[str, Any]:
    """Close a station's alerts and drop its model and metrics. This cannot be undone."""
    return {"type": "retire", "station": station}


COMMANDS: list[Callable[..., None]] = [stations, alerts, actions, undo, ack, confirm, false_alarm]
COMMANDS += [accept, silence, pause, resume, reset, rename, retire]


def _describe(action: dict[str, Any]) -> str:
    words = [action["type"].replace("_", " "), action["station"] or action["group"] or ""]
    action = action | {"end": action["end"] and _second(action["end"])}
    details = {"channel": "({})", "new_name": "to {}", "end": "until {}", "note": '"{}"'}
    details["undone_by"] = "- undone by {}"
    words += [form.format(action[key]) for key, form in details.items() if action[key]]
    return " ".join(filter(None, words))


def _second(time: str) -> str:
    return time[:19] + "Z"


def _plain(value: object) -> str:
    """A name or a note must not steer the terminal."""
    return "".join(c if c.isprintable() else " " for c in str(value))


def _table(header: list[str], rows: Iterable[list[Any]]) -> None:
    table = [header, *([*map(_plain, row)] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
