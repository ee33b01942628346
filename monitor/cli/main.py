"""The `stationwatch` command. Each command imports what it needs, so that `--help` is quick."""

import gc
import io
import os
import sys
from importlib.metadata import version
from typing import Annotated, Any

import typer

from monitor.cli import (
    backup,
    daemon,
    decode,
    demo,
    operate,
    rank,
    recorded,
    setup,
    simulate,
)
from monitor.records import UserError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
)

_PANELS: dict[str, list[Any]] = {
    "Start": [demo.demo, setup.init, setup.check, daemon.run],
    "Data": [
        rank.rank,
        recorded.replay,
        recorded.compare,
        recorded.backfill,
        recorded.export,
        backup.backup,
        backup.restore,
        decode.decode,
        simulate.simulate,
    ],
    "Operate the running daemon": operate.COMMANDS,
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print("stationwatch", version("stationwatch"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Watches sensor fleets over MQTT, and pages when a station misbehaves."""


def main() -> None:
    # Parallelism comes from worker processes; threads in numeric libraries would only compete.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    gc.set_threshold(50_000, 20, 20)  # a batch makes thousands of objects, and no cycles
    if isinstance(sys.stdout, io.TextIOWrapper):  # tables and JSON are UTF-8 in every locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name="stationwatch")
    except UserError as error:
        sys.exit(f"stationwatch: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"stationwatch: {place}{error.strerror or error}")
