"""The `json` format: a bare value, an object, or an array of objects."""

import json
import re
from functools import lru_cache
from typing import Any

import jmespath
import orjson

from monitor.config.inputs import SelectFunctions
from monitor.config.root import Config
from monitor.decode.times import message_time
from monitor.decode.values import Found, Rejected, Route, excerpt, join_name, to_number, to_text

_TIME_KEYS = frozenset(("time", "ts", "timestamp"))
# Firmware prints a failed reading as nan or inf. Strings are matched only to step over them.
_NOT_FINITE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|[-+]?\b(?:nan|inf|infinity|ovf)\b', re.I | re.S)
_SELECT_OPTIONS = jmespath.Options(custom_functions=SelectFunctions())
_compile = lru_cache(maxsize=1024)(jmespath.compile)


def load_json(payload: bytes, nesting: int) -> Any:
    """The document in a payload. Bare text such as ON comes back as a string."""
    try:
        document = orjson.loads(payload)
    except orjson.JSONDecodeError:
        document = _load_leniently(to_text(payload).lstrip())
    if payload.count(b"{") + payload.count(b"[") > nesting:
        level = [document]
        for _ in range(nesting):
            level = [
                child
                for parent in level
                if isinstance(parent, dict | list)
                for child in (parent.values() if isinstance(parent, dict) else parent)
            ]
        if any(isinstance(node, dict | list) for node in level):
            raise Rejected("too_deep", f"nested deeper than bounds.nesting ({nesting})")
    return document


def _load_leniently(text: str) -> Any:
    if not text.startswith(("{", "[", '"')):
        return text
    try:
        mended = _NOT_FINITE.sub(lambda match: match[1] or "null", text)
        return json.loads(mended, strict=False, parse_int=float)
    except RecursionError:
        raise Rejected("too_deep", "nested deeper than bounds.nesting") from None
    except ValueError:
        raise Rejected("malformed", f"not JSON: {excerpt(text)}") from None


class JsonFormat:
    def __init__(self, config: Config) -> None:
        self._zone = config.timezone
        self._nesting = config.bounds.nesting
        self._limit = config.bounds.name_length

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        document = load_json(payload, self._nesting)
        if select := route.input.select:
            try:
                document = _compile(select).search(document, _SELECT_OPTIONS)
            except (ValueError, TypeError, ArithmeticError):  # such as merge() on a missing part
                raise Rejected("no_reading", f"`select` fails on {excerpt(payload)}") from None
        if type(document) is dict:
            return [self._read_object(document, route, arrival)]
        if type(document) is list:
            return [self._read_object(o, route, arrival) for o in document if type(o) is dict]
        number = to_number(document)
        if number is None:
            return []
        return [(route.station, arrival, False, {route.channel or "value": number})]

    def _read_object(self, source: dict[str, Any], route: Route, arrival: float) -> Found:
        station, prefix = route.station, route.channel
        time: float | None = None
        readings: dict[str, float] = {}
        wrapped = "value" in source or type(source.get("values")) is dict
        for key, value in source.items():
            if key.lower() in _TIME_KEYS:
                # A time that cannot be read becomes 1970, and so counts as a wrong clock.
                if value is not None and not time:
                    time = message_time(value, self._zone, arrival) or 0.0
            elif key == "station":
                station = _to_name(value) or station
            elif wrapped:
                continue
            elif type(value) is float and not prefix and value - value == 0:  # the usual case
                readings[key] = value
            else:
                self._flatten(join_name(prefix, key, self._limit), value, readings)
        if "value" in source:
            name = _to_name(source.get("channel")) or prefix
            if name or "channel" not in source:
                self._flatten(name or "value", source["value"], readings)
        elif wrapped:
            self._flatten(prefix, source["values"], readings)
        return station, arrival if time is None else time, time is not None, readings

    def _flatten(self, name: str, value: Any, readings: dict[str, float]) -> None:
        if type(value) is dict or type(value) is list:
            for key, child in value.items() if type(value) is dict else enumerate(value):
                self._flatten(join_name(name, str(key), self._limit), child, readings)
        elif (number := to_number(value)) is not None:
            readings[name] = number


def _to_name(value: Any) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else ""
