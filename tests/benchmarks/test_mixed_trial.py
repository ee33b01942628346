"""The short form of `python -m benchmarks.durability mixed`, which makes its own assertions."""

from benchmarks.durability.mixed import mixed


def test_nothing_is_lost_when_everything_goes_wrong_at_once(tmp_path):
    # This seed deals a backlog, a frozen clock, and an outage of the broker and of the receiver.
    assert "outside a silence delivered" in mixed(tmp_path, kills=2, stations=4, seed=121)
