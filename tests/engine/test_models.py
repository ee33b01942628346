import math
import random

import numpy as np
import pytest
from msgspec.structs import astuple

from monitor.backend import metrics
from monitor.model import fitting
from monitor.model.assess import Query, assess
from monitor.model.model import Model
from monitor.replay import player
from tests.support.plant import DAY, HOUR, MINUTE, QUICK, START, Plant, pump, sample, together

DETECTORS = ["cblof", "lof", "dbscan", "iforest", "hst", "ensemble", "review", "auto"]


def with_model(**model):
    return QUICK | {"model": QUICK["model"] | model}


@pytest.mark.parametrize("detector", ["lof", "cblof"])
@pytest.mark.parametrize("channels", [1, 4])
def test_about_one_fresh_step_in_a_hundred_is_over_the_99th_percentile(detector, channels):
    over = []
    for seed in range(8):
        values = np.random.default_rng(seed).normal(size=(5000, channels))
        plant = Plant(fit_first=3000, step="1s", model={"detector": detector, "percentile": 99})
        plant.feed(
            sample("s", t, **dict(zip("abcd", row, strict=False))) for t, row in enumerate(values)
        )
        over += [score.score > score.threshold for score in plant.scores]
    assert 0.005 < np.mean(over) < 0.02


@pytest.mark.parametrize(
    "model",
    [{"detector": name, "clusters": 8} for name in DETECTORS]
    + [{"features": ["shift", "std", "slope"]}, {"window": 1}, {"window": "20m"}],
    ids=str,
)
def test_every_method_finds_a_plain_fault_and_survives_being_stored(model):
    plant = Plant(**with_model(**model)).feed(pump(0, 400), pump(400, 440, temp=8))
    [alert] = plant.fired()
    assert alert.causes[0].channel == "temp" and alert.time >= START + 400 * MINUTE
    station, steps = plant.view.station("p"), plant.player.archive.between("p")
    models = station.model, Model.unpack(station.model.pack())
    fitted, stored = assess([Query.of(each, steps, 100) for each in models])
    assert fitted.by_signal == stored.by_signal


def test_scores_and_alerts_do_not_depend_on_batching_or_on_idle_ticks(monkeypatch):
    settings = QUICK | {"groups": {"g": {"stations": "*", "peers": True}}}
    streams = [pump(0, 900, name) for name in "abc"]
    samples = together(
        *streams, pump(0, 500, "d"), pump(560, 700, "d", temp=4), pump(700, 900, "d")
    )
    whole = Plant(**settings).feed(samples)
    monkeypatch.setattr(player, "_BATCH", 1)
    single = Plant(**settings).feed(samples)
    at_once = Plant(**settings)
    at_once.player.play(
        (START + DAY, each) for each in samples
    )  # no time passes, so nothing goes idle

    def outcome(plant):
        alerts = [alert for alert in plant.alerts if alert.kind != "silent"]
        return sorted(astuple(score)[1:] for score in plant.scores), alerts

    assert whole.fired("anomaly", "d")
    assert (whole.scores, whole.alerts) == (single.scores, single.alerts)
    assert outcome(whole) == outcome(at_once)


def test_scoring_waits_for_its_model_while_other_stations_go_on():
    plant = Plant(**QUICK).feed(pump(0, 320))
    engine = plant.player.archive.engine
    for each in together(pump(0, 330, "new"), pump(320, 330)):
        engine.ingest(each, START + DAY)
    engine.drain()
    assert engine.queues.waiting == 29
    assert [score.station for score in engine.scoring.scores] == ["p"] * 10
    plant.player.settle()
    assert sum(score.station == "new" for score in plant.scores) == 29


def test_the_old_model_stays_in_use_when_a_refit_fails(monkeypatch):
    plant = Plant(**QUICK).feed(pump(0, 305))
    first = plant.view.station("p").model
    monkeypatch.setattr(fitting, "calibrate", lambda *_: 1 / 0)
    plant.feed(pump(305, 600), pump(600, 640, temp=4))
    assert plant.view.station("p").model is first
    assert "arithmetic failed" in plant.view.station("p").fit_failure
    assert b'fit_failing{station="p"} 1' in b"".join(
        metrics._of_stations([plant.view], plant.view.config, False)
    )
    assert plant.view.counts["failed_fits"] and plant.fired("anomaly")


def test_a_slow_drift_is_caught_although_each_refit_sees_little_of_it():
    drifting = (next(pump(m, m + 1, temp=(m - 1000) / 800)) for m in range(1000, 6000))
    slowed = (s.replace(time=10 * s.time - 9 * START) for s in (*pump(0, 1000), *drifting))
    plant = Plant(
        **with_model(history="600 steps", refit="60 steps") | {"step": "10m"},
        channels={"temp": {"direction": "up"}},
    ).feed(slowed)
    assert (
        plant.fired("anomaly")[0].causes[0].channel == "temp" and plant.view.station("p").standing
    )


def test_fifty_correlated_channels():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1500, 2)) @ rng.normal(size=(2, 50)) + rng.normal(0, 0.1, (1500, 50))
    values[1400:, 17] += 1  # well inside its own range
    names = [f"c{n}" for n in range(50)]
    plant = Plant(step="1m").feed(
        sample("s", m * MINUTE, **dict(zip(names, row, strict=True)))
        for m, row in enumerate(values)
    )
    [alert] = plant.fired()
    assert alert.causes[0].channel == "c17" and alert.time > START + 1400 * MINUTE


