"""The Compose stack, the rules and the systemd unit."""

import getpass
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import yaml

from monitor.config.load import load_config
from tests.support.daemon import COMMAND
from tests.support.programs import free_port, require, wait_until
from tests.support.servers import DEPLOY, localised, prometheus, run, server

HERE = Path(__file__).parent
SECRETS = {"HTTP_TOKEN": "a token that only this test uses", "GRAFANA_PASSWORD": "another"}


def test_compose_publishes_on_loopback_and_mounts_what_exists():
    arguments = ["-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    done = run("docker-compose", *arguments, env=os.environ | SECRETS)
    services = json.loads(done.stdout)["services"].values()
    assert len(services) == 6
    assert {port["host_ip"] for s in services for port in s.get("ports", [])} == {"127.0.0.1"}
    mounts = [m for s in services for m in s.get("volumes", []) if m["type"] == "bind"]
    assert all(Path(mount["source"]).exists() and mount["read_only"] for mount in mounts)
    (secret,) = json.loads(done.stdout)["services"]["prometheus"]["secrets"]
    assert f"/run/secrets/{secret['source']} " in (DEPLOY / "prometheus/prometheus.yml").read_text()


def test_the_clusters_nodes_share_one_config_that_reaches_its_database(monkeypatch):
    monkeypatch.setenv("HTTP_TOKEN", SECRETS["HTTP_TOKEN"])
    arguments = ["-f", DEPLOY / "compose.cluster.yaml", "config", "--format", "json"]
    done = run("docker-compose", *arguments, env=os.environ | {"POSTGRES_PASSWORD": "a third"})
    services = json.loads(done.stdout)["services"]
    a, b, postgres = (services[name] for name in ("node-a", "node-b", "postgres"))
    assert a["volumes"] == b["volumes"] and "ports" not in postgres
    url = urlsplit(load_config(Path(a["volumes"][0]["source"])).database.get_secret_value())
    assert (url.hostname, url.username) == ("postgres", postgres["environment"]["POSTGRES_USER"])
    assert a["environment"]["PGPASSWORD"] == postgres["environment"]["POSTGRES_PASSWORD"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_compose_has_no_default_secret():
    command = [require("docker-compose"), "-f", DEPLOY / "compose.yaml", "config"]
    for name in SECRETS:
        env = os.environ | SECRETS | {name: ""}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode != 0
        assert name in done.stderr


def test_the_stacks_broker_keeps_what_the_shipped_one_keeps():
    def settings(name):
        lines = (DEPLOY / name / "mosquitto.conf").read_text().splitlines()
        return {x for x in lines if x and not x.startswith(("#", "listener", "persistence_loc"))}

    assert settings("compose") == settings("mosquitto")


def test_the_stacks_files_carry_a_simulated_fault_to_alertmanager(tmp_path, monkeypatch):
    monkeypatch.setenv("HTTP_TOKEN", SECRETS["HTTP_TOKEN"])
    broker, page, manager = free_port(), free_port(), free_port()
    places = {
        "listener 1883 0.0.0.0": f"user {getpass.getuser()}\nlistener {broker} 127.0.0.1",
        "mosquitto:1883": f"127.0.0.1:{broker}",
        "0.0.0.0:9464": f"127.0.0.1:{page}",
        "alertmanager:9093": f"127.0.0.1:{manager}",
        "/mosquitto/data": tmp_path,
        "/var/lib/stationwatch": tmp_path,
    }
    commands = {
        broker: [require("mosquitto"), "-c", localised("compose/mosquitto.conf", tmp_path, places)],
        manager: [
            require("prometheus-alertmanager"),
            f"--config.file={DEPLOY}/compose/alertmanager.yml",
            f"--storage.path={tmp_path}/alertmanager",
            f"--web.listen-address=127.0.0.1:{manager}",
            "--cluster.listen-address=",
        ],
        page: [*COMMAND, "run", "-c", localised("compose/stationwatch.yaml", tmp_path, places)],
    }
    services = yaml.safe_load(localised("compose.yaml", tmp_path, places).read_text())["services"]
    with ExitStack() as stack:
        get = stack.enter_context(httpx.Client(trust_env=False, timeout=30)).get
        addresses = f"127.0.0.1:{page}", f"127.0.0.1:{manager}"
        api = stack.enter_context(prometheus(tmp_path, *addresses, SECRETS["HTTP_TOKEN"]))
        for port, command in commands.items():
            stack.enter_context(server(command, port, tmp_path))
        wait_until(lambda: get(f"http://127.0.0.1:{page}/readyz").is_success, 60)
        check = services["stationwatch"]["healthcheck"]["test"][-1].replace("9464", str(page))
        run(sys.executable, "-c", check, env={})

        sparser = ["--interval", "30m"]  # a sixth of the messages
        simulator = subprocess.Popen([*COMMAND, *services["simulator"]["command"], *sparser])
        stack.callback(simulator.wait)
        stack.callback(simulator.kill)
        url = f"http://127.0.0.1:{manager}/api/v2/alerts"
        wait_until(lambda: get(url, params={"filter": 'kind="anomaly"'}).json(), 120)
        wait_until(lambda: api("query", query="stationwatch_stations == 10")["result"], 60)
        wait_until(lambda: api("alertmanagers")["activeAlertmanagers"], 60)
        rules = api("rules")["groups"][0]["rules"]
        assert {rule["health"] for rule in rules} == {"ok"}
        assert simulator.poll() is None


def test_the_rules_fire_on_trouble_and_only_then():
    run("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    assert "SUCCESS" in run("promtool", "test", "rules", "rules_test.yml", cwd=HERE).stdout


def test_the_unit_is_valid_and_confined(tmp_path):
    installed = {"/opt/stationwatch/bin": Path(sys.executable).parent}
    unit = localised("systemd/stationwatch.service", tmp_path, installed)
    assert unit.name not in run("systemd-analyze", "verify", unit).stderr
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)
    assert "\nOOMPolicy=continue\n" in unit.read_text()
