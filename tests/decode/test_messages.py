"""Topics, the text formats, and the rules that all formats share."""

import json
import re
from pathlib import Path

import pytest
from msgspec.structs import astuple
from pydantic import ValidationError

from monitor.config.inputs import Input
from monitor.decode.values import REASONS
from tests.support.decoding import ARRIVAL, T0, make_decoder, readings, send, values

PAGE = (Path(__file__).parents[2] / "docs/inputs.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("pattern", "subscription", "topic", "names"),
    [
        ("a/{station}/{channel}", "a/+/+", "a/s/c", ("s", "c")),
        ("a/{station}/{channel}", "a/+/+", "a/s/c/d", None),
        ("a/{station}/{channel...}", "a/+/#", "a/s/c/0/d", ("s", "c.0.d")),
        ("a/{station}/{channel...}", "a/+/#", "a/s", None),
        ("a/{station}/#", "a/+/#", "a/s", ("s", "")),
        ("{station}/+/{station}", "+/+/+", "north/x/7", ("north/7", "")),
        ("#", "#", "$SYS/broker/uptime", None),
        ("a.b/{station}", "a.b/+", "axb/s", None),
    ],
)
def test_topic_patterns(pattern, subscription, topic, names):
    source = Input(topic=pattern)
    assert (source.filter, source.match(topic)) == (subscription, names)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"topic": "$share/g/a/{station}"}, "splits a station's messages"),
        ({"topic": "a/{staton}"}, "one of .*{station}"),
        ({"topic": "a/s{station}"}, "a whole level"),
        ({"topic": "a/#/b"}, "put them last"),
        ({"topic": "a", "select": "values[?q"}, "not valid JMESPath"),
        ({"topic": "a", "select": "{a: mrege(b, c)}"}, "no function mrege"),
        ({"topic": "a", "rebirth": True}, "format: sparkplug"),
        ({"topic": "a/{station}", "station": "s"}, "remove `station`"),
        ({"topic": "spBv1.0/{station}/#", "format": "sparkplug"}, "its own stations"),
    ],
)
def test_a_bad_input_is_explained(source, message):
    with pytest.raises(ValidationError, match=message):
        Input(**source)


def test_the_manuals_json_examples():
    examples = re.findall(r"^\| `(.+?)` \| (.+) \|$", PAGE.split("###")[1], re.MULTILINE)
    assert len(examples) == 8
    for payload, channels in examples:
        found = values(send(make_decoder(), "plant/s1", payload))
        assert list(found) == re.findall(r"`(.+?)`", channels)


