"""Other threads see snapshots of the engine, and never its live state."""

from tests.support.plant import HOUR, QUICK, START, Plant, pump, sample
from tests.support.recording import commit, configured, recording


def test_a_snapshot_stays_as_it_was_taken():
    plant = Plant(**QUICK, channels={"temp": {"max": 70}}).feed(pump(0, 320))
    before, now = plant.view.station("p"), plant.view.now
    facts = before.readings(), before.score, before.newest
    plant.feed(pump(320, 330, temp=20))
    assert plant.condition() == "firing" and plant.view.station("p").score > before.score
    assert (before.readings(), before.score, before.newest) == facts
    assert before.condition(now) == "healthy" and not before.alerts


def test_a_snapshot_that_the_engine_does_not_renew_stops_looking_healthy():
    plant = Plant(**QUICK).feed(pump(0, 320))
    assert plant.view.station("p").condition(plant.view.now + HOUR) == "unwatched"


def test_during_a_backlog_a_station_with_a_new_alert_is_shown_first_and_the_rest_follow(tmp_path):
    with recording(configured(tmp_path, channels={"level": {"max": 10}})) as recorder:
        recorder.is_behind = True
        recorder.turn([sample(f"s{n}", 0, level=12 * (n == 299)) for n in range(300)], START, 0)
        commit(recorder)
        assert len(recorder.view) < 100 and recorder.view.station("s299").alerts
        while recorder.busy:
            commit(recorder)
        assert len(recorder.view) == 300
