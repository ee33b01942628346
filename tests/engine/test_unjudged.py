"""No station is healthy while one of its sensors is not judged."""

import random

import pytest

from tests.support import recording
from tests.support.plant import DAY, HOUR, MINUTE, QUICK, START, Plant, pump, sample

FAST = {"step": "1s", "model": {"warmup": "300 steps"}}


def three_topics(end, error=0, upload=1, order=1, jumps="c", at=700):
    """Arrivals and samples. The clock of `c` is so far ahead, and it uploads so seldom."""
    noise, pairs = random.Random(0), []
    for time in range(end):
        for name in "abc":
            value = noise.gauss(50, 1) + 20 * (name == jumps and time >= at)
            arrival = (time // upload + 1) * upload - 0.5 if name == "c" else time + 0.1
            pairs.append((arrival, sample("p", time + error * (name == "c"), **{name: value})))
    return sorted(pairs, key=lambda pair: (pair[0], order * pair[1].time))


@pytest.mark.parametrize(
    "source",
    [
        {"error": -3},
        {"error": -90},
        {"error": 3, "jumps": "a"},
        {"error": 40, "jumps": "b"},
        {"upload": 60},
        {"upload": 60, "order": -1},
    ],
    ids=str,
)
def test_a_source_that_lags_or_leads_is_waited_for(source):
    plant = Plant(**FAST).deliver(three_topics(900, **source))
    alerts = [alert for alert in plant.fired() if alert.time > START + 600]
    assert [(a.kind, a.causes[0].channel) for a in alerts] == [
        ("anomaly", source.get("jumps", "c"))
    ]
    assert all(alert.kind == "anomaly" for alert in plant.fired())


def test_the_wait_ends_when_the_clock_is_set():
    plant = Plant(**FAST).deliver(three_topics(400, error=-30))
    assert plant.view.now - plant.scores[-1].time > 30
    plant.deliver(three_topics(600)[1200:])
    assert plant.view.now - plant.scores[-1].time < 2


def test_a_channel_that_no_step_can_wait_for_is_unwatched_and_someone_is_told():
    noise = random.Random(0)

    def readings(first, end, error):
        for each in pump(first, end):
            yield each.time - START, each
            yield each.time - START, sample("p", each.time - START + error, level=noise.gauss(5, 1))

    plant = Plant(**QUICK).deliver(readings(0, 400, 0), readings(400, 420, -3 * HOUR))
    assert plant.condition() != "healthy" and plant.fired("monitor")
    plant.deliver(readings(420, 640, -3 * HOUR))
    (alert,) = plant.view.firing()
    assert alert.summary.startswith("level of p is not being judged: it comes 3h after")
    assert plant.condition() == "unwatched"
    assert plant.deliver(readings(640, 800, 0)).condition() == "healthy"
    assert not plant.view.firing()


def test_one_backlog_of_a_sensor_makes_no_step_wait():
    def level(minute):
        return sample("p", minute * MINUTE, level=minute)

    plant = Plant(**QUICK).feed(pump(0, 400))
    plant.deliver((399 * MINUTE, level(minute)) for minute in range(360, 400))
    assert plant.feed(pump(400, 405)).scores[-1].time == START + 403 * MINUTE


def test_channels_past_the_bound_are_reported_and_those_with_a_limit_are_kept():
    plant = Plant(step="1m", bounds={"channels": 2}, channels={"d": {"max": 3}})
    plant.feed(sample("p", m * MINUTE, a=1, b=2, c=3, d=4 * (m == 0)) for m in range(5))
    assert [alert.kind for alert in plant.fired()] == ["limit", "monitor"]
    assert "c of p is not being judged" in plant.fired()[1].summary
    assert plant.condition() == "unwatched"
    plant.feed(sample("p", m * MINUTE, a=1, b=2, d=0) for m in range(5, 70))
    assert plant.condition() == "warming" and not plant.view.firing()


def without(samples, channel):
    for each in samples:
        kept = {c: v for c, v in zip(each.channels, each.values, strict=True) if c != channel}
        yield sample(each.station, each.time - START, **kept)


def test_a_limit_has_not_recovered_because_its_condition_has_no_reading():
    limit = {"temp": {"max": 70, "when": {"channel": "flow", "above": 1}}}
    plant = Plant(**QUICK, channels=limit).feed(pump(0, 20, temp=20))
    plant.feed(without(pump(20, 60, temp=20), "flow"))
    assert not plant.resolutions()
    assert plant.feed(without(pump(60, 65), "flow")).resolutions() == ["recovered"]


def test_an_anomaly_has_not_recovered_because_its_channel_has_gone():
    plant = Plant(**QUICK, alerts={"retire_after": "3h"}).feed(pump(0, 400), pump(400, 450, temp=5))
    assert not plant.feed(without(pump(450, 600), "temp")).resolutions()
    assert plant.feed(without(pump(600, 700), "temp")).resolutions() == ["retired"] * 2


def test_an_anomaly_has_not_recovered_because_its_channel_is_ignored(tmp_path):
    with recording.recording(recording.configured(tmp_path)) as recorder:
        (alert,) = recording.feed(recorder, recording.samples(1, 0, 76), checkpoint=True)
        ignored = {alert.causes[0].channel: {"role": "ignore"}}
        recorder.reconfigure(recording.configured(tmp_path, channels=ignored))
        assert [each.resolution for each in recording.commit(recorder)] == ["reconfigured"]


def test_a_replay_shows_a_channel_that_is_blank_for_a_while_and_returns():
    plant = Plant(**QUICK).feed([*pump(0, 50), *without(pump(50, 150), "temp"), *pump(150, 160)])
    assert [(a.kind, a.channel, (a.time - START) // MINUTE) for a in plant.alerts] == [
        *(("silent", "temp", 56), ("silent", "temp", 150))
    ]


@pytest.mark.parametrize("values", [(-1, -2), (1, 2.0**61)])
def test_values_that_python_hashes_alike_are_no_duplicates(values):
    plant = Plant(channels={"x": {"min": -1.5, "max": 9}})
    assert plant.feed(sample("s", 0, x=value) for value in values).fired("limit")


@pytest.mark.parametrize(
    ("before", "after"),
    [({}, {"counter": True}), ({"counter": True}, {"counter": True, "per": "1d"})],
    ids=["counter", "per"],
)
def test_a_channel_that_a_reload_gives_another_meaning_is_learnt_anew(tmp_path, before, after):
    def config(channel):
        model = {"warmup": "100 steps", "refit": "100 steps"}
        return recording.configured(tmp_path, channels={"energy": channel}, model=model)

    def run(first, end, load=10):
        news = []
        for each in pump(first, end):
            minute = (each.time - START) / MINUTE
            totals.append(totals[-1] + random.Random(minute).gauss(load, 0.3))
            each = sample("p", minute * MINUTE, temp=each.values[2], energy=totals[-1])
            recorder.turn([each], each.time, MINUTE)
            recording.fit_all(recorder, each.time)
            news += recording.commit(recorder)
        return [alert for alert in news if alert.status == "firing"]

    totals = [50_000.0]
    with recording.recording(config(before)) as recorder:
        run(0, 150)
        recording.commit(recorder, checkpoint=True)
        recorder.reconfigure(config(after))
        assert not run(150, 450)
        assert run(450, 480, load=30)[0].causes[0].channel == "energy"


def test_an_automatic_step_follows_a_station_that_speeds_up():
    noise, plant = random.Random(0), Plant(model={"warmup": "300 steps"})
    times = [*range(0, 10 * HOUR, HOUR), *range(10 * HOUR, 15 * HOUR, 10)]
    plant.feed(sample("p", time, x=noise.gauss(5, 1)) for time in times)
    assert plant.view.station("p").step == 10 and plant.condition() == "healthy"
    assert not plant.view.rejections["late"]
    assert [alert.kind for alert in plant.wait_until(15.1 * HOUR).view.firing()] == ["silent"]


def test_a_rush_of_readings_does_not_cost_a_settled_station_its_model():
    times = [*range(0, 5 * DAY, HOUR), *range(5 * DAY, 5 * DAY + 6 * HOUR, MINUTE)]
    plant = Plant().feed(sample("p", time, x=time) for time in times)
    assert plant.view.station("p").step == HOUR
