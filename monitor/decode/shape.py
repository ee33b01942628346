"""Remembers how a topic's JSON object was decoded, for the next one that differs only in numbers.

That takes a fifth of the time. The `json` format still decides what every key means: a shape is
taken from its result, and only where each number went into the sample unchanged.
"""

from datetime import tzinfo
from typing import Any

import orjson

from monitor.decode.json_format import TIME_KEYS, holds_only_plain_numbers
from monitor.decode.times import is_plausible, message_time
from monitor.records import Message, Sample, Value, shared

_NUMBERS = (float, int, bool)


class Shape(Value, frozen=True):
    outline: tuple[Any, ...]  # all of the object but its numbers and its time
    time_key: str | None
    zone: tzinfo
    missing: frozenset[float]  # values that are no reading
    station: str
    channels: tuple[str, ...]
    on_change: bool
    units: tuple[str | None, ...]

    @staticmethod
    def of(
        payload: bytes, sample: Sample, missing: frozenset[float], zone: tzinfo
    ) -> "Shape | None":
        """`sample` is what this payload was decoded to."""
        try:
            document = orjson.loads(payload)
            time_key = next((key for key in document.keys() if key.lower() in TIME_KEYS), None)  # noqa: SIM118
        except (orjson.JSONDecodeError, AttributeError):
            return None
        document.pop(time_key, None)
        outline, numbers = _take_apart(document, [], [])
        if not holds_only_plain_numbers(document) or tuple(numbers) != sample.values:
            return None
        names = sample.station, sample.channels, sample.on_change, shared(sample.units)
        return Shape(shared(tuple(outline)), time_key, zone, missing, *names)

    def read(self, message: Message) -> Sample | None:
        """None for a message that the `json` format must decode."""
        time: float | None = message.arrival
        try:
            document = orjson.loads(message.payload)
            if own := self.time_key is not None:
                time = message_time(document.pop(self.time_key), self.zone, message.arrival)
            outline, numbers = _take_apart(document, [], [])
        except (orjson.JSONDecodeError, AttributeError, LookupError, TypeError, RecursionError):
            return None
        if tuple(outline) != self.outline or message.retain or not self.missing.isdisjoint(numbers):
            return None
        if time is None or not is_plausible(time, message.arrival):
            return None
        values = tuple(numbers)
        return Sample(
            self.station, time, self.channels, values, own, self.on_change, False, self.units
        )


def _take_apart(
    node: dict[str, Any], outline: list[Any], numbers: list[float]
) -> tuple[list[Any], list[float]]:
    """Adds the object's numbers to one list, and its keys and other values to the other."""
    outline += node
    for value in node.values():
        if type(value) is float:
            numbers.append(value)
        elif type(value) in _NUMBERS:
            numbers.append(float(value))
        elif type(value) is dict:
            outline += len(numbers), len(value)
            _take_apart(value, outline, numbers)
        else:
            outline.append((len(numbers), value))
    return outline, numbers
