"""Real nodes on one PostgreSQL, beside one daemon on SQLite that gets the same readings."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

from monitor.cluster import calls
from monitor.config.load import load_config
from simulators.publisher import messages
from tests.deploy import fleet
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.nodes import Nodes
from tests.support.postgres import PASSWORD, Postgres
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer

TOKEN = "a token that only these tests use"
SETTINGS = fleet.SETTINGS | {"http": {"token": TOKEN}, "channels": {"level": {"max": 10}}}
SETTINGS["groups"] = SETTINGS["groups"] | {"tanks": {"stations": "tank*"}}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The tests go on from each other, in order."""
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        broker = stack.enter_context(Mosquitto(folder / "broker"))
        calm, hook = (stack.enter_context(WebhookServer()) for _ in range(2))
        inputs = fleet.inputs("+")
        one = stack.push(Daemon(folder / "one", broker.url, calm.url, inputs=inputs, **SETTINGS))
        inputs = [*inputs, {"folder": str(folder / "in"), "settle": "100ms"}]
        settings = SETTINGS | {"inputs": inputs, "shard": {"count": 3}}
        nodes = stack.push(Nodes(folder, 2, postgres, broker.url, hook.url, "3s", **settings))
        with ThreadPoolExecutor() as pool:
            list(pool.map(Daemon.start, [one, *nodes]))
        nodes.wait_for_balance()
        yield SimpleNamespace(**locals())


def publish(site, first, end):
    site.broker.publish_all(
        message
        for sample in fleet.samples(first, end)
        for message in messages(sample, fleet.district(sample.station) + "/{station}")
    )


def changes(hook):
    """A kill may repeat a delivery."""
    return {
        (a["fingerprint"], a["status"], a["startsAt"], a["endsAt"], a["annotations"]["summary"])
        for a in hook.alerts()
        if a["labels"]["kind"] not in ("monitor", "limit", "silent")
    }


def settle(site):
    for each in (site.one, site.nodes):
        each.catch_up(site.broker, "weather/airport")
    wait_until(
        lambda: changes(site.hook) == changes(site.calm),
        what=lambda: changes(site.hook) ^ changes(site.calm),
    )


def post(daemon, path, **options):
    headers = {"authorization": f"Bearer {TOKEN}"}
    return httpx.post(f"{daemon.url}/api/v1/{path}", headers=headers, trust_env=False, **options)


def test_either_node_answers_for_the_whole_fleet_as_one_daemon_does(site):
    def same(path, keep=lambda answer: answer, **query):
        def answers():
            return [keep(d.get(f"/api/v1/{path}", params=query).json()) for d in daemons]

        return wait_until(lambda: (a := answers())[0] == a[1] == a[2] and a[0], 30, answers)

    def without(*keys):
        return lambda rows: [{k: v for k, v in row.items() if k not in keys} for row in rows]

    daemons = [site.one, *site.nodes]
    publish(site, 0, 3)
    settle(site)
    assert sorted(node.metric("stations") > 0 for node in site.nodes) == [True, True]
    assert len(same("stations", lambda fleet: without("seen")(fleet["stations"]))) == 10
    assert len(same("stations", lambda f: [s["station"] for s in f["stations"]], offset=3)) == 7
    assert {alert["station"] for alert in same("alerts")} >= {"S01", "S04", "S07"}
    assert len(same("alerts", offset=1, limit=2)) == 2
    assert {job["station"] for job in same("worklist")} >= {"S01", "S04", "S07"}
    assert len([row for row in same("ranking")["stations"] if row["cooling"]]) == 9
    for station in ("S01", "S04", "S07"):
        assert same("history", station=station)["times"]
        alert = same("alerts", station=station)[0]["id"]
        for node in site.nodes:
            assert station in node.get(f"/alerts/{alert}").raise_for_status().text
            assert node.get("/station", params={"name": station}).is_success
    for node in site.nodes:
        pages = [node.get(path).text for path in ("/", "/alerts", "/worklist", "/report")]
        assert all(name in page for page in pages for name in ("S01", "S04", "S07"))
        assert "2 nodes" in pages[0] and 'role="alert">' not in pages[0]
        assert node.get("/api/v1/station", params={"name": "nobody"}).status_code == 404


