import random

import pytest

from monitor.records import Cause, Sample
from tests.support.plant import DAY, HOUR, MINUTE, QUICK, START, Plant, pump, sample, together


def minute(alert):
    return (alert.time - START) / MINUTE


def test_an_anomaly_names_its_cause_and_clears_slowly():
    #  healthy 0..400 | temp +5 until 460 | healthy
    plant = Plant(**QUICK).feed(pump(0, 400), pump(400, 460, temp=5), pump(460, 600))
    fired, resolved = plant.alerts
    assert minute(fired) == 401 and 470 <= minute(resolved) <= 490
    assert (resolved.id, resolved.resolution) == (fired.id, "recovered")
    channel, observed, expected, *_ = fired.causes[0]
    assert (channel, observed, expected) == (
        "temp",
        pytest.approx(65, abs=1),
        pytest.approx(60, abs=0.5),
    )
    assert fired.summary.startswith(f"p: temp {observed:g}, expected {expected:g}")
    firing = [(score.time - START) / MINUTE for score in plant.scores if score.firing]
    assert (firing[0], firing[-1]) == (minute(fired), minute(resolved) - 1)


@pytest.mark.parametrize(("alerts", "end"), [({}, 401), ({"hold": "15 steps"}, 403)])
def test_one_odd_reading_or_a_blip_shorter_than_the_hold_pages_no_one(alerts, end):
    plant = Plant(**QUICK, alerts=alerts)
    plant.feed(pump(0, 400), pump(400, end, temp=50), pump(end, 500))
    assert plant.scores and not plant.alerts


def test_a_broken_relation_is_found_inside_the_normal_range():
    plant = Plant(**QUICK).feed(pump(0, 400), pump(400, 460, pressure=3))
    assert plant.fired("anomaly")[0].causes[0].channel in ("pressure", "flow")


@pytest.mark.parametrize(
    ("channel", "offset", "fires"),
    [
        ({"direction": "up"}, 5, True),
        ({"direction": "up"}, -5, False),
        ({"direction": "down"}, -5, True),
        ({"min_deviation": 8}, 5, False),
        ({"min_deviation": 3}, 5, True),
        ({"role": "context"}, 30, False),
    ],
)
def test_a_channel_can_say_which_deviations_matter(channel, offset, fires):
    plant = Plant(**QUICK, channels={"temp": channel}).feed(
        pump(0, 400), pump(400, 480, temp=offset)
    )
    assert bool(plant.fired()) == fires


def test_a_deviation_that_does_not_matter_hides_no_other():
    plant = Plant(**QUICK, channels={"temp": {"direction": "up"}})
    [alert] = plant.feed(pump(0, 400), pump(400, 480, temp=-30, flow=6)).fired()
    assert "temp" not in [cause.channel for cause in alert.causes]


def test_a_lasting_change_keeps_firing_through_many_refit_periods():
    plant = Plant(**QUICK).feed(pump(0, 400), pump(400, 3000, temp=4))
    assert [alert.status for alert in plant.alerts] == ["firing"]


def test_a_fault_is_not_learnt_so_its_repeat_fires_too():
    plant = Plant(**QUICK).feed(
        pump(0, 400), pump(400, 800, temp=4), pump(800, 1400), pump(1400, 1450, temp=4)
    )
    assert len(plant.fired("anomaly")) == 2


def test_one_glitch_in_the_warm_up_does_not_blind_the_model():
    plant = Plant(**QUICK).feed(
        pump(0, 100), pump(100, 101, temp=65535), pump(101, 400), pump(400, 450, temp=4)
    )
    assert plant.fired("anomaly")[0].causes[0].channel == "temp"


def test_a_limit_fires_at_the_first_reading_and_once_while_it_hovers():
    values = [11, 9.9, 10.1, 9.9, 10.2, 9, 9, 9]
    plant = Plant(channels={"bar": {"max": 10}})
    fired, resolved = plant.feed(sample("s", n, bar=v) for n, v in enumerate(values)).alerts
    assert (fired.time - START, fired.severity, fired.causes) == (
        0,
        "critical",
        (Cause("bar", 11, 10),),
    )
    assert fired.summary == "s: bar 11, above its maximum of 10"
    assert resolved.time - START == 7


def test_a_limit_takes_a_hold_and_a_condition():
    limit = {"min": 60, "hold": "30m", "when": {"channel": "power", "above": 20}}
    #           night, cold    | start-up: 15 min | warm       | cold under load
    timeline = [(0, 23)] * 20 + [(90, 40)] * 2 + [(90, 75)] * 4 + [(90, 50)] * 4
    plant = Plant(channels={"supply": limit}).feed(
        sample("s", n * 900, supply=supply, power=power)
        for n, (power, supply) in enumerate(timeline)
    )
    [alert] = plant.fired()
    assert alert.time - START == 28 * 900
    assert alert.summary.endswith("below its minimum of 60 while power is above 20")


