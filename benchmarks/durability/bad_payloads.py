"""Generated bad payloads, in every format, among good ones."""

import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks.durability import fleet
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon

_VALID = {
    "json": b'{"time": 1700000100, "station": "x", "values": {"a": 1.5, "b": {"c": "7"}}}',
    "senml": b'[{"bn": "x", "bt": 1700000100, "n": "a", "v": 1.5}, {"n": "b", "t": 5, "vb": true}]',
    "influx": b"pump,station=x a=1.5,b=7i,c=t 1700000100000000000",
    "sparkplug": bytes.fromhex("0880d095ffbc3112120a01611001200a69000000000000f83f1800"),
}
_ODD = [
    *(None, True, "", "NaN", "-inf", "1e999", "\0", "\ud800", "x" * 300, '"\\\n', [], {}, [[1]]),
    *(0, -1, 1e308, -1e308, 5e-324, 10**30, 2**63, 1700000100, "0000-00-00", "9999-12-31T23:59Z"),
]
_KEYS = ["time", "station", "value", "values", "channel", "a", "b", "", "n", "v", "bt", "bn"]
_INPUTS = [
    {"topic": "plant/{station}"},
    *({"topic": f"{name}/{{station}}", "format": name} for name in ("json", "senml", "influx")),
    {"topic": "spBv1.0/#", "format": "sparkplug"},
]


def bad_payloads(folder: Path, count: int = 100_000) -> str:
    good, bad = fleet.traffic(6, max(count // 180, 1)), _generate(random.Random(1))
    mixed = []
    for place, message in enumerate(good):
        due = count * (place + 1) // len(good) - count * place // len(good)
        mixed += [message, *(next(bad) for _ in range(due))]
    settings = {"inputs": _INPUTS, "step": "60s", "channels": {"a": {"max": 9}}}
    with Mosquitto(folder / "broker") as broker, Daemon(folder, broker.url, **settings) as daemon:
        broker.publish_all(mixed)
        daemon.wait_for_messages(len(mixed), 600)
        rejected = daemon.metric("messages_rejected_total")
        assert rejected > count / 2 and daemon.metric("internal_errors_total") == 0
        daemon.kill()  # so that whatever did pass goes through the journal and a checkpoint too
        assert daemon.start().stop() == 0
    lines = daemon.log.count("rejected")
    assert lines < 100
    fleet.assert_all_kept(daemon, good)
    return (
        f"{count:,} bad payloads: {rejected:,.0f} rejections in {lines} log lines,"
        f" no internal error, and all {len(good):,} good messages kept"
    )


def _generate(chance: random.Random) -> Iterator[tuple[str, bytes]]:
    while True:
        format = chance.choice(list(_VALID))
        payload = bytearray(_VALID[format])
        way = chance.randrange(1000)
        if way == 0:
            payload = bytearray(b"1" * 300_000)
        elif way < 20:
            payload = bytearray(chance.choice([b"[", b'{"a":']) * chance.randrange(17, 2000))
        elif way < 250:
            payload = bytearray(chance.randbytes(chance.randrange(60)))
        elif way < 450:
            del payload[chance.randrange(len(payload)) :]
        elif way < 700:
            for _ in range(3):
                payload[chance.randrange(len(payload))] = chance.randrange(256)
        else:
            odd = {chance.choice(_KEYS): chance.choice(_ODD) for _ in range(4)}
            payload = bytearray(json.dumps([odd] if way % 2 else odd).encode())
        kind = chance.choice(["NBIRTH", "NDATA", "NDEATH"])
        yield f"spBv1.0/g/{kind}/x" if format == "sparkplug" else f"{format}/x", bytes(payload)
