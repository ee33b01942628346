"""A CSV file or a spreadsheet, as numbered rows of text."""

import copy
import csv
import json
import re
import subprocess
import sys
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import Self

from monitor.config.folder import TableSettings
from monitor.files.text import open_bytes, read_lines, require_file, share_read
from monitor.records import UserError

HEAD_ROWS = 200  # that the separator and the layout are judged by
MAX_LINE = 1 << 20
MAX_COLUMNS = 20_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
WORKBOOK_MEGABYTES = 400  # to read one in, plus...
WORKBOOK_GROWTH = 100  # ...this many times its size

_AFTER_QUOTE = re.compile(
    r'(?<=[^\s,;|"])" ?([(\[][^"()]{1,24}[)\]])(?=[,;|\t\r\n])'
)  # "Flow" (l/s)

Row = tuple[int, list[str]]  # line number and cells
Progress = Callable[[float], None]


class AmbiguousTable(UserError):
    """A table that takes an option to read: what is unclear, and the options that settle it."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem, remedy)  # both, so that it can cross to another process
        self.problem = problem

    def __str__(self) -> str:
        return "; ".join(self.args)


class Grid:
    """Can be read any number of times, so that an ambiguity can be settled by looking ahead."""

    def __init__(self, path: Path, options: TableSettings) -> None:
        self.path = path
        self.delimiter = ""  # none for a spreadsheet
        self._source = path
        self.encoding = options.encoding or "utf-8"
        self._first_line = 1
        require_file(path)
        with self._explained():
            if path.suffix.lower() in WORKBOOK_SUFFIXES:
                self._source = self._extract_sheet(options.sheet)
            else:
                given = {"tab": "\t", "\\t": "\t"}.get(options.delimiter or "", options.delimiter)
                self.delimiter = given or self._find_delimiter()
                if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
                    raise UserError("--delimiter takes one character, or `tab`")
        self.head = self._read_head()

    def starting_at(self, line: int) -> Self:
        """The rest of the file. It is readable for as long as this grid is kept."""
        rest = copy.copy(self)
        rest._first_line = line
        rest.head = rest._read_head()
        return rest

    def rows(self, progress: Progress | None = None) -> Iterator[Row]:
        """The rows that are not empty."""
        with self._explained(), open_bytes(self._source) as file:
            rows = self._csv_rows(file) if self.delimiter else map(json.loads, file)
            for line, cells in rows:
                if line >= self._first_line and any(map(str.strip, cells)):
                    yield line, cells
                if progress and not line % 10_000:
                    progress(share_read(file))

    def error(self, message: str, line: int | None = None) -> UserError:
        return UserError(f"{self._place(line)}: {message}")

    def ambiguity(self, problem: str, remedy: str, line: int | None = None) -> AmbiguousTable:
        return AmbiguousTable(f"{self._place(line)}: {problem}", remedy)

    def _place(self, line: int | None) -> str:
        return f"{self.path}, line {line}" if line else str(self.path)

    def _read_head(self) -> list[Row]:
        head = []
        for line, cells in islice(self.rows(), HEAD_ROWS):
            if len(cells) > MAX_COLUMNS:
                raise self.error(f"more than {MAX_COLUMNS:,} columns", line)
            head.append((line, cells))
        return head

    def _lines(self, file: BufferedIOBase) -> Iterator[str]:
        for number, line in enumerate(read_lines(file, MAX_LINE, self.encoding), 1):
            if line is None:
                raise self.error(f"longer than {MAX_LINE:,} characters; is this a table?", number)
            yield _AFTER_QUOTE.sub(r' \1"', line) if number <= HEAD_ROWS else line

    def _csv_rows(self, file: BufferedIOBase) -> Iterator[Row]:
        lines = self._lines(file)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise self.error(f"not valid CSV ({error}); check its quotes", line) from None

    def _find_delimiter(self) -> str:
        """The one that the file states, or that splits most lines alike. Commas lose a tie."""
        with open_bytes(self.path) as file:
            text = "".join(line[:20_000] for line in islice(self._lines(file), HEAD_ROWS))
        if stated := re.match(r'"?sep=([,;|\t])', text):
            return stated[1]
        lines = re.sub(r'"[^"]*"', "", text).splitlines()

        def agreement(mark: str) -> int:
            counts = Counter(line.count(mark) for line in lines if mark in line)
            return max(counts.values(), default=0)

        return max("\t;|,", key=agreement)

    def _extract_sheet(self, name: str | None) -> Path:
        """Writes the sheet's rows to a temporary file, which lasts as long as this grid."""
        megabytes = WORKBOOK_MEGABYTES + (WORKBOOK_GROWTH * self.path.stat().st_size >> 20)
        program = Path(__file__).with_name("workbook.py")
        command = [sys.executable, "-P", str(program), str(self.path), str(megabytes)]
        with tempfile.NamedTemporaryFile(prefix="stationwatch-", delete=False) as file:
            weakref.finalize(self, Path(file.name).unlink, missing_ok=True)
            run = subprocess.run(
                [*command, *filter(None, [name])], stdout=file, stderr=subprocess.PIPE
            )
        message = run.stderr.decode(errors="replace").strip()
        if run.returncode == 1 and "Traceback" not in message:
            problem, _, remedy = message.partition("; ")
            raise self.ambiguity(problem, remedy) if remedy else self.error(problem)
        if run.returncode:
            raise self.error(
                f"cannot be read in {megabytes} MB. Delete any stray cell far from the table"
                " (Ctrl+End goes to it), or save the sheet as CSV"
            )
        return Path(file.name)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.ambiguity(
                f"this is not {self.encoding} text",
                "name its encoding, as in --encoding cp1252 or --encoding gb18030",
            ) from None
        except LookupError:
            raise UserError(f"--encoding {self.encoding} is not a known encoding") from None
