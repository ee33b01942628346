"""A message that is read by its topic's shape must give what the `json` format gives."""

import json
import random

import pytest

from monitor.decode.decoder import Decoder
from monitor.decode.json_format import JsonFormat
from monitor.decode.shape import Shape
from monitor.records import Message
from tests.support.plant import START, configured

CONFIG = configured(channels={"gappy": {"missing": [0]}, "noise": {"role": "ignore"}})
KEYS = ["a", "b", "e\u0301", "", "gappy", "noise", "time", "TS", "station", "value", "value"]
KEYS += ["values", "Value", "unit", "q", "status", "name", "id", "channel"]
NUMBERS = [0, 7, 7, -2.5, 192, 2**31, 2**63 + 1, START, START * 1000, 2 * START, True, False]
OTHERS = [None, "7", "7,000", "7 W", "nan", "x", "y", "W", "kW", "bad", [7], "2026-01-01T00:00:00Z"]


def drawn(draw, depth=0):
    def value():
        if depth < 2 and draw.random() < 0.2:
            return drawn(draw, depth + 1)
        return draw.choice(OTHERS if draw.random() < 0.25 else NUMBERS)

    return {key: value() for key in draw.sample(KEYS, draw.randint(1, 3))}


def varied(draw, node):
    if draw.random() < 0.03:
        return draw.choice(
            [*OTHERS, drawn(draw), [node | {"name": n} for n in "xy"] if type(node) is dict else 1]
        )
    if type(node) is dict:
        return {key: varied(draw, value) for key, value in node.items()}
    return draw.choice(NUMBERS) if isinstance(node, int | float) else node


def test_a_shape_changes_no_reading_and_no_count(monkeypatch):
    draw, messages = random.Random(0), []
    for number in range(4000):
        first, topic = drawn(draw), f"plant/s{number}" + draw.choice(["", "/c"])
        for document in (first, *(varied(draw, first) for _ in range(4))):
            messages.append(
                Message(topic, json.dumps(document).encode(), START, draw.random() < 0.02)
            )

    def decoded():
        decoder = Decoder(CONFIG)
        return [*map(decoder.decode, messages)], decoder.rejections, decoder.wrong_clocks

    with_shapes = decoded()
    monkeypatch.setattr(Shape, "of", lambda *_: None)
    assert with_shapes == decoded()


@pytest.mark.parametrize(
    "document",
    [
        {"time": START, "a": 1, "gappy": 2},
        {"serial": "x", "primary": {"supply": 70.5, "on": True}},
        {"value": 3, "unit": "kW", "quality": "good"},
    ],
)
def test_usual_messages_are_read_by_their_shape(document, monkeypatch):
    decoder, message = Decoder(CONFIG), Message("plant/s", json.dumps(document).encode(), START)
    (sample,) = decoder.decode(message)
    monkeypatch.delattr(JsonFormat, "_read_object")
    assert decoder.decode(message) == [sample.replace(topic="")]


def test_shapes_are_bounded_and_other_topics_are_still_read(monkeypatch):
    monkeypatch.setattr("monitor.decode.decoder.MAX_SHAPE_BYTES", 20)
    decoder = Decoder(CONFIG)
    for number in [*range(5)] * 2:
        assert decoder.decode(Message(f"plant/{number}", b'{"a": 1}', START))[0].values == (1,)
    assert sum(map(bool, decoder._shapes.values())) == 2
