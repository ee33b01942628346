"""`stationwatch rank`: every substation by its excess flow, from files or from the daemon."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.client import Client, Url, plain
from monitor.cli.common import ConfigOption, period, progress_bar
from monitor.cli.listing import Csv, Json
from monitor.cli.table_options import with_table_options
from monitor.records import UserError

if TYPE_CHECKING:
    from monitor.config.folder import TableSettings

_SHOWN = 20
_PATIENCE = 600.0  # seconds; the daemon reads every station's history for this


@with_table_options
def rank(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", help="Meter files, in place of the running daemon."),
    ] = None,
    config: ConfigOption = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2026-01-01, or 30d for 30 days ago.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Not included.")] = None,
    peers_by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="Compare stations that share this in the station table."
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, help=f"The most to list; else {_SHOWN}, and all as JSON or CSV."),
    ] = None,
    as_json: Json = False,
    as_csv: Csv = False,
    url: Url = None,
    *,
    table: "TableSettings",
) -> None:
    """Rank substations by the water that their poor cooling wastes, and say what that costs."""
    from monitor.meters.csv_out import write_ranking

    if as_json and as_csv:
        raise UserError("choose one of --json and --csv")
    if files:
        ranking = _from_files(files, config, table, since, until, peers_by)
    else:
        client = Client(config, url, _PATIENCE)
        ranking = client.ask("ranking", since=since, until=until, peers_by=peers_by)
    if as_json:
        print(json.dumps(ranking["stations"][:limit], indent=2))
    elif as_csv:
        write_ranking(ranking["stations"][:limit], sys.stdout)
    else:
        print("\n".join(_lines(ranking, limit or _SHOWN)))
    for note in ranking["notes"]:
        typer.echo(plain(note), err=True)


def _from_files(
    files: list[Path],
    config: Path | None,
    table: "TableSettings",
    since: str | None,
    until: str | None,
    peers_by: str | None,
) -> dict[str, Any]:
    from monitor.meters.files import read_usages
    from monitor.runtime.settings import load_settings
    from monitor.worklist import ranking

    settings = load_settings(config)
    first, end = period(since, until, settings.timezone)
    ranking.check_request(settings, first, end, peers_by)
    with progress_bar("Ranking") as progress:
        usages, recordings = read_usages(files, settings, table, progress)
        found = ranking.rank(usages, settings, first, end, peers_by)
    found.notes.extend(f"left out: {line}" for line in recordings.left_out())
    return found.to_json()


def _lines(ranking: dict[str, Any], limit: int) -> list[str]:
    from monitor.worklist.impact import EXCESS_FLOW, Impact, impact_text

    def cost(impact: dict[str, Any] | None) -> str:
        return impact_text(Impact(**impact)) if impact else "-"

    rows = [row for row in ranking["stations"] if not row["reason"]][:limit]
    if not rows:
        return [ranking["summary"]]
    columns = {
        "STATION": [" ".join(filter(None, (row["station"], row["name"]))) for row in rows],
        "COOLING": [f"{row['cooling']:.1f} K" for row in rows],
        "SOUND": [f"{row['sound_cooling']:.1f} K" for row in rows],
        "HEAT kWh/d": [f"{row['heat']:,.0f}" for row in rows],
        "EXCESS m³/d": [f"{row['excess_flow']:,.1f}" for row in rows],
        "IMPACT": [cost(row["impact"]) for row in rows],
        "A YEAR": [cost(row["impact_per_year"]).removesuffix("/year") for row in rows],
        "DAYS": [f"{row['days']:.0f}" for row in rows],
    }
    if all(row["impact"]["unit"] == EXCESS_FLOW for row in rows):
        del columns["IMPACT"]
    padded = []
    for title, cells in columns.items():
        texts = [title, *map(plain, cells)]
        pad, width = str.ljust if title == "STATION" else str.rjust, max(map(len, texts))
        padded.append([pad(text, width) for text in texts])
    return [*map("  ".join, zip(*padded, strict=True)), "", plain(ranking["summary"])]
