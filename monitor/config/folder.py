"""Inputs that need no broker: a watched folder, and how its tables are read."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from monitor.config.inputs import Input
from monitor.config.values import Name, Names, PositiveDuration, Section
from monitor.records import DateOrder, DecimalMark, TimeUnit


class TableSettings(Section):
    """The options that settle an ambiguous table, named as on the command line.

    None lets the file decide.
    """

    time_column: str | None = None
    station_column: str | None = None
    channel_column: str | None = None
    value_column: str | None = None
    ignore_column: Names = ()
    good_quality: Literal["0", "1"] | None = None
    station: Name | None = Field(None, min_length=1)
    date_order: DateOrder | None = None
    time_unit: TimeUnit | None = None
    decimal: DecimalMark | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class Folder(TableSettings):
    folder: Path
    settle: PositiveDuration = 10  # for which a file must stay unchanged to count as whole


def _topic_or_folder(data: Any) -> Input | Folder:
    """A plain union would report each mistake once for either kind."""
    is_folder = "folder" in data if isinstance(data, dict) else isinstance(data, Folder)
    return Folder.model_validate(data) if is_folder else Input.model_validate(data)


Source = Annotated[Input | Folder, PlainValidator(_topic_or_folder)]
