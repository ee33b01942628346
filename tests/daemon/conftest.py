import pytest

from benchmarks.durability import fleet
from tests.support.daemon import Daemon


@pytest.fixture
def daemon(tmp_path, mosquitto, webhook):
    """Running, with settings for the traffic of `benchmarks.durability.fleet`."""
    with Daemon(tmp_path, mosquitto.url, webhook.url, **fleet.SETTINGS) as running:
        yield running
