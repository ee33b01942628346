import pytest

from monitor.records import UserError
from tests.support.plant import DAY, MINUTE, QUICK, START, Plant, pump, together

RELEARNING = {**QUICK, "alerts": {"relearn_after": "100 steps"}}


def firing_plant(**settings):
    plant = Plant(**QUICK | settings).feed(pump(0, 400), pump(400, 450, temp=4))
    return plant, plant.fired("anomaly")[0]


def test_an_accepted_change_is_learnt_and_a_further_one_fires():
    plant, alert = firing_plant()
    plant.act("accept", alert)
    plant.feed(pump(450, 2000, temp=4))
    assert plant.resolutions() == ["accepted"] and len(plant.fired()) == 1
    assert len(plant.feed(pump(2000, 2050, temp=12)).fired()) == 2


def test_undoing_an_accept_brings_the_alert_back():
    plant, alert = firing_plant()
    accepted = plant.act("accept", alert)
    plant.feed(pump(450, 700, temp=4))
    plant.undo(accepted)
    assert len(plant.feed(pump(700, 750, temp=4)).fired()) == 2


def test_a_false_alarm_mark_covers_one_station_until_its_stated_end():
    def both(first, end, offset):
        return together(pump(first, end, temp=offset), pump(first, end, "q", temp=offset))

    plant = Plant(**QUICK).feed(both(0, 400, 0), both(400, 450, 4))
    plant.act("false_alarm", plant.fired(station="p")[0], end=START + 640 * MINUTE)
    plant.feed(both(450, 500, 4), both(500, 700, 4))
    assert len(plant.fired(station="q")) == 1 and plant.view.station("q").alerts
    assert plant.fired(station="p")[1].time == START + 639 * MINUTE  # whose step closes then


def test_a_false_alarm_mark_covers_no_other_channel():
    plant, alert = firing_plant()
    plant.act("false_alarm", alert)
    assert len(plant.feed(pump(450, 550), pump(550, 600, pressure=4)).fired()) == 2


def test_a_false_alarm_mark_never_suppresses_a_limit():
    plant = Plant(**QUICK, channels={"temp": {"max": 70}}).feed(pump(0, 5, temp=20))
    plant.act("false_alarm", plant.fired("limit")[0])
    assert len(plant.feed(pump(5, 10), pump(10, 15, temp=20)).fired("limit")) == 2


def test_a_maintenance_window_pages_no_one_and_is_not_learnt():
    plant = Plant(**QUICK, channels={"temp": {"max": 63}}).feed(pump(0, 400))
    plant.act("silence", station="p", end=START + 900 * MINUTE)
    plant.feed(pump(400, 950, temp=4))
    assert {alert.kind for alert in plant.fired()} == {"anomaly", "limit"}
    assert {alert.time for alert in plant.fired()} == {START + m * MINUTE for m in (899, 900)}


def test_nothing_mutes_for_good():
    plant, _ = firing_plant()
    assert plant.act("silence", station="p").end == plant.view.now + 7 * DAY
    with pytest.raises(UserError, match="at most 30d"):
        plant.act("silence", station="p", end=START + 90 * DAY)


def test_relearning_closes_a_lasting_change_as_relearned():
    plant = Plant(**RELEARNING).feed(pump(0, 400), pump(400, 1200, temp=4))
    assert plant.resolutions()[0] == "relearned" and not plant.view.firing()


@pytest.mark.parametrize("verdict", ["acknowledge", "confirm"])
def test_an_alert_that_someone_took_on_is_never_relearned(verdict):
    plant, alert = firing_plant(**RELEARNING)
    plant.act(verdict, alert)
    assert plant.feed(pump(450, 1200, temp=4)).view.firing() == [alert]


def test_reset_starts_the_warm_up_again_without_the_old_history():
    plant, _ = firing_plant()
    plant.act("reset", station="p")
    before = len(plant.scores)
    assert len(plant.feed(pump(450, 700, temp=4)).scores) == before
    plant.feed(pump(700, 900, temp=4), pump(900, 950))
    assert plant.resolutions() == ["reset"]
    assert plant.fired()[1].causes[0].expected == pytest.approx(64, abs=0.5)


def test_resetting_one_sensor_keeps_the_others_scoring_and_then_relearns_it():
    plant, _ = firing_plant()
    plant.act("reset", station="p", channel="temp")
    plant.feed(pump(450, 500, temp=4), pump(500, 540, temp=4, pressure=3), pump(540, 1300, temp=4))
    assert [alert.causes[0].channel != "temp" for alert in plant.fired()] == [False, True]
    plant.feed(pump(1300, 1350))
    assert plant.fired()[2].causes[0].channel == "temp"


def test_retire_closes_the_alerts():
    plant, _ = firing_plant()
    plant.act("retire", station="p")
    assert plant.resolutions() == ["retired"] and not plant.view.names()


def test_a_paused_group_raises_only_limits_and_resumes_with_its_model():
    settings = {"groups": {"g": {"stations": "p"}}, "channels": {"temp": {"max": 90}}}
    plant, _ = firing_plant(**settings)
    plant.act("pause", group="g")
    plant.feed(pump(450, 900, temp=40)).wait_until(60 * DAY)
    assert [alert.kind for alert in plant.fired()] == ["anomaly", "limit"]
    plant.act("resume", group="g")
    first = 60 * 24 * 60 + 1
    plant.feed(pump(first, first + 100), pump(first + 100, first + 130, temp=4))
    [alert] = plant.fired()[2:]
    assert alert.kind == "anomaly" and alert.time > START + (first + 100) * MINUTE


def test_resetting_the_only_sensor_starts_the_warm_up_again():
    settings = QUICK | {"channels": {"flow": {"role": "record"}, "pressure": {"role": "record"}}}
    plant = Plant(**settings).feed(pump(0, 400))
    plant.act("reset", station="p", channel="temp")
    assert not plant.feed(pump(400, 800, temp=9)).alerts
    assert plant.scores[-1].time == START + 798 * MINUTE
