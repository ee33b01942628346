import csv
import re

import pytest

from monitor.config.root import Config
from monitor.files.options import TableOptions
from monitor.files.recordings import read_recordings
from monitor.replay import report
from monitor.replay.run import Outputs, replay
from tests.web.plant import CHANNEL, HOSTILE, MARKUP, SETTINGS, START, STEP, readings


def make(folder, rows, settings=SETTINGS, **options):
    with (folder / "data.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for row in rows for key in row))
        writer.writeheader()
        writer.writerows(sorted(rows, key=lambda row: row["time"]))
    config, path = Config.model_validate(settings), folder / "report.html"
    recordings = read_recordings([folder / "data.csv"], config, TableOptions(), lambda _: None)
    replay(config, recordings, Outputs(report=path), **options)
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
        "Timeline", "Alert rate at other percentiles", "Data quality", "Clusters and outliers",
        "Silhouette by cluster count", "k-distance", "Stability of the flagged set",
        f"{MARKUP}: {CHANNEL}",
    ):  # fmt: skip
        assert part in text
    for drawn in (".lane .anomaly", ".close-up path.expected", "path.bars.flagged", ".dots.c0"):
        assert tab.locator(drawn).first.bounding_box()["width"] > 5
    assert tab.locator("script, #owned, img").count() == 0
    assert tab.requested == [url] and not tab.errors


def test_figures_are_right_however_the_history_is_divided(tmp_path, monkeypatch):
    rows = list(readings(1, True))
    for row in rows[220:253]:
        del row["power"]
    path = make(tmp_path, rows)
    quality, rates = table(path, "Channel"), table(path, "Percentile")
    power = next(row for row in quality if row[0] == "power")
    assert (power[2], power[-1]) == ("10.0%", "34m at data")
    assert float(power[-2]) == max(row.get("power", 0) for row in rows)
    # Fifty steps are over the threshold, and are one alert.
    assert rates[-1][0] == "99.9 (set)" and rates[-1][2] == "1"
    shares = [float(row[1].rstrip("%")) for row in rates]
    assert shares == sorted(shares, reverse=True) and shares[0] > shares[-1] > 30

    monkeypatch.setattr(report, "_PART_SAMPLES", 37)
    path = make(tmp_path, rows)
    assert (table(path, "Channel"), table(path, "Percentile")) == (quality, rates)


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        ([1], {}, "Nothing was scored"),
        (range(50), {}, "of the warm-up"),
        ([5] * 260, {}, "No alert would have fired"),
        ([n * 7 % 11 for n in range(260)], {}, "Clusters and outliers"),
        ([n * 7 % 11 for n in range(40)], {"fit_first": 10}, "Scores"),
    ],
)
def test_one_channel_with_little_in_it(tmp_path, values, options, words):
    rows = [{"time": START + STEP * n, "x": value} for n, value in enumerate(values)]
    settings = SETTINGS | {"model": {"warmup": "200 steps", "features": ["mean"]}}
    text = make(tmp_path, rows, settings, **options).read_text(encoding="utf-8")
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
