import pytest

from monitor.store import actions
from tests.support.plant import DAY, HOUR, START, sample
from tests.worklist.fleet import Fleet, peers, substation

RETURN = "primary_return_temp"


def excess(kw, warm, sound):
    return kw * 24 / 1.163 * (1 / (sound - warm) - 1 / sound)


def test_a_sound_fleet_gives_an_empty_list():
    odd = substation("better", 0, 5, warm=-12), substation("far", 0, 5, cold_supply=12)
    assert Fleet().run(peers(0, 5), *odd, substation("idle", 0, 5, kw=0, warm=30)).entries() == {}


@pytest.mark.parametrize("drop", [(), ("flow",), ("heat_power",)])
def test_stations_that_were_always_warm_rank_by_their_excess_flow(drop):
    bad = [("a-small", 10, 25), ("b-large", 800, 15), ("c-middle", 100, 15)]
    streams = [substation(name, 0, 11, kw, warm, drop) for name, kw, warm in bad]
    fleet = Fleet().run(peers(0, 11), *streams)
    found = fleet.entries()
    assert [*found] == ["b-large", "c-middle", "a-small"]
    entry = found["b-large"].to_json()
    assert entry["impact"] == {"value": pytest.approx(excess(800, 15, 35), 0.07), "unit": "m³/day"}
    assert (entry["faults"], entry["alerts"]) == (["high_return"], [])
    assert entry["since"] == "2026-01-01T00:00:00Z"
    assert not fleet.alerts


def test_temperatures_alone_find_the_station_and_give_no_cost():
    drop = ("flow", "heat_power")
    fleet = Fleet().run(peers(0, 5, drop=drop), substation("bad", 0, 5, warm=15, drop=drop))
    assert {name: entry.impact for name, entry in fleet.entries().items()} == {"bad": None}


def test_a_setting_stands_in_for_peers_and_units_are_converted():
    settings = {"worklist": {"sound_cooling": 40}, "channels": {"heat_power": {"unit": "W"}}}
    alone = [*substation("bad", 0, 6, kw=100_000, warm=15, drop=["flow"])]
    assert Fleet().run(alone).entries() == {}
    impact = Fleet(**settings).run(alone).entries()["bad"].impact
    assert impact.value == pytest.approx(excess(100, 15, 40), 0.02)


def test_no_heat_comes_first_and_an_improvement_is_no_job():
    sizes = {"large": (800, 5), "small": (10, 6), "cold": (1, 0), "better": (500, -5)}
    streams = [substation(name, 0, 2, *size) for name, size in sizes.items()]
    fleet = Fleet().run(peers(0, 2), *streams, [sample("server", 0, cpu=1)])
    for name, (_, warm) in sizes.items():
        fleet.raised(name, 1, RETURN, warm, rule="no_heat" if name == "cold" else "anomaly")
    fleet.raised("server", 1, "cpu", 50, size=90)
    found = fleet.entries()
    assert [*found] == ["cold", "large", "small", "server"]
    assert found["large"].summary.startswith("Likely a fouled exchanger")
    assert found["large"].since == START + DAY - HOUR
    assert f"{RETURN} is off. Now {RETURN} reads 45 °C" in found["large"].evidence


def test_other_plant_ranks_by_its_formula_or_else_by_size():
    machines = [sample(n, h * HOUR, load=v) for h in range(9) for n, v in (("a", 3), ("b", 7))]
    formula = {"impact": "load * 2", "impact_unit": "€/day"}
    for settings, order, impact in (({}, ["a", "b"], None), (formula, ["b", "a"], (14, "€/day"))):
        fleet = Fleet(worklist=settings).run(machines)
        fleet.raised("a", 0.1, "load", 1, size=5)
        fleet.raised("b", 0.1, "load", 1, size=2)
        assert ([*fleet.entries()], fleet.entries()["b"].impact) == (order, impact)


