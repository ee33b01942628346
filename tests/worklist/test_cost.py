"""What puts a substation on the work list without an alert, and what it is said to cost."""

import pytest

from monitor.survey.surveyor import work_list
from tests.support.plant import HOUR, sample
from tests.worklist.fleet import Fleet, peers, substation


def excess(kw, cooling, sound):
    return kw * 24 / 1.163 * (1 / cooling - 1 / sound)


def test_cost_decides_who_is_listed():
    def listed(**worklist):
        streams = (substation(name, 0, 5, *size) for name, size in sizes.items())
        found = Fleet(worklist=worklist).run(peers(0, 5), *streams).entries()
        return [name for name in found if name in sizes]

    sizes = {"school": (400, 6), "house": (1.5, 15), "tower": (2000, 3)}
    assert listed() == ["school"]
    assert listed(min_excess_flow=0.3, cooling_margin=1) == ["tower", "school", "house"]


def test_a_formula_turns_the_excess_flow_into_money():
    worklist = {"impact": "excess_flow * 4.5", "impact_unit": "kr/day", "sound_cooling": 40}
    entry = (
        Fleet(worklist=worklist).run(substation("bad", 0, 6, warm=15)).entries()["bad"].to_json()
    )
    daily = 4.5 * excess(100, 25, 40)
    assert entry["impact"] == {"value": pytest.approx(daily, 0.03), "unit": "kr/day"}
    assert entry["impact_per_year"] == {
        "value": pytest.approx(365 * daily, 0.03),
        "unit": "kr/year",
    }


def registers(name, kwh, cooling, hours):
    for hour in range(0, 8 * 24 + 1, hours):
        used = kwh * hour / 24
        volume = round(3e4 + used / 1.163 / cooling, 2)
        yield sample(name, hour * HOUR, energy=9e5 + round(used), volume=volume)


@pytest.mark.parametrize(("hours", "step"), [(1, "1h"), (1, "6h"), (24, "1d")])
@pytest.mark.parametrize("with_temperatures", [False, True])
def test_two_registers_are_enough_at_any_interval(hours, step, with_temperatures):
    sizes = {f"ok{n}": (80, 34 + n % 3) for n in range(7)} | {
        "flats": (900, 20),
        "school": (7000, 29),
    }
    channels = {"energy": {"counter": True}, "volume": {"counter": True}}
    derived = {"supply_temp": "70", "return_temp": "70 - energy / volume / 1.163"}
    fleet = Fleet(step=step, channels=channels, derived=derived if with_temperatures else {})
    found = fleet.run(*(registers(name, *size, hours) for name, size in sizes.items())).entries()
    assert [*found] == ["school", "flats"]
    assert found["school"].impact.value == pytest.approx(excess(7000 / 24, 29, 34), 0.05)
    assert found["school"].faults[0].name == "high_return"


def test_an_empty_list_says_which_stations_could_not_be_judged():
    counters = {"e": {"counter": True}, "energy": {"counter": True}}
    channels = {"a": "e", "b": "energy", "server": "cpu"}
    others = [sample(n, h * HOUR, **{c: h}) for h in range(9) for n, c in channels.items()]
    fleet = Fleet(channels=counters).run(substation("alone", 0, 5), substation("new", 4, 5), others)
    entries, notes = work_list(fleet.player.archive)
    told = dict(note.split(": cooling not judged, as it ") for note in notes)
    words = {"a": "init heating", "b": "no volume", "alone": "no peers", "new": "under 3 days"}
    assert entries == [] and told.keys() == words.keys()
    assert all(words[name] in told[name] for name in words)
