"""`replay --worklist`, `export` and `compare`, through the command line."""

import csv
import io
import json

import pytest

from monitor.cli.main import app
from monitor.config.load import load_config
from monitor.model.fitting import try_fit
from monitor.records import Action, UserError, format_time
from monitor.runtime.recorder import Recorder
from monitor.store.database import open_for_writing
from tests.support.plant import HOUR, QUICK, pump, sample, together
from tests.worklist.fleet import peers, substation


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        app([*map(str, arguments)], standalone_mode=False)
        return capsys.readouterr().out

    return command


def write(path, samples):
    lines = [
        f"{format_time(each.time)},{each.station},{channel},{value}"
        for each in samples
        for channel, value in zip(each.channels, each.values, strict=True)
    ]
    path.write_text("\n".join(["time,station,channel,value", *lines]))
    return path


def config(path, **settings):
    path.write_text(json.dumps(settings))
    return path


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_a_replay_writes_the_work_list(run, tmp_path):
    table = write(tmp_path / "in.csv", together(peers(0, 4), substation("bad", 0, 4, warm=15)))
    settings = config(tmp_path / "c.yaml", channels={"primary_return_temp": {"max": 50}})
    run("replay", table, "-c", settings, "--worklist", "w.json", "--alerts", "a.jsonl")
    (entry,) = json.loads((tmp_path / "w.json").read_text())
    assert [*entry][:6] == ["station", "summary", "since", "faults", "impact", "alerts"]
    assert entry["alerts"] == [json.loads((tmp_path / "a.jsonl").read_text())["id"]]
    assert (entry["station"], entry["faults"]) == ("bad", ["high_return"])


def test_a_failed_replay_leaves_every_output_as_it_was(run, tmp_path):
    names = ["--scores", "--alerts", "--report", "--worklist"]
    for name in names:
        (tmp_path / name[2:]).write_text("before")
    (tmp_path / "in.csv").write_text("time,x\n2026-01-01T00:00:00Z,\n")
    with pytest.raises(UserError):
        run("replay", "in.csv", *(word for name in names for word in (name, name[2:])))
    left = {path.name: path.read_text() for path in tmp_path.iterdir() if path.name != "in.csv"}
    assert left == {name[2:]: "before" for name in names}


def test_a_backfill_that_reads_nothing_fails_and_names_why(run, tmp_path):
    (tmp_path / "in.csv").write_text("time,x\n2062-01-01T00:00:00Z,1\n")
    with pytest.raises(UserError, match="2062"):
        run("backfill", "in.csv")


def live(path, samples, verdicts=()):
    """Stores what a daemon would, with a verdict for each alert in turn, given as it fires."""
    settings, verdicts = load_config(path), list(verdicts)
    with open_for_writing(settings.state_dir) as db:
        recorder = Recorder(db, settings)
        db.execute("PRAGMA synchronous = OFF")
        for each in samples:
            recorder.turn([each], each.time, 0)
            while fit := recorder.next_fit():
                recorder.fitted(fit[0].key, try_fit(*fit).pack())
            for alert in recorder.commit(lambda _: []):
                if alert.status == "firing" and verdicts:
                    recorder.act(Action(verdicts.pop(0), "test", each.time, alert=alert.id))
                    recorder.commit(lambda _: [])


def test_export_filters_and_adds_columns(run, tmp_path):
    settings = config(tmp_path / "c.yaml", **QUICK, derived={"twice": "2 * flow"})
    live(settings, together(pump(0, 330), pump(0, 5, "q1"), pump(0, 5, "q2")))
    assert [*rows(run("export", "-c", settings))[0]] == [
        "time",
        "station",
        "flow",
        "pressure",
        "temp",
    ]
    assert len(rows(run("export", "-c", settings, "--station", "q*"))) == 10
    period = ["--since", "2026-01-01T05:10", "--until", "2026-01-01T06:20+01:00"]
    found = rows(run("export", "-c", settings, *period, "--scores", "--expected", "--derived"))
    assert [row["time"][11:16] for row in found] == [f"05:{n}" for n in range(10, 20)]
    for row in found:
        assert float(row["twice"]) == pytest.approx(2 * float(row["flow"]))
        assert float(row["temp (expected)"]) == pytest.approx(60, abs=1)
        assert float(row["score"]) >= 0 and float(row["threshold"]) > 0
    for wrong in (["--station", "r"], ["--since", "soon"], ["--since", "1d", "--until", "2d"]):
        with pytest.raises(UserError):
            run("export", "-c", settings, *wrong)


def test_export_is_long_where_stations_share_no_channel(run, tmp_path):
    own = [sample(f"s{n}", 0, **{f"s{n}.{c}": c for c in range(10)}) for n in range(101)]
    settings = config(tmp_path / "c.yaml", step="1m")
    assert "left out" not in run("backfill", write(tmp_path / "in.csv", own), "-c", settings)
    found = rows(run("export", "-c", settings))
    assert len(found) == 1010
    assert [*found[3].values()] == ["2026-01-01T00:00:00Z", "s0", "s0.3", "3.0"]
    assert len(rows(run("export", "-c", settings, "--wide"))) == 101


def test_compare_tells_what_would_become_of_each_alert(run, tmp_path):
    def readings(hour):
        peaks = {10: {"a": 12}, 20: {"b": 12}, 30: {"c": 11}, 31: {"c": 15}, 40: {"d": 9}}
        return {"a": 1, "b": 1, "c": 1, "d": 1} | peaks.get(hour, {})

    def limits(name, **most):
        return config(tmp_path / name, step="1h", channels={c: {"max": m} for c, m in most.items()})

    old, new = limits("old.yaml", a=10, b=10, c=10), limits("new.yaml", a=13, b=13, c=13, d=8)
    samples = [sample("s", hour * HOUR, **readings(hour)) for hour in range(48)]
    live(old, samples, ["confirm", "false_alarm", "confirm"])
    before = (tmp_path / "state/stationwatch.db").read_bytes()

    found = json.loads(run("compare", new, "-c", old, "--json"))
    judged = "confirmed_lost", "false_alarms_gone", "confirmed_kept"
    assert [[alert["channel"] for alert in found[name]] for name in judged] == [["a"], ["b"], ["c"]]
    assert [pair["before"]["channel"] for pair in found["dropped"]] == ["a", "b"]
    assert [pair["after"]["channel"] for pair in found["added"] + found["moved"]] == ["d", "c"]
    text = run("compare", new, write(tmp_path / "in.csv", samples), "-c", old)
    assert "Confirmed faults that would be LOST: 1" in text and "(1h later)" in text
    assert "0 added, 0 dropped, 0 moved" in run("compare", old, "-c", old)
    standing = json.loads(run("compare", limits("low.yaml", a=0, c=0), "-c", old, "--json"))
    assert [alert["channel"] for alert in standing["confirmed_lost"]] == ["c"]
    assert (tmp_path / "state/stationwatch.db").read_bytes() == before
