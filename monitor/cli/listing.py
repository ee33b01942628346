"""Commands that read from the running daemon."""

import json
import sys
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from monitor.cli.client import Client, Url, plain
from monitor.cli.common import ConfigOption
from monitor.records import UserError

Row = dict[str, Any]
Columns = dict[str, Callable[[Row], object]]  # by heading: what gives a row's cell
OfStation = Annotated[str | None, typer.Option("--station", metavar="NAME", help="Only its own.")]
Limit = Annotated[
    int | None, typer.Option(min=1, help="The most to list; else 50, and all as JSON or CSV.")
]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="RFC 3339, or a span such as 7d.")]
Json = Annotated[bool, typer.Option("--json", help="Print a JSON array.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
_SHOWN = 50


def worklist(
    everything: Annotated[
        bool, typer.Option("--all", help="Also what was put off, and recent repairs.")
    ] = False,
    limit: Limit = None,
    as_json: Json = False,
    as_csv: Csv = False,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """List the stations that need a visit, the most costly first."""
    columns: Columns = {
        "STATION": lambda row: row["station"],
        "STATUS": _status,
        "SINCE": lambda row: second(row["since"]),
        "IMPACT": lambda row: "{value:g} {unit}".format(**row["impact"]) if row["impact"] else "-",
        "A YEAR": lambda row: (
            "{value:,.0f} {unit}".format(**row["impact_per_year"])
            if row["impact_per_year"]
            else "-"
        ),
        "WHAT": lambda row: (
            row["summary"] + (f". {row['repair']['text']}" if row["repair"] else "")
        ),
    }
    client = Client(config, url)
    _list(client, "worklist", columns, limit, as_json, as_csv, all=everything or None)


def report(
    since: Annotated[str, typer.Option(metavar="DURATION", help="The period, up to now.")] = "7d",
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """Print the report on the last week, as one HTML file."""
    sys.stdout.buffer.write(Client(config, url).ask("report", since=since).encode())


def stations(
    search: Annotated[str, typer.Argument(help="Words in its name, group or table row.")] = "",
    limit: Limit = None,
    as_json: Json = False,
    as_csv: Csv = False,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """List the stations, worst first."""
    columns: Columns = {
        "STATE": lambda row: row["state"] + f" {row['warmup']:.0%}" * (row["state"] == "warming"),
        "INDEX": lambda row: "-" if row["index"] is None else f"{row['index']:.0f}",
        "STATION": lambda row: row["station"] + " (silenced)" * row["silenced"],
    }
    client = Client(config, url)
    _list(client, "stations", columns, limit, as_json, as_csv, within="stations", q=search)


def alerts(
    resolved: Annotated[bool, typer.Option("--all", help="Resolved ones too.")] = False,
    station: OfStation = None,
    since: Since = None,
    until: Since = None,
    limit: Limit = None,
    as_json: Json = False,
    as_csv: Csv = False,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """List the firing alerts, newest first."""
    columns: Columns = {
        "ID": lambda row: row["id"],
        "STARTED": lambda row: second(row["started"]),
        "STATUS": lambda row: row["status"],
        "KIND": lambda row: row["kind"],
        "SUMMARY": lambda row: row["summary"],
    }
    query = {"station": station, "since": since, "until": until}
    query["status"] = None if resolved else "firing"
    _list(Client(config, url), "alerts", columns, limit, as_json, as_csv, **query)


def actions(
    station: OfStation = None,
    since: Since = None,
    until: Since = None,
    limit: Limit = None,
    as_json: Json = False,
    as_csv: Csv = False,
    config: ConfigOption = None,
    url: Url = None,
) -> None:
    """List what operators did, newest first."""
    columns: Columns = {
        "ID": lambda row: row["id"],
        "TIME": lambda row: second(row["time"]),
        "BY": lambda row: row["by"],
        "ACTION": describe,
    }
    query = {"station": station, "since": since, "until": until}
    _list(Client(config, url), "actions", columns, limit, as_json, as_csv, **query)


def describe(action: dict[str, Any]) -> str:
    words = [action["type"].replace("_", " "), action["station"] or action["group"] or ""]
    expires = action["end"] and action["type"] != "accept"  # its end is that of the relearning
    action = action | {"end": expires and second(action["end"])}
    details = {"channel": "({})", "new_name": "to {}", "end": "until {}", "note": '"{}"'}
    details["undone_by"] = "- undone by {}"
    words += [form.format(action[key]) for key, form in details.items() if action[key]]
    return " ".join(filter(None, words))


def second(time: str) -> str:
    return time[:19] + "Z"


def _status(entry: Row) -> str:
    by = f" by {entry['handling']['by']}" if entry["status"] != "open" else ""
    by += ", repair failed" * bool(entry["repair"] and entry["repair"]["result"] == "failed")
    by += ", no symptom now" * ("unclosed" in entry["reasons"])
    return str(entry["status"].replace("_", " ") + by + ", urgent" * entry["urgent"])


def _list(
    client: Client,
    path: str,
    columns: Columns,
    limit: int | None,
    as_json: bool,
    as_csv: bool,
    **query: Any,
) -> None:
    """The table has the given columns; JSON and CSV have every field of the API's."""
    if as_json and as_csv:
        raise UserError("choose one of --json and --csv")
    limit = limit or (None if as_json or as_csv else _SHOWN)
    rows = client.rows(path, limit and limit + 1, **query)
    more, rows = bool(limit and rows[limit:]), rows[:limit]
    if as_json:
        print(json.dumps(rows, indent=2))
    elif as_csv:
        _print_csv([dict(_flattened(row)) for row in rows])
    else:
        table = [[*columns], *([plain(cell(row)) for cell in columns.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            print("  ".join(map(str.ljust, line, widths)).rstrip())
    if more:
        typer.echo("There are more; see --limit.", err=True)


def _flattened(row: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested fields get dotted names, a list of texts is joined, and any other list is JSON."""
    for name, value in row.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, list):
            texts = all(isinstance(item, str) for item in value)
            yield prefix + name, "; ".join(value) if texts else json.dumps(value)
        else:
            yield prefix + name, value


def _print_csv(rows: list[Row]) -> None:
    from monitor.files.csv_out import CsvWriter

    names = dict.fromkeys(name for row in rows for name in row)
    parents = {name.partition(".")[0] for name in names if "." in name}  # null in some rows
    if columns := [name for name in names if name not in parents]:
        writer = CsvWriter(sys.stdout, columns)
        for row in rows:
            writer.write([row.get(name) for name in columns])
