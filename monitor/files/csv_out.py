"""Writes CSV that is safe to open in a spreadsheet, and that our reader gets back exactly."""

import re
from collections.abc import Iterable
from functools import lru_cache
from math import isfinite
from typing import TextIO

import orjson

from monitor.files.headers import escape
from monitor.records import format_time
from monitor.series import Array

# The csv module cannot quote the other separators, at which a spreadsheet may split a name.
_NEEDS_QUOTES = re.compile(r'[",;|\t\r\n]')


class CsvWriter:
    """Writes the header at once: our own `columns`, then the user's `channels`."""

    def __init__(
        self, stream: TextIO, columns: Iterable[str], channels: Iterable[str] = ()
    ) -> None:
        self._stream = stream
        names = [*map(_text, columns), *(_text(name, channel=True) for name in channels)]
        stream.write(",".join(names) + "\n")

    def write(self, cells: Iterable[str | float | None]) -> None:
        """Pass numbers as numbers: text is taken for a name. None and NaN give an empty cell."""
        self._stream.write(",".join(map(_cell, cells)) + "\n")

    def write_many(self, times: Array, names: Iterable[tuple[str, ...]], numbers: Array) -> None:
        """A row for each time, with its names and then its numbers."""
        table = orjson.dumps(numbers.tolist()).decode()[2:-2].replace("null", "").split("],[")
        cells = zip(map(format_time, times.tolist()), map(_joined, names), table, strict=False)
        self._stream.writelines([f"{time},{own},{rest}\n" for time, own, rest in cells])


@lru_cache(maxsize=4096)
def _joined(names: tuple[str, ...]) -> str:
    return ",".join(map(_text, names))


def _cell(cell: str | float | None) -> str:
    if isinstance(cell, str):
        return _text(cell)
    return str(cell) if cell is not None and isfinite(cell) else ""


@lru_cache(maxsize=4096)
def _text(name: str, channel: bool = False) -> str:
    text = escape(name, channel)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