def test_actions_logins_and_tables_reach_every_shard_from_either_node(site):
    a, b = site.nodes
    pause = post(a, "actions", json={"type": "pause", "group": "tanks"}).json()
    assert b.get("/api/v1/status").json()["paused_groups"] == ["tanks"]
    assert [action["id"] for action in b.get("/api/v1/actions").json()] == [pause["id"]]
    assert post(b, f"actions/{pause['id']}/undo").json()["undone"]
    assert a.get("/api/v1/status").json()["paused_groups"] == []
    for station in ("S01", "S04", "S07"):
        alert = a.get("/api/v1/alerts", params={"station": station}).json()[0]["id"]
        verdict = {"type": "acknowledge", "alert": alert, "seen": 0}
        done = post(a, "actions", json=verdict | {"by": "ann", "note": "a\0b"}).json()
        assert post(b, "actions", json=verdict | {"by": "bob"}).json()["conflict"] == done

    with httpx.Client(trust_env=False) as browser:
        browser.post(f"{a.url}/login", data={"token": TOKEN})
        assert browser.get(f"{b.url}/").is_success
        cookies = dict(browser.cookies)
        browser.post(f"{b.url}/logout")
        assert httpx.get(f"{a.url}/", cookies=cookies, trust_env=False).status_code == 401
    with pytest.raises(TimeoutError, match="403"):
        calls.Caller().presence(a.url, b"not the cluster's secret")

    def table(prefix):
        return "time,station,level\n" + "".join(f"2026-01-01,{prefix}{n},11\n" for n in range(6))

    assert post(a, "readings", content=table("posted")).json()["rows"] == 6
    assert post(b, "readings", content=table("posted")).json()["repeated"] == 6
    (site.folder / "in/tanks.csv").write_text(table("dropped"))
    assert post(b, "readings", params={"topic": "x/tank"}, json={"level": 11}).json()["rows"] == 1
    assert len(site.hook.wait_for("firing", 13, kind="limit")) == 13


def test_a_frozen_node_is_replaced_and_on_waking_takes_its_share_again(site):
    a, b = site.nodes
    publish(site, 3, 3.2)
    a.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: b.get("/api/v1/stations").status_code == 503)
        publish(site, 3.2, 3.6)
        site.nodes.wait_for_balance([b])
    finally:
        a.process.send_signal(signal.SIGCONT)
    site.nodes.wait_for_balance()
    settle(site)
    assert {a["labels"]["station"] for a in site.hook.alerts("resolved")} & {"S01", "S04", "S07"}


def test_one_node_tells_of_a_lost_database_and_all_recover(site):
    site.postgres.stop()
    publish(site, 3.6, 3.8)
    (alert,) = site.hook.wait_for("firing", kind="monitor")
    assert "no station is being judged" in alert["annotations"]["summary"]
    for node in site.nodes:
        assert [node.get(path).status_code for path in ("/healthz", "/readyz")] == [503, 503]
        assert node.get("/healthz?exclude=storage").is_success
        page = node.get("/").raise_for_status().text
        assert "cannot use the database" in page and "No station has reported" not in page
        assert node.get("/api/v1/alerts").status_code == 503
    site.postgres.start()
    site.hook.wait_for("resolved", kind="monitor")
    site.nodes.wait_for_balance()
    assert len(site.hook.alerts("firing", kind="monitor")) == 1


def test_a_new_count_takes_effect_once_all_agree_and_keeps_everything(site):
    a, b = site.nodes
    a.reload(shard={"count": 2})
    wait_until(lambda: "until all agree" in b.get("/").text)
    publish(site, 3.8, 4)
    assert b.stop() == 0
    for tenth in range(40, 45):
        publish(site, tenth / 10, (tenth + 1) / 10)
    site.nodes.wait_for_balance([a], shards=2)
    settle(site)
    assert {a["labels"]["station"] for a in site.hook.alerts("firing")} >= {"S02", "S05", "S08"}
    stored, calm = (fleet.exported([load_config(each.config)]) for each in (a, site.one))
    assert [cell for cell in stored if cell[2] != "level"] == calm
    assert len(a.get("/api/v1/actions").json()) == 4
    for node in site.nodes:
        assert PASSWORD not in node.log and "refused a statement" not in node.log
