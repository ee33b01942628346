"""docs/metrics.md, held against a running daemon."""

import csv
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.support.brokers import publish
from tests.support.daemon import Daemon
from tests.support.programs import require
from tests.support.servers import DEPLOY, run

STATIONS = ['a"b\\', "{x=1}, # HELP", "热力站 1", "<b>`$1`</b>"]
COLUMNS = ["job", "le", "__name__", "2nd floor", "区域", "camelCase", "%", "a-b", "a b", "Station!"]


def test_the_reference_lists_what_a_daemon_exports_under_any_names(tmp_path, mosquitto, webhook):
    require("promtool")
    with (tmp_path / "stations.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [[name, *['two\n"lines"\\'] * len(COLUMNS)] for name in STATIONS]
        csv.writer(file).writerows([["station", *COLUMNS], *rows])
    settings = {
        "station_table": str(tmp_path / "stations.csv"),
        "model": {"warmup": "100 steps"},
        "groups": {'g"\\': {"stations": ["*"]}},
    }
    readings = [
        {"station": name, "time": 1_767_225_600 + 60 * n, "values": {name: n * n % 17, "b": n % 5}}
        for n in range(120)
        for name in STATIONS
    ]
    with Daemon(tmp_path, mosquitto.url, webhook.url, **settings) as daemon:
        publish(mosquitto.port, [("plant/any", readings)])
        daemon.wait_for_messages(1, 120)
        text = daemon.get("/metrics").text
    run("promtool", "check", "metrics", input=text)

    reference = (DEPLOY.parent / "docs/metrics.md").read_text()
    documented = {
        name: (kind, set(re.findall(r"`(\w+)`", labels)))
        for name, kind, labels in re.findall(r"^\| `(\w+)` \| (\w+) \|(.*?)\|", reference, re.M)
    }
    assert dict(re.findall(r"^# TYPE stationwatch_(\w+) (\w+)$", text, re.M)) == {
        name: kind for name, (kind, _) in documented.items()
    }
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    for sample in samples:
        if sample.name == "stationwatch_station_info":
            assert documented["station_info"][1] < sample.labels.keys()
            assert not {"job", "instance", "le", "__name__"} & sample.labels.keys()
        elif sample.name.startswith("stationwatch_"):
            assert sample.labels.keys() == documented[sample.name.removeprefix("stationwatch_")][1]
    scored = [s.labels["station"] for s in samples if s.name == "stationwatch_anomaly_score"]
    assert sorted(scored) == sorted(STATIONS)
