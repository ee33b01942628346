"""The options that settle an ambiguous table, for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from monitor.records import DateOrder, DecimalMark, TimeUnit


def _option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Reading tables")


OPTIONS: dict[str, Any] = {
    "time_column": Annotated[str | None, _option("--time-column", "NAME", "Holds the time.")],
    "station_column": Annotated[
        str | None, _option("--station-column", "NAME", "Names the station.")
    ],
    "channel_column": Annotated[
        str | None, _option("--channel-column", "NAME", "Names the channel, in a long table.")
    ],
    "value_column": Annotated[
        str | None, _option("--value-column", "NAME", "Holds the value, in a long table.")
    ],
    "ignore_column": Annotated[
        list[str] | None, _option("--ignore-column", "NAME", "Is not read. May be repeated.")
    ],
    "good_quality": Annotated[
        Literal["0", "1"] | None, _option("--good-quality", None, "The code of a good reading.")
    ],
    "station": Annotated[
        str | None, _option("--station", "NAME", "The station, in place of the file's name.")
    ],
    "date_order": Annotated[
        DateOrder | None, _option("--date-order", None, "How to read 03/04/2026.")
    ],
    "time_unit": Annotated[
        TimeUnit | None, _option("--time-unit", None, "What a time given as a number counts.")
    ],
    "decimal": Annotated[DecimalMark | None, _option("--decimal", None, "The decimal mark.")],
    "delimiter": Annotated[
        str | None, _option("--delimiter", "CHAR", "What separates cells: a character, or tab.")
    ],
    "encoding": Annotated[
        str | None, _option("--encoding", "NAME", "Such as cp1252 or gb18030, if not UTF-8.")
    ],
    "sheet": Annotated[str | None, _option("--sheet", "NAME", "The workbook's sheet.")],
}


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turns a command's keyword-only `table: TableSettings` into the options above."""

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        from monitor.config.folder import TableSettings

        given = {name: value for name in OPTIONS if (value := arguments.pop(name, None))}
        command(**arguments, table=TableSettings(**given))

    own = inspect.signature(command).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "table"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in OPTIONS.items()
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
