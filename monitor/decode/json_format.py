"""The `json` format: a bare value, an object, or an array of objects."""

import json
import re
from functools import lru_cache
from math import nan
from typing import Any

import jmespath
import orjson

from monitor.config.inputs import SelectFunctions
from monitor.config.root import Config
from monitor.decode.times import message_time
from monitor.decode.units import stated_unit
from monitor.decode.values import (
    Found,
    Reject,
    Rejected,
    Route,
    excerpt,
    join_name,
    to_number,
    to_reading,
    to_text,
    with_unit,
)

TIME_KEYS = frozenset(("time", "ts", "timestamp"))
STRUCTURE_KEYS = frozenset(("station", "value", "values"))  # which are no channels
_NAME_KEYS = ("name", "tag", "sensor", "metric", "variable", "type", "id", "unit")
_PUNCTUATION = re.compile(r"[\W_]")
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
    def __init__(self, config: Config, reject: Reject) -> None:
        self._zone = config.timezone
        self._nesting = config.bounds.nesting
        self._limit = config.bounds.name_length
        self._reject = reject
        self._unclear = ""  # a number of the current message that could be read in two ways

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        document = load_json(payload, self._nesting)
        if select := route.input.select:
            try:
                document = _compile(select).search(document, _SELECT_OPTIONS)
            except (ValueError, TypeError, ArithmeticError):  # such as merge() on a missing part
                raise Rejected("no_reading", f"`select` fails on {excerpt(payload)}") from None
        self._unclear = ""
        if type(document) is dict:
            found = [self._read_object(document, route, arrival)]
        elif type(document) is list:
            found = self._read_array([o for o in document if type(o) is dict], route, arrival)
        else:
            readings: dict[str, float] = {}
            self._flatten(route.channel or "value", document, route, readings)
            found = [(route.station, arrival, False, readings)]
        if self._unclear:
            hint = "could be a decimal or a whole number; set the input's `decimal`"
            self._reject("unclear_number", topic, f"{self._unclear} {hint}")
        return found

    def _read_array(
        self, objects: list[dict[str, Any]], route: Route, arrival: float
    ) -> list[Found]:
        """Objects that would share a channel, but differ in a name, are named by it."""
        found = [self._read_object(source, route, arrival) for source in objects]
        series = [(entry[0], name) for entry in found for name in entry[3] or ()]
        if len(set(series)) == len(series) or any("channel" in source for source in objects):
            return found
        one_instant = len({entry[1] for entry in found}) == 1
        for key in _NAME_KEYS:
            names = [_to_name(source.get(key)) for source in objects]
            # Ids that change with the time may as well number the messages.
            if all(names) and len(set(names)) > 1 and (key != "id" or one_instant):
                return [
                    self._read_object(
                        {**source, key: None},
                        route._replace(channel=join_name(route.channel, name, self._limit)),
                        arrival,
                    )
                    for source, name in zip(objects, names, strict=True)
                ]
        return found

    def _read_object(self, source: dict[str, Any], route: Route, arrival: float) -> Found:
        station, prefix = route.station, route.channel
        time: float | None = None
        readings: dict[str, float] = {}
        wrapped = "value" in source or type(source.get("values")) is dict
        for key, value in source.items():
            if key.lower() in TIME_KEYS:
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
                self._flatten(join_name(prefix, key, self._limit), value, route, readings)
        if "value" in source:
            name = _to_name(source.get("channel"))
            if name or prefix or "channel" not in source:
                if name and _PUNCTUATION.sub("", name) == _PUNCTUATION.sub("", prefix):
                    prefix = ""  # the topic repeats the name, as far as a topic can
                name = join_name(prefix, name, self._limit) or "value"
                self._flatten(name, source["value"], route, readings, source)
        elif wrapped:
            self._flatten(prefix, source["values"], route, readings)
        return station, arrival if time is None else time, time is not None, readings

    def _flatten(
        self,
        name: str,
        value: Any,
        route: Route,
        readings: dict[str, float],
        wrapper: dict[str, Any] | None = None,
    ) -> None:
        """`wrapper` is the object whose `value` this is. It may state a unit and a quality."""
        if type(value) is dict or type(value) is list:
            for key, child in value.items() if type(value) is dict else enumerate(value):
                inner = join_name(name, str(key), self._limit)
                wrapper = value if key == "value" and type(value) is dict else None
                self._flatten(inner, child, route, readings, wrapper)
            return
        try:
            text = type(value) is str
            number = to_reading(value, route.input.decimal) if text else to_number(value)
        except ValueError as unclear:
            self._unclear, number = str(unclear), None
        if wrapper:
            bad = str(wrapper.get("quality"))[:3].lower() == "bad" or wrapper.get("valid") is False
            number = nan if bad else with_unit(number, stated_unit(wrapper.get("unit")))
        if number is not None:
            readings[name] = number


def _to_name(value: Any) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else ""
