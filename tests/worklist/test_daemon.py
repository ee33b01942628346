"""The work list and the report of a real daemon, through its commands."""

import csv
import io
import json
import time

import pytest

from monitor.cli.main import app
from simulators.embedded_broker import embedded_broker
from tests.support.brokers import publish
from tests.support.daemon import Daemon
from tests.support.plant import DAY, START, sample, together
from tests.support.programs import wait_until
from tests.worklist.fleet import peers, substation

HOSTILE = "=<b>1</b>"
SHIFT = (time.time() - START) // DAY * DAY - 6 * DAY


def send(daemon, port, *streams):
    rows = [
        {"station": each.station, "time": each.time + SHIFT}
        | dict(zip(each.channels, each.values, strict=True))
        for each in together(*streams)
    ]
    before = daemon.metric("messages_total")
    publish(port, [("plant", rows)])
    daemon.wait_for_messages(before + 1)


@pytest.fixture
def command(capsysbinary):
    def run(daemon, *arguments):
        app([*arguments, "-c", str(daemon.config)], standalone_mode=False)
        return capsysbinary.readouterr().out.decode()

    return run


def test_a_day_of_work_from_the_list_to_the_report(tmp_path, command):
    settings = {"mqtt": {"version": "3.1.1"}, "inputs": [{"topic": "plant"}], "step": "1h"}
    settings |= {"channels": {"level": {"max": 10}}, "model": {"warmup": "999d"}}
    with (
        embedded_broker() as port,
        Daemon(tmp_path, f"mqtt://127.0.0.1:{port}", **settings) as daemon,
    ):

        def listed(*options):
            entries = json.loads(command(daemon, "worklist", "--json", *options))
            return {entry["station"]: entry for entry in entries}

        assert listed() == {}
        bad = substation("large", 0, 4, 500, 15), substation(HOSTILE, 0, 4, 50, 15)
        send(daemon, port, peers(0, 4), *bad, [sample("tank", 4 * DAY, level=12)])
        wait_until(lambda: [*listed()] == ["tank", "large", HOSTILE])
        table = list(csv.DictReader(io.StringIO(command(daemon, "worklist", "--csv"))))
        assert [row["station"] for row in table] == ["tank", "large", "'" + HOSTILE]
        assert [row["impact.unit"] for row in table] == ["", "m³/day", "m³/day"]

        command(daemon, "take", HOSTILE, "--by", "van 2")
        command(daemon, "put-off", "tank", "--for", "90d")
        command(daemon, "close", "large", "--note", "bypass shut")
        wait_until(lambda: [*listed()] == [HOSTILE])
        assert "taken by van 2" in command(daemon, "worklist")
        send(daemon, port, peers(4, 6), substation("large", 4, 6, 500))
        wait_until(lambda: listed("--all")["large"]["repair"]["result"] == "worked")

        (alert,) = json.loads(command(daemon, "alerts", "--json", "--station", "tank"))
        command(daemon, "ack", alert["id"])
        report = command(daemon, "report")
        for words in ("bypass shut", "m³/day saved", "1 limit", "at the median", "is warming up"):
            assert words in report
        assert "&lt;b&gt;1" in report and HOSTILE not in report

        command(daemon, "retire", HOSTILE)
        wait_until(lambda: listed() == {})
