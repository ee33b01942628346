"""Structured logs on standard error, a line per record."""

import json
import logging
import re
import sys
import time

from monitor.config.root import Log
from monitor.records import format_time

_STANDARD = {*logging.makeLogRecord({}).__dict__, "message", "color_message"}
_BARE = re.compile(r"[\w.:/@+-]+")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": format_time(round(record.created, 3)),
            "level": record.levelname.lower(),
            "msg": record.getMessage(),
        }
        fields |= {k: v for k, v in record.__dict__.items() if k not in _STANDARD and v is not None}
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(fields, ensure_ascii=False, default=str)
        return " ".join(f"{key}={_quoted(str(value))}" for key, value in fields.items())


def _quoted(text: str) -> str:
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)


def set_up(settings: Log) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(settings.format == "json"))
    # Libraries stay at warnings, since their chatter holds URLs.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("monitor").setLevel(settings.level.upper())


class Throttle:
    """Lets a line through now and then, for each of a fixed set of keys."""

    def __init__(self) -> None:
        self._next: dict[str, float] = {}

    def allows(self, key: str, seconds: float = 60) -> bool:
        now = time.monotonic()
        if now < self._next.get(key, 0):
            return False
        self._next[key] = now + seconds
        return True