def test_the_manual_explains_every_reason():
    assert [reason for reason in REASONS if f"`{reason}`" not in PAGE] == []


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        (b"\xef\xbb\xbf7.5\r\n\0\0", {"c": 7.5}),
        ("+.5", {"c": 0.5}),
        ('"On"', {"c": 1}),
        ("False", {"c": 0}),
        *(
            (text, {})
            for text in (
                "1_0",
                "1,2,3",
                "118,118,118",
                "3 errors",
                "007A",
                "1e999",
                "-Infinity",
                "0x10",
                "[1, 2]",
            )
        ),
        ('{"a": nan, "b": -inf, "d": 1e999, "nan": 2, "f": "x nan"}', {"c.nan": 2}),
        ('{"a": 1' + "0" * 5000 + ', "b": 2}', {"c.b": 2}),
        ('{"value": null, "rssi": -80}', {}),
        ('{"channel": 7, "value": "3"}', {"c.7": 3}),
        ('{"channel": "c", "value": "3"}', {"c": 3}),
        ("-71,5", {"c": -71.5}),
        ('{"a": "0,125", "b": "1e3 W"}', {"c.a": 0.125, "c.b": 1000}),
        ('[{"name": "a", "value": 1}, {"name": "b", "value": 2}]', {"c.a": 1, "c.b": 2}),
        ('[{"id": 1, "x": 5}, {"id": 2, "x": 6}]', {"c.1.x": 5, "c.2.x": 6}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_json_values(payload, expected):
    assert values(send(make_decoder(), "plant/s/c", payload)) == expected


@pytest.mark.parametrize(
    "time",
    [
        "2026-01-01t00:00:00z",
        "20260101T000000Z",
        "20260101010000",
        "2026-01-01 05:30:00 +0530",
        "2026-01-01 01.00",
        "2026/01/01 01:00:00",
        "2026-01-01 00:00:00 UTC",
        "2026-01-01 00:00:00.000 +0000 UTC",
        "2026-01-01T01:00:00+01:00[Europe/Oslo]",
        "2025-12-31T24:00:00Z",
        "Thu, 01 Jan 2026 00:00:00 GMT",
        "1767225600000",
        1767225600.0,
    ],
)
def test_time_spellings(time):
    decoder = make_decoder(timezone="Europe/Oslo")
    [sample] = send(decoder, "plant/s", json.dumps({"TimeStamp": time, "a": 1}))
    assert (sample.time, sample.own_time, sample.channels) == (T0, True, ("a",))


@pytest.mark.parametrize("time", [0, 4200, True, "21:49", "03/04/2025", 1e300, ARRIVAL + 3601, {}])
def test_a_wrong_clock_gives_way_to_arrival(time):
    decoder, payload = make_decoder(), json.dumps({"ts": time, "a": 1})
    [sample] = send(decoder, "plant/s", payload)
    assert (sample.time, sample.own_time, decoder.wrong_clocks) == (ARRIVAL, False, 1)
    assert sample.stamp == (time if time in (4200, ARRIVAL + 3601) else 0)
    assert send(decoder, "plant/s", payload, retain=True) == []


def test_the_repeated_hour_follows_the_arrival():
    decoder, first = make_decoder(timezone="Europe/Oslo"), 1_792_888_200  # 00:30 UTC
    for time in (first, first + 3600):
        [sample] = send(decoder, "plant/s", '{"time":"2026-10-25T02:30:00","a":1}', time + 5)
        assert sample.time == time


def test_a_batch_gives_a_sample_per_station_and_instant_oldest_first():
    batch = [
        {"ts": T0 + 1, "a": 1},
        {"ts": T0, "a": 2},
        {"ts": T0, "b": 3},
        {"ts": T0, "a": 4, "station": 7},
    ]
    samples = send(make_decoder(), "plant/s", json.dumps(batch))
    assert [astuple(sample)[:4] for sample in samples] == [
        ("s", T0, ("a", "b"), (2, 3)),
        ("7", T0, ("a",), (4,)),
        ("s", T0 + 1, ("a",), (1,)),
    ]


def test_missing_values_and_ignored_channels():
    decoder = make_decoder(channels={"a": {"missing": [-999.9]}, "rssi*": {"role": "ignore"}})
    for a, expected in ((-999.9, {}), (-999.9000244140625, {}), (0, {"a": 0})):
        assert values(send(decoder, "plant/s", json.dumps({"a": a, "rssi_1": 1}))) == expected


@pytest.mark.parametrize(
    ("topic", "payload", "reason", "kept"),
    [
        ("other/s", "1", "unmatched_topic", {}),
        ("plant/s", " " * 300_000, "too_large", {}),
        ("plant/s", '{"a":' * 17 + "1" + "}" * 17, "too_deep", {}),
        ("plant/s", "[" * 200_000, "too_deep", {}),
        ("plant/s", '{"' + '\\"' * 100_000, "malformed", {}),
        ("plant/s", '{"state": "idle"}', "no_reading", {}),
        ("plant//a", "1", "no_station", {}),
        ("plant/" + "s" * 5000, "1", "bad_name", {}),
        ("plant/s", '{"a\\ud800": 1, "b\\n": 2, "": 3, "c": 4}', "bad_name", {"c": 4}),
        ("plant/s", json.dumps({"k" * 100_000: [1] * 20_000, "c": 4}), "bad_name", {"c": 4}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_rejection_is_counted_and_briefly_explained(topic, payload, reason, kept):
    decoder, heard = make_decoder(), []
    decoder.on_reject = lambda *rejection: heard.append(rejection)
    assert values(send(decoder, topic, payload)) == kept
    assert decoder.rejections == {reason: 1}
    assert heard == [(reason, *decoder.recent_rejections[reason][0])]
    assert len("".join(heard[0])) < 300


def test_caches_stay_bounded(monkeypatch):
    monkeypatch.setattr("monitor.decode.decoder.MAX_CACHED_TOPICS", 10)
    monkeypatch.setattr("monitor.decode.filter.MAX_CACHED_NAMES", 50)
    decoder = make_decoder()
    for n in range(100):
        assert values(send(decoder, f"plant/s{n}/a", "1")) == {"a": 1}
        send(decoder, f"other/{n}", "1")
    assert max(len(decoder._routes), len(decoder.filter._plans)) <= 10
    assert len(decoder.recent_rejections["unmatched_topic"]) == 5


def test_senml_bases_persist_until_replaced():
    decoder = make_decoder({"topic": "{station}", "format": "senml"})
    pack = [
        {"bn": "p.", "bv": 10, "bs": 100, "n": "a", "v": 1, "t": -30},
        {"n": "b", "vb": False, "t": -30},
        {"bt": T0 + 1, "n": "c", "s": 5},
        {"n": "note", "vs": "text"},
    ]
    assert [astuple(sample)[1:5] for sample in send(decoder, "s", json.dumps(pack))] == [
        (T0, ("p.a", "p.b"), (11, 0), False),
        (T0 + 1, ("p.c",), (105,), True),
    ]
    for record in ({"bver": 11}, {"must_": 1}, {"t": "soon"}, {"n": 3}):
        assert send(decoder, "s", json.dumps([{"n": "a", "v": 1, **record}])) == []
    assert decoder.rejections == {"malformed": 4}


def test_influx_escapes_booleans_and_a_broken_line():
    decoder = make_decoder({"topic": "{station}", "format": "influx"})
    lines = [
        "# comment",
        r'heat\ loop,room=a\ b note="x=1, \"y\" z=2",on=t,off=F,n=-3i,u=4u,a\,b=1e1 1767225600',
        "broken",
        "m,station=other x=NaN,y=1\r",
    ]
    at_t0 = {"on": 1, "off": 0, "n": -3, "u": 4, "a,b": 10}
    assert readings(send(decoder, "s", "\n".join(lines))) == [
        *(("s", f"heat loop.{name}", "2026-01-01T00:00:00Z", v) for name, v in at_t0.items()),
        ("other", "m.y", "2026-01-01T00:00:30Z", 1),
    ]
    assert decoder.rejections == {"malformed": 1}


@pytest.mark.parametrize(
    ("payload", "value", "unit"),
    [
        ("21.5 °C", 21.5, "°C"),
        ("−3,2 ℃", -3.2, "°C"),
        ('"44%"', 44, "%"),
        ("2.4m³/h", 2.4, "m³/h"),
        ("12 µg/m3", 12, "µg/m3"),
        ("3 кВт", 3, "кВт"),
        ('{"value": 7, "unit": "furlongs"}', 7, "furlongs"),
        ('{"inner": {"value": 7, "unit": "bar"}}', 7, "bar"),
    ],
)
def test_a_stated_unit_is_kept(payload, value, unit):
    [sample] = send(make_decoder(), "plant/s/c", payload)
    assert (sample.values, sample.units, type(sample.values[0])) == ((value,), (unit,), float)


def test_units_stay_with_their_channels_when_others_are_dropped():
    decoder = make_decoder(channels={"a": {"missing": [0]}})
    [sample] = send(decoder, "plant/s", '{"a": "0 V", "b": 1, "c": "2 A"}')
    assert (sample.channels, sample.units) == (("b", "c"), (None, "A"))


@pytest.mark.parametrize(
    ("decimal", "read"), [(None, {}), ("comma", {"a": 1.25}), ("point", {"a": 1250})]
)
def test_three_digits_after_a_comma_need_the_inputs_decimal(decimal, read):
    decoder = make_decoder({"topic": "{station}", "decimal": decimal})
    assert values(send(decoder, "s", '{"a": "1,250", "b": 2}')) == read | {"b": 2}
    assert decoder.rejections["unclear_number"] == (decimal is None)


def test_a_value_of_bad_quality_is_invalid():
    [sample] = send(make_decoder(), "plant/s/c", '{"value": 0, "quality": "BAD_COMM"}')
    assert (sample.channels, sample.values, sample.invalid) == ((), (), ("c",))


def test_a_retained_message_is_marked():
    for retain in (False, True):
        [sample] = send(make_decoder(), "plant/s", json.dumps({"ts": T0, "a": 1}), retain=retain)
        assert sample.retained is retain


@pytest.mark.parametrize("configured", ["Rücklauf", "Ru\u0308cklauf"])
def test_two_unicode_forms_are_one_name(configured):
    decoder = make_decoder(channels={configured: {"missing": [0]}})
    for u in ("ü", "u\u0308"):
        [sample] = send(decoder, f"plant/M{u}hlweg/R{u}cklauf", "1")
        assert (sample.station, sample.channels) == ("Mühlweg", ("Rücklauf",))
        assert send(decoder, f"plant/s/R{u}cklauf", "0") == []


def test_senml_records_that_differ_only_in_unit_stay_apart():
    source = {"topic": "{station}", "format": "senml"}
    decoder = make_decoder(source)
    pack = [{"bn": "room", "bu": "Cel", "v": 21}, {"u": "%RH", "v": 40}]
    [sample] = send(decoder, "both", json.dumps(pack))
    assert (sample.channels, sample.units) == (("room.Cel", "room.%RH"), ("°C", "%RH"))
    assert values(send(decoder, "s", json.dumps(pack[:1]))) == {"room": 21}
    restarted = make_decoder(source, decoder.state())
    assert values(send(restarted, "s", '[{"n": "room", "u": "%RH", "v": 40}]')) == {"room.%RH": 40}


def test_influx_series_of_one_message_stay_apart():
    decoder = make_decoder({"topic": "{station}", "format": "influx"})
    lines = "cpu,core=0,host=h load=1\ncpu,core=1,host=h load=2\nmem,host=h used=3"
    assert values(send(decoder, "s", lines)) == {"cpu.0.load": 1, "cpu.1.load": 2, "mem.used": 3}
