"""The short forms of `python -m benchmarks.durability`. Each trial makes its own assertions."""

import pytest

from benchmarks.durability import outages
from benchmarks.durability.bad_payloads import bad_payloads
from benchmarks.durability.kills import kills
from benchmarks.durability.year import year


def test_kills_change_neither_history_nor_alerts(tmp_path):
    assert "equal an undisturbed run's" in kills(tmp_path, count=5, stations=5, steps=170)


def test_a_broker_restart_is_one_monitor_alert(tmp_path):
    assert "one monitor alert" in outages.broker_restart(tmp_path, stations=5, away=5)


def test_a_dead_receiver_gets_everything_later_and_delays_no_other(tmp_path):
    assert "in order" in outages.dead_receiver(tmp_path, stations=8, away=0)


@pytest.mark.parametrize("mount", [True, False], ids=["tmpfs where permitted", "size limit"])
def test_a_full_disk_is_shown_and_loses_nothing(tmp_path, mount):
    assert "kept" in outages.full_disk(tmp_path, stations=3, away=0.6, mount=mount)


def test_a_killed_worker_is_replaced(tmp_path):
    assert "equal replay's" in outages.killed_workers(tmp_path, count=1, stations=3, steps=90)


def test_bad_payloads_stop_nothing(tmp_path):
    assert "good messages kept" in bad_payloads(tmp_path, count=5000)


def test_memory_and_database_level_off_over_a_year(tmp_path):
    assert "month by month" in year(tmp_path, stations=2, step=7200, refit="30d")
