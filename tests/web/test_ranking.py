"""A utility's way from meter files to the running daemon's ranking: command, page and CSV."""

import csv
import io
import json
import time
from datetime import UTC, datetime

import httpx
import pytest

from monitor.cli.main import app
from simulators.embedded_broker import embedded_broker
from tests.support.daemon import Daemon
from tests.support.programs import wait_until
from tests.web.plant import MARKUP
from tests.worklist.test_ranking import CHANNELS, FIRST, HEADER, agrees, by_hand, fleet, meter

SHIFT = datetime.fromtimestamp((time.time() // 86400 - 20) * 86400, UTC) - FIRST


def moved(row):
    return [*row[:2], f"{datetime.fromisoformat(row[2]) + SHIFT:%FT%TZ}", *row[3:]]


ROWS = [*map(moved, fleet())]


@pytest.fixture(scope="module")
def utility(tmp_path_factory):
    folder = tmp_path_factory.mktemp("utility")
    with (folder / "meters.csv").open("w", newline="") as file:
        no_volume = ([*moved(row)[:4], ""] for row in meter("cottage", 20, 30))
        csv.writer(file).writerows([HEADER, *ROWS, *no_volume])
    with (folder / "stations.csv").open("w", newline="") as file:
        houses = [[n, "", "house"] for n in (1, 2, 3, "house")]
        csv.writer(file).writerows(
            [["customer_id", "name", "type"], ["school", MARKUP, ""], *houses]
        )
    settings = {"channels": CHANNELS, "station_table": str(folder / "stations.csv")}
    settings |= {"worklist": {"impact": "excess_flow * 4.5", "impact_unit": "kr/day"}}
    settings |= {"mqtt": {"version": "3.1.1"}, "model": {"warmup": "999d"}}
    with embedded_broker() as port:
        daemon = Daemon(folder, f"mqtt://127.0.0.1:{port}", **settings)
        app(
            ["backfill", str(folder / "meters.csv"), "-c", str(daemon.config)],
            standalone_mode=False,
        )
        with daemon:
            yield daemon


def test_the_daemon_ranks_as_the_files_do(utility, capsys):
    def run(*arguments):
        app([*arguments, "-c", str(utility.config), "--json"], standalone_mode=False)
        printed, run.said = capsys.readouterr()
        return {row["station"]: row for row in json.loads(printed)}

    for period in ([ROWS[2][2]], [ROWS[3][2], ROWS[14][2]]):
        options = [
            word for pair in zip(("--since", "--until"), period, strict=False) for word in pair
        ]
        found = run("rank", *options)
        assert "no volume" in found.pop("cottage")["reason"] and "cottage: not ranked" in run.said
        assert agrees(found, by_hand(ROWS, *period))
    assert run("rank", "--peers-by", "type")["house"]["peers"] == "house"
    wait_until(lambda: run("worklist") and "cottage: cooling not judged" in run.said)


def test_the_view_marks_the_costly_and_gives_its_figures_as_csv(utility, tab):
    tab.goto(utility.url + "/worklist")
    assert "kr/year" in tab.inner_text("main") and "cottage: cooling not" in tab.inner_text("main")
    tab.follow("Ranking of all")
    tab.select_option("select", "type")
    tab.press_button("Show")
    tab.follow("7 days")
    assert MARKUP in tab.inner_text("tr[data-key] >> nth=0") and "would save" in tab.inner_text(
        ".lead"
    )
    assert "school" in tab.text_content(".scatter a:last-of-type title")
    assert tab.fits() and not tab.errors
    assert [
        flaw for flaw in tab.flaws() if "station?name" not in flaw and "<text" not in flaw
    ] == []
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download CSV").click()
    rows = list(csv.DictReader(io.StringIO(download.value.path().read_text("utf-8-sig"))))
    assert [row["station"] for row in rows[:2]] == ["school", "house"]
    assert rows[1]["peers"] == "house" and 6 <= float(rows[1]["days"]) <= 7


@pytest.mark.parametrize("query", ["since=1d&until=2d", "peers_by=colour", "since=soon", "x=1"])
def test_a_wrong_request_is_explained(utility, query):
    answer = httpx.get(f"{utility.url}/api/v1/ranking?{query}", trust_env=False)
    assert answer.status_code in (400, 422) and answer.json()["detail"]
