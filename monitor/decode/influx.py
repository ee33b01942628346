"""The `influx` format: InfluxDB line protocol."""

import re

from monitor.config.root import Config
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


class InfluxFormat:
    def __init__(self, config: Config, reject: Reject) -> None:
        self._limit = config.bounds.name_length
        self._reject = reject

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        lines = [line.strip() for line in to_text(payload).split("\n")]
        matches = [(line, _LINE.fullmatch(line)) for line in lines if line and line[0] != "#"]
        if broken := [line for line, match in matches if not match]:
            self._reject("malformed", topic, f"not line protocol: {excerpt(broken[0])}")
        return [self._read_line(match, route, arrival) for _, match in matches if match]

    def _read_line(self, line: re.Match[str], route: Route, arrival: float) -> Found:
        tags = {_unescape(key): _unescape(value) for key, value in _TAG.findall(line["tags"])}
        prefix = join_name(route.channel, _unescape(line["measurement"]), self._limit)
        for tag in route.input.tags:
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


def _unescape(name: str) -> str:
    return _ESCAPE.sub(r"\1", name) if "\\" in name else name
