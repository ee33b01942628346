"""What several commands share."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, tzinfo
from math import inf
from pathlib import Path
from typing import Annotated

import typer

from monitor.records import UserError

ConfigOption = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", envvar="STATIONWATCH_CONFIG", help="In YAML."),
]
Files = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Tables or captures.")]


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task(title, total=1.0)
        yield lambda fraction: progress.update(task, completed=fraction)


def period(since: str | None, until: str | None, zone: tzinfo) -> tuple[float, float]:
    """The times of `--since` and `--until`. It has no bound where one is not given."""
    first = _moment("--since", since, zone) if since else -inf
    end = _moment("--until", until, zone) if until else inf
    return first, end


def _moment(option: str, text: str, zone: tzinfo) -> float:
    from monitor.config.values import parse_duration

    with suppress(ValueError):
        return time.time() - parse_duration(text)
    with suppress(ValueError, OverflowError):
        written = datetime.fromisoformat(text)
        return written.replace(tzinfo=written.tzinfo or zone).timestamp()
    raise UserError(f"{option}: write a time such as 2026-03-01T08:00, or a span such as 7d")
