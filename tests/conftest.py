import os
from functools import cache

import pytest
from threadpoolctl import threadpool_limits

from simulators.embedded_broker import embedded_broker
from tests.support import recording
from tests.support.brokers import Mosquitto
from tests.support.plant import OPENED
from tests.support.postgres import Postgres
from tests.support.receivers import WebhookServer


@pytest.fixture(autouse=True, scope="session")
def one_numeric_thread():
    """As in the product. More would fight the other test processes for the cores."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def close_plants():
    with OPENED:
        yield


@pytest.fixture
def mosquitto(tmp_path):
    """A running Mosquitto with the shipped config."""
    with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker


@pytest.fixture(scope="session")
def shared_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(shared_postgres):
    shared_postgres.in_use = 0
    return shared_postgres


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, monkeypatch):
    """Runs a test twice. The second time, `recording.configured` gives each folder a database."""
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        monkeypatch.setattr(recording, "database_for", cache(lambda _: server.new_database()))
    return request.param


@pytest.fixture
def embedded_port():
    """The port of a running embedded broker, which speaks MQTT 3.1.1 only."""
    with embedded_broker() as port:
        yield port


@pytest.fixture
def webhook():
    with WebhookServer() as server:
        yield server


def _forbid_skip(report):
    """CI installs every program, so a skip there would hide a test that never runs."""
    expected_failure = hasattr(report, "wasxfail")
    if report.skipped and not expected_failure and os.environ.get("STATIONWATCH_NO_SKIP") == "1":
        report.outcome = "failed"
        report.longrepr = f"STATIONWATCH_NO_SKIP=1 forbids this skip: {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
