"""Any bytes give sound readings or a counted rejection."""

import json
import math
import random

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.decode.sparkplug_schema import Payload
from monitor.decode.values import REASONS
from monitor.records import format_time
from tests.support.decoding import make_decoder, send

METRICS = [
    {"name": b"bdSeq", "long_value": 1},
    {"name": b"a", "alias": 1, "datatype": 2, "int_value": 5, "timestamp": 1767225600000},
    {"alias": 1, "double_value": 2.5},
]
JSON = b'[{"time":"2026-01-01 00:00:00+01","station":7,"a":{"b":[1.5,"on"]}},{"ts":1e9,"value":2}]'
SEEDS = {
    "json": ({}, JSON),
    "select": ({"select": "[].merge(a, {time: time, b: ceil(sum(a.b[:1]))})"}, JSON[:66] + b"}]"),
    "senml": ({"format": "senml"}, b'[{"bn":"p","bt":1767225600,"bv":1e308,"n":"a","t":-6,"v":2}]'),
    "influx": ({"format": "influx"}, b'm,station=a\\ b x=1.5,y=3i,z="q" 1767225600000\nm x=t'),
    "sparkplug": ({"format": "sparkplug"}, Payload(metrics=METRICS, seq=1).SerializeToString()),
}
TOPICS = ["NBIRTH/n", "DBIRTH/n/d", "NDATA/n", "DDATA/n/d", "NDEATH/n", "DDEATH/n/d", "X"]
PIECES = [b"\\ud800", b"\\u0000", b"nan", b"e308", b"9" * 30, b"null", b"[", b'"', b"-", b"\xff"]


def decoder_for(name):
    station = {} if name == "sparkplug" else {"station": "s"}
    return make_decoder({"topic": "#", **station, **SEEDS[name][0]})


def check(decoder, topic, payload):
    before = decoder.rejections.total()
    samples = send(decoder, f"spBv1.0/g/{topic}", payload)
    assert samples or decoder.rejections.total() > before
    assert set(decoder.rejections) <= set(REASONS)
    for sample in samples:
        assert len(sample.channels) == len(sample.values)
        assert sample.values or sample.dead or sample.invalid
        assert all(type(value) is float and math.isfinite(value) for value in sample.values)
        assert format_time(sample.time) >= "2000"
        assert b"\\u00" not in orjson.dumps([sample.station, *sample.channels]).replace(
            b"\\\\", b""
        )
    return samples


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_payloads(name):
    rng, decoder, decoded = random.Random(1), decoder_for(name), 0
    for _ in range(4000):
        payload = bytearray(SEEDS[name][1])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(payload))
            piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), b""])
            payload[at : at + rng.randint(0, 1)] = piece
        decoded += bool(check(decoder, rng.choice(TOPICS), bytes(payload)))
    assert decoded > 100  # the damage is light enough to reach past the parsers
    assert orjson.loads(orjson.dumps(decoder.state())) == decoder.state()


KEYS = st.sampled_from(
    [
        "time",
        "ts",
        "station",
        "channel",
        "value",
        "values",
        "a",
        "b",
        "bn",
        "bt",
        "bv",
        "n",
        "t",
        "v",
        "vb",
        "s",
    ]
)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.binary(max_size=40) | DOCUMENTS.map(lambda document: json.dumps(document).encode()))
def test_arbitrary_payloads(payload):
    for name in SEEDS:
        check(decoder_for(name), "NBIRTH/n", payload)
