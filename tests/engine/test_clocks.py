"""No device's stamp may switch off watching, or delete anything."""

import pytest

from monitor.records import Sample
from tests.support.plant import DAY, HOUR, MINUTE, QUICK, START, Plant, pump, sample

LIMITED = QUICK | {"channels": {"temp": {"max": 70}}}
YEAR = 365 * DAY


def stamped(samples, error):
    """Arrivals and samples, from a device whose clock is so many seconds ahead."""
    return [(s.time - START, s.replace(time=s.time + error)) for s in samples]


def frozen(samples, stamp):
    return [(s.time - START, s.replace(time=START + stamp)) for s in samples]


def test_one_stamp_from_the_future_does_not_hide_the_readings_after_it():
    plant = Plant(**LIMITED).feed(pump(0, 400)).deliver(stamped(pump(400, 401), 50 * MINUTE))
    [alert] = plant.feed(pump(401, 407, temp=20)).fired("limit")
    assert alert.time == START + 401 * MINUTE and alert.finding.rule == "limit"
    assert len(plant.scores) == 106 and not plant.view.station("p").clock_error


@pytest.mark.parametrize("error", [50 * MINUTE, -5 * MINUTE, -2 * HOUR, -YEAR])
def test_under_a_wrong_clock_limits_page_once_scoring_goes_on_and_the_clock_is_reported(error):
    plant = Plant(**LIMITED).feed(pump(0, 400)).deliver(stamped(pump(400, 406, temp=20), error))
    assert len(plant.fired("limit")) == 1 and plant.condition() == "firing"
    assert "in the past" not in plant.fired()[0].summary
    assert plant.view.station("p").clock_error == pytest.approx(error)
    plant.deliver(stamped(pump(406, 500), error))
    assert not plant.view.firing() and plant.condition() == "healthy"
    assert plant.scores[-1].time == START + 498 * MINUTE and len(plant.scores) >= 197
    plant.feed(pump(500, 510))  # someone has set the clock
    assert not plant.view.station("p").clock_error
    assert [score.time for score in plant.scores[-9:]] == [s.time for s in pump(500, 509)]


def test_earlier_outages_do_not_delay_noticing_a_clock_that_steps_back():
    plant = Plant(**QUICK)
    for first in (0, 100, 200, 300):
        plant.feed(pump(first, first + 20))
    plant.deliver(stamped(pump(320, 324), -2 * HOUR))
    assert plant.view.station("p").clock_error == -2 * HOUR


def test_a_frozen_clock_hides_no_anomaly():
    plant = Plant(**QUICK).feed(pump(0, 400))
    plant.deliver(frozen([*pump(400, 420), *pump(420, 460, temp=20)], 399 * MINUTE))
    [alert] = plant.fired()
    assert alert.causes[0].channel == "temp" and plant.view.station("p").clock_frozen


def test_a_backlog_from_a_frozen_clock_is_spread_over_its_gap():
    plant = Plant(**QUICK).feed(pump(0, 20)).deliver(frozen(pump(20, 30), 19 * MINUTE))
    plant.deliver([(60 * MINUTE, each) for _, each in frozen(pump(30, 61), 19 * MINUTE)]).finish()
    assert list(plant.history("p", "temp"))[-31:] == [m * MINUTE for m in range(30, 61)]


