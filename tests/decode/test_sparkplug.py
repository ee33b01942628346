import pytest

from monitor.decode.sparkplug_schema import Payload
from monitor.store import decoder_state
from monitor.store.database import open_for_writing
from tests.support.decoding import ARRIVAL, T0, make_decoder, send, values

INPUT = {"topic": "spBv1.0/#", "format": "sparkplug"}
SUPPLY = {"name": b"supply", "alias": 0, "datatype": 2, "int_value": 70}


def publish(decoder, path, *metrics, arrival=ARRIVAL, time=T0, **fields):
    payload = Payload(timestamp=int(time * 1000), metrics=metrics, **fields)
    return send(decoder, f"spBv1.0/g/{path}", payload.SerializeToString(), arrival)


def bd_seq(number):
    return {"name": b"bdSeq", "datatype": 8, "long_value": number}


def born(**source):
    decoder = make_decoder(INPUT | source)
    publish(decoder, "NBIRTH/n", bd_seq(3), seq=254)
    publish(decoder, "DBIRTH/n/d", SUPPLY, seq=255)
    return decoder


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ({"datatype": 1, "int_value": 0xFFFFFFFB}, -5),
        ({"datatype": 1, "int_value": 0xFB}, -5),
        ({"datatype": 4, "long_value": 2**64 - 5}, -5),
        ({"datatype": 7, "int_value": 2**32 - 5}, 2**32 - 5),
        ({"datatype": 11, "boolean_value": False}, 0),
        ({"datatype": 12, "string_value": b"4.5"}, 4.5),
        ({"datatype": 13, "long_value": 1767225600000}, None),
        ({"datatype": 3}, None),
        ({"int_value": 2**32 - 5}, None),
        ({"int_value": 1, "name": b"Node Control/Scan Rate"}, None),
    ],
)
def test_values(metric, expected):
    samples = publish(make_decoder(INPUT), "NDATA/n", {"name": b"a", **metric})
    assert [sample.values for sample in samples] == ([] if expected is None else [(expected,)])


@pytest.mark.parametrize(
    "metric",
    [
        {"is_null": True},
        {"double_value": float("nan")},
        {"int_value": 1, "properties": {"keys": [b"Quality"], "values": [{"int_value": 0}]}},
        {"int_value": 1, "properties": {"keys": [b"Quality"], "values": [{"int_value": 500}]}},
    ],
    ids=["null", "NaN", "BAD", "STALE"],
)
def test_no_valid_value_is_not_the_same_as_unchanged(metric):
    [sample] = publish(born(), "DDATA/n/d", {"alias": 0, **metric})
    assert (sample.values, sample.invalid) == ((), ("supply",))


def test_the_unit_of_the_birth_goes_with_later_data():
    unit = {"properties": {"keys": [b"engUnit"], "values": [{"string_value": b"bar"}]}}
    publish(decoder := born(), "DBIRTH/n/d", SUPPLY | unit)
    assert publish(decoder, "DDATA/n/d", {"alias": 0, "int_value": 1})[0].units == ("bar",)


@pytest.mark.parametrize(
    ("number", "later"),
    [(4, 1), (0, 1), (2, 86400)],
    ids=["a birth was missed", "the node counts anew", "too late for the earlier will"],
)
def test_a_death_that_may_be_newer_than_the_birth_counts(number, later):
    deaths = publish(born(), "NDEATH/n", bd_seq(number), arrival=ARRIVAL + later)
    assert [(s.station, s.dead) for s in deaths] == [("g/n", True), ("g/n/d", True)]


def test_a_connection_dies_only_once():
    publish(decoder := born(), "NDEATH/n", bd_seq(3))
    publish(decoder, "NBIRTH/n", bd_seq(4))
    assert publish(decoder, "NDEATH/n", bd_seq(3))


def test_aliases_and_types_survive_a_restart(tmp_path):
    with open_for_writing(tmp_path) as db:
        decoder_state.write(db, (decoder := born()).take_changes())
        publish(decoder, "NBIRTH/other", bd_seq(0))
        decoder_state.write(db, changes := decoder.take_changes())
        assert list(changes["sparkplug"]) == ["g/other"]
        decoder = make_decoder(INPUT, state=decoder_state.read(db))
    for metric in ({"alias": 0}, {"name": b"supply"}):
        [sample] = publish(decoder, "DDATA/n/d", {**metric, "int_value": 0xFFFB})
        assert (sample.station, values([sample])) == ("g/n/d", {"supply": -5})
        assert sample.on_change
    assert not decoder.take_changes()
    assert publish(decoder, "NDEATH/n", bd_seq(2)) == []


def test_a_new_birth_replaces_the_aliases():
    decoder = born()
    publish(decoder, "NBIRTH/n", bd_seq(4))
    assert publish(decoder, "DDATA/n/d", {"alias": 0, "int_value": 1}) == []
    publish(decoder, "DBIRTH/n/d", SUPPLY | {"name": b"flow"})
    assert values(publish(decoder, "DDATA/n/d", {"alias": 0, "int_value": 1})) == {"flow": 1}


def test_only_a_current_death_counts():
    decoder = born()
    assert publish(decoder, "NDEATH/n", bd_seq(2)) == []
    assert publish(decoder, "DDEATH/n/d", time=T0 - 1) == []
    assert decoder.rejections["outdated_death"] == 2
    assert [(s.station, s.dead) for s in publish(decoder, "DDEATH/n/d")] == [("g/n/d", True)]
    deaths = publish(decoder, "NDEATH/n", bd_seq(3), time=T0 - 9999)
    assert [(s.station, s.time, s.dead) for s in deaths] == [
        ("g/n", ARRIVAL, True),
        ("g/n/d", ARRIVAL, True),
    ]


@pytest.mark.parametrize("allowed", [True, False])
def test_an_unknown_alias_asks_for_a_rebirth_once_a_minute(allowed):
    decoder = make_decoder(INPUT | {"rebirth": allowed})
    for seconds in (0, 1, 59, 60):
        publish(decoder, "DDATA/n/d", {"alias": 9, "int_value": 1}, arrival=ARRIVAL + seconds)
    requests = decoder.take_publishes()
    assert [topic for topic, _ in requests] == ["spBv1.0/g/NCMD/n"] * 2 * allowed
    for _, payload in requests:
        assert b"\x0a\x14Node Control/Rebirth\x20\x0b\x70\x01" in payload
    assert (decoder.take_publishes(), decoder.rejections) == ([], {"unknown_alias": 4})


@pytest.mark.parametrize(
    ("topic", "seq", "requests"),
    [("spBv1.0/#", 0, 0), ("spBv1.0/#", 1, 1), ("spBv1.0/g/+/n/d", 1, 0)],
)
def test_a_gap_asks_for_a_rebirth_if_we_hear_the_whole_node(topic, seq, requests):
    decoder = born(topic=topic, rebirth=True)
    assert publish(decoder, "DDATA/n/d", {"alias": 0, "int_value": 1}, seq=seq)
    assert len(decoder.take_publishes()) == requests


def test_commands_are_no_readings():
    assert publish(born(), "DCMD/n/d", SUPPLY) == []


def test_remembered_births_are_bounded(monkeypatch):
    monkeypatch.setattr("monitor.decode.sparkplug.MAX_ENTRIES", 4)
    decoder = make_decoder(INPUT)
    for node in "aaabc":
        publish(decoder, f"NBIRTH/{node}", SUPPLY)
    assert list(decoder.state()["sparkplug"]) == ["g/b", "g/c"]
    assert decoder.rejections == {"alias_overflow": 1}
