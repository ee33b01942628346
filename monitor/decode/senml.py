"""The `senml` format: RFC 8428 in JSON."""

from typing import Any

from monitor.config.root import Config
from monitor.decode.json_format import load_json
from monitor.decode.times import from_epoch
from monitor.decode.values import Found, Rejected, Route, excerpt, join_name, to_number

_RELATIVE_BELOW = 2**28


class SenmlFormat:
    def __init__(self, config: Config) -> None:
        self._bounds = config.bounds

    def parse(self, topic: str, payload: bytes, route: Route, arrival: float) -> list[Found]:
        pack = load_json(payload, self._bounds.nesting)
        if not isinstance(pack, list) or not all(isinstance(record, dict) for record in pack):
            raise Rejected("malformed", f"not an array of SenML records: {excerpt(payload)}")
        found: list[Found] = []
        base = {"bt": 0.0, "bv": 0.0, "bs": 0.0, "bver": 10.0}
        base_name, limit = "", self._bounds.name_length
        for record in pack:
            base.update({key: _number(record, key) for key in base if key in record})
            if base["bver"] > 10 or any(key.endswith("_") for key in record):
                raise Rejected("malformed", "needs a SenML version or extension that we lack")
            base_name, name = record.get("bn", base_name), record.get("n", "")
            if not isinstance(base_name, str) or not isinstance(name, str):
                raise Rejected("malformed", "a SenML name is not text")
            key = next((key for key in ("v", "vb", "vs", "s") if key in record), "")
            value = to_number(record.get(key))
            if value is None or (value := to_number(value + base.get(f"b{key}", 0))) is None:
                continue
            channel = join_name(route.channel, base_name[: limit + 1] + name, limit) or "value"
            time = base["bt"] + _number(record, "t")
            own = time >= _RELATIVE_BELOW
            time = (from_epoch(time) or 0.0) if own else arrival + time
            found.append((route.station, time, own, {channel: value}))
        return found


def _number(record: dict[str, Any], key: str) -> float:
    number = to_number(record.get(key, 0))
    if number is None:
        raise Rejected("malformed", f"the SenML field {key} is not a number")
    return number
