"""The `sparkplug` format: Sparkplug B, whose data only makes sense after a birth."""

from dataclasses import dataclass, field
from math import isfinite, nan
from typing import Any

from google.protobuf.message import DecodeError

from monitor.config.root import Config
from monitor.decode.sparkplug_schema import Payload
from monitor.decode.times import from_epoch
from monitor.decode.units import MAX_LENGTH, Quantity
from monitor.decode.values import UNSAFE, Found, Reject, Rejected, Route, excerpt, to_number

MAX_ENTRIES = 500_000  # stations and declared metrics remembered, over all nodes
MAX_PUBLISHES = 1_000
REBIRTH_SECONDS = 60.0
_LATE_WILL_SECONDS = 1800.0  # a broker sends a will within 1.5 keep-alives of the loss

_CONTROL = ("Node Control/", "Device Control/")
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_BOOLEAN, _STRING, _TEXT = 11, 12, 14
_GOOD_QUALITY = range(192, 256)


@dataclass
class _Birth:
    """What a node or device declared."""

    time: int = 0
    names: dict[str, str] = field(default_factory=dict)  # by alias, as text for JSON's sake
    datatypes: dict[str, int] = field(default_factory=dict)  # by name
    units: dict[str, str] = field(default_factory=dict)  # by name


@dataclass
class _Node:
    bd_seq: float | None = None
    births: dict[str, _Birth] = field(default_factory=dict)  # by station
    born: float = 0.0  # when its birth arrived, unless the connection before was known dead
    earlier_bd_seq: float | None = None
    dead: bool = False
    seq: int | None = None
    asked: float | None = None  # when we last asked for a rebirth

    def outdates(self, bd_seq: float | None, now: float) -> bool:
        """Whether a death is that of the connection before. Any other number may be newer, as
        births can be missed and a node that restarts counts anew."""
        if bd_seq is None or self.bd_seq in (None, bd_seq) or now - self.born > _LATE_WILL_SECONDS:
            return False
        return bd_seq == self.earlier_bd_seq or (bd_seq + 1) % 256 == self.bd_seq

    def stored(self) -> dict[str, Any]:
        births = {station: vars(birth) for station, birth in self.births.items()}
        return {"bd_seq": self.bd_seq, "born": self.born, "births": births}

    def size(self) -> int:
        return sum(_size(birth) for birth in self.births.values())


