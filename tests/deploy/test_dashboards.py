import json
import re
from itertools import product

import pytest
import yaml

from tests.support.demo import running_demo
from tests.support.programs import free_port, require, wait_until
from tests.support.servers import DEPLOY, prometheus

DASHBOARDS = {p.stem: json.loads(p.read_text()) for p in DEPLOY.glob("grafana/dashboards/*.json")}
each_dashboard = pytest.mark.parametrize("name", ["fleet", "station", "daemon"])
CHOSEN = {"group": "substations", "station": "S03", "channel": "flow"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """Of a Prometheus that scrapes the demo, once that has fired."""
    require("prometheus")
    folder = tmp_path_factory.mktemp("demo")
    with running_demo(folder, "--port", free_port(), "--speed", 3000) as demo:
        address = demo.url.removeprefix("http://")
        with prometheus(folder, address, f"127.0.0.1:{free_port()}") as api:
            demo.wait_for("FIRING")
            twice = "sum_over_time(stationwatch_alert_firing[1m]) >= 2"
            wait_until(lambda: api("query", query=twice)["result"], 60)
            wait_until(lambda: api("query", query="stationwatch_worklist_impact")["result"], 60)
            api.chosen = CHOSEN | {"instance": address}
            yield api


def filled(query, chosen, stale=3600):
    """As Grafana fills in variables."""

    def regex(match):
        return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", chosen[match[1]])

    query = query.replace("$__rate_interval", "1m").replace("$stale", str(stale))
    return re.sub(r"\$\{(\w+):regex\}", regex, query)


def targets(name):
    return [target for panel in DASHBOARDS[name]["panels"] for target in panel["targets"]]


@each_dashboard
def test_every_query_returns_data(api, name):
    for target in targets(name):
        stale = -1 if target["refId"] == "stale" else 3600
        assert api("query", query=filled(target["expr"], api.chosen, stale))["result"], target
    for variable in DASHBOARDS[name]["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            values = api(f"label/{label}/values", **{"match[]": filled(series, api.chosen)})
            assert api.chosen[label] in values


@pytest.mark.parametrize("name", ["fleet", "station"])
def test_a_stale_station_moves_to_the_grey_series(api, name):
    panels = [p for p in DASHBOARDS[name]["panels"] if p["targets"][-1]["refId"] == "stale"]
    assert panels
    for panel in panels:
        assert "gray" in json.dumps(panel["fieldConfig"]["overrides"])
        fresh, grey = panel["targets"][0]["expr"], panel["targets"][-1]["expr"]
        assert not api("query", query=filled(fresh, api.chosen, stale=-1))["result"]
        assert not api("query", query=filled(grey, api.chosen))["result"]


@pytest.mark.parametrize("station", [".*", "S0[1-9]", 'S03"} or up{a="', "a\\b/(c"])
def test_a_name_stays_text(api, station):
    for target in targets("station"):
        query = filled(target["expr"], api.chosen | {"station": station})
        assert api("query", query=query)["result"] == []


@each_dashboard
def test_panels_fit_the_grid_and_do_not_overlap(name):
    cells = [
        cell
        for at in (panel["gridPos"] for panel in DASHBOARDS[name]["panels"])
        for cell in product(range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"]))
    ]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) < 24


def test_the_stack_mounts_the_dashboards_where_grafana_is_told_to_look():
    told = yaml.safe_load(
        (DEPLOY / "grafana/provisioning/dashboards/stationwatch.yaml").read_text()
    )
    mounts = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]["grafana"]["volumes"]
    assert f"./grafana/dashboards:{told['providers'][0]['options']['path']}:ro" in mounts


@each_dashboard
def test_links_keep_the_chosen_data_source(name):
    assert all(link["includeVars"] for link in DASHBOARDS[name]["links"])
    for url in re.findall(r'"url": "(/d/.*?)"', json.dumps(DASHBOARDS[name])):
        assert "&${ds:queryparam}" in url
