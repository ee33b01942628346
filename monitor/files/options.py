"""What settles a table that could be read in more than one way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]
TimeUnit = Literal["s", "ms", "us", "ns", "excel"]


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
