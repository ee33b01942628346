import pytest
import yaml

from monitor.config.broker import Broker
from monitor.config.inputs import Input
from monitor.mqtt import survey as module
from monitor.mqtt.survey import suggest, survey
from tests.support.programs import free_port

TYPO = [Input(topic="plnt/{station}/{channel}")]


@pytest.mark.parametrize(
    ("topics", "payload", "expected"),
    [
        ("plant/a/t plant/a/p", b"4.5", {"topic": "plant/{station}/{channel}"}),
        ("plant/n/a/t plant/n/b/t", b"on", {"topic": "plant/n/{station}/{channel}"}),
        ("p/n/a/t p/s/b/t", b'{"value": 1}', {"topic": "p/{station}/{station}/{channel}"}),
        ("tele/a/SENSOR tele/b/SENSOR", b'{"t": 1}', {"topic": "tele/{station}/SENSOR"}),
        ("site/pump", b'{"t": 1}', {"topic": "site/{station}"}),
        ("m/a m/b", b"cpu idle=1", {"topic": "m/{station}", "format": "influx"}),
        ("m/a", b'[{"n":"t","v":1}]', {"topic": "m/{station}", "format": "senml"}),
        ("spBv1.0/g/NDATA/n", b"\x08", {"topic": "spBv1.0/#", "format": "sparkplug"}),
    ],
)
def test_the_suggested_input_reads_the_topics(topics, payload, expected):
    (entry,) = suggest(dict.fromkeys(topics.split(), payload))
    assert yaml.safe_load(entry) == expected
    assert all(Input(**expected).match(topic) for topic in topics.split())


def test_a_typo_is_found_and_the_look_is_bounded(mosquitto, monkeypatch):
    monkeypatch.setattr(module, "MAX_TOPICS", 30)
    mosquitto.publish_all([(f"plant/s{n}/t", b"1\x1b" * 99) for n in range(50)], retain=True)
    found = survey(Broker(url=mosquitto.url), TYPO, seconds=60)
    assert (found.seen, found.matched, len(found.topics), found.problem) == (30, 0, 20, None)
    assert found.advice.endswith('{topic: "plant/{station}/{channel}"}')
    assert all(t.payload.isprintable() and len(t.payload) == 60 for t in found.topics)
    mended = survey(Broker(url=mosquitto.url), [Input(topic="plant/#")], seconds=60)
    assert (mended.matched, mended.suggestions) == (30, ())


def test_a_quiet_broker_and_an_absent_one_are_told_apart(mosquitto):
    quiet = survey(Broker(url=mosquitto.url), TYPO, seconds=0.1)
    assert quiet.problem is None and "sent nothing" in quiet.advice
    assert "cannot reach" in survey(Broker(url=f"mqtt://127.0.0.1:{free_port()}"), TYPO).problem
