"""The API and the commands that use it, against a real daemon."""

import re
from datetime import datetime

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.records import UserError, format_time
from tests.support.daemon import stationwatch
from tests.support.programs import free_port
from tests.web.plant import CHANNEL, FAULT, HOSTILE, START, STEP, STEPS, readings


def station(plant, name):
    return plant.api.get("station", params={"name": name}).json()


def command(plant, *arguments):
    arguments = [*map(str, arguments), "--config", str(plant.config)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_the_fleet_is_ranked_searched_and_paged(plant):
    rows = plant.api.get("stations").json()["stations"]
    by_name = {row["station"]: row for row in rows}
    assert [by_name[name]["state"] for name in ("boiler", "tank", "fine", "new")] == [
        "firing", "firing", "healthy", "warming",
    ]  # fmt: skip
    assert by_name["new"]["warmup"] == pytest.approx(0.25, abs=0.01)
    assert by_name["boiler"]["index"] > 50 > by_name["fine"]["index"]
    ranks = [(row["state"] != "firing", -(row["index"] or 0)) for row in rows[1:]]
    assert rows[0]["station"] == "tank" and ranks == sorted(ranks)  # a limit is critical
    assert plant.api.get("stations?offset=2&limit=1").json()["stations"] == rows[2:3]
    found = plant.api.get("stations?q=STREET+hall").json()
    assert [row["station"] for row in found["stations"]] == ["boiler"]


def test_history_follows_the_stations_own_time_and_expects_the_healthy_level(plant):
    history = plant.api.get("history?station=boiler&span=2h").json()
    assert history["end"] == START + (STEPS - 1) * STEP == history["start"] + 7200
    channel = history["channels"][CHANNEL]
    late = history["times"].index(START + (FAULT + 10) * STEP)
    assert min(channel["observed"][late:]) > 45 > max(channel["expected"][late:-1])
    assert history["score"][-2] > history["threshold"][-2] > history["score"][0]
    assert (history["times"][-1], history["score"][-1]) == (history["end"], None)  # the open step
    endless = plant.api.get("history?station=boiler&span=9999d").json()
    assert endless["end"] - endless["start"] == 10_000 * STEP


def test_alerts_come_in_pages_and_by_time(plant):
    every, pages, page = plant.api.get("alerts").json(), [], {"url": "alerts?limit=4"}
    while page:
        response = plant.api.get(page["url"])
        pages, page = [*pages, response.json()], response.links.get("next")
    assert len(pages) == 3 and [alert for each in pages for alert in each] == every
    fault = format_time(START + FAULT * STEP)
    assert [a["station"] for a in plant.api.get("alerts", params={"until": fault}).json()] == [
        "tank"
    ]
    lately = plant.api.get("alerts?since=1h&kind=anomaly").json()
    assert lately == [a for a in every if (a["kind"], a["status"]) == ("anomaly", "firing")]
    assert plant.api.get("alerts?since=soon").status_code == 422


def test_an_alert_has_its_onset_its_unit_and_the_present_value(plant):
    alert = plant.alert_of("boiler")
    onset = datetime.fromisoformat(alert["onset"]).timestamp()
    assert onset == pytest.approx(START + FAULT * STEP, abs=2 * STEP)
    cause = alert["causes"][0]
    assert (cause["unit"], cause["present"]) == ("°C", [*readings(0, True)][-1][CHANNEL])


@pytest.mark.parametrize("name", HOSTILE)
def test_any_name_can_be_asked_for(plant, name):
    assert station(plant, name)["station"] == name == plant.alert_of(name)["station"]


def test_a_verdict_is_stored_acts_and_is_undone_once(plant):
    alert = plant.alert_of("verdicts")["id"]
    body = {"type": "false_alarm", "alert": alert, "by": "night shift", "note": "a test run"}
    action = plant.api.post("actions", json=body).json()
    assert (action["station"], action["end"]) == ("verdicts", None)
    ticket = plant.api.get(f"alerts/{alert}").json()
    assert (ticket["resolution"], ticket["actions"]) == ("false alarm", [action])
    assert body.items() <= action.items()
    undone = plant.api.post(f"actions/{action['id']}/undo", json={"by": "day shift"}).json()
    assert (undone["undone_by"], undone["undoable"]) == ("day shift", False)
    assert plant.api.post(f"actions/{action['id']}/undo").status_code == 400


SILENCE = {"type": "silence", "station": "fine", "duration": "1h"}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"type": "silence", "station": "fine"}, 422, "needs `duration`"),
        (SILENCE | {"channel": "power"}, 422, "takes no `channel`"),
        (SILENCE | {"duration": "soon"}, 422, "such as 10s"),
        (SILENCE | {"duration": "31d"}, 400, "at most 30d"),
        (SILENCE | {"start": "9999-12-31T23:30:00Z"}, 422, "check its year"),
        (SILENCE | {"note": "x" * 1001}, 422, "note"),
        (SILENCE | {"note": "x" * 40_000}, 413, "32768 bytes"),
        (SILENCE | {"station": "nowhere"}, 400, "no station nowhere"),
        ({"type": "confirm", "alert": "0"}, 400, "no alert 0"),
        (SILENCE | {"by": " \u200b"}, 422, "give your name"),
        ({"type": "delete"}, 422, "type"),
    ],
)
def test_a_wrong_action_is_explained_and_changes_nothing(plant, body, status, words):
    response = plant.api.post("actions", json=body)
    assert response.status_code == status and words in response.json()["detail"]
    assert plant.api.get("actions?station=fine").json() == []


