"""Commands on recorded data: `replay`, `compare`, `backfill` and `export`."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.client import plain
from monitor.cli.common import ConfigOption, Files, period, progress_bar
from monitor.cli.table_options import with_table_options
from monitor.records import Sample, UserError

if TYPE_CHECKING:
    from monitor.config.folder import TableSettings
    from monitor.files.recordings import Recordings


@with_table_options
def replay(
    files: Files,
    config: ConfigOption = None,
    scores: Annotated[Path | None, typer.Option(help="Write a CSV row per scored step.")] = None,
    alerts: Annotated[Path | None, typer.Option(help="Write a JSON line per change.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write an HTML report.")] = None,
    worklist: Annotated[Path | None, typer.Option(help="Write the work list, as JSON.")] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare with this column of 0 and 1.")
    ] = None,
    fit_first: Annotated[
        int | None,
        typer.Option(metavar="N", min=10, help="Fit once, on each station's first N rows."),
    ] = None,
    *,
    table: "TableSettings",
) -> None:
    """Run recorded data through the daemon's engine, and print what it would have raised."""
    from monitor.files.recordings import Recordings
    from monitor.replay import run
    from monitor.runtime.settings import load_settings

    taken = {path.resolve() for path in (*files, *([config] if config else []))}
    for output in filter(None, (scores, alerts, report, worklist)):
        if output.resolve() in taken and not output.is_char_device():
            raise UserError(f"{output} would be overwritten; write to another file")
        taken.add(output.resolve())
    settings = load_settings(config)
    with progress_bar("Replaying") as progress:
        recordings = Recordings(files, settings, table, progress)
        outputs = run.Outputs(scores, alerts, report, worklist)
        lines = run.replay(settings, recordings, outputs, label, fit_first, files, config)
    print("\n".join(lines))


@with_table_options
def backfill(files: Files, config: ConfigOption = None, *, table: "TableSettings") -> None:
    """Load history, so that scoring starts with the first live step. Stop the daemon first."""
    from monitor.files.recordings import Recordings
    from monitor.runtime.backfill import backfill as load
    from monitor.runtime.settings import load_settings
    from monitor.web.views import station_facts, warnings_from

    settings = load_settings(config)
    with progress_bar("Loading") as progress:
        recordings = Recordings(files, settings, table, progress, past_only=True)
        views = load(settings, _samples(recordings))
    stations = [station for view in views for station in view.stations()]
    warm = sum(station.warmup >= 1 for station in stations)
    place = "The database" if settings.database else settings.state_dir
    print(f"{place} now has {len(stations)} stations, {warm} of them past warm-up.")
    rejections = sum((view.rejections for view in views), Counter[str]())
    counted = [f"{n:,} {reason.replace('_', ' ')}" for reason, n in rejections.items()]
    for line in recordings.left_out() + counted:
        print(f"left out: {plain(line)}")
    for line in warnings_from(settings, [row for view in views for row in station_facts(view)]):
        print(f"warning: {plain(line)}")


def _samples(recordings: "Recordings") -> Iterator[Sample]:
    yield from (sample for _, sample in recordings)
    recordings.require_readings()


@with_table_options
def compare(
    new: Annotated[Path, typer.Argument(metavar="NEW.yaml", help="The config to try.")],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE...]", help="In place of the history.")
    ] = None,
    config: ConfigOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object.")] = False,
    *,
    table: "TableSettings",
) -> None:
    """Show the alerts that a new config would add, drop or move. Changes nothing."""
    from monitor.replay.compare import compare as run
    from monitor.runtime.settings import load_settings

    present, proposed = load_settings(config), load_settings(new)
    with progress_bar("Comparing") as progress:
        found = run(present, proposed, files or [], table, progress)
    print(
        json.dumps(found.to_json(), indent=2) if as_json else "\n".join(map(plain, found.lines()))
    )


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def export(
    config: ConfigOption = None,
    station: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Or a pattern such as 'L*'. Repeatable."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01, or 7d for a week ago.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Not included.")] = None,
    scores: Annotated[bool, _flag("--scores", "Add each step's score and threshold.")] = False,
    expected: Annotated[bool, _flag("--expected", "Add what the model expected.")] = False,
    derived: Annotated[bool, _flag("--derived", "Add derived and borrowed channels.")] = False,
    long: Annotated[
        bool | None, _flag("--long/--wide", "A row for each channel, or a column. Else as fits.")
    ] = None,
) -> None:
    """Print the stored history as CSV: a row per station and step."""
    from monitor.export.table import Selection
    from monitor.export.table import export as write
    from monitor.runtime.settings import load_settings

    settings = load_settings(config)
    first, end = period(since, until, settings.timezone)
    if first >= end:
        raise UserError("--until must be after --since")
    selection = Selection(tuple(station or ()), first, end, scores, expected, derived, long)
    if write(settings, sys.stdout, selection) and long is None:
        note = "The stations share few channels, so this table has a row for each; see --wide."
        typer.echo(note, err=True)
