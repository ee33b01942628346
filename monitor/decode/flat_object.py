"""A short way for the usual message: a JSON object of numbers, with its topic's usual keys.

It gives what the `json` format would, in half the time, and leaves every doubt to that.
"""

from array import array
from datetime import tzinfo

import orjson

from monitor.decode.filter import ReadingFilter
from monitor.decode.json_format import STRUCTURE_KEYS, TIME_KEYS
from monitor.decode.times import is_plausible, message_time
from monitor.decode.values import Route
from monitor.records import Message, Sample, Value, shared


class FlatObject(Value, frozen=True):
    keys: tuple[str, ...]
    time_key: str | None
    zone: tzinfo
    station: str
    channels: tuple[str, ...]
    on_change: bool

    @staticmethod
    def like(
        payload: bytes, route: Route, rules: ReadingFilter, zone: tzinfo
    ) -> "FlatObject | None":
        """For messages with the keys of this one, unless those need more than copying."""
        if route.input.format != "json" or route.input.select or route.channel:
            return None
        try:
            keys = shared(tuple(orjson.loads(payload).keys()))
        except (orjson.JSONDecodeError, AttributeError):
            return None
        times = [key for key in keys if key.lower() in TIME_KEYS]
        channels = tuple(key for key in keys if key not in times)
        if len(times) > 1 or not channels or not STRUCTURE_KEYS.isdisjoint(keys):
            return None
        names = rules.unfiltered(route.station, channels)
        return names and FlatObject(keys, next(iter(times), None), zone, *names, route.on_change)

    def read(self, message: Message) -> Sample | None:
        time: float | None = message.arrival
        try:
            document = orjson.loads(message.payload)
            if tuple(document) != self.keys or message.retain:
                return None
            if self.time_key:
                time = message_time(document.pop(self.time_key), self.zone, message.arrival)
            values = tuple(array("d", document.values()))
        except (orjson.JSONDecodeError, AttributeError, TypeError):
            return None
        if time is None or not is_plausible(time, message.arrival):
            return None
        own_time = self.time_key is not None
        return Sample(self.station, time, self.channels, values, own_time, self.on_change)
