import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn import metrics

from monitor.cli.main import app
from monitor.records import UserError, format_time
from tests.support.daemon import stationwatch
from tests.support.plant import MINUTE, QUICK, START, pump, together

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def replay(tmp_path, capsys):
    settings = QUICK | {"state_dir": str(tmp_path / "state"), "channels": {"temp": {"max": 64.5}}}
    settings["alerts"] = {"flap_window": "0"}  # so that the limit fires only while the anomaly does
    (tmp_path / "c.yaml").write_text(json.dumps(settings))

    def run(samples, *options, labelled=False):
        with (tmp_path / "in.csv").open("w") as file:
            print("time,station,flow,pressure,temp" + ",Fault" * labelled, file=file)
            for each in samples:
                label = [int(400 <= (each.time - START) / MINUTE < 460)] * labelled
                print(
                    format_time(each.time), each.station, *each.values, *label, sep=",", file=file
                )
        scores, alerts = tmp_path / "s.csv", tmp_path / "a.jsonl"
        arguments = [tmp_path / "in.csv", "-c", tmp_path / "c.yaml", "--scores", scores]
        app(
            ["replay", *map(str, [*arguments, "--alerts", alerts, *options])], standalone_mode=False
        )
        assert not (tmp_path / "state").exists()
        lines = [path.read_text().splitlines() for path in (scores, alerts)]
        return *lines, capsys.readouterr().out

    return run


def faulty():
    return [*pump(0, 400), *pump(400, 460, temp=4), *pump(460, 800)]


def test_the_files_and_the_summary(replay):
    scores, alerts, summary = replay(faulty())
    assert scores[0] == "time,station,score,threshold,firing" and len(scores) == 1 + 500
    assert scores[1].startswith("2026-01-01T05:00:00Z,p,")
    fired = next(alert for alert in map(json.loads, alerts) if alert["kind"] == "anomaly")
    assert (fired["status"], fired["station"]) == ("firing", "p")
    assert list(fired["causes"][0]) == ["channel", "observed", "expected", "feature", "unit"]
    assert "per station-month" in summary and "LOF with 12 neighbours" in summary


@pytest.mark.parametrize("rows", [601, 850, 1203])
def test_a_prefix_gives_the_prefix(replay, rows):
    samples = together(faulty(), pump(0, 800, "q"))
    whole, part = replay(samples), replay(samples[:rows])
    for lines, first_lines in zip(whole[:2], part[:2], strict=True):
        assert lines[: len(first_lines)] == first_lines
    assert len(part[0]) == 1 + rows - 600


def test_labels_give_figures_and_never_reach_the_model(replay):
    scores, _, summary = replay(faulty(), "--label", "fault", labelled=True)
    assert scores == replay(faulty())[0]
    rows = list(csv.DictReader(scores))
    truth, firing = [100 <= n < 160 for n in range(500)], [row["firing"] == "1" for row in rows]
    ratio = [float(row["score"]) / float(row["threshold"]) for row in rows]
    printed = dict(
        line.strip().rsplit("  ", 1) for line in summary.partition(" fault:\n")[2].splitlines()
    )
    printed = {name.strip(): value.strip() for name, value in printed.items()}
    assert printed["precision"] == f"{metrics.precision_score(truth, firing):.3f}"
    assert printed["recall"] == f"{metrics.recall_score(truth, firing):.3f}"
    assert printed["F1"] == f"{metrics.f1_score(truth, firing):.3f}"
    assert printed["ROC-AUC"] == f"{metrics.roc_auc_score(truth, ratio):.3f}"
    top = sorted(zip(ratio, truth, strict=True))[-60:]
    assert printed["precision at n"] == f"{sum(label for _, label in top) / 60:.3f}"
    assert printed["detection delay"].startswith(f"median {firing.index(True) - 100}m, 1 of 1")


def test_it_says_why_nothing_was_scored(replay):
    assert "covers 50% of the warm-up" in replay(pump(0, 150))[2]


def test_mistakes_get_a_message(replay, tmp_path):
    with pytest.raises(UserError, match=r"no column broken.*flow, pressure, temp"):
        replay(pump(0, 20), "--label", "broken")
    with pytest.raises(UserError, match="would be overwritten"):
        replay(pump(0, 20), "--report", tmp_path / "in.csv")
    done = stationwatch(
        "replay", tmp_path / "in.csv", "--scores", tmp_path / "no/s.csv", check=False
    )
    assert done.returncode == 1 and "in a folder that exists" in done.stderr


@pytest.mark.parametrize("name", ["heating", "machinery", "ops"])
def test_init_prints_the_starting_config_and_check_takes_it(name, capsys):
    app(["init", name], standalone_mode=False)
    assert capsys.readouterr().out == (CONFIGS / f"{name}.yaml").read_text()
    app(["check", "--config", str(CONFIGS / f"{name}.yaml")], standalone_mode=False)
    assert "is valid" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", [["--help"], ["check", "-c", CONFIGS / "heating.yaml"]])
def test_help_and_check_import_no_numeric_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "monitor", *arguments]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports and "sklearn" not in imports and "numpy" not in imports
