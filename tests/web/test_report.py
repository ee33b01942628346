import csv
import re

import numpy as np
import pytest

from monitor.config.folder import TableSettings
from monitor.config.root import Config
from monitor.files.recordings import Recordings
from monitor.records import UserError
from monitor.replay import report, report_budget
from monitor.replay.run import Outputs, replay
from tests.web.plant import CHANNEL, HOSTILE, MARKUP, SETTINGS, START, STEP, readings


def make(folder, rows, settings=SETTINGS, **options):
    with (folder / "data.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: row["time"]))
    config, path = Config.model_validate(settings), folder / "report.html"
    recordings = Recordings([folder / "data.csv"], config, TableSettings(), lambda _: None)
    replay(config, recordings, Outputs(report=path), files=[folder / "data.csv"], **options)
    return path


def table(path, heading):
    """The cells of the table whose first column has this heading."""
    text = path.read_text(encoding="utf-8").partition(f"<th>{heading}<")[2].partition("</table")[0]
    rows = [re.split("<td[^>]*>", row)[1:] for row in text.split("<tr")[1:]]
    return [[re.sub("<[^>]*>", "", cell).strip() for cell in row] for row in rows]


def test_the_report_shows_everything_at_both_widths_and_needs_nothing_else(tmp_path, tab):
    names = [MARKUP, HOSTILE[-1]]
    rows = [row | {"station": name} for name in names for row in readings(1, name == MARKUP)]
    url = make(tmp_path, rows).as_uri()
    tab.goto(url)
    assert tab.fits()
    text = tab.inner_text("main")
    for part in (
        "Timeline", "Data quality", "Clusters and outliers",
        "Silhouette by cluster count", "k-distance", "Stability of the flagged set",
        f"{MARKUP}: {CHANNEL}", "Of data.csv, with no config",
    ):  # fmt: skip
        assert part in text
    for drawn in (".lane .anomaly", ".close-up path.expected", "path.bars.flagged", ".dots.c0"):
        assert tab.locator(drawn).first.bounding_box()["width"] > 5
    assert tab.locator("script, #owned, img").count() == 0
    assert tab.requested == [url] and not tab.errors and tab.flaws() == []
    tab.locator(".log").evaluate("log => log.innerHTML = log.innerHTML.repeat(80)")
    tab.emulate_media(media="print")
    assert tab.locator(".log").evaluate("log => log.scrollHeight <= log.clientHeight")


def lane(path, name):
    """The bands of its lane in the timeline: their style, start and end in percent."""
    text = path.read_text(encoding="utf-8").partition(f'title="{name}"')[2].partition("</svg")[0]
    found = re.findall(r'class="band (\w+)" x="(.*?)%".*?width="(.*?)%"', text)
    return [(style, round(float(x)), round(float(x) + float(width))) for style, x, width in found]


def test_outages_count_however_the_history_is_divided(tmp_path, monkeypatch):
    rows = list(readings(1, False, 400))
    for row in rows[360:]:
        del row["power"]
    rows = [*rows[:240], *rows[280:], {"time": START - 3000 * 86400, "station": "odd", "power": 1}]
    rows = [{"station": "a"} | row for row in rows]
    path = make(tmp_path, rows)
    quality = {row[0]: row for row in table(path, "Channel")}
    assert (quality["supply"][2], quality["supply"][-1]) == ("10.0%", "41m at a")
    assert quality["power"][2] == "20.0%"
    assert float(quality["power"][-2]) == max(row.get("power", 0) for row in rows)
    coverage = [band for band in lane(path, "a") if "scored" in band[0]]
    assert coverage[:2] == [("unscored", 0, 50), ("scored", 50, 60)] and coverage[2][1] == 70
    assert "1 row is dated far from the rest" in path.read_text(encoding="utf-8")

    monkeypatch.setattr(report, "_PART_SAMPLES", 37)
    assert {row[0]: row for row in table(make(tmp_path, rows), "Channel")} == quality


def test_a_replay_under_each_budget_gives_the_tables_count(tmp_path, monkeypatch):
    def counts(budget):
        settings = {
            "model": {"warmup": "600 steps"},
            "alerts": {"budget": budget, "hold": "1 step", "clear": "1 step"},
        }
        return {row[0]: row[2] for row in table(make(tmp_path, rows, settings), "Budget")}

    noise = np.random.default_rng(0).standard_t(3, 1200).round(2).tolist()
    rows = [{"time": START + 900 * n, "x": value} for n, value in enumerate(noise)]
    tried = counts("1/7d")
    assert [*tried] == ["1/1d", "1/7d (set)", "1/30d"] and int(tried["1/1d"]) > int(tried["1/30d"])
    monkeypatch.setattr(report_budget, "MAX_ROWS", 1199)
    for budget in ("1/1d", "1/30d"):
        assert counts(budget) == {f"{budget} (set)": tried[budget]}


def test_rows_labelled_minus_one_are_in_no_figure_and_other_labels_are_refused(tmp_path):
    labels = [-1] * 40 + [0] * 40 + [1] * 10 + [0] * 10
    breaches = {*range(10, 18), *range(80, 88)}  # each clears two readings later
    rows = [
        {"time": START + STEP * n, "level": 12 if n in breaches else 1, "fault": label}
        for n, label in enumerate(labels)
    ]
    text = make(tmp_path, rows, label="fault").read_text(encoding="utf-8")
    figures = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", text))
    assert (figures["precision"], figures["false alerts"]) == ("1.000", "0 of 1")
    assert "1 of 1 labelled" in figures["detection delay"]
    assert figures["labelled -1"].startswith("40 rows")
    with pytest.raises(UserError, match="fault is 2 for"):
        make(tmp_path, [row | {"fault": 2} for row in rows], label="fault")


def test_labels_count_limits_blanks_and_faults_that_were_never_scored(tmp_path):
    faults = {*range(20, 30), *range(100, 110)}
    breaches = {*range(100, 108), *range(140, 148)}  # each clears two readings later
    rows = [
        {"time": START + STEP * n, "level": 12 if n in breaches else 1, "fault": n in faults or ""}
        for n in range(180)
    ]
    path = make(tmp_path, rows, label="fault")
    figures = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", path.read_text(encoding="utf-8")))
    assert (figures["precision"], figures["event recall"]) == ("0.500", "0.500")
    assert (
        "1 of 2 labelled stretches found; of those missed, 1 had no score"
        in figures["detection delay"]
    )
    assert figures["false alerts"] == "1 of 2 (1 limit)"
    assert re.match("160 of 180 rows .*; 10 of them are labelled", figures["left out"])
    assert figures["blank labels"] == "160 rows, counted as healthy"
    assert [band[1:] for band in lane(path, "data") if band[0] == "labelled"] == [
        (11, 16),
        (56, 61),
    ]


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ([1], {}, "The data is too short"),
        (range(50), {}, "has 50 steps of 1m (50m), and must have more than 200 (3.3h)"),
        (range(200), {}, "has 200 steps of 1m (3.3h), and must have more than 200"),
        ([5] * 260, {}, "No alert would have fired"),
        ([n * 7 % 11 for n in range(260)], {}, "Clusters and outliers"),
        ([n * 7 % 11 for n in range(40)], {"fit_first": 10}, "Scores"),
    ],
)
def test_one_channel_with_little_in_it(tmp_path, values, options, words):
    rows = [{"time": START + STEP * n, "x": value} for n, value in enumerate(values)]
    settings = SETTINGS | {"model": {"warmup": "200 steps", "features": ["mean"]}}
    text = " ".join(make(tmp_path, rows, settings, **options).read_text(encoding="utf-8").split())
    assert words in text and not re.search(r"\bnan\b|\binf\b", text)


def test_a_large_fleet_says_what_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_ALERTS", 250)
    rows = [
        {"time": START + STEP * step, "station": f"S{n}", "level": 12}
        for n in range(300)
        for step in range(3)
    ]
    text = make(tmp_path, rows).read_text(encoding="utf-8")
    assert text.count('class="lane"') == 40
    for words in ("40 stations with the most alerts, of 300", "first 250 alerts", "200 of 300"):
        assert words in text
