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
from monitor.decode.memory import Memory
from monitor.decode.quality import BAD_WORDS, OPC_DA_BAD, OPC_DA_GOOD, is_bad_status
from monitor.decode.times import is_plausible, message_time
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
from monitor.records import Value

TIME_KEYS = frozenset(("time", "ts", "timestamp", "sourcetimestamp"))  # in any letter case
_SURE_NAME_KEYS = ("channel", "name", "tag", "sensor", "metric", "variable", "key", "nodeid")
# These name an entry unless the topic does: they may also give its data type or its number.
_NAME_KEYS = (*_SURE_NAME_KEYS, "type", "value_type", "id", "unit")
_QUALITY_KEYS = frozenset(("quality", "q", "statuscode", "valid", "status"))
_OPC_DETAILS = ("servertimestamp", "sourcepicoseconds", "serverpicoseconds")
_DETAILS = _QUALITY_KEYS.union(_OPC_DETAILS) - {"status"}  # beside a value, these are no readings
_ABOUT_A_VALUE = _DETAILS.union(("value", "status"), TIME_KEYS, _NAME_KEYS)
_COLLECTD = re.compile(r"(\d{10}(?:\.\d+)?):(.+)")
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


def holds_only_plain_numbers(node: Any) -> bool:
    """Whether its readings are all JSON numbers, none of which says anything about another."""
    if type(node) is not dict:
        return to_reading(node, "point") is None if type(node) is str else type(node) is not list
    return all(
        key.lower() not in TIME_KEYS
        and (type(value) is str or key.lower() not in _QUALITY_KEYS)
        and holds_only_plain_numbers(value)
        for key, value in node.items()
    )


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


class _Scope(Value, frozen=True):
    """What an object passes down to the values within it."""

    station: str
    name: str = ""
    time: float | None = None
    unit: str | None = None
    bad: bool = False


