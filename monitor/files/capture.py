"""Captures: JSON lines as `mosquitto_sub -F %j` writes them."""

import json
from collections.abc import Iterator
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import Any

from monitor.config.root import Config
from monitor.decode.times import message_time
from monitor.decode.values import Reject
from monitor.files.text import open_bytes, read_lines, unpacked
from monitor.records import Message, UserError

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_ESCAPED_BYTE = 6  # the length of \u0000
_ENVELOPE_BYTES = 1 << 17  # a topic and the other fields


def is_capture(path: Path) -> bool:
    if unpacked(path).suffix.lower() in _SUFFIXES:
        return True
    with open_bytes(path) as file:
        lines = read_lines(BytesIO(file.read(4096)), 4096, "utf-8", "replace")
    return any(line and line.lstrip().startswith('{"') for line in lines)


def read_capture(
    stream: BufferedIOBase, name: str, config: Config, reject: Reject
) -> Iterator[Message]:
    """Yields each message as soon as its line is complete. Other lines are rejected."""
    limit = _ESCAPED_BYTE * config.bounds.payload_bytes + _ENVELOPE_BYTES
    for number, line in enumerate(_lines(stream, name, limit), 1):
        if line is None:
            reject("too_large", f"{name}, line {number}", "over bounds.payload_bytes")
        elif line.strip():
            try:
                message = _to_message(json.loads(line.lstrip("\ufeff"), strict=False), config)
            except (ValueError, RecursionError) as error:
                detail = f"not a line of `mosquitto_sub -F %j` ({str(error)[:80]})"
                reject("bad_line", f"{name}, line {number}", detail)
            else:
                yield message


def _lines(stream: BufferedIOBase, name: str, limit: int) -> Iterator[str | None]:
    try:  # Mosquitto copies a payload's bytes into the line, whether UTF-8 or not
        yield from read_lines(stream, limit, "utf-8", "surrogateescape", "\n")
    except UnicodeError as error:
        raise UserError(f"{name}: the text is damaged ({error})") from None


def _to_message(entry: Any, config: Config) -> Message:
    if not isinstance(entry, dict) or not isinstance(entry.get("topic"), str):
        raise ValueError("no `topic`")
    arrival = message_time(entry.get("tst"), config.timezone, 0.0)
    if arrival is None or not 0 <= arrival < 1e11:
        raise ValueError("no time in `tst`")
    payload = entry.get("payload")
    if entry.get("payload_hex") is not None:
        data = bytes.fromhex(str(entry["payload_hex"]))
    elif payload is None or isinstance(payload, str):
        data = (payload or "").encode("utf-8", "surrogateescape")
    else:  # -F %J embeds the payload as JSON
        data = json.dumps(payload).encode()
    return Message(entry["topic"], data, arrival, entry.get("retain") in (1, "1", "true"))
