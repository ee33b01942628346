import json
import socket
import sqlite3
import threading
from contextlib import ExitStack
from functools import partial

import httpx
import pytest
from playwright.sync_api import sync_playwright

from monitor.backend.fleet import Backend
from monitor.backend.host import Alone
from monitor.daemon import service
from monitor.daemon.signals import Flags
from monitor.daemon.workers import Pool
from monitor.engine import publishing
from monitor.routes.server import serving
from monitor.runtime.settings import load_settings
from monitor.store.database import SqliteFile
from simulators.embedded_broker import embedded_broker
from tests.support.brokers import publish
from tests.support.daemon import Daemon
from tests.support.programs import require
from tests.web.browser import open_tab
from tests.web.plant import HOSTILE, SETTINGS, START, readings


@pytest.fixture(scope="session")
def plant(tmp_path_factory):
    """A real daemon. A test that changes a station has that station to itself."""
    folder = tmp_path_factory.mktemp("plant")
    (folder / "stations.csv").write_text(
        "station,name,address,runbook,map\n"
        "boiler,Town Hall,1 Example Street,https://wiki.example.org/boiler,javascript:alert(1)\n"
    )
    faulty = ["boiler", "verdicts", "clicked", "commanded", "relearnt", *HOSTILE]
    messages = [
        ("plant", [row | {"station": name} for row in readings(seed, name in faulty)])
        for seed, name in enumerate([*faulty, "fine", "old", "summer", "spare"])
    ]
    messages += [("plant", [row | {"station": "new"} for row in readings(0, False, 51)])]
    messages += [("plant", {"station": "tank", "time": START, "level": 12}), ("plant", "<b>{")]
    settings = SETTINGS | {
        "mqtt": {"version": "3.1.1"},
        "inputs": [{"topic": "plant"}],
        "groups": {"seasonal": {"stations": ["summer"]}},
        "station_table": str(folder / "stations.csv"),
    }
    with (
        embedded_broker() as port,
        Daemon(folder, f"mqtt://127.0.0.1:{port}", **settings) as daemon,
        httpx.Client(base_url=daemon.url + "/api/v1/", trust_env=False, timeout=30) as api,
    ):
        publish(port, messages)
        daemon.wait_for_messages(len(messages))
        daemon.api = api
        daemon.alert_of = lambda name: api.get("alerts", params={"station": name}).json()[0]
        yield daemon


@pytest.fixture
def stalled(tmp_path):
    """Serves, always on loopback, a daemon whose engine thread does not run."""
    with ExitStack() as stack:

        def start(samples=(), **settings):
            path = tmp_path / "config.yaml"
            path.write_text(json.dumps({"state_dir": str(tmp_path), **settings}))
            config = load_settings(path)
            db = stack.enter_context((store := SqliteFile(tmp_path)).writing())
            daemon = service.Daemon(config, store, db, Pool(), Flags())
            daemon.recorder.turn(list(samples), START, 0)
            daemon.recorder.commit(lambda _: [])
            publishing.publish(daemon.recorder.archive.engine, daemon.recorder.view)
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            stack.enter_context(serving(Backend(Alone(daemon)), listener))
            client = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=30))
            client.daemon, client.url = daemon, url
            return client

        yield start


@pytest.fixture
def working(stalled, monkeypatch):
    """The same with no broker, but with the work list's thread, and one that answers calls."""
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, check_same_thread=False))
    with ExitStack() as stack:

        def start(samples=(), **settings):
            client, done = stalled(samples, **settings), threading.Event()

            def answer():
                while not done.wait(0.002):
                    client.daemon._answer_calls()

            (thread := threading.Thread(target=answer)).start()
            stack.callback(thread.join)
            stack.callback(done.set)
            stack.enter_context(client.daemon.worklist.running())
            return client

        yield start


@pytest.fixture(scope="package")
def chromium():
    path = require("chromium")
    with sync_playwright() as playwright:
        # Names under .test stand for other sites, and lead to loopback. No other name resolves.
        rules = "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        flags = ["--disable-gpu", "--disable-quic", "--no-proxy-server", rules]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def tab(chromium):
    with open_tab(chromium) as page:
        yield page