def test_stamps_that_are_coarser_than_the_messages_are_no_frozen_clock():
    readings = [(10 * n, sample("s", n // 6 * MINUTE, x=n)) for n in range(60)]
    plant = Plant(step="1m").deliver(readings).finish()
    assert list(plant.history("s", "x").values())[2:] == [6 * m + 2.5 for m in range(2, 10)]
    assert not plant.view.station("s").clock_frozen


def test_a_clock_that_was_never_set_is_reported_and_keeps_its_spacing():
    def unset(each):  # as the decoder passes it on
        return each.replace(own_time=False, stamp=each.time - START)

    plant = Plant(**QUICK).feed(map(unset, pump(0, 10))).finish()
    assert list(plant.history("p", "temp")) == [m * MINUTE for m in range(10)]
    assert plant.view.station("p").clock_error == -START


def test_when_our_own_clock_steps_back_scoring_goes_on():
    plant = Plant(**LIMITED).feed(pump(0, 400))
    engine = plant.player.archive.engine
    for each in [*pump(400, 410), *pump(410, 412, temp=20)]:
        engine.tick(each.time - 3 * HOUR, MINUTE)
        engine.ingest(each, each.time - 3 * HOUR)
    plant.player.settle()
    assert len(plant.fired("limit")) == 1 and len(plant.scores) == 111


@pytest.mark.parametrize("error", [-2 * HOUR, 50 * MINUTE])
def test_a_silence_runs_on_our_clock(error):
    plant = Plant(**LIMITED).deliver(stamped(pump(0, 10), error))
    plant.act("silence", station="p", end=START + 20 * MINUTE)
    assert not plant.deliver(stamped(pump(10, 20, temp=20), error)).fired()
    assert plant.deliver(stamped(pump(20, 21, temp=20), error)).fired("limit")


@pytest.mark.parametrize(
    ("age", "on_change", "pages"),
    [(400 * DAY, False, False), (400 * DAY, True, False), (DAY, True, True), (60, False, True)],
)
def test_a_retained_reading_pages_only_while_it_speaks_for_the_present(age, on_change, pages):
    old = Sample("p", START - age, ("temp",), (99.0,), on_change=on_change, retained=True)
    plant = Plant(**LIMITED).deliver([(0, old)])
    assert bool(plant.fired()) == pages
    assert plant.finish().history("p", "temp") == {-age: 99}


def test_an_old_retained_reading_does_not_teach_us_to_wait():
    old = Sample("p", START - 400 * DAY, ("temp",), (60.0,), retained=True)
    plant = Plant(**QUICK).deliver([(0, old)]).feed(pump(0, 20)).wait_until(HOUR)
    assert [alert.kind for alert in plant.fired()] == ["silent"]


def test_a_station_is_not_healthy_while_it_is_not_being_judged():
    plant = Plant(**QUICK).feed(pump(0, 400))
    assert plant.condition() == "healthy"
    assert plant.view.station("p").condition(START + DAY) == "unwatched"  # the broker is away
    plant.act("silence", station="p")
    assert plant.wait_until(DAY).condition() == "silent" and not plant.alerts


def test_a_value_that_the_device_calls_invalid_is_not_held_and_raises_silent():
    def valve(minute, *value):
        channels, invalid = ("valve",) * len(value), ("valve",) * (not value)
        return Sample("s", START + minute * MINUTE, channels, value, True, True, invalid=invalid)

    plant = Plant(step="1m").feed([valve(0, 1.0), valve(5)])
    assert [alert.summary for alert in plant.fired()] == ["s: valve has no valid value"]
    assert plant.view.station("s").channels()["valve"].value is None
    assert plant.feed([valve(9, 1.0)]).resolutions() == ["recovered"]


def test_a_clock_that_is_put_back_behind_a_gateway_that_sends_in_rushes_is_learnt_exactly():
    plant = Plant(**QUICK).feed(pump(0, 400))
    readings = stamped(pump(400, 460), -2 * HOUR)
    plant.deliver([(time // 600 * 600 + 540, each) for time, each in readings])
    assert plant.view.station("p").clock_error == -2 * HOUR
    assert plant.scores[-1].time == START + 458 * MINUTE


def test_a_backlog_that_pauses_is_no_wrong_clock():
    plant = Plant(**QUICK).feed(pump(0, 400))
    plant.deliver([(600 * MINUTE, each) for each in (*pump(600, 601), *pump(400, 500))])
    plant.deliver([(603 * MINUTE, each) for each in pump(500, 600)]).finish()
    assert not plant.view.station("p").clock_error
    assert list(plant.history("p", "temp")) == [minute * MINUTE for minute in range(601)]


def test_an_offset_that_was_learnt_from_a_delayed_reading_puts_none_in_the_future():
    (arrival, first), *rest = stamped(pump(0, 10), HOUR)
    plant = Plant(**QUICK).deliver([(arrival + 40, first), *rest])
    assert plant.view.station("p").newest == START + 9 * MINUTE


def test_a_station_that_sends_only_old_readings_is_not_healthy():
    plant = Plant(**QUICK).feed(pump(0, 400))
    old = list(pump(-1000, -500))
    plant.deliver((400 * MINUTE + n * 0.8, each) for n, each in enumerate(old))
    assert plant.condition() == "unwatched"


def test_two_breaches_with_one_stamp_are_two_alerts():
    values = (99, 60, 61, 62, 98, 63, 64, 65)
    plant = Plant(**LIMITED).feed([sample("p", 0, temp=value) for value in values])
    assert len({alert.id for alert in plant.fired("limit")}) == 2


def test_a_pace_is_learnt_again_after_a_run_of_outages():
    plant = Plant(**QUICK).feed(pump(0, 20))
    for first in (200, 400, 600):
        plant.feed(pump(first, first + 1))
    plant.feed(pump(601, 700)).deliver(stamped(pump(700, 703), -2 * HOUR))
    assert plant.view.station("p").clock_error == -2 * HOUR


def test_a_quiet_station_that_reports_on_change_under_one_stamp_stays_healthy():
    def by_topic(each):
        pairs = zip(each.channels, each.values, strict=True)
        return [each.replace(channels=(c,), values=(v,), on_change=True) for c, v in pairs]

    plant = Plant(**QUICK).feed(*map(by_topic, pump(0, 400)))
    conditions = {plant.wait_until(minute * MINUTE).condition() for minute in range(400, 412)}
    assert conditions == {"healthy"}