@pytest.mark.parametrize(
    "content", [b"{", b"\xff", b"[" * 20_000, b'{"type": "retire", "station": "\\ud800"}']
)
def test_a_broken_body_is_refused(plant, content):
    headers = {"content-type": "application/json"}
    assert plant.api.post("actions", content=content, headers=headers).status_code in (400, 422)


def test_the_description_lists_every_route_and_each_refuses_an_unknown_parameter(plant):
    paths = plant.api.get("openapi.json").json()["paths"]
    assert {path.removeprefix("/api/v1/") for path in paths} == {
        "status", "stations", "station", "history", "alerts", "alerts/{id}",
        "actions", "actions/{id}/undo", "worklist", "ranking", "report", "readings", "nodes",
    }  # fmt: skip
    for path in paths:
        method = next(iter(paths[path]))
        url = path.replace("{id}", "1") + "?name=a&sinse=1" * (path == "/api/v1/station")
        url += "?station=a&sinse=1" if "history" in url else "?sinse=1" * ("?" not in url)
        refused = plant.api.request(method, plant.url + url, json={})
        assert refused.json() == {"detail": "sinse: there is no such parameter"}, path
    assert plant.api.get("alerts?limit=1001").status_code == 422
    assert plant.get("/docs").status_code == 404


def test_commands_handle_a_ticket(plant):
    alert = command(plant, "alerts", "--station", "commanded").splitlines()[1].split()[0]
    command(plant, "ack", alert, "--by", "crew 2", "--note", "on our way\x1b[2J")
    command(plant, "confirm", alert)
    done = command(plant, "silence", "commanded", "--for", "2h")
    assert "commanded (silenced)" in command(plant, "stations", "commanded")
    command(plant, "undo", done.partition("undo ")[2].partition("`")[0], "--by", "crew 3")
    assert not station(plant, "commanded")["silenced"]
    listed = command(plant, "actions", "--station", "commanded")
    assert "crew 2" in listed and "undone by crew 3" in listed and "\x1b" not in listed
    command(plant, "accept", alert)
    assert plant.alert_of("commanded")["resolution"] == "accepted"
    with pytest.raises(UserError, match="cannot become normal"):
        command(plant, "accept", plant.alert_of("tank")["id"])


def test_commands_maintain_the_fleet(plant):
    command(plant, "pause", "seasonal")
    assert station(plant, "summer")["state"] == "paused"
    command(plant, "resume", "seasonal")
    assert station(plant, "summer")["state"] == "healthy"

    command(plant, "rename", "old", "new/name")
    assert len(plant.api.get("history?station=new/name").json()["times"]) >= 299
    command(plant, "reset", "new/name", "--channel", "power")
    assert station(plant, "new/name")["state"] == "healthy"
    command(plant, "reset", "new/name")
    assert station(plant, "new/name")["state"] == "warming"
    command(plant, "retire", "new/name")
    assert plant.api.get("station?name=new/name").status_code == 404


def test_an_old_alerts_evidence_outlasts_an_accept_and_a_reset(plant):
    def evidence():
        page = plant.get(f"/alerts/{alert}").text
        return re.findall(r'data-values="(.*?)"', page), re.findall(r"<big.*?</big>", page)[:2]

    alert = plant.alert_of("relearnt")["id"]
    before = evidence()
    assert len(before[0]) >= 2 and len(before[1]) == 2
    command(plant, "accept", alert)
    command(plant, "reset", "relearnt")
    assert evidence() == before
    command(plant, "retire", "relearnt")
    assert len(evidence()[0]) == len(before[0])


def test_the_page_pauses_and_resumes_a_group_and_keeps_a_refused_note(plant):
    def post(type):
        form = {"type": type, "group": "seasonal", "by": "desk", "note": "summer", "back": "alerts"}
        return plant.api.post(f"{plant.url}/actions", data=form, follow_redirects=True).text

    assert "Silenced, muted or paused" in post("pause")
    assert station(plant, "summer")["state"] == "paused"
    assert "Done: <b>seasonal</b> resumed by desk" in post("resume")
    refused = plant.api.post(
        f"{plant.url}/actions", data={"type": "pause", "by": " ", "note": "why"}
    )
    assert "give your name" in refused.text and "<q>why</q>" in refused.text


def test_a_command_without_a_daemon_says_so():
    done = stationwatch("alerts", "--url", f"http://127.0.0.1:{free_port()}", check=False)
    assert done.returncode == 1 and "Is it running?" in done.stderr
