"""Captures: JSON lines as `mosquitto_sub -F %j` writes them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from monitor.config.root import Config
from monitor.decode.times import message_time
from monitor.decode.values import Reject
from monitor.records import Message, UserError

_SUFFIXES = (".jsonl", ".ndjson", ".json")
_ESCAPED_BYTE = 6  # the length of \u0000
_ENVELOPE_BYTES = 1 << 17  # a topic and the other fields


def open_bytes(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def is_capture(path: Path) -> bool:
    if path.suffix.lower() in _SUFFIXES:
        return True
    with open_bytes(path) as file:
        lines = file.read(4096).splitlines()
    return any(line.lstrip(b"\xef\xbb\xbf \t").startswith(b'{"') for line in lines)


def read_capture(stream: IO[bytes], name: str, config: Config, reject: Reject) -> Iterator[Message]:
    """Yields each message as soon as its line is complete. Other lines are rejected."""
    limit = _ESCAPED_BYTE * config.bounds.payload_bytes + _ENVELOPE_BYTES
    for number, line in enumerate(iter(lambda: stream.readline(limit), b""), 1):
        if len(line) == limit and not line.endswith(b"\n"):
            while line and not line.endswith(b"\n"):
                line = stream.readline(limit)
            reject("too_large", f"{name}, line {number}", "over bounds.payload_bytes")
        elif line.strip():
            try:
                # Mosquitto copies a payload's bytes into the line, whether UTF-8 or not.
                text = line.decode("utf-8-sig", "surrogateescape")
                message = _to_message(json.loads(text, strict=False), config)
            except (ValueError, RecursionError) as error:
                detail = f"not a UTF-8 line of `mosquitto_sub -F %j` ({str(error)[:80]})"
                reject("bad_line", f"{name}, line {number}", detail)
            else:
                yield message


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
