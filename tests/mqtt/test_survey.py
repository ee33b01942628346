from monitor.config.broker import Broker
from monitor.config.inputs import Input
from monitor.mqtt import survey as module
from monitor.mqtt.survey import survey
from tests.support.programs import free_port

TYPO = [Input(topic="plnt/{station}/{channel}")]


def test_a_typo_is_found_and_the_look_is_bounded(mosquitto, monkeypatch):
    monkeypatch.setattr(module, "MAX_TOPICS", 30)
    mosquitto.publish_all([(f"plant/s{n}/t", b"1" + b"\n" * 99) for n in range(50)], retain=True)
    found = survey(Broker(url=mosquitto.url), TYPO, seconds=60)
    assert (found.seen, found.matched, len(found.topics), found.problem) == (30, 0, 20, None)
    assert found.advice.endswith('{"topic": "plant/{station}/{channel}"}')
    assert all(t.payload.isprintable() and len(t.payload) == 60 for t in found.topics)
    missing = survey(Broker(url=mosquitto.url), [Input(topic="plant/{station}")], seconds=60)
    assert missing.suggestions == found.suggestions
    mended = survey(Broker(url=mosquitto.url), [Input(topic="plant/#")], seconds=60)
    assert (mended.matched, mended.suggestions) == (30, ())


def test_a_quiet_broker_and_an_absent_one_are_told_apart(mosquitto):
    quiet = survey(Broker(url=mosquitto.url), TYPO, seconds=0.1)
    assert quiet.problem is None and "sent nothing" in quiet.advice
    assert "cannot reach" in survey(Broker(url=f"mqtt://127.0.0.1:{free_port()}"), TYPO).problem