class SparkplugFormat:
    def __init__(self, config: Config, reject: Reject, state: dict[str, Any]) -> None:
        self._limit = config.bounds.name_length
        self._reject = reject
        self._nodes = {
            name: _Node(**node | {"births": {s: _Birth(**b) for s, b in node["births"].items()}})
            for name, node in state.items()
        }
        self._entries = sum(node.size() for node in self._nodes.values())
        self._unstored: set[str] = set()
        self.publishes: list[tuple[str, bytes]] = []

    def state(self) -> dict[str, Any]:
        return {name: node.stored() for name, node in self._nodes.items()}

    def take_changes(self) -> dict[str, Any]:
        """The entries of `state` that have changed, and None for each that is gone."""
        names, self._unstored = self._unstored, set()
        return {name: node.stored() if (node := self._nodes.get(name)) else None for name in names}

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        levels = topic.split("/")
        if levels[1:2] == ["STATE"] or levels[2:3] in (["NCMD"], ["DCMD"]):
            raise Rejected("no_reading", "a Sparkplug command or host state")
        kinds = {4: ("NBIRTH", "NDATA", "NDEATH"), 5: ("DBIRTH", "DDATA", "DDEATH")}
        if (
            levels[0] != "spBv1.0"
            or len(levels) not in kinds
            or levels[2] not in kinds[len(levels)]
        ):
            raise Rejected("malformed", "the topic is not spBv1.0/group/TYPE/node[/device]")
        _, group, kind, *path = levels
        node_name, station = f"{group}/{path[0]}", "/".join([group, *path])
        if len(station) > self._limit or UNSAFE.search(station):
            raise Rejected("bad_name", f"station {excerpt(station)} is too long or unprintable")
        try:
            body = Payload.FromString(payload)
        except DecodeError:
            raise Rejected("malformed", f"not Sparkplug protobuf: {excerpt(payload)}") from None
        node = self._nodes.get(node_name) or _Node()
        if kind == "NDEATH":
            if node.outdates(_bd_seq(body), arrival):
                raise Rejected("outdated_death", "the node has connected again since")
            node.dead = True
            return [(name, arrival, False, None) for name in node.births or [station]]
        if kind == "NBIRTH":
            self._entries -= node.size() - len(node.births)
            node.births = {name: _Birth() for name in node.births}  # devices must be born again
            if (bd_seq := _bd_seq(body)) != node.bd_seq:  # else it is a rebirth on request
                node.earlier_bd_seq, node.bd_seq = node.bd_seq, bd_seq
                node.born = 0.0 if node.dead else arrival
            node.seq, node.dead = None, False
        lost = _follow_sequence(node, body) and _hears_whole_nodes(route)
        birth = node.births.get(station)
        found: list[Found] = []
        if kind == "DDEATH":
            if birth and 0 < body.timestamp < birth.time:
                raise Rejected("outdated_death", "the device has been born again since")
            found.append((station, arrival, False, None))
        else:
            if birth is None or kind.endswith("BIRTH"):
                birth = self._read_birth(body) if kind.endswith("BIRTH") else _Birth()
                self._remember(node_name, node, station, birth, topic)
            found, unknown = self._read_metrics(body, birth, station, arrival)
            if unknown:
                lost = True
                hint = "" if route.input.rebirth else "; `rebirth: true` would ask for one"
                self._reject("unknown_alias", topic, f"no birth declared {unknown} metrics{hint}")
        if lost and route.input.rebirth:
            self._ask_rebirth(node, f"spBv1.0/{group}/NCMD/{path[0]}", arrival)
        return found

    def _name(self, metric: Any) -> str:
        return str(metric.name.decode(errors="surrogateescape")[: self._limit + 1])

    def _read_birth(self, body: Any) -> _Birth:
        birth = _Birth(body.timestamp)
        for metric in body.metrics:
            # An unsafe name is refused later; "\0" stands for it, to keep the state storable.
            name = "\0" if UNSAFE.search(name := self._name(metric)) else name
            birth.datatypes[name] = metric.datatype
            if unit := _unit(metric):
                birth.units[name] = unit
            if metric.HasField("alias"):
                birth.names[str(metric.alias)] = name
        return birth

    def _remember(self, name: str, node: _Node, station: str, birth: _Birth, topic: str) -> None:
        previous = node.births.get(station)
        self._entries += _size(birth) - (_size(previous) if previous else 0)
        node.births[station] = birth
        self._nodes.pop(name, None)
        self._nodes[name] = node  # keeps the nodes in order of their latest birth
        self._unstored.add(name)
        while self._entries > MAX_ENTRIES:
            oldest = next(iter(self._nodes))
            self._entries -= self._nodes.pop(oldest).size()
            self._unstored.add(oldest)
            self._reject("alias_overflow", topic, f"forgot the births of {excerpt(oldest)}")

    def _read_metrics(
        self, body: Any, birth: _Birth, station: str, arrival: float
    ) -> tuple[list[Found], int]:
        found: list[Found] = []
        unknown = 0
        for metric in body.metrics:
            name = self._name(metric)
            if not name and metric.HasField("alias"):
                name = birth.names.get(str(metric.alias), "")
            datatype = metric.datatype or birth.datatypes.get(name, 0)
            # Without its type, a large integer may as well be a negative one.
            if not name or (not datatype and (metric.int_value >> 31 or metric.long_value >> 63)):
                unknown += 1
            elif name != "bdSeq" and not name.startswith(_CONTROL):
                value = _value(metric, datatype)
                if value is not None:
                    value = Quantity(value, birth.units[name]) if name in birth.units else value
                    stamp = metric.timestamp or body.timestamp
                    time = (from_epoch(stamp) or 0.0) if stamp else arrival
                    found.append((station, time, bool(stamp), {name: value}))
        return found, unknown

    def _ask_rebirth(self, node: _Node, topic: str, now: float) -> None:
        recently = node.asked is not None and abs(now - node.asked) < REBIRTH_SECONDS
        if not recently and len(self.publishes) < MAX_PUBLISHES:  # else its next data asks again
            node.asked = now
            command = Payload(timestamp=max(0, int(now * 1000)))
            command.metrics.add(name=b"Node Control/Rebirth", datatype=_BOOLEAN, boolean_value=True)
            self.publishes.append((topic, command.SerializeToString()))


def _size(birth: _Birth) -> int:
    return 1 + max(len(birth.names), len(birth.datatypes))


def _bd_seq(body: Any) -> float | None:
    number = next((_value(m, 0) for m in body.metrics if m.name == b"bdSeq"), None)
    return to_number(number)


def _follow_sequence(node: _Node, body: Any) -> bool:
    """Notes the message's sequence number, and tells whether any were skipped."""
    previous, node.seq = node.seq, body.seq if body.HasField("seq") else None
    return previous is not None and node.seq not in (None, previous, (previous + 1) % 256)


def _hears_whole_nodes(route: Route) -> bool:
    """A subscription to some message types or devices has gaps by design."""
    levels = route.input.filter.split("/")
    return levels[-1] == "#" and len(levels) <= 5 and levels[2:3] in ([], ["+"], ["#"])


def _value(metric: Any, datatype: int) -> float | None:
    """NaN where the device says that it has no valid value, and None where it is no number."""
    if datatype > _STRING and datatype != _TEXT:
        return None
    quality = _property(metric, b"Quality")
    if metric.is_null or (quality is not None and quality.int_value not in _GOOD_QUALITY):
        return nan
    if (slot := metric.WhichOneof("value")) is None:
        return None
    value = getattr(metric, slot)
    if isinstance(value, bytes):
        return to_number(value.decode(errors="replace"))
    if isinstance(value, int) and (bits := _SIGNED_BITS.get(datatype)):
        half = 1 << (bits - 1)
        value = (value + half) % (2 * half) - half  # signed values travel unsigned
    return float(value) if isfinite(value) else nan


def _unit(metric: Any) -> str:
    found = _property(metric, b"engUnit")
    unit: str = "" if found is None else found.string_value.decode(errors="replace").strip()
    return unit if len(unit) <= MAX_LENGTH and unit.isprintable() else ""


def _property(metric: Any, key: bytes) -> Any:
    pairs = zip(metric.properties.keys, metric.properties.values, strict=False)
    return next((value for name, value in pairs if name == key), None)
