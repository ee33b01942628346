"""Commands on recorded data: `replay`, `backfill` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import ConfigOption, Files, progress_bar
from monitor.cli.table_options import with_table_options
from monitor.files.options import TableOptions
from monitor.records import UserError


@with_table_options
def replay(
    files: Files,
    config: ConfigOption = None,
    scores: Annotated[Path | None, typer.Option(help="Write a CSV row per scored step.")] = None,
    alerts: Annotated[Path | None, typer.Option(help="Write a JSON line per change.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report.")] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare with this column of 0 and 1.")
    ] = None,
    fit_first: Annotated[
        int | None,
        typer.Option(metavar="N", min=10, help="Fit once, on each station's first N rows."),
    ] = None,
    *,
    table: TableOptions,
) -> None:
    """Run recorded data through the daemon's engine, and print what it would have raised."""
    from monitor.files.recordings import read_recordings
    from monitor.replay import run
    from monitor.runtime.settings import load_settings

    taken = {path.resolve() for path in (*files, *([config] if config else []))}
    for output in filter(None, (scores, alerts, report)):
        if output.resolve() in taken and not output.is_char_device():
            raise UserError(f"{output} would be overwritten; write to another file")
        taken.add(output.resolve())
    settings = load_settings(config)
    with progress_bar("Replaying") as progress:
        recordings = read_recordings(files, settings, table, progress)
        outputs = run.Outputs(scores, alerts, report)
        lines = run.replay(settings, recordings, outputs, label, fit_first)
    print("\n".join(lines))


@with_table_options
def backfill(files: Files, config: ConfigOption = None, *, table: TableOptions) -> None:
    """Load history, so that scoring starts with the first live step. Stop the daemon first."""
    from monitor.files.recordings import read_recordings
    from monitor.runtime.backfill import backfill as load
    from monitor.runtime.settings import load_settings

    settings = load_settings(config)
    with progress_bar("Loading") as progress:
        recordings = read_recordings(files, settings, table, progress)
        view = load(settings, (sample for _, sample in recordings))
    stations = view.stations()
    warm = sum(station.warmup >= 1 for station in stations)
    print(f"{settings.state_dir} now has {len(stations)} stations, {warm} of them past warm-up.")
    for reason, count in (recordings.rejections + view.rejections).items():
        print(f"left out: {count:,} {reason.replace('_', ' ')}")


def export(config: ConfigOption = None) -> None:
    """Print the stored history as CSV: a row per station and step."""
    from monitor.runtime.export import export as write
    from monitor.runtime.settings import load_settings

    write(load_settings(config), sys.stdout)
