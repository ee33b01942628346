"""The lines of a text file, each of bounded length."""

import codecs
import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from io import BufferedIOBase, StringIO
from pathlib import Path

import webencodings

from monitor.records import UserError


def require_file(path: Path) -> None:
    if not path.is_file():
        problem = "is a folder or a pipe; name a file" if path.exists() else "no such file"
        raise UserError(f"{path}: {problem}")


def unpacked(path: Path) -> Path:
    """The name that a file has without `.gz`."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


@contextmanager
def open_bytes(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with path.open("rb") if unpacked(path) == path else gzip.open(path) as file:
            yield file
    except BrokenPipeError:  # the reader of our output has gone, which is not this file's fault
        raise
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def share_read(file: BufferedIOBase) -> float:
    return os.lseek(file.fileno(), 0, os.SEEK_CUR) / max(os.fstat(file.fileno()).st_size, 1)


def read_lines(
    stream: BufferedIOBase, limit: int, encoding: str, errors: str = "strict", newline: str = ""
) -> Iterator[str | None]:
    """Yields each line once it is complete, and None in place of one over `limit` characters.

    A byte order mark wins over `encoding`. `newline` is as for `open`.
    """
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    chunks, _ = webencodings.iter_decode(iter(partial(stream.read1, 1 << 16), b""), codec, errors)
    rest, skipping = "", False
    for chunk in chunks:
        lines = StringIO(rest + chunk, newline).readlines()
        rest = "" if lines[-1].endswith("\n") else lines.pop()
        if skipping and lines:
            lines, skipping = lines[1:], False
        yield from lines
        if len(rest) > limit and not skipping:
            yield None
            skipping = True
        if skipping:
            rest = ""
    if rest:
        yield rest
