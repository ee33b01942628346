"""Commands that act on the running daemon through its API."""

import functools
import getpass
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from monitor.cli import listing
from monitor.cli.client import Client, Url, plain
from monitor.cli.common import ConfigOption

By = Annotated[str | None, typer.Option(metavar="NAME", help="Who does it; else your login name.")]
Note = Annotated[str, typer.Option(metavar="TEXT", help="Stored with the action.")]
AlertId = Annotated[str, typer.Argument(metavar="ALERT", help="Its id, as `alerts` lists it.")]
Length = typer.Option("--for", metavar="DURATION", help="Such as 4h; at most 30d.")


def _action(describe: Callable[..., dict[str, Any]]) -> Callable[..., None]:
    """Makes a command of a function that returns an action, with the options that all share."""

    def send(
        *, note: Note = "", by: By = None, config: ConfigOption = None, url: Url = None, **own: Any
    ) -> None:
        body = describe(**own) | {"note": note, "by": by or getpass.getuser()}
        done = Client(config, url).ask("actions", body)
        undo = f" `stationwatch undo {done['id']}` takes it back." if done["undoable"] else ""
        print(f"Done: {plain(listing.describe(done))}.{undo}")

    own, shared = ([*inspect.signature(f).parameters.values()] for f in (describe, send))
    functools.update_wrapper(send, describe, ("__name__", "__doc__"))
    send.__signature__ = inspect.Signature(own + shared[:-1])  # type: ignore[attr-defined]
    send.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared[:-1]}
    return send


def undo(
    action: Annotated[int, typer.Argument(help="Its id, as `actions` lists it.")],
    by: By = None,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """Take back a verdict, a silence, a pause, or what was done to a work-list entry."""
    undone = Client(config, url).ask(f"actions/{action}/undo", {"by": by or getpass.getuser()})
    print(plain(listing.describe(undone)))


@_action
def ack(alert: AlertId) -> dict[str, Any]:
    """Acknowledge an alert, which stops its reminders."""
    return {"type": "acknowledge", "alert": alert}


@_action
def confirm(alert: AlertId) -> dict[str, Any]:
    """Confirm an alert as a fault, which keeps it out of training."""
    return {"type": "confirm", "alert": alert}


@_action
def false_alarm(alert: AlertId, duration: Annotated[str | None, Length] = None) -> dict[str, Any]:
    """Mark an alert as false, so that the same again pages no one, until that is undone."""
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


@_action
def take(station: str) -> dict[str, Any]:
    """Take a station's entry on the work list."""
    return {"type": "take", "station": station}


@_action
def put_off(
    station: str,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="Up to 365d.")] = "7d",
) -> dict[str, Any]:
    """Put a station's entry off. A new kind of alert brings it back."""
    return {"type": "put_off", "station": station, "duration": duration}


@_action
def close(station: str) -> dict[str, Any]:
    """Close a station's entry after a repair. It reopens if the repair did not work."""
    return {"type": "close", "station": station}


COMMANDS: list[Callable[..., None]] = [listing.worklist, take, put_off, close, listing.report]
COMMANDS += [listing.stations, listing.alerts, listing.actions, undo, ack, confirm, false_alarm]
COMMANDS += [accept, silence, pause, resume, reset, rename, retire]
