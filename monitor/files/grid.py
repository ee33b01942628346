"""A CSV file or a spreadsheet, as numbered rows of text."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from monitor.files.options import TableOptions
from monitor.records import UserError

HEAD_ROWS = 200  # that the separator and the layout are judged by
MAX_LINE = 1 << 22
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

Row = tuple[int, list[str]]  # line number and cells


class Grid:
    """Can be read any number of times, so that a doubt can be settled by looking ahead."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path = path
        self.delimiter = ""
        self._encoding = options.encoding or "utf-8"
        self._sheet: Any = None
        require_file(path)
        with self._explained():
            if path.suffix.lower() in WORKBOOK_SUFFIXES:
                self._sheet = self._open_sheet(options.sheet)
            else:
                given = {"tab": "\t", "\\t": "\t"}.get(options.delimiter or "", options.delimiter)
                self.delimiter = given or self._find_delimiter()
                if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
                    raise UserError("--delimiter takes one character, or `tab`")
        self.head = list(islice(self.rows(), HEAD_ROWS))

    def rows(self, progress: Callable[[float], None] | None = None) -> Iterator[Row]:
        """The rows that are not empty."""
        with self._explained():
            source = self._csv_rows if self._sheet is None else self._sheet_rows
            for row in source(progress or (lambda fraction: None)):
                if any(map(str.strip, row[1])):
                    yield row

    def error(self, message: str, line: int | None = None) -> UserError:
        return UserError(f"{self.path}{f', line {line}' if line else ''}: {message}")

    def _csv_rows(self, progress: Callable[[float], None]) -> Iterator[Row]:
        size = self.path.stat().st_size
        with self.path.open("rb") as raw, TextIOWrapper(raw, self._encoding, newline="") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            lines = iter(partial(file.readline, MAX_LINE), "")
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            line = 1
            try:
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
                    if not line % 10_000:
                        progress(min(1.0, raw.tell() / size))
            except csv.Error as error:
                raise self.error(f"not valid CSV ({error}); check its quotes", line) from None

    def _sheet_rows(self, progress: Callable[[float], None]) -> Iterator[Row]:
        for line, cells in enumerate(self._sheet.iter_rows(), 1):
            yield line, [_cell_text(cell) for cell in cells]
            if not line % 10_000:
                progress(min(1.0, line / self._sheet.height))

    def _find_delimiter(self) -> str:
        """The separator that splits most lines alike. A tie goes against the comma."""
        with self.path.open(encoding=self._encoding) as file:
            text = file.read(1 << 20)
        if "\0" in text[:8]:  # UTF-16 without its byte order mark
            raise UnicodeError
        lines = re.sub(r'"[^"]*"', "", text).split("\n")[:HEAD_ROWS]

        def agreement(mark: str) -> int:
            counts = Counter(line.count(mark) for line in lines if mark in line)
            return max(counts.values(), default=0)

        return max("\t;|,", key=agreement)

    def _open_sheet(self, name: str | None) -> Any:
        with CalamineWorkbook.from_path(self.path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            names = shown if name is None else [n for n in book.sheet_names if n == name]
            loaded = (book.get_sheet_by_name(n, load_merged_cells=False) for n in names)
            sheets = [sheet for sheet in loaded if sheet.height]
        if len(sheets) > 1:
            sheets = [sheet for sheet in sheets if _holds_figures(sheet)] or sheets
        if len(sheets) != 1:
            problem = "several sheets hold data" if sheets else "found no such sheet with data"
            raise self.error(f"{problem}; choose among {', '.join(shown)} with --sheet")
        return sheets[0]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.error(
                f"this is not {self._encoding} text; name its encoding, "
                "as in --encoding cp1252, --encoding utf-16 or --encoding gb18030"
            ) from None
        except LookupError:
            raise UserError(f"--encoding {self._encoding} is not a known encoding") from None
        except CalamineError as error:
            raise self.error(f"cannot be read as a spreadsheet ({error})") from None
        except OSError as error:
            raise self.error(error.strerror or str(error)) from None


def require_file(path: Path) -> None:
    if not path.is_file():
        problem = "is a folder or a pipe; name a file" if path.exists() else "no such file"
        raise UserError(f"{path}: {problem}")


def _holds_figures(sheet: Any) -> bool:
    """Tells a table from a sheet of notes."""
    rows = islice(sheet.iter_rows(), HEAD_ROWS)
    return any(sum(bool(re.search(r"\d", str(cell))) for cell in row) > 1 for row in rows)


def _cell_text(cell: object) -> str:
    text = str(cell)
    if not isinstance(cell, float):
        return text
    # A true number must never pass for grouped digits, so 1.234 becomes 1.2340.
    return text + "0" if text[-4:-3] == "." else text.removesuffix(".0")
