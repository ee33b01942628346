import pytest

from monitor.cli.setup import check
from monitor.records import UserError
from tests.support.programs import free_port


def test_check_shows_the_topics_that_the_inputs_miss(mosquitto, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("monitor.mqtt.survey.MAX_TOPICS", 2)
    mosquitto.publish_all([("dh/a/t", b"1"), ("dh/b/t", b"2")], retain=True)
    (tmp_path / "c.yaml").write_text(f"mqtt: {{url: '{mosquitto.url}'}}")
    check(tmp_path / "c.yaml", topics=True)
    printed = capsys.readouterr().out
    assert "not read dh/a/t  1" in printed and "dh/{station}/{channel}" in printed


def test_check_fails_if_it_cannot_listen(tmp_path):
    (tmp_path / "c.yaml").write_text(f"mqtt: {{url: 'mqtt://127.0.0.1:{free_port()}'}}")
    with pytest.raises(UserError, match="cannot reach"):
        check(tmp_path / "c.yaml", topics=True)
