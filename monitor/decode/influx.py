"""The `influx` format: InfluxDB line protocol."""

import re
from collections.abc import Container

from monitor.config.root import Config
from monitor.config.values import normal_name
from monitor.decode.times import from_epoch
from monitor.decode.values import Found, Reject, Route, excerpt, join_name, to_number, to_text

# Possessive quantifiers keep matching linear on any input.
_NAME = r"(?:[^\\,= ]|\\.)++"
_TAG = re.compile(rf",({_NAME})=((?:[^\\, ]|\\.)*+)")
_FIELD = re.compile(rf'({_NAME})=("(?:[^"\\]|\\.)*+"|[^", ]*+)')
_LINE = re.compile(
    rf"(?P<measurement>(?:[^\\, ]|\\.)++)(?P<tags>(?:{_TAG.pattern})*+)"
    rf" ++(?P<fields>{_FIELD.pattern}(?:,{_FIELD.pattern})*+)(?: ++(?P<time>-?\d{{1,20}}))?"
)
_ESCAPE = re.compile(r"\\([,= \\])")
_BOOLEANS = {"t": "1", "T": "1", "f": "0", "F": "0"}

Tags = dict[str, str]


class InfluxFormat:
    def __init__(self, config: Config, reject: Reject) -> None:
        self._limit = config.bounds.name_length
        self._reject = reject

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        lines = [line.strip() for line in normal_name(to_text(payload)).split("\n")]
        matches = [(line, _LINE.fullmatch(line)) for line in lines if line and line[0] != "#"]
        if broken := [line for line, match in matches if not match]:
            self._reject("malformed", topic, f"not line protocol: {excerpt(broken[0])}")
        points = [(match, _tags(match)) for _, match in matches if match]
        varying = _varying_tags(points, route.input.tags) if len(points) > 1 else {}
        return [
            self._read_line(match, tags, varying.get(match["measurement"], ()), route, arrival)
            for match, tags in points
        ]

    def _read_line(
        self, line: re.Match[str], tags: Tags, varying: Container[str], route: Route, arrival: float
    ) -> Found:
        prefix = join_name(route.channel, _unescape(line["measurement"]), self._limit)
        for tag in (*route.input.tags, *sorted(key for key in tags if key in varying)):
            prefix = join_name(prefix, tags.get(tag, ""), self._limit)
        readings = {}
        for key, text in _FIELD.findall(line["fields"]):
            if text.endswith(("i", "u")):
                text = text[:-1]
            if (number := to_number(_BOOLEANS.get(text) or text.strip('"'))) is not None:
                readings[join_name(prefix, _unescape(key), self._limit)] = number
        station = tags.get("station") or route.station
        if line["time"] is None:
            return station, arrival, False, readings
        return station, from_epoch(int(line["time"])) or 0.0, True, readings


def _tags(line: re.Match[str]) -> Tags:
    return {_unescape(key): _unescape(value) for key, value in _TAG.findall(line["tags"])}


def _varying_tags(
    points: list[tuple[re.Match[str], Tags]], listed: tuple[str, ...]
) -> dict[str, set[str]]:
    """By measurement, the further tags that it takes to tell a message's series apart."""
    first: dict[tuple[str | None, ...], Tags] = {}
    varying: dict[str, set[str]] = {}
    for line, tags in points:
        other = first.setdefault((line["measurement"], *map(tags.get, ("station", *listed))), tags)
        differing = (key for key, value in tags.items() if other.get(key) != value)
        varying.setdefault(line["measurement"], set()).update(differing)
    return varying


def _unescape(name: str) -> str:
    return _ESCAPE.sub(r"\1", name) if "\\" in name else name
