"""The inputs that are worked out from some traffic."""

import pytest

from monitor.decode.topics import suggest_inputs

OBJECT = '{"t": 1, "h": 2}'


@pytest.mark.parametrize(
    ("topics", "payload", "patterns"),
    [
        ("dh/L1/supply dh/L1/flow dh/L2/supply dh/L2/flow", "1", "dh/{station}/{channel}"),
        ("L1/supply L2/supply", '{"value": 1}', "{station}/{channel}"),
        ("home/boiler/supply home/boiler/flow", "1", "home/{station}/{channel}"),
        ("p/n/a1/t p/n/a2/t p/s/a1/t", "1", "p/{station}/{station}/{channel}"),
        ("p/a/prim/t p/a/sec/t p/b/prim/t p/b/sec/t", "1", "p/{station}/{channel}/t"),
        ("sh/a/em/0/w sh/a/volt sh/b/em/0/w sh/b/volt", "1", "sh/{station}/{channel...}"),
        (
            "a/sensor/t/state a/sensor/h/state b/sensor/t/state",
            "1",
            "{station}/sensor/{channel}/state",
        ),
        ("z2m/riser z2m/attic z2m/bridge/info z2m/attic/set", OBJECT, "z2m/{station}"),
        ("v3/app/devices/a/up v3/app/devices/b/up", OBJECT, "v3/app/devices/{station}/up"),
        ("tele/boiler/SENSOR", OBJECT, "tele/{station}/SENSOR"),
        ("spBv1.0/g/NDATA/n", "", "spBv1.0/#"),
        ("dh/L1/note $SYS/load", "text", ""),
    ],
)
def test_patterns(topics, payload, patterns):
    found = suggest_inputs({topic: [payload.encode()] for topic in topics.split()})
    assert " ".join(suggestion.settings["topic"] for suggestion in found) == patterns


@pytest.mark.parametrize(
    ("payloads", "settings"),
    [
        (['[{"n": "t", "v": 1}]'], {"topic": "gw/{station}", "format": "senml"}),
        (["heat supply=70"], {"topic": "gw/{station}", "format": "influx"}),
        (
            [f'{{"deviceId": {n}, "t": 5}}' for n in (1, 2, 1)],
            {"topic": "gw/a", "select": 'merge(@, {station: "deviceId", "deviceId": `null`})'},
        ),
    ],
)
def test_formats_and_stations_in_the_payload(payloads, settings):
    [found] = suggest_inputs({"gw/a": [payload.encode() for payload in payloads]})
    assert found.settings == settings
