import json
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from benchmarks.detection import baselines, budget, heating, labelled, nab, simulator, skab
from benchmarks.detection.compare import mean, table
from benchmarks.detection.data import (
    DAY,
    HOUR,
    Figure,
    Firing,
    Job,
    Outcome,
    Series,
    read_table,
    write_table,
)
from benchmarks.detection.product import read_outcome
from monitor.config.values import Span
from monitor.records import UserError, format_time
from simulators.heating import Event, Fault, Scenario

MIDNIGHT = 20_000 * DAY


def fired(*alerts):
    return Outcome(list(alerts), {})


@pytest.fixture
def winter(tmp_path):
    """Two stations for 44 days, in the public layout, with a blank and an unrounded value."""
    (tmp_path / "datasets").mkdir()
    header = "datetime,t_amb,t_ref,t_sup_prim,t_ret_prim,t_sup_sec,t_ret_sec,qizm,co2"
    times = (format_time(MIDNIGHT + n * HOUR)[:-1].replace("T", " ") for n in range(44 * 24 + 1))
    rows = [f"{t},1.6800002,0,80,40,45,38,{'' if n == 5 else 50}," for n, t in enumerate(times)]
    for station in ("L4", "L12"):
        (tmp_path / f"datasets/xai4heat_2024-25_{station}.csv").write_text(
            "\n".join([header, *rows])
        )
    return tmp_path


def test_heating_builds_its_faults_from_either_layout(winter):
    clean, faulty = (read_table(job.path) for job in heating.prepare(winter, winter).jobs)
    assert list(clean["L4"].values[0]) == [1.68, 80, 40, 45, 38, 50]
    assert len(clean["L4"].times) == 44 * 24
    faults = heating.schedule(heating.load(winter))  # now from the clean.csv just written
    assert [(f.station, f.kind, (f.start - MIDNIGHT - 9 * HOUR) / DAY) for f in faults] == [
        ("L12", "fouling", 22),
        ("L12", "offset", 30),
        ("L12", "pump", 38),
        ("L4", "offset", 24),
        ("L4", "pump", 32),
        ("L4", "valve", 40),
    ]
    onset = clean["L4"].times.searchsorted(faults[4].start)
    pump = faulty["L4"].values[onset + np.array([-1, 0, 1, 2, 23, 24]), 4:]
    assert pump.tolist() == [[38, 50], [38, 20], [34, 20], [30, 20], [30, 20], [38, 50]]


def test_heating_counts_alerts_from_day_14_and_only_those_starting_in_a_fault(winter):
    fleet = heating.load(winter)
    faults = heating.schedule(fleet)
    late = MIDNIGHT + 20 * DAY
    clean = Outcome(
        [Firing(MIDNIGHT, "L4"), Firing(late, "L4", "silent"), Firing(late, None, "fleet")],
        {"L4": (np.array([MIDNIGHT, late, late + 1]), np.array([True, True, False]))},
    )
    faulty = fired(
        Firing(faults[0].start + HOUR, "L12", cause="primary_return_temp"),
        Firing(faults[1].start + 5 * HOUR, "L12", cause="secondary_supply_temp"),
        Firing(faults[1].start + 3 * HOUR, "L12", cause="heat_power"),
        Firing(faults[2].start - 1, "L12"),
        Firing(faults[3].start, "L12"),
    )
    figures = mean([heating.judge(fleet, faults, [clean, faulty])])
    assert list(figures.values())[:5] == ["0.50", "50.0%", "0.33", "2.00", "0.50"]
    assert (figures["offset: found of 2"], figures["pump: found of 2"]) == ("1", "0")


def test_skab_hides_the_labels_and_carries_each_state_forward(tmp_path):
    with pytest.raises(UserError, match="no CSV file"):
        skab.prepare(tmp_path, tmp_path)
    rows = [f"{format_time(n)};1;{float(n >= 406)};0.0" for n in range(410)]
    (tmp_path / "0.csv").write_text("\n".join(["datetime;Current;anomaly;changepoint", *rows]))
    benchmark = skab.prepare(tmp_path, tmp_path)
    assert read_table(benchmark.jobs[0].path)["pump"].channels == ("Current",)
    outcome = Outcome([], {"pump": (np.array([403.0, 409]), np.array([True, False]))})
    assert list(mean([benchmark.judge([outcome])]).values()) == ["1", "0.600", "50.00%", "25.00%"]
    assert benchmark.judge([fired()])["missed"].value == 1


@pytest.mark.parametrize(
    ("detections", "score"),
    [
        ([], 0),
        ([400], 100),
        ([149, 400, 450], 100),  # probation and repeats are free
        ([450], 50 + 50 * (2 / (1 + np.exp(-2.5)) - 1) / (2 / (1 + np.exp(-5)) - 1)),
        ([150, 400, 900], 89),
        ([400, 598], 100 + 5.5 * (2 / (1 + np.exp(5)) - 1)),
    ],
)
def test_nab_standard_profile(detections, score):
    file = nab.Labelled(Series(np.arange(1000.0), ("value",), np.zeros((1000, 1))), [(400, 499)])
    assert nab.normalised([nab.tally(file, detections)]) == pytest.approx(score)