class JsonFormat:
    def __init__(self, config: Config, reject: Reject, memory: Memory) -> None:
        self._zone = config.timezone
        self._nesting = config.bounds.nesting
        self._limit = config.bounds.name_length
        self._reject = reject
        self._memory = memory  # by station: the keys that name entries, and the quality codes
        # Of the current message:
        self._arrival = 0.0
        self._decimal: str | None = None
        self._found: list[Found] = []
        self._unclear = ""  # a number that could be read in two ways

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        document = load_json(payload, self._nesting)
        if select := route.input.select:
            try:
                document = _compile(select).search(document, _SELECT_OPTIONS)
            except (ValueError, TypeError, ArithmeticError):  # such as merge() on a missing part
                raise Rejected("no_reading", f"`select` fails on {excerpt(payload)}") from None
        self._arrival, self._decimal = arrival, route.input.decimal
        self._found, self._unclear = [], ""
        scope = _Scope(route.station, route.channel)
        if type(document) is dict or type(document) is list:
            listed = type(document) is list
            objects = [o for o in (document if listed else [document]) if type(o) is dict]
            key = self._naming_key(objects, scope, listed, nested=False)
            for source in objects:
                self._read_object(source, key, scope)
        elif type(document) is str and (stamped := _COLLECTD.fullmatch(document)):
            values = stamped[2].split(":")
            scope = scope.replace(name=scope.name or "value", time=float(stamped[1]))
            self._read(values if values[1:] else values[0], scope.name, scope)
        else:
            self._read(document, scope.name or "value", scope)
        if self._unclear:
            hint = "could be a decimal or a whole number; set the input's `decimal`"
            self._reject("unclear_number", topic, f"{self._unclear} {hint}")
        return self._found

    def _naming_key(
        self, entries: list[dict[str, Any]], scope: _Scope, listed: bool, nested: bool
    ) -> str | None:
        """The key that names a list's entries. It is remembered, for a list that has only one."""
        place = f"{scope.station}/{scope.name}"
        known = self._memory.entries.get(place)
        if not (listed or known) or (not nested and any("channel" in entry for entry in entries)):
            return None
        names = {
            key: found
            for word in (known, *_NAME_KEYS)
            for key in (entries[0] if entries else ())
            if word and key.lower() == word
            if all(found := {_to_name(entry.get(key)) for entry in entries})
        }
        times = {str(v) for entry in entries for k, v in entry.items() if k.lower() in TIME_KEYS}
        valued = all("value" in entry or "Value" in entry for entry in entries)

        def numbers_messages(key: str) -> bool:
            unlike_a_name = len(times) > 1 or re.search(r"^\d|\d{3}", min(names[key]))
            return bool(times and unlike_a_name) and key.lower() == "id" and known != "id"

        keys = [key for key in names if not numbers_messages(key)]
        differing = [key for key in keys if len(names[key]) > 1]
        if differing and (nested or known or _share_a_channel(entries, differing[0])):
            self._memory.first(place, differing[0].lower())
            return differing[0]
        sure = (key for key in keys if key.lower() in _SURE_NAME_KEYS or not scope.name or nested)
        alone = next(sure, None) if listed and (nested or valued) else None
        return next((key for key in keys if key.lower() == known), alone)

    def _read_object(self, source: dict[str, Any], naming_key: str | None, scope: _Scope) -> None:
        """An object at the top of the payload, which may also name its station and its channel."""
        station, prefix, time = scope.station, scope.name, None
        fields = {}
        for key, value in source.items():
            if key.lower() in TIME_KEYS:
                # A time that cannot be read becomes 1970, and so counts as a wrong clock.
                if value is not None and not time:
                    time = message_time(value, self._zone, self._arrival) or 0.0
            elif key == "station":
                station = _to_name(value) or station
            elif key != naming_key:
                fields[key] = value
        value_key = _value_key(fields)
        name = _to_name(source.get(naming_key or "channel")) if naming_key or value_key else ""
        if name and _PUNCTUATION.sub("", name) == _PUNCTUATION.sub("", prefix):
            prefix = ""  # the topic repeats the name, as far as a topic can
        scope = _Scope(station, join_name(prefix, name, self._limit), time)
        self._found.append((station, self._arrival if time is None else time, time is not None, {}))
        if value_key:
            if scope.name or "channel" not in fields:
                self._read(fields[value_key], scope.name or value_key, self._marked(fields, scope))
        elif type(fields.get("values")) is dict:
            self._read(fields["values"], scope.name, self._marked(fields, scope))
        else:
            for key, value in fields.items():
                self._read(value, join_name(scope.name, key, self._limit), scope)

    def _read(self, node: Any, name: str, scope: _Scope) -> None:
        """Takes each numeric leaf as a channel."""
        if type(node) is dict:
            return self._read_nested(node, name, scope)
        if type(node) is list:
            return self._read_list(node, scope.replace(name=name))
        try:
            number = to_reading(node, self._decimal) if type(node) is str else to_number(node)
        except ValueError as unclear:
            self._unclear, number = str(unclear), None
        if (number := nan if scope.bad else with_unit(number, scope.unit)) is None:
            return None
        own = scope.time is not None
        instant = scope.station, self._arrival if scope.time is None else scope.time, own
        last = self._found[-1] if self._found else None
        if last and last[:3] == instant and last[3] is not None and not (own and name in last[3]):
            last[3][name] = number
        else:
            self._found.append((*instant, {name: number}))
        return None

    def _read_nested(
        self, node: dict[str, Any], name: str, scope: _Scope, entry: bool = False
    ) -> None:
        """The `value` of a list's `entry` goes by the entry's name alone."""
        times = self._own_times(node)
        if times:
            scope = scope.replace(time=next(iter(times.values())))
        value_key = _value_key(node)
        for key, child in node.items():
            if key == value_key:
                inner = name if entry else join_name(name, key, self._limit)
                self._read(child, inner, self._marked(node, scope))
            elif key not in times and not (value_key and (entry or key.lower() in _DETAILS)):
                self._read(child, join_name(name, key, self._limit), scope)

    def _read_list(self, nodes: list[Any], scope: _Scope) -> None:
        """An entry goes by its name; or is one channel's value at its time; or else by position."""
        entries = [node for node in nodes if type(node) is dict]
        key = self._naming_key(entries, scope, listed=True, nested=True)
        stamps = {next(iter(self._own_times(entry).values()), None) for entry in entries}
        in_time = None not in stamps and len(stamps) == len(entries)
        for place, node in enumerate(nodes):
            if type(node) is dict and (key or in_time):
                name = join_name(scope.name, _to_name(node.get(key)), self._limit)
                rest = {other: value for other, value in node.items() if other != key}
                self._read_nested(rest, name, scope, entry=True)
            else:
                self._read(node, join_name(scope.name, str(place), self._limit), scope)

    def _own_times(self, node: dict[str, Any]) -> dict[str, float]:
        """By key. A nested `time` that is no date, such as a duration, is a reading."""
        stamps = ((key, value) for key, value in node.items() if key.lower() in TIME_KEYS)
        times = ((key, message_time(value, self._zone, self._arrival)) for key, value in stamps)
        return {key: time for key, time in times if time and is_plausible(time, time)}

    def _marked(self, node: dict[str, Any], scope: _Scope) -> _Scope:
        """With the unit and the quality that stand beside a value."""
        unit, bad = scope.unit, scope.bad
        for key, mark in node.items():
            if (word := key.lower()) == "unit":
                unit = stated_unit(mark)
            elif word in _QUALITY_KEYS:
                marks = mark.values() if type(mark) is dict else [mark]
                bad = bad or any(self._is_bad(word, each, scope.station) for each in marks)
        return scope.replace(unit=unit, bad=bad)

    def _is_bad(self, key: str, mark: Any, station: str) -> bool:
        if type(mark) is bool:
            return not mark and key != "status"
        if (code := to_number(mark)) is None:
            return type(mark) is str and bool(BAD_WORDS.match(mark[:80]))
        if key not in ("quality", "q") or is_bad_status(code):
            return is_bad_status(code)
        # 0 is bad in OPC DA and good elsewhere, so a station must first show one of DA's codes.
        if code in OPC_DA_GOOD:
            self._memory.first(station, "opc-da")
        return code in OPC_DA_BAD and station in self._memory.entries


def _value_key(node: dict[str, Any]) -> str | None:
    """`Value` is OPC UA's spelling, but among other readings it is only a channel's name."""
    if "value" in node or "Value" not in node:
        return "value" if "value" in node else None
    others = (value for key, value in node.items() if key.lower() not in _ABOUT_A_VALUE)
    return "Value" if all(type(v) is str and to_number(v) is None for v in others) else None


def _share_a_channel(entries: list[dict[str, Any]], naming_key: str) -> bool:
    series = [
        (_to_name(entry.get("station")), key)
        for entry in entries
        for key, value in entry.items()
        if key not in (naming_key, "station") and key.lower() not in TIME_KEYS
        if type(value) in (dict, list) or to_number(value) is not None
    ]
    return len(set(series)) < len(series)


def _to_name(value: Any) -> str:
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else ""