def frozen(samples, *channels):
    held = {}
    for each in samples:
        pairs = zip(each.channels, each.values, strict=True)
        yield each.replace(
            values=tuple(held.setdefault(c, v) if c in channels else v for c, v in pairs)
        )


def test_a_frozen_sensor_is_one_stuck_alert_and_no_anomaly():
    plant = Plant(**QUICK).feed(pump(0, 400), frozen(pump(400, 500), "flow"), pump(500, 600))
    assert [(a.status, a.kind, a.channel) for a in plant.alerts] == [
        ("firing", "stuck", "flow"),
        ("resolved", "stuck", "flow"),
    ]


def test_a_hung_logger_is_one_alert():
    plant = Plant(**QUICK).feed(pump(0, 400), frozen(pump(400, 500), "flow", "pressure", "temp"))
    [alert] = plant.fired()
    assert {cause.channel for cause in alert.causes} == {"flow", "pressure", "temp"}


def test_a_channel_that_is_constant_or_rests_in_health_is_never_stuck():
    noise = random.Random(0)
    power = [noise.gauss(50, 2) if m % 60 < 40 and m < 400 else 0 for m in range(700)]
    plant = Plant(**QUICK).feed(
        sample("s", m * MINUTE, setpoint=21, power=p) for m, p in enumerate(power)
    )
    assert plant.scores and not plant.fired("stuck")


def test_a_station_that_stops_is_silent_until_it_returns():
    plant = Plant(**QUICK).feed(pump(0, 20)).wait_until(23 * MINUTE)
    assert not plant.alerts
    plant.feed(pump(60, 62))
    assert [(a.kind, a.status, round(minute(a))) for a in plant.alerts] == [
        ("silent", "firing", 25),
        ("silent", "resolved", 60),
    ]


def test_time_in_which_we_could_not_listen_makes_no_station_silent():
    plant = Plant(**QUICK).feed(pump(0, 20))
    engine = plant.player.archive.engine
    engine.tick(START + DAY, listened=0)
    engine.tick(START + DAY + 60, listened=60)
    assert not plant.view.firing()


def test_a_death_marks_a_known_station_silent():
    deaths = [Sample(name, START + 10, (), (), own_time=False, dead=True) for name in ("s", "node")]
    plant = Plant().feed([Sample("s", START, ("x",), (1.0,), on_change=True), *deaths])
    assert [a.summary for a in plant.wait_until(20).fired()] == ["s: its connection is lost"]


def test_a_group_that_falls_silent_is_one_alert_and_a_straggler_gets_its_own():
    names = [f"s{n}" for n in range(5)]
    plant = Plant(**QUICK, groups={"all": {"stations": "*"}})
    plant.feed(together(*(pump(0, 20, name) for name in names)))
    plant.feed(together(*(pump(60, 90, name) for name in names[1:])))
    fleet, straggler = plant.fired()
    assert (fleet.kind, fleet.station, fleet.members) == ("fleet", None, tuple(names))
    assert (straggler.kind, straggler.station) == ("silent", "s0")


def test_a_station_that_stays_away_ages_out():
    plant = Plant(**QUICK, alerts={"retire_after": "2d"}).feed(pump(0, 400)).wait_until(3 * DAY)
    assert plant.resolutions() == ["retired"] and not plant.view.names()
    assert len(plant.scores) == 100 and len(plant.history("p", "temp")) == 400


def test_a_jump_of_the_readings_clock_raises_nothing():
    ahead = [each.replace(time=each.time + HOUR) for each in pump(400, 500)]
    plant = Plant(**QUICK).feed(pump(0, 400))
    plant.player.play((each.time - HOUR, each) for each in ahead)
    assert len(plant.scores) == 199 and not plant.alerts


def test_a_first_burst_of_topics_does_not_set_the_stations_rhythm():
    polled = [sample("s", n * 900 + i, **{c: n}) for n in range(12) for i, c in enumerate("abcdef")]
    plant = Plant().feed(polled)
    assert not plant.alerts
    assert [alert.channel for alert in plant.wait_until(DAY).fired("silent")] == [None]


@pytest.mark.parametrize("others_report", [False, True])
def test_a_limits_hold_runs_on_while_a_value_sent_on_change_stands(others_report):
    plant = Plant(step="1m", channels={"bar": {"max": 10, "hold": "5m", "on_change": True}})
    others = pump(1, 10 * others_report)
    plant.feed([sample("p", 0, bar=11), *others]).wait_until(10 * MINUTE)
    assert [round(minute(alert)) for alert in plant.fired("limit")] == [5]
