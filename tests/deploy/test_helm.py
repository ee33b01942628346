import json
import subprocess

import kubernetes_validate
import pytest
import yaml

from monitor.config.load import parse_config
from tests.support.programs import require
from tests.support.servers import DEPLOY, run

CHART = DEPLOY / "helm/stationwatch"
REQUIRED = {"image": {"repository": "example.org/stationwatch"}, "secret": "tokens"}
SPLIT = [
    {"inputs": [{"topic": "north/{station}"}, {"topic": "weather/{station}"}]},
    {"inputs": [{"topic": "south/{station}"}], "shard": {"context_only": ["airport"]}},
]


@pytest.fixture
def render(tmp_path, monkeypatch):
    """Lints and validates too. Gives the objects by kind."""
    monkeypatch.setenv("HTTP_TOKEN", "a token that only this test uses")

    def render(**values):
        (path := tmp_path / "values.yaml").write_text(json.dumps(REQUIRED | values))
        run("helm", "lint", "--strict", CHART, "-f", path)
        objects = list(
            yaml.safe_load_all(run("helm", "template", "city", CHART, "-f", path).stdout)
        )
        for each in objects:
            if "coreos" not in each["apiVersion"]:  # those schemas come with their operator
                kubernetes_validate.validate(each, "1.33", strict=True)
        return {each["kind"]: each for each in objects}

    return render


def configs(objects):
    return {name: parse_config(text) for name, text in objects["ConfigMap"]["data"].items()}


def test_each_pod_gets_a_config_that_loads_and_every_station_one_watcher(render):
    config = {
        "mqtt": {"client_id": "{pod}"},
        "heartbeat": {"url": "https://x.example/${BEAT_{index}:-{index}}"},
        "retention": "30d",
        "bounds": {"payload_bytes": 2_000_000},
        "groups": {"all": {"stations": ["007"], "preset": "heating"}},
    }
    objects = render(shards=3, config=config, serviceMonitor={"enabled": True})
    shards = configs(objects)
    assert list(shards) == [
        f"city-{n}.yaml" for n in range(objects["StatefulSet"]["spec"]["replicas"])
    ]
    assert [shard.mqtt.client_id for shard in shards.values()] == ["city-0", "city-1", "city-2"]
    assert [shard.heartbeat.url.get_secret_value()[-2:] for shard in shards.values()] == [
        "/0",
        "/1",
        "/2",
    ]
    for station in ("007", "a", "b", "c", "d"):
        assert sum(shard.watches(station) for shard in shards.values()) == 1
    assert all(shard.http.token and shard.group_of("007") for shard in shards.values())
    selector = objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"]
    assert selector.items() <= objects["Service"]["metadata"]["labels"].items()
    (endpoint,) = objects["ServiceMonitor"]["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": "tokens", "key": "HTTP_TOKEN"}


def test_a_shard_that_was_never_scheduled_pages(render, tmp_path, monkeypatch):
    monkeypatch.setenv("SCRAPE", "another token that only this test uses")
    objects = render(split=SPLIT, serviceMonitor={"enabled": True, "tokenKey": "SCRAPE"})
    assert configs(objects)["city-0.yaml"].http.tokens["prometheus"].role == "viewer"
    (tmp_path / "rules.yml").write_text(json.dumps(objects["PrometheusRule"]["spec"]))
    up = 'up{{namespace="{}", pod="{}"}}'.format
    series = [up("default", "city-0"), up("staging", "city-1")]
    query = {"expr": 'count by (pod) (ALERTS{alertstate="firing"})', "eval_time": "3m"}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": "1x5"} for name in series],
        "promql_expr_test": [query | {"exp_samples": [{"labels": '{pod="city-1"}', "value": 1}]}],
    }
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": ["rules.yml"], "tests": [test]}))
    run("promtool", "test", "rules", "test.yml", cwd=tmp_path)


@pytest.mark.parametrize("key", ["mqtt.client_id", "heartbeat.url"])
def test_shards_cannot_share_a_client_id_or_a_heartbeat(key):
    values = f"image.repository=x,secret=s,shards=2,config.{key}=https://x.example"
    command = [require("helm"), "template", CHART, "--set", values]
    assert f"one {key}" in subprocess.run(command, capture_output=True, text=True).stderr


def test_split_shards_take_their_own_topics(render):
    north, south = configs(render(split=SPLIT)).values()
    assert [source.filter for source in north.inputs] == ["north/+", "weather/+"]
    assert [source.filter for source in south.inputs] == ["south/+"]
    assert north.watches("airport")
    assert not south.watches("airport")


def test_only_a_new_layout_changes_the_selector_that_kubernetes_holds_fixed(render):
    def selector(**values):
        return str(render(**values)["StatefulSet"]["spec"]["selector"])

    two = selector(shards=2)
    assert two == selector(shards=2, config={"retention": "30d"})
    assert len({two, selector(shards=3), selector(split=SPLIT), selector(split=SPLIT[::-1])}) == 4


def test_a_cluster_is_a_deployment_with_no_storage_and_one_config(render, monkeypatch):
    monkeypatch.setenv("POD_IP", "10.0.0.5")
    config = {"database": "postgresql://watch@db/watch", "heartbeat": {"url": "https://x.example"}}
    objects = render(config=config, shards=6, replicas=3, serviceMonitor={"enabled": True})
    assert "StatefulSet" not in objects and "clusterIP" not in objects["Service"]["spec"]
    spec = objects["Deployment"]["spec"]
    (container,), volumes = (spec["template"]["spec"][key] for key in ("containers", "volumes"))
    assert spec["replicas"] == 3
    assert [sorted(volume) for volume in volumes] == [["configMap", "name"], ["emptyDir", "name"]]
    assert volumes[0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    node = configs(objects)[container["args"][-1]]
    assert (node.shard.count, node.cluster.address) == (6, "http://10.0.0.5:9464")
    assert node.state_dir.is_relative_to(container["volumeMounts"][1]["mountPath"])
    assert render(config=config, shards=2)["Deployment"]["spec"]["selector"] == spec["selector"]


def test_no_password_goes_into_the_config_map():
    for login, allowed in {"me:hunter2": False, "me:${PASSWORD}": True}.items():
        values = ["--set", "image.repository=x,secret=s", "--set-literal"]
        command = [require("helm"), "template", CHART, *values]
        command.append(f"config.database=postgresql://{login}@db:5432/watch")
        assert (subprocess.run(command, capture_output=True).returncode == 0) == allowed


def test_there_is_no_default_token():
    command = [require("helm"), "template", CHART, "--set", "image.repository=example.org/x"]
    assert "HTTP_TOKEN" in subprocess.run(command, capture_output=True, text=True).stderr
