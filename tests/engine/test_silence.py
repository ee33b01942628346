"""Stations that come, go and change their pace."""

from monitor.config.root import Config
from monitor.engine.engine import Engine
from monitor.records import Sample
from tests.support.plant import DAY, HOUR, MINUTE, QUICK, START, Plant, pump, sample, together

GROUP = QUICK | {"groups": {"all": {"stations": "*"}}}
TEN = [f"s{n}" for n in range(10)]


def reporting(names, first, end):
    return together(*(pump(first, end, name) for name in names))


def told(plant):
    return [(alert.kind, alert.station) for alert in plant.fired()]


def test_ids_that_were_seen_once_are_no_part_of_a_fleet():
    passing = [sample(f"id{n}", 0, x=1) for n in range(30)]
    plant = Plant(**GROUP).feed(passing, reporting(TEN, 0, 20), reporting(TEN[1:], 20, 40))
    plant.feed(reporting(TEN[2:], 40, 60))
    assert told(plant) == [("silent", "s0"), ("silent", "s1")]


def test_a_fleet_alert_hides_no_later_death():
    plant = Plant(**GROUP).feed(reporting(TEN, 0, 20), reporting(TEN[7:], 20, 40))
    plant.feed(reporting(TEN[8:], 40, 60))
    assert told(plant) == [("fleet", None), ("silent", "s7")]
    assert plant.fired()[0].summary.startswith("all: 7 of 10 stations fell silent")


def test_silenced_stations_do_not_count_towards_a_fleet_alert():
    plant = Plant(**GROUP).feed(reporting(TEN, 0, 20))
    for name in TEN[:7]:
        plant.act("silence", station=name)
    assert told(plant.feed(reporting(TEN[8:], 20, 60))) == [("silent", "s7")]


def test_passing_ids_make_room_for_a_real_station():
    plant = Plant(**QUICK, bounds={"stations": 20}, channels={"temp": {"max": 70}})
    plant.feed(reporting(TEN, 0, 5), [sample(f"id{n}", 5 * MINUTE, x=1) for n in range(50)])
    plant.feed(together(reporting(TEN, 5, 80), pump(6, 80, "new", temp=20)))
    assert set(told(plant)) == {("monitor", None), ("limit", "new")}
    assert {*TEN, "new"} <= {*plant.view.names()} and len(plant.view) == 20
    assert [alert.kind for alert in plant.view.firing()] == ["limit"]
    assert all(plant.finish().history(f"id{n}", "x") for n in range(50))


def test_a_fleet_just_over_the_bound_still_fills_it():
    plant = Plant(**QUICK, bounds={"stations": 9}).feed(reporting(TEN, 0, 320))
    assert sum(station.model is not None for station in plant.view.stations()) == 9


def test_a_station_that_slows_down_pages_once_and_is_still_watched():
    times = [*range(0, 600, 10), *range(HOUR, DAY, HOUR)]
    plant = Plant().feed(sample("s", time, x=time) for time in times)
    assert told(plant) == [("silent", "s")] and not plant.view.firing()
    assert told(plant.wait_until(2 * DAY)) == [("silent", "s")] * 2


def test_one_outage_does_not_teach_us_to_wait_through_the_next():
    plant = Plant(**QUICK).feed(pump(0, 20), pump(600, 620)).wait_until(640 * MINUTE)
    assert told(plant) == [("silent", "p")] * 2


def test_a_station_that_reports_only_on_change_warms_up_without_a_message():
    plant = Plant(model={"warmup": "300 steps"}, channels={"door": {"on_change": True}})
    plant.feed([sample("s", 0, door=0)]).wait_until(3 * DAY)
    assert plant.view.station("s").warmup == 1 and not plant.alerts


def test_visits_beyond_a_tick_s_bound_wait_for_the_next():
    engine = Engine(Config.model_validate({"alerts": {"silent_after": "1m"}}))
    for name in "ab":
        engine.ingest(Sample(name, START, ("x",), (1.0,)), START)
    for fired in (1, 2):
        engine.tick(START + 100, 100 * (fired == 1), most=1)
        assert len(engine.log.firing) == fired