def test_a_clock_that_runs_back_keeps_its_rows_in_place(tmp_path):
    series = Series(np.array([0.0, 10, 20, 10, 20, 30]), ("value",), np.arange(6.0)[:, None])
    again = read_table(write_table(tmp_path / "t.csv", {"a": series}))["a"]
    assert (list(again.times), list(again.values[:, 0])) == (list(series.times), list(range(6)))
    assert nab.rows_at(series, [10, 30]) == [1, 5]


def test_simulator_separates_found_false_and_fleet_alerts():
    base = Scenario(stations=2, days=44, start=0)
    faults = (Fault("S01", "leak", 20 * DAY, 21 * DAY), Fault("S02", "silent_station", 30 * DAY))
    scenario = replace(base, faults=faults, events=(Event("cold_front", 25 * DAY, 27 * DAY),))
    outcome = fired(
        Firing(20.5 * DAY, "S01", "silent"),
        Firing(21.1 * DAY, "S01"),  # too late to find the leak, but explained by it
        Firing(22 * DAY, "S01"),
        Firing(26 * DAY, "S02"),
        Firing(26 * DAY, None, "fleet"),
        Firing(30.1 * DAY, "S02", "silent"),
    )
    figures = mean([simulator.judge([scenario], [outcome])])
    assert list(figures.values())[:5] == ["1.00", "1", "1.00", "1", "0"]
    assert (figures["leak: found of 1"], figures["silent_station: found of 1"]) == ("0", "1")


@pytest.mark.parametrize("baseline", ["textbook LOF", "River HST"])
def test_baselines_flag_a_jump_and_never_look_ahead(tmp_path, baseline):
    values = np.random.default_rng(0).normal(size=(700, 2))
    values[650:, 1] += 30

    def run(rows):
        series = Series(900.0 * np.arange(rows), ("a", "b"), values[:rows])
        with threadpool_limits(1):
            return baselines.run_baseline(
                baseline,
                Span(steps=2),
                Span(steps=1),
                Job(write_table(tmp_path / "t.csv", {"s": series}), 4, 500),
            )

    whole, prefix = run(700), run(640)
    assert any(650 <= a.time / 900 < 655 and a.cause == "b" for a in whole.alerts)
    assert list(prefix.states["s"][1]) == list(whole.states["s"][1][:140])


def test_reading_the_files_that_replay_writes(tmp_path):
    scores, alerts, time = tmp_path / "s.csv", tmp_path / "a.jsonl", format_time(60)
    scores.write_text(f"time,station,score,threshold,firing\n{time},a-b,3,2,1\n")
    alert = {"time": time, "station": "a-b", "kind": "stuck", "causes": [{"channel": "flow"}]}
    alert["faults"] = ["sensor_frozen"]
    alerts.write_text("\n".join(json.dumps(alert | {"status": s}) for s in ("firing", "resolved")))
    outcome = read_outcome(scores, alerts, "-b")
    assert outcome.alerts == [Firing(60, "a", "stuck", "flow", ("sensor_frozen",))]
    assert [list(column) for column in outcome.states["a"]] == [[60], [True]]


def test_the_table_has_a_column_per_method():
    assert table({"ours": {"F1": "0.8"}, "theirs": {"F1": "0.7", "odd": "2"}}).splitlines() == [
        "|     | ours | theirs |",
        "| --- | ---: | -----: |",
        "| F1  |  0.8 |    0.7 |",
        "| odd |    - |      2 |",
    ]


def test_figures_are_the_mean_over_runs():
    runs = [{"F1": Figure(0.2), "delay": Figure(np.nan)}, {"F1": Figure(0.5), "delay": Figure(1)}]
    assert mean(runs) == {"F1": "0.35", "delay": "-"}


def test_baselines_wait_for_the_hold_and_the_clear():
    over = np.array([c == "x" for c in "xx..xxx.x..xx"])
    firing = baselines.held(over, hold=3, clear=2)
    assert "".join(".x"[int(f)] for f in firing) == "......xxxx..."


def test_labelled_events_are_widened_and_the_first_rows_are_not_counted(tmp_path):
    labels = [-1] * 10 + [0] * 10 + [1, 1] + [0] * 8 + [1] + [0] * 10
    rows = [f"{format_time(n * HOUR)},{'' if n == 3 else 5},{x}" for n, x in enumerate(labels)]
    (tmp_path / "works.csv").write_text("\n".join(["time,flow,label", *rows]))
    benchmark = labelled.prepare([tmp_path / "works.csv"], tmp_path)
    replayed = benchmark.jobs[0].path.read_text()
    assert "label" not in replayed
    assert len(replayed.splitlines()) == 1 + len(labels)
    alerts = [Firing(hours * HOUR, "works") for hours in (5, 19.5, 21.5, 31.1)]
    states = {"works": (np.array([5, 13]) * HOUR, np.array([True, False]))}
    outcome = Outcome([*alerts, Firing(30 * HOUR, "works", "silent")], states)
    assert mean([benchmark.judge([outcome])]) == {
        "mean event F1": "0.500",
        "works: event F1": "0.50",
        "works: false alerts per station-month": "23.81",  # in 40 hours × 31 / 41 counted rows
        "works: healthy firing": "12.5%",  # 3 of 24 rows, as events are widened by a step
        "works: found of 2": "1",
    }


def test_the_budget_trial_counts_only_scored_time():
    scored = {"a": (np.array([10, 25]) * DAY, np.zeros(2, dtype=bool))}
    figures = budget.judge([60, 60], [Outcome([Firing(20 * DAY, "a")], scored), fired()])
    assert figures["1m: per station-month"].value == 2
