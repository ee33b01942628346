"""Routes a message to its input's format, and applies the rules that all formats share."""

from collections import Counter, deque
from collections.abc import Callable
from itertools import compress
from math import isnan
from typing import Any

from monitor.config.root import Config
from monitor.config.values import normal_name
from monitor.decode.filter import ReadingFilter, combine, to_readings
from monitor.decode.influx import InfluxFormat
from monitor.decode.json_format import JsonFormat
from monitor.decode.memory import Memory
from monitor.decode.senml import SenmlFormat
from monitor.decode.shape import Shape
from monitor.decode.sparkplug import SparkplugFormat
from monitor.decode.times import is_plausible
from monitor.decode.values import Found, Reject, Rejected, Route, excerpt
from monitor.records import Message, Sample

MAX_CACHED_TOPICS = 500_000
MAX_CACHED_TOPIC_LENGTH = 256
RECENT_REJECTIONS = 5  # kept for each reason
MAX_SHAPE_BYTES = 64 * 2**20  # in all, of the payloads that shapes were taken from


class Decoder:
    """Every message gives samples, a counted rejection, or both."""

    def __init__(self, config: Config, state: dict[str, Any] | None = None) -> None:
        self.rejections: Counter[str] = Counter()
        self.recent_rejections: dict[str, deque[tuple[str, str]]] = {}
        self.on_reject: Reject | None = None
        self.wrong_clocks = 0  # times that were unreadable or implausible, and gave way to arrival
        state = state or {}
        memories = {name: Memory(state.get(name, {})) for name in ("units", "json", "senml")}
        self.filter = ReadingFilter(config, self.reject, memories["units"])
        self._inputs = config.inputs
        self._payload_bytes = config.bounds.payload_bytes
        self._routes: dict[str, Route] = {}
        self._shapes: dict[str, Shape | None] = {}  # for some of the same topics
        self._shape_bytes, self._json_memory = 0, memories["json"]
        self._located: set[str] = set()  # stations whose topic has been passed on
        self._zone = config.timezone
        self._rejected = False  # whether the current message has been counted
        self._sparkplug = SparkplugFormat(config, self.reject, state.get("sparkplug", {}))
        self._stored: dict[str, Memory | SparkplugFormat] = {
            "sparkplug": self._sparkplug,
            **memories,
        }
        self._parsers: dict[str, Callable[[str, bytes, Route, float], list[Found]]] = {
            "json": JsonFormat(config, self.reject, memories["json"]).parse,
            "senml": SenmlFormat(config, memories["senml"]).parse,
            "influx": InfluxFormat(config, self.reject).parse,
            "sparkplug": self._sparkplug.parse,
        }

    def decode(self, message: Message) -> list[Sample]:
        shape = self._shapes.get(message.topic)
        if shape and len(message.payload) <= self._payload_bytes and (read := shape.read(message)):
            return [read]
        return self._decode(message)

    def _decode(self, message: Message) -> list[Sample]:
        topic, payload = message.topic, message.payload
        arrival, retain = message.arrival, message.retain
        learnt = len(self._json_memory.entries)
        self._rejected = False
        try:
            route = self._routes.get(topic) or self._route(topic)
            if len(payload) > self._payload_bytes:
                raise Rejected("too_large", f"{len(payload)} bytes is over bounds.payload_bytes")
            found = self._parsers[route.input.format](topic, payload, route, arrival)
        except Rejected as rejected:
            self.reject(rejected.args[0], topic, rejected.args[1])
            return []
        if len(self._json_memory.entries) > learnt:  # the same keys may mean something else now
            self._shapes, self._shape_bytes = {}, 0
        samples = []
        for station, time, own, readings in found if len(found) == 1 else _by_instant(found):
            if readings is not None and not readings:
                continue
            stamp = None
            if not is_plausible(time, arrival):
                self.wrong_clocks += own
                stamp, time, own = time if own else None, arrival, False
            if retain and not own:
                self._reject_once("retained", topic, "retained, without a time of its own")
            elif not station:
                hint = "name it by {station} in the topic, or by `station` in the input or payload"
                self._reject_once("no_station", topic, hint)
            elif readings is None:
                station = normal_name(station)
                samples.append(Sample(station, time, (), (), own, route.on_change, dead=True))
            else:
                station, (channels, values, units) = self.filter.apply(
                    station, to_readings(readings), topic
                )
                if channels:
                    sample = Sample(
                        station,
                        time,
                        channels,
                        values,
                        own,
                        route.on_change,
                        units=units,
                        retained=retain,
                        stamp=stamp,
                        topic="" if station in self._located else self._locate(station, topic),
                    )
                    samples.append(_without_invalid(sample) if isnan(sum(values)) else sample)
        if not samples:
            self._reject_once("no_reading", topic, f"no usable number in {excerpt(payload)}")
        elif topic not in self._shapes and topic in self._routes:
            self._shapes[topic] = self._shape_of(payload, route, found, samples[0])
        return samples

    def reject(self, reason: str, topic: str, detail: str) -> None:
        """Counts a rejection. File readers report theirs here too, with a place for a topic."""
        self._rejected = True
        self.rejections[reason] += 1
        if len(topic) > MAX_CACHED_TOPIC_LENGTH or not topic.isprintable():
            topic = excerpt(topic)
        recent = self.recent_rejections.setdefault(reason, deque(maxlen=RECENT_REJECTIONS))
        if (topic, detail) not in recent:
            recent.append((topic, detail))
        if self.on_reject:
            self.on_reject(reason, topic, detail)

    def state(self) -> dict[str, Any]:
        """What a decoder needs after a restart, as plain JSON data."""
        return {name: part.state() for name, part in self._stored.items()}

    def take_changes(self) -> dict[str, dict[str, Any]]:
        """The entries of `state` that have changed since the last call. None marks one as gone."""
        changes = {name: part.take_changes() for name, part in self._stored.items()}
        return {format: entries for format, entries in changes.items() if entries}

    def take_publishes(self) -> list[tuple[str, bytes]]:
        """Rebirth requests, to be published at QoS 0 and not retained."""
        publishes, self._sparkplug.publishes = self._sparkplug.publishes, []
        return publishes

    def _locate(self, station: str, topic: str) -> str:
        """The engine needs a station's topic once, and every sample is written to the journal."""
        if len(self._located) >= MAX_CACHED_TOPICS:
            self._located.clear()
        self._located.add(station)
        return topic[:MAX_CACHED_TOPIC_LENGTH]

    def _reject_once(self, reason: str, topic: str, detail: str) -> None:
        if not self._rejected:
            self.reject(reason, topic, detail)

    def _shape_of(
        self, payload: bytes, route: Route, found: list[Found], sample: Sample
    ) -> Shape | None:
        if route.input.format != "json" or route.input.select or len(found) > 1 or self._rejected:
            return None
        channels, values, units = to_readings(found[0][3] or {})
        self._shape_bytes += len(payload)
        if (values, units) != (sample.values, sample.units) or self._shape_bytes > MAX_SHAPE_BYTES:
            return None
        return Shape.of(payload, sample, self.filter.missing(found[0][0], channels), self._zone)

    def _route(self, topic: str) -> Route:
        for source in self._inputs:
            if names := source.match(topic):
                by_default = source.format == "sparkplug"
                on_change = by_default if source.on_change is None else source.on_change
                route = Route(source, *names, on_change)
                if len(self._routes) >= MAX_CACHED_TOPICS:
                    self._routes.clear()
                    self._shapes, self._shape_bytes = {}, 0
                if len(topic) <= MAX_CACHED_TOPIC_LENGTH:
                    self._routes[topic] = route
                return route
        patterns = ", ".join(source.topic for source in self._inputs[:5])
        raise Rejected("unmatched_topic", f"matches none of the inputs ({patterns})")


def _without_invalid(sample: Sample) -> Sample:
    valid = [not isnan(value) for value in sample.values]
    return sample.replace(
        channels=tuple(compress(sample.channels, valid)),
        values=tuple(compress(sample.values, valid)),
        units=tuple(compress(sample.units, valid)),
        invalid=tuple(name for name, ok in zip(sample.channels, valid, strict=True) if not ok),
    )


def _by_instant(found: list[Found]) -> list[Found]:
    """One entry per station and instant, oldest first so that a batch makes nothing late."""
    parts: dict[tuple[str, float, bool], list[dict[str, float]]] = {}
    for station, time, own, readings in found:
        if readings is None:
            return found  # deaths come alone
        parts.setdefault((station, time, own), []).append(readings)
    return [
        (*key, readings)
        for key in sorted(parts, key=lambda key: key[1])
        for readings in combine(part.items() for part in parts[key])
    ]
