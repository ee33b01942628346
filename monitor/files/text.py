"""The lines of a text file, each of bounded length."""

import codecs
from collections.abc import Iterator
from functools import partial
from io import BufferedIOBase, StringIO

import webencodings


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
