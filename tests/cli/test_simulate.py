import csv
import io
import json
import subprocess
import time
from datetime import datetime, timedelta

import pytest

from monitor.config.broker import Broker
from monitor.config.root import Config
from monitor.decode.decoder import Decoder
from monitor.mqtt import Subscriber
from monitor.records import Sample
from simulators.publisher import paced
from tests.support.brokers import Mosquitto
from tests.support.daemon import COMMAND, stationwatch
from tests.support.programs import free_port, wait_until


@pytest.fixture
def received(embedded_port):
    """Gives so many samples, as the daemon would decode them."""
    broker = Broker(url=f"mqtt://127.0.0.1:{embedded_port}", version="3.1.1")
    subscriber = Subscriber(broker, "test", ["plant/#", "site/#"])
    subscriber.start()
    wait_until(lambda: subscriber.take(1, 0.01) or subscriber.status().subscribed)

    def take(count, **settings):
        decoder, samples = Decoder(Config.model_validate(settings)), []

        def enough():
            samples.extend(s for m in subscriber.take(1000, 0.05) for s in decoder.decode(m))
            subscriber.ack()
            return len(samples) >= count

        wait_until(enough)
        return samples

    take.url = broker.url
    yield take
    subscriber.stop()


def test_a_file_is_repeatable_and_differs_from_health_only_within_its_ground_truth(tmp_path):
    fleet = ["simulate", "--days", 23, "--interval", "2h", "--seed", 3]
    stationwatch(*fleet, "--out", tmp_path / "fleet.csv", "--truth", tmp_path / "truth.csv")
    text = (tmp_path / "fleet.csv").read_text()
    assert stationwatch(*fleet).stdout == text

    truth = list(csv.DictReader((tmp_path / "truth.csv").open()))
    assert len({row["kind"] for row in truth if row["station"]}) == 10
    healthy = set(stationwatch(*fleet, "--no-faults").stdout.splitlines()[1:])
    changed = [r for r in csv.DictReader(io.StringIO(text)) if ",".join(r.values()) not in healthy]
    assert changed
    at, cooling = datetime.fromisoformat, timedelta(hours=7)  # walls remember a cold front
    for row in changed:
        spells = [spell for spell in truth if spell["station"] in (row["station"], "")]
        assert any(at(s["start"]) <= at(row["time"]) < at(s["end"]) + cooling for s in spells)


def test_live_sends_the_past_and_then_follows_the_clock(received):
    options = ["--stations", "1", "--days", "0.0002", "--interval", "0.5s", "--no-faults", "--live"]
    began = time.time()
    with subprocess.Popen([*COMMAND, "simulate", "--broker", received.url, *options]) as process:
        try:
            samples = received(38)
        finally:
            process.terminate()
    assert samples[0].time < began < samples[-1].time <= time.time()


def test_a_table_ends_just_before_now_on_the_configs_topic(tmp_path, received):
    table, config = tmp_path / "pump.csv", tmp_path / "config.yaml"
    table.write_text("when;unit;a/b;flow\n2020-03-01 10:00;P#1;1,5;7\n2020-03-01 10:05;P#1;2,5;\n")
    inputs = [{"topic": "site/{station}/{channel}"}]
    config.write_text(
        json.dumps({"mqtt": {"url": received.url, "version": "3.1.1"}, "inputs": inputs})
    )
    began = time.time()
    options = ["--time-column", "when", "--station-column", "unit", "--end-now"]
    done = stationwatch("simulate", table, "--config", config, *options)
    assert "acknowledged 3 messages" in done.stderr
    samples = received(3, inputs=inputs)
    last = samples[-1].time
    assert began - 1 <= last <= time.time()
    assert [(s.station, s.time - last, *s.channels, *s.values) for s in samples] == [
        ("P#1", -300, "a/b", 1.5),
        ("P#1", -300, "flow", 7),
        ("P#1", 0, "a/b", 2.5),
    ]


def test_the_pace_is_a_burst_then_the_speed_then_real_time():
    now = [1000.0]
    samples = [Sample("S", time, (), ()) for time in (0, 100, 200, 600, 1000, 1200, 1300)]

    def sleep(seconds):
        now[0] += seconds

    sent = [now[0] for _ in paced(samples, 10, 100, lambda: now[0], sleep)]
    assert sent == [1000, 1000, 1000, 1040, 1080, 1200, 1300]


def test_an_unreachable_broker_is_named():
    port = free_port()
    done = stationwatch("simulate", "--broker", f"mqtt://127.0.0.1:{port}", check=False)
    assert done.returncode == 1
    assert f"cannot reach the broker at 127.0.0.1:{port}" in done.stderr


def test_a_refused_login_and_a_refused_topic_are_errors(tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    with Mosquitto(tmp_path / "closed", allow_anonymous="false") as broker:
        assert "refused us" in stationwatch("simulate", "--broker", broker.url, check=False).stderr
    with Mosquitto(tmp_path / "read-only", acl_file=tmp_path / "acl") as broker:
        (tmp_path / "config.yaml").write_text(f"mqtt: {{url: '{broker.url}'}}")
        done = stationwatch("simulate", "--config", tmp_path / "config.yaml", check=False)
        assert "refused a message" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--live"], "say where to publish"),
        (["--end-now"], "name the table"),
        (["--interval", "soon"], "--interval: write a duration"),
        (["--broker", "localhost"], "--broker: write mqtt://HOST:PORT"),
    ],
)
def test_a_mistake_names_the_fix(arguments, message):
    done = stationwatch("simulate", *arguments, check=False)
    assert done.returncode == 1
    assert message in done.stderr