def test_alike_alerts_that_keep_coming_are_one_job_unless_they_were_false():
    fleet = Fleet().run(substation("again", 0, 9), substation("varied", 0, 9))
    raised = [fleet.raised("again", day, RETURN, 5, until=day + 0.2) for day in (2, 4, 6)]
    for day, channel in ((2, RETURN), (4, "flow"), (6, "heat_power")):
        fleet.raised("varied", day, channel, 5, until=day + 0.2)
    (entry,) = fleet.entries().values()
    assert (entry.reasons, entry.alerts) == (("recurring",), tuple(a.id for a in raised[::-1]))
    assert entry.since == raised[0].onset and entry.faults[0].name == "fouling"
    fleet.act("false_alarm", raised[0])
    assert fleet.entries() == {}


@pytest.mark.parametrize("wears", [True, False])
def test_wear_has_a_trend_and_a_date_and_a_step_has_none(wears):
    def pump(hour):
        on, level = hour % 3 == 0, 2 + 0.1 * hour / 24 if wears else 2 + (hour > 48)
        return sample("p", hour * HOUR, current=9 * on, vibration=level if on else 0.05)

    fleet = Fleet(channels={"vibration": {"max": 7}}).run(map(pump, range(20 * 24)))
    fleet.raised("p", 1, "vibration", 3, rule="drift")
    entry = fleet.entries()["p"]
    if wears:
        assert entry.trend.meets_limit == pytest.approx(START + 50 * DAY, abs=HOUR)
        assert "rises by 0.1 a day, and would meet its limit of 7 on" in entry.evidence[-1]
    else:
        assert entry.trend is None


@pytest.fixture
def warm():
    return Fleet().run(peers(0, 5), substation("bad", 0, 5, warm=15))


def test_an_entry_is_taken_and_that_is_undone(warm):
    action = warm.act("take", station="bad", note="Tuesday")
    entry = warm.entries()["bad"]
    assert (entry.status, entry.due, entry.handling.note) == ("taken", True, "Tuesday")
    actions.mark_undone(warm.db, action.id, warm.view.now, "test")
    assert warm.entries()["bad"].status == "open"


def test_an_entry_is_put_off_until_its_time_or_a_new_kind_of_alert(warm):
    warm.act("put_off", station="bad", end=START + 7 * DAY)
    assert not warm.run(peers(5, 6), substation("bad", 5, 6, warm=15)).entries()["bad"].due
    alert = warm.raised("bad", 5.5, "flow", 9)
    assert warm.entries()["bad"].due
    warm.resolved(alert, 5.6)
    assert not warm.entries()["bad"].due
    warm.raised("bad", 1, "heat_power", -30, until=2)
    urgent = warm.raised("bad", 5.7, "heat_power", -30, rule="no_heat")
    assert warm.entries()["bad"].due
    warm.resolved(urgent, 5.8)
    assert warm.run(peers(6, 8), substation("bad", 6, 8, warm=15)).entries()["bad"].due


@pytest.mark.parametrize(("left", "result"), [(0, "worked"), (14, "failed")])
def test_a_repair_is_judged_a_day_later(warm, left, result):
    warm.act("close", station="bad", note="cleaned")
    entry = warm.run(peers(5, 5.5), substation("bad", 5, 5.5, warm=left)).entries()["bad"]
    assert (entry.status, entry.repair.result) == ("closed", "checking")
    entry = warm.run(peers(5.5, 7), substation("bad", 5.5, 7, warm=left)).entries()["bad"]
    assert (entry.repair.result, entry.due) == (result, result == "failed")
    saved = excess(100, 15, 35) - excess(100, left, 35)
    assert entry.repair.saved.value == pytest.approx(saved, abs=3)


@pytest.mark.parametrize(("channel", "result"), [(RETURN, "failed"), ("flow", "worked")])
def test_only_the_same_trouble_coming_back_fails_a_repair(channel, result):
    fleet = Fleet().run(substation("s", 0, 2))
    alert = fleet.raised("s", 1, RETURN, 5)
    fleet.act("close", station="s")
    assert not fleet.entries()["s"].due
    fleet.resolved(alert, 2.1)
    assert fleet.run(substation("s", 2, 5)).entries()["s"].repair.result == "worked"
    fleet.raised("s", 4, channel, 5)
    entry = fleet.entries()["s"]
    assert (entry.status, entry.repair.result) == ("open", result)
