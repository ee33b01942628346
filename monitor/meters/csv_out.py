"""A ranking as CSV, for the command and for the page's download."""

from collections.abc import Iterable, Mapping
from typing import Any, TextIO

from monitor.files.csv_out import CsvWriter

_COLUMNS = (
    *("station", "name", "cooling", "sound_cooling", "heat", "excess_flow"),
    *("impact.value", "impact.unit", "impact_per_year.value", "impact_per_year.unit"),
    *("days", "peers", "reason"),
)


def write_ranking(rows: Iterable[Mapping[str, Any]], stream: TextIO) -> None:
    """From the rows' JSON form."""
    writer, paths = CsvWriter(stream, _COLUMNS), [name.partition(".") for name in _COLUMNS]
    for row in rows:
        writer.write(row[key][part] if part and row[key] else row[key] for key, _, part in paths)
