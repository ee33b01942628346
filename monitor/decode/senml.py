"""The `senml` format: RFC 8428 in JSON."""

from typing import Any

from monitor.config.root import Config
from monitor.decode.json_format import load_json
from monitor.decode.memory import Memory
from monitor.decode.times import from_epoch
from monitor.decode.units import Quantity, conversion, stated_unit
from monitor.decode.values import Found, Rejected, Route, excerpt, join_name, to_number

_RELATIVE_BELOW = 2**28
_SYMBOLS = {"Cel": "°C"}


class SenmlFormat:
    """One name may carry several quantities. The unit of any but its first joins the name."""

    def __init__(self, config: Config, first_units: Memory) -> None:
        self._bounds = config.bounds
        self._first_units = first_units  # by station/name; empty if it began with several

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        pack = load_json(payload, self._bounds.nesting)
        if not isinstance(pack, list) or not all(isinstance(record, dict) for record in pack):
            raise Rejected("malformed", f"not an array of SenML records: {excerpt(payload)}")
        records: list[tuple[str, str | None, float, bool, float]] = []
        base = {"bt": 0.0, "bv": 0.0, "bs": 0.0, "bver": 10.0}
        base_name, base_unit, limit = "", None, self._bounds.name_length
        for record in pack:
            base.update({key: _number(record, key) for key in base if key in record})
            if base["bver"] > 10 or any(key.endswith("_") for key in record):
                raise Rejected("malformed", "needs a SenML version or extension that we lack")
            base_name, name = record.get("bn", base_name), record.get("n", "")
            if not isinstance(base_name, str) or not isinstance(name, str):
                raise Rejected("malformed", "a SenML name is not text")
            base_unit = record.get("bu", base_unit)
            key = next((key for key in ("v", "vb", "vs", "s") if key in record), "")
            value = to_number(record.get(key))
            if value is None or (value := to_number(value + base.get(f"b{key}", 0))) is None:
                continue
            channel = join_name(route.channel, base_name[: limit + 1] + name, limit) or "value"
            time = base["bt"] + _number(record, "t")
            own = time >= _RELATIVE_BELOW
            time = (from_epoch(time) or 0.0) if own else arrival + time
            records.append((channel, stated_unit(record.get("u", base_unit)), time, own, value))
        units: dict[str, set[str]] = {}
        for channel, unit, *_ in records:
            if unit:
                units.setdefault(channel, set()).add(unit)
        first = {}
        for name, stated in units.items():
            only = min(stated) if len(stated) == 1 else ""
            first[name] = self._first_units.first(f"{route.station}/{name}", only)
        found: list[Found] = []
        for channel, unit, time, own, value in records:
            if unit:
                if not conversion(unit, first[channel]):
                    channel = join_name(channel, unit, limit)
                value = Quantity(value, _SYMBOLS.get(unit, unit))
            found.append((route.station, time, own, {channel: value}))
        return found


def _number(record: dict[str, Any], key: str) -> float:
    number = to_number(record.get(key, 0))
    if number is None:
        raise Rejected("malformed", f"the SenML field {key} is not a number")
    return number
