"""The real process, in ordinary use."""

import os
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing

from benchmarks.durability import fleet, rigged
from tests.support.brokers import Mosquitto, publish
from tests.support.daemon import Daemon, stationwatch
from tests.support.programs import free_port, require, wait_until


def test_readings_become_an_alert_on_the_embedded_broker(tmp_path, embedded_port, webhook):
    url, settings = f"mqtt://127.0.0.1:{embedded_port}", {"mqtt": {"version": "3.1.1"}}
    daemon = Daemon(tmp_path, url, webhook.url, **settings, **fleet.SETTINGS)
    try:
        daemon.start(process_group=0)
        publish(embedded_port, fleet.traffic(1, 78))
        (alert,) = webhook.wait_for("firing", timeout=60, station="p0", kind="anomaly")
        assert "supply" in alert["annotations"]["summary"]
        assert daemon.metric("alert_firing", station="p0", kind="anomaly") == 1
        assert daemon.metric("anomaly_score") > daemon.metric("anomaly_threshold")
        (worker, *_) = daemon.workers()
        os.killpg(daemon.process.pid, signal.SIGINT)  # as Ctrl-C does
        assert daemon.process.wait(30) == 0 and not worker.is_running()
        assert "level=error" not in daemon.log
    finally:
        daemon.__exit__()


def test_slow_traffic_gives_what_replay_gives(daemon, mosquitto, tmp_path):
    """The trial of kills holds a backlog against replay. Here each step is its own commit."""
    messages = fleet.traffic(5, 100)
    for end in range(55 * 15, len(messages) + 1, 15):
        mosquitto.publish_all(messages[0 if end == 55 * 15 else end - 15 : end])
        daemon.wait_for_messages(end)
    assert daemon.stop() == 0
    outcome = fleet.stored(daemon)[0]
    assert outcome.alerts and outcome == fleet.replayed(daemon.config, messages, tmp_path)


def test_export_backup_and_backfill(daemon, mosquitto, webhook, tmp_path):
    messages = fleet.traffic(1, 78)
    past, live = messages[: 69 * 3], messages[69 * 3 :]
    mosquitto.publish_all(past)
    daemon.wait_for_messages(len(past))
    table = tmp_path / "export.csv"
    table.write_text(stationwatch("export", "-c", daemon.config).stdout)
    assert len(table.read_text().splitlines()) == 1 + 69  # the last step is still open
    stationwatch("replay", table, "-c", daemon.config, "--scores", tmp_path / "scores.csv")
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 1 + 9

    restored, filled = (
        Daemon(tmp_path / name, mosquitto.url, webhook.url, **fleet.SETTINGS) for name in "ab"
    )
    restored.state_dir.mkdir()
    with closing(sqlite3.connect(daemon.state_dir / "stationwatch.db")) as db:
        db.execute(f"VACUUM INTO '{restored.state_dir}/stationwatch.db'")
    daemon.kill()
    stationwatch("backfill", table, "-c", filled.config)
    with restored, filled:
        assert not webhook.alerts(station="p0")
        mosquitto.publish_all(live)
        for each in (restored, filled):
            each.wait_for_messages(len(live))
        assert restored.metric("steps_scored_total") == 9
        assert filled.metric("steps_scored_total") == 8
        webhook.wait_for("firing", count=2, kind="anomaly")
    fleet.assert_all_kept(restored, messages)


def test_bounds_are_counted_and_odd_names_pass_promtool(tmp_path, mosquitto):
    bounds = {"payload_bytes": 200, "nesting": 2, "name_length": 12, "stations": 2, "channels": 2}
    name = 'é "a" \\n'
    with Daemon(tmp_path, mosquitto.url, bounds=bounds) as daemon:
        mosquitto.publish_all(
            [
                *((f"plant/{name}", {name: 1, "time": fleet.START + t}) for t in range(3)),
                *(("plant/b", {"x": 1, "y": 2, "time": fleet.START + t}) for t in range(3)),
                ("plant/b", {"z": 3, "time": fleet.START + 3}),
                ("plant/c", {"x": 1}),
                ("plant/b", "1" * 201),
                ("plant/b", {"a": {"b": {"c": {"d": 1}}}}),
                ("plant/" + "n" * 13, {"x": 1}),
            ]
        )
        daemon.wait_for_messages(11)
        for reason in ("too_large", "too_deep", "bad_name"):
            assert daemon.metric("messages_rejected_total", reason=reason) == 1
        for reason in ("too_many_stations", "too_many_channels"):
            assert daemon.metric("readings_rejected_total", reason=reason) == 1
        assert daemon.metric("reading", station=name, channel=name) == 1
        text = daemon.get("/metrics").content
    subprocess.run([require("promtool"), "check", "metrics"], input=text, check=True)


