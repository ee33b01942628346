"""A reading keeps its name, time and scale, whatever else its message holds.

Each case is a run of payloads on one topic. @N is the time N seconds into 2026.
"""

import re

import pytest

from tests.support.decoding import T0, make_decoder, send

NAMES = [
    (['{"s": [{"id": "a", "t": 1}, {"id": "b", "t": 2}]}', '{"s": [{"id": "b", "t": 3}]}'],
     "s.a.t=1 s.b.t=2 s.b.t=3"),
    (['{"s": [{"Name": "b", "id": 4, "Value": 3}]}'], "s.b=3"),
    (['{"s": [{"t": 1}, {"t": 2}], "p": [5, 6]}'], "s.0.t=1 s.1.t=2 p.0=5 p.1=6"),
    (['[{"tag": "a", "value": 1}]', '[{"id": "b", "value": 2}]'], "a=1 b=2"),
    (['[{"name": "t", "sensor": "a", "value": 1}, {"name": "t", "sensor": "b", "value": 2}]',
      '[{"name": "t", "sensor": "b", "value": 3}]', '{"name": "t", "sensor": "a", "value": 4}'],
     "a=1 b=2 b=3 a=4"),
    (['[{"id": 1, "t": 5}, {"id": 2, "t": 6}]', '[{"id": 2, "t": 7}]'], "1.t=5 2.t=6 2.t=7"),
    (['[{"id": "m4711", "ts": @1, "value": 1}]'], "value=1@1"),
    (['{"Value": 1, "Other": 2}'], "Value=1 Other=2"),
]  # fmt: skip
TIMES = [
    (['{"ts": @1, "a": 1, "b": {"value": 2, "time": @5}}'], "a=1@1 b.value=2@5"),
    (['{"room": {"temp": 1, "rh": 2, "Timestamp": @5}}'], "room.temp=1@5 room.rh=2@5"),
    (['{"a": [{"ts": @1, "value": 1}, {"ts": @2, "value": 2}]}'], "a=1@1 a=2@2"),
    (['{"ping": {"time": 12.5}}'], "ping.time=12.5"),
    (["@3:1:2"], "value.0=1@3 value.1=2@3"),
]
QUALITY = [
    (['{"a": {"Value": 0, "StatusCode": {"Symbol": "BadNoData"}}, "b": 1}'], "b=1"),
    (['{"a": {"value": {"Body": 0}, "statusCode": -2147155968}, "b": 1}'], "b=1"),
    (['{"a": {"value": 1, "StatusCode": 0, "status": 3}}'], "a.value=1 a.status=3"),
    (['{"value": 1, "quality": 192}', '{"value": 0, "quality": 0}', '{"value": 0, "q": 24}'],
     "value=1"),
    (['{"value": 0, "quality": 0}', '{"value": 5, "q": false}'], "value=0"),
    (['{"values": {"a": 0}, "quality": "BAD"}'], ""),
    (['{"air": {"dust": 80, "quality": "bad"}}'], "air.dust=80"),
]  # fmt: skip
UNITS = [
    (['"950 W"', '"1.1 kW"', "7"], "value=950 value=1100 value=7"),
    (['{"value": 20, "unit": "°C"}', '{"value": 77, "unit": "°F"}'], "value=20 value=25"),
    (['{"a": "60 l/h"}', '{"a": "2 l/min"}', '{"a": "3 V"}'], "a=60 a=120 a (V)=3"),
]


def run(payloads, **source):
    """Each payload meets a new decoder, which has only what the ones before it stored."""
    state, found = {}, []
    for payload in payloads:
        decoder = make_decoder({"topic": "p/{station}", **source}, state)
        text = re.sub(r"@(\d)", lambda match: str(int(T0) + int(match[1])), payload)
        for sample in send(decoder, "p/s", text):
            when = f"@{sample.time - T0:g}" * sample.own_time
            found += [
                f"{c}={v:g}{when}" for c, v in zip(sample.channels, sample.values, strict=True)
            ]
        for part, changes in decoder.take_changes().items():
            state.setdefault(part, {}).update(changes)
    return " ".join(found)


@pytest.mark.parametrize(("payloads", "expected"), NAMES + TIMES + QUALITY + UNITS)
def test_json(payloads, expected):
    assert run(payloads) == expected


def test_senml_converts_a_unit_of_the_same_quantity():
    packs = [f'[{{"n": "p", "u": "{unit}", "v": 2}}]' for unit in ("W", "kW", "V")]
    assert run(packs, format="senml") == "p=2 p=2000 p.V=2"


def test_a_data_type_does_not_rename_the_topics_channel():
    (sample,) = send(make_decoder(), "plant/s/flow", '[{"type": "float", "value": 2}]')
    assert sample.channels == ("flow",)
