"""What settles a table that could be read in more than one way."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class Decimal(StrEnum):
    POINT = "point"
    COMMA = "comma"


class TimeUnit(StrEnum):
    S = "s"
    MS = "ms"
    US = "us"
    NS = "ns"
    EXCEL = "excel"


@dataclass(frozen=True, slots=True)
class TableOptions:
    """Each is named after its command-line option. None lets the file decide."""

    time_column: str | None = None
    station_column: str | None = None
    channel_column: str | None = None
    value_column: str | None = None
    ignore_columns: Sequence[str] = ()
    good_quality: Literal["0", "1"] | None = None
    station: str | None = None
    date_order: DateOrder | None = None
    time_unit: TimeUnit | None = None
    decimal: Decimal | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
