"""The columns below a header, and the rows of data that they hold."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, takewhile

from monitor.files import headers
from monitor.files.grid import Grid, Progress, Row
from monitor.files.header_block import Header
from monitor.files.reshape import plain_shape
from monitor.records import UserError


class Columns:
    """Hands out columns to their roles; `free` holds the indices of those not yet taken."""

    def __init__(self, grid: Grid, header: Header, lookahead: int | None) -> None:
        self._lookahead = lookahead
        self.grid, self._written_width = grid, len(header.names)
        header, self.reshape = plain_shape(grid, header)
        self.header = header
        self.names = list(header.names)
        while self.names and not self.names[-1]:
            self.names.pop()
        self.free = list(range(len(self.names)))
        self.meanings = [headers.meaning(name) for name in self.names]
        for index, cell in enumerate(header.main_row[: len(self.names)]):
            if cell.startswith("'") and not self.reshape:  # escaped, so that it has no role
                self.meanings[index] = ""
        self.words = [
            headers.words(name) if meaning else frozenset()
            for name, meaning in zip(self.names, self.meanings, strict=True)
        ]
        kinds = (headers.INSTALLATION, headers.CUSTOMER)
        self.customers = [
            i for kind in kinds for i in self.free if kind.fullmatch(self.meanings[i])
        ]
        self.next_table: int | None = None  # the line of a further, different header
        self._time_headers = {c for c in header.main_row if headers.meaning(c) in headers.TIME}
        last = grid.head[-1][0]
        head = [row for _, row in takewhile(lambda row: row[0] <= last, self.rows())]
        self.head = [row for row in head if not self.is_header(row) and row[0][:1] != "#"] or head
        self.cells = cache(self._cells)

    def rows(self, progress: Progress | None = None) -> Iterator[Row]:
        """The rows of data, each padded to the header's width."""
        rows = self._written_rows(progress)
        return self.reshape(rows) if self.reshape else rows

    def sample(self) -> Iterator[Row]:
        """The rows that may be searched to settle an ambiguity."""
        return islice(self.rows(), self._lookahead)

    def _written_rows(self, progress: Progress | None) -> Iterator[Row]:
        width, start, time_headers = self._written_width, self.header.line, self._time_headers
        for line, row in self.grid.rows(progress):
            if line > start:
                if not time_headers.isdisjoint(row) and self.is_other_header(row):
                    self.next_table = line
                    return
                yield line, row if len(row) >= width else row + [""] * (width - len(row))

    def is_header(self, row: list[str]) -> bool:
        return [*filter(None, row[: self._written_width])] == [*filter(None, self.header.main_row)]

    def ambiguity(self, problem: str, remedy: str) -> UserError:
        return self.grid.ambiguity(problem, remedy, self.header.line)

    def error(self, message: str) -> UserError:
        return self.grid.error(f"{message} (columns: {self.listing(self.free)})", self.header.line)

    def listing(self, indices: list[int]) -> str:
        return ", ".join(repr(self.names[index][:40]) for index in indices[:20])

    def named(self, words: frozenset[str]) -> list[int]:
        return [index for index in self.free if self.meanings[index] in words]

    def mostly(self, index: int, test: Callable[[str], object], share: float = 0.5) -> bool:
        """Whether that share of a column's first filled cells pass the test."""
        cells = self.cells(index)
        return bool(cells) and sum(bool(test(cell)) for cell in cells) >= share * len(cells)

    def called(self, name: str, option: str) -> list[int]:
        """The columns that an option names."""
        name = headers.unescape(name)
        found = [i for i in self.free if self.names[i] == name] or [
            i for i in self.free if headers.fold(self.names[i]) == headers.fold(name)
        ]
        if not found:
            raise self.error(f"{option} {name!r} names no column")
        return found

    def find(self, role: str, option: str | None, words: frozenset[str]) -> int | None:
        """Takes the column that the role's option names, or else the one with such a header."""
        if option:
            found = self.called(option, f"--{role}-column")
        else:
            found = self.named(frozenset({role})) or self.named(words)
        if len(found) > 1:
            raise self.rivals(role, found)
        self.take(found)
        return found[0] if found else None

    def rivals(self, role: str, found: list[int]) -> UserError:
        return self.ambiguity(
            f"{self.listing(found)} could each be the {role}", f"choose one with --{role}-column"
        )

    def take(self, indices: list[int]) -> None:
        self.free = [index for index in self.free if index not in indices]

    def _cells(self, index: int) -> list[str]:
        return [cell for row in self.head if (cell := row[index].strip())]

    def is_other_header(self, row: list[str]) -> bool:
        filled = [cell.strip() for cell in row if cell.strip()]
        no_data = len(filled) > 1 and not any(cell[0].isdigit() for cell in filled)
        return no_data and not self.is_header(row) and not self._time_headers.isdisjoint(row)
