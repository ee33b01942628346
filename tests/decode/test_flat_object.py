"""The short way for flat objects must give what the `json` format gives."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.decode.decoder import Decoder
from monitor.decode.json_format import JsonFormat
from monitor.records import Message
from tests.support.plant import START, configured

CONFIG = configured(channels={"gappy": {"missing": [0]}, "noise": {"role": "ignore"}})
KEYS = ["a", "b", "e\u0301", "", "gappy", "noise", "time", "TS", "station", "value", "values"]
VALUES = [0, -2.5, 2**63, START, START * 1000, 2 * START, True, None, "7", "nan", [1], {"x": 1}]
VALUES += ["2026-01-01T00:00:00Z"]


def readings(decoder, message):
    """Without the topic, which only a station's first sample states."""
    return [sample.replace(topic="") for sample in decoder.decode(message)]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(KEYS), max_size=3, unique=True), st.booleans(), st.data())
def test_a_topic_that_has_been_seen_is_decoded_as_a_new_one(keys, retain, data):
    document = {key: data.draw(st.sampled_from(VALUES)) for key in keys}
    payload = data.draw(st.sampled_from([document, document, document | {"c": 1}, keys]))
    message = Message("plant/s", json.dumps(payload).encode(), START, retain)
    fresh, used = Decoder(CONFIG), Decoder(CONFIG)
    used.decode(Message("plant/s", json.dumps(dict.fromkeys(keys, START)).encode(), START))
    used.rejections.clear()
    assert readings(used, message) == readings(fresh, message)
    assert (used.rejections, used.wrong_clocks) == (fresh.rejections, fresh.wrong_clocks)


def test_the_usual_message_takes_the_short_way(monkeypatch):
    decoder, message = Decoder(CONFIG), Message("plant/s", b'{"time": %d, "a": 1}' % START, START)
    samples = readings(decoder, message)
    monkeypatch.delattr(JsonFormat, "_read_object")
    assert decoder.decode(message) == samples != []


def test_the_keys_that_are_kept_are_bounded_and_other_topics_are_still_read(monkeypatch):
    monkeypatch.setattr("monitor.decode.decoder.MAX_FLAT_BYTES", 20)
    decoder = Decoder(CONFIG)
    for number in [*range(5)] * 2:
        assert decoder.decode(Message(f"plant/{number}", b'{"a": 1}', START))[0].values == (1,)
    assert len(decoder._flat) == 2
