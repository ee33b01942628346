"""What a node does about a shard that does not run. The node is on a thread of this process."""

import threading
from contextlib import closing, contextmanager

import httpx
import pytest

from monitor.cluster import membership
from monitor.cluster.serve import serve_node
from monitor.config.root import Config
from monitor.daemon.signals import Flags
from monitor.records import Sample, UserError
from monitor.runtime.backfill import backfill
from monitor.store import cluster
from monitor.store.postgres import Server
from tests.support.programs import free_port, wait_until
from tests.support.receivers import WebhookServer


@contextmanager
def running(config):
    flags, started = Flags(), threading.Event()
    thread = threading.Thread(
        target=serve_node, args=[config, lambda same: same, flags, started.set]
    )
    thread.start()
    try:
        assert started.wait(20)
        with httpx.Client(base_url=f"http://{config.http.listen}", trust_env=False) as client:
            yield client
    finally:
        flags.stop = True
        thread.join()


def test_a_node_does_not_start_afresh_beside_the_history_of_a_daemon(tmp_path, postgres):
    settings = {"state_dir": tmp_path, "http": {"listen": f"127.0.0.1:{free_port()}"}}
    backfill(Config.model_validate(settings), [])
    config = Config.model_validate(settings | {"database": postgres.new_database()})
    with pytest.raises(UserError, match="restore --take-over"):
        serve_node(config, lambda same: same, Flags(), lambda: None)


def test_a_shard_whose_release_was_lost_still_goes_to_the_next_node(
    tmp_path, postgres, monkeypatch
):
    monkeypatch.setattr(cluster, "release", lambda *_: None)
    url, http = postgres.new_database(), {"listen": f"127.0.0.1:{free_port()}"}
    settings = {"database": url, "cluster": {"lease": "3s"}, "shard": {"count": 2}, "http": http}
    settings |= {"inputs": [{"folder": tmp_path / "in"}], "state_dir": tmp_path / "state"}
    with running(Config.model_validate(settings)) as client, closing(Server(url).connect()) as link:
        wait_until(lambda: client.get("/readyz").is_success)
        cluster.renew(link, "next", cluster.Member("next", "", "", True, (), ()), 60)
        wait_until(lambda: cluster.claim(link, "next", 1, 1), 10, "the handover")


def test_a_damaged_shard_pages_stops_the_heartbeat_and_hides_no_other(
    tmp_path, postgres, webhook, monkeypatch
):
    monkeypatch.setattr("monitor.cluster.alarm._UNWATCHED_LEASES", 1.5)  # shard 0 must start first
    monkeypatch.setattr(membership, "_REST_LEASES", 0.3)
    url = postgres.new_database()
    with WebhookServer() as heartbeat, closing(Server(url).connect()) as link:
        settings = {
            "database": url,
            "cluster": {"lease": "3s"},
            "shard": {"count": 2},
            "inputs": [{"folder": tmp_path / "in"}],
            "state_dir": tmp_path / "state",
            "http": {"listen": f"127.0.0.1:{free_port()}"},
            "notify": [{"url": webhook.url}],
            "heartbeat": {"url": heartbeat.url},
        }
        config = Config.model_validate(settings)
        backfill(config, [Sample(name, 1.7e9, ("x",), (1.0,)) for name in ("pump4", "tank")])
        assert [config.layout.shard_of(name) for name in ("pump4", "tank")] == [0, 1]
        link.execute("UPDATE stationwatch_1_1.stations SET record = 'x' || record")
        with running(config) as client:
            (alert,) = webhook.wait_for("firing", kind="monitor")
            assert "no node is watching the stations of shard 1" in alert["annotations"]["summary"]
            page = client.get("/").text
            assert "pump4" in page and "hard 1 is" in page and not heartbeat.requests
            assert client.get("/api/v1/stations").status_code == 503
            assert "stationwatch_cluster_shards_unwatched 1.0" in client.get("/metrics").text
            link.execute("UPDATE stationwatch_1_1.stations SET record = substr(record, 2)")
            webhook.wait_for("resolved", kind="monitor")
            assert client.get("/api/v1/stations").json()["total"] == 2
            wait_until(lambda: heartbeat.requests)