@pytest.mark.parametrize("detector", ["lof", "cblof"])
def test_constant_and_all_zero_readings_score_in_a_sensible_order(detector):
    levels = [0] * 350 + [0.001] * 30 + [5] * 30
    plant = Plant(**with_model(detector=detector)).feed(
        sample("s", m * MINUTE, a=level, b=0) for m, level in enumerate(levels)
    )
    [alert] = plant.fired()
    assert alert.time > START + 380 * MINUTE
    assert all(math.isfinite(score.score) for score in plant.scores)


def test_a_lone_channel_is_found_at_a_usual_value_at_an_unusual_time():
    def demand(hour, busy):
        return sample("s", hour * HOUR, flow=(80 if busy else 20) + random.Random(hour).gauss(0, 1))

    plant = Plant().feed(demand(h, 8 <= h % 24 < 18 or h >= 30 * 24) for h in range(30 * 24 + 7))
    [alert] = plant.fired()
    assert alert.time > START + 30 * DAY
    assert alert.causes[0][1:3] == (pytest.approx(80, abs=4), pytest.approx(20, abs=2))


def test_the_time_of_day_is_local_through_daylight_saving():
    def morning(hour):
        local = (hour + 1 + (hour >= 87 * 24 + 1)) % 24  # Oslo's clocks go forward on 29 March
        level = 50 + 30 * math.sin(2 * math.pi * local / 24)
        return sample("s", hour * HOUR, flow=level + random.Random(hour).gauss(0, 1))

    def error(zone):
        plant = Plant(timezone=zone).feed(morning(hour) for hour in range(65 * 24, 89 * 24))
        steps = plant.player.archive.between("s")[-40:-1]
        return np.abs(steps.mean - steps.expected).mean()

    assert error("Europe/Oslo") < error("UTC") / 2


def test_a_new_station_is_scored_by_the_pooled_model_until_it_has_its_own():
    plant = Plant(**with_model(scope="pooled-until-warm"), groups={"g": {"stations": "*"}})
    old = [pump(0, 900, name) for name in "ab"]
    plant.feed(
        together(*old, pump(400, 420, "c"), pump(420, 460, "c", temp=5), pump(460, 900, "c"))
    )
    [alert] = plant.fired()
    assert alert.station == "c" and alert.time < START + 440 * MINUTE
    assert plant.view.station("c").model_since > START + 700 * MINUTE


def test_fit_first_fits_once_on_exactly_those_rows():
    plant = Plant(fit_first=100, **QUICK).feed(pump(0, 900)).finish()
    assert plant.scores[0].time == START + 100 * MINUTE and len(plant.scores) == 800
    assert plant.view.counts["fits"] == 1
    model = plant.view.station("p").model
    assert model.last == START + 99 * MINUTE


def noise(count, step):
    values = np.random.default_rng(1).normal(50, 1, (count, 3))
    return [sample("s", n * step, a=a, b=b, c=c) for n, (a, b, c) in enumerate(values)]


def test_a_smaller_budget_raises_the_threshold_and_a_percentile_overrules_it():
    def threshold(budget, **model):
        plant = Plant(fit_first=1000, alerts={"budget": budget}, model=model)
        return plant.feed(noise(1010, MINUTE)).scores[0].threshold

    assert threshold("1/1h") < threshold("2/d") < threshold("1/30d") < threshold("1/300d")
    assert threshold("1/1h", percentile=99) == threshold("1/300d", percentile=99)


@pytest.mark.parametrize("step", [1, HOUR])
def test_noise_stays_within_the_budget(step):
    months = 4000 * step / (30 * DAY)
    assert len(Plant().feed(noise(4500, step)).fired()) <= 2 * months


def test_stations_assessed_together_score_as_each_does_alone():
    plant = Plant(**QUICK).feed(together(*(pump(0, 340, name) for name in "abc")))
    stations = [plant.view.station(name) for name in "abc"]
    steps = {s.name: plant.player.archive.between(s.name) for s in stations}
    steps["b"].mean[-3:, 0] = np.nan
    steps["c"].mean[-3:, 1] += 5
    queries = [Query.of(s.model, steps[s.name], 1) for s in stations]
    alone = [assess([query])[0].by_signal for query in queries]
    assert [assessment.by_signal for assessment in assess(queries)] == alone
    assert len({max(sizes) for (sizes,) in alone}) > 1


def test_a_total_that_only_rises_is_not_judged_by_its_level():
    rng = np.random.default_rng(0)
    rates = rng.uniform(1, 2, 1500) * np.linspace(1, 2, 1500)
    plant = Plant(fit_first=300)
    plant.feed(sample("s", m * MINUTE, total=total) for m, total in enumerate(rates.cumsum()))
    assert len(plant.scores) > 1000 and not plant.alerts


@pytest.mark.parametrize(
    ("readings", "warning"),
    [
        (lambda _: {"level": 3, "temp": 20}, "no channel changed"),
        (lambda m: {"current": 0, "flow": 0, "temp": 20 + m % 3}, "looks switched off"),
        (lambda m: {"leak": 0, "temp": 20 + m % 3}, None),
    ],
)
def test_a_model_says_when_its_warm_up_was_unfit_to_learn_from(readings, warning):
    plant = Plant(**QUICK).feed(sample("s", m * MINUTE, **readings(m)) for m in range(310))
    said = plant.view.station("s").model.warning
    assert warning in said if warning else said is None


def test_a_limit_that_is_broken_while_steps_wait_changes_no_fit(monkeypatch):
    samples = [*pump(0, 301), *pump(301, 305, temp=20), *pump(305, 340)]
    settings = QUICK | {"channels": {"temp": {"max": 70}}}
    whole = Plant(**settings).feed(samples[:304], samples[304:])
    monkeypatch.setattr(player, "_BATCH", 1)
    assert whole.fired("limit") and whole.scores == Plant(**settings).feed(samples).scores