def test_steps_of_the_clock_raise_nothing(tmp_path, mosquitto, webhook):
    daemon, clock = Daemon(tmp_path, mosquitto.url, webhook.url, step="1s"), tmp_path / "clock"
    daemon.command, sent = rigged.command(clock), 0
    with daemon:
        for offset in (0, 1, 2, 3, 3600, -7200, 400 * 86400, 0):
            rigged.set_clock(clock, time.time() + offset)
            mosquitto.publish("plant/timed", {"time": fleet.START + sent, "x": 1})
            time.sleep(0.3)  # so that ticks meet the new time too
            mosquitto.publish("plant/untimed/x", "1")
            daemon.wait_for_messages(sent := sent + 2)
        assert daemon.metric("alerts_total") == 0 and daemon.metric("stations") == 2
        assert daemon.get("/healthz").status_code == 200
        assert daemon.stop() == 0
    assert sum(row["station"] == "timed" for row in daemon.export()) == 8


def test_our_own_outage_is_one_alert_and_untimed_readings_are_kept(tmp_path, mosquitto, webhook):
    settings = {"step": "1s", "alerts": {"silent_after": "1h"}}
    daemon, clock = Daemon(tmp_path, mosquitto.url, webhook.url, **settings), tmp_path / "clock"
    daemon.command = rigged.command(clock)
    rigged.set_clock(clock, time.time() - 86400)
    with daemon:
        mosquitto.publish_all([("plant/a/x", "1"), ("plant/b/x", "1")])
        daemon.wait_for_messages(2)
        daemon.kill()
        mosquitto.publish("plant/a/x", "2")
        rigged.set_clock(clock, time.time())
        daemon.start()
        (alert,) = webhook.wait_for("firing")
        assert "was not running for 24h" in alert["annotations"]["summary"]
        wait_until(lambda: daemon.metric("reading", station="a") == 2)
        assert daemon.metric("alerts_total") == 1


def test_a_second_daemon_and_a_taken_port_are_refused(daemon, tmp_path):
    done = stationwatch("run", "-c", daemon.config, check=False)
    assert done.returncode == 1 and "in use by another Stationwatch" in done.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        http = {"listen": f"127.0.0.1:{taken.getsockname()[1]}"}
        other = Daemon(tmp_path / "other", daemon.settings["mqtt"]["url"], http=http)
        done = stationwatch("run", "-c", other.config, check=False)
    assert done.returncode == 1 and "already in use" in done.stderr


def test_an_absent_broker_is_named_and_no_secret_is(tmp_path):
    broker, secret = Mosquitto(tmp_path / "broker"), "hunter2"
    dead = f"http://user:{secret}@127.0.0.1:{free_port()}/{secret}?key={secret}"
    settings = {
        "mqtt": {"username": "u", "password": secret},
        "http": {"token": secret * 4},
        "heartbeat": {"url": dead},
        "channels": {"x": {"max": 1}},
        "log": {"level": "debug", "format": "json"},
    }
    daemon = Daemon(tmp_path, broker.url, dead, **settings)
    try:
        daemon.start(ready=False)
        plainly = f"cannot reach the broker at 127.0.0.1:{broker.port}"
        wait_until(lambda: plainly in daemon.log and plainly in daemon.get("/readyz").text)
        with broker:
            wait_until(lambda: daemon.metric("broker_connected"))
            broker.publish("plant/a/x", "2")
            wait_until(lambda: daemon.log.count("cannot deliver") >= 2)
            daemon.reload(mqtt={"password": [secret]})
            shown = [daemon.get(path).text for path in ("/metrics", "/healthz", "/readyz")]
            assert daemon.stop() == 0
    finally:
        daemon.__exit__()
    assert secret not in "".join([daemon.log, *shown])
    assert secret.encode() not in (daemon.state_dir / "stationwatch.db").read_bytes()


def test_damage_found_while_running_stops_it_plainly(daemon, mosquitto):
    messages = fleet.traffic(1, 62)
    mosquitto.publish_all(messages[: (half := len(messages) // 2)])
    daemon.wait_for_messages(half)
    daemon.reload()
    with closing(sqlite3.connect(daemon.state_dir / "stationwatch.db")) as db:
        wait_until(lambda: db.execute("SELECT count(*) FROM history").fetchone()[0])
        with db:
            db.execute("UPDATE history SET data = x'01', row = NULL")
    mosquitto.publish_all(messages[half:])
    assert daemon.process.wait(60) == 1 and "is damaged" in daemon.log
