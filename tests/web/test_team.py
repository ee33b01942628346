"""Two colleagues with the page open at once. Live updates lose nothing and hide nothing."""

import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from monitor.records import Sample
from tests.web.browser import open_tab
from tests.web.plant import SETTINGS


@pytest.fixture(scope="module")
def tabs(chromium):
    with open_tab(chromium) as anna, open_tab(chromium) as ben:
        for tab in (anna, ben):
            tab.clock.install()
        yield anna, ben


@pytest.fixture
def team(working, tabs):
    tokens = {name: {"token": name, "role": "operator"} for name in ("Anna", "Ben")}
    client = working(http={"tokens": tokens}, **SETTINGS)
    client.headers["authorization"] = "Bearer Anna"

    def report(station, *levels):
        for level in levels:
            samples = [Sample(station, time.time(), ("level",), (level,))]
            client.daemon.call(lambda recorder, s=samples: recorder.turn(s, time.time(), 0))

    def both_open(place):
        for tab, name in zip(tabs, tokens, strict=True):
            tab.request.post(f"{client.url}/login", form={"token": name}, max_redirects=0)
            tab.errors.clear()
            tab.goto(client.url + place)
        return tabs

    report("tank", 12)
    yield SimpleNamespace(client=client, report=report, both_open=both_open)
    for tab in tabs:
        tab.goto("about:blank")


def update(tab):
    tab.clock.fast_forward(15_000)


def job(tab, station="tank"):
    return tab.locator(".job", has=tab.get_by_role("link", name=station, exact=True))


def press(tab, button, note=None):
    if job(tab).get_by_label("Note").is_hidden():
        job(tab).locator("summary").click()
    if note:
        job(tab).get_by_label("Note").fill(note)
    with tab.expect_navigation():
        job(tab).get_by_role("button", name=button).click()


def test_the_list_updates_around_a_half_filled_form(team):
    team.report("well", 12)
    anna, ben = team.both_open("/worklist")
    job(anna).locator("summary").click()
    job(anna).get_by_label("For how long").select_option("90d")
    job(anna).get_by_label("Note").fill("at the shutdown")
    press(ben, "Take")
    team.report("basin", 12)
    team.report("well", 1, 1, 1)
    update(anna)
    expect(anna.locator(".job .title a")).to_have_text(["basin", "tank"])
    expect(job(anna)).to_contain_text("taken by Ben")
    assert job(anna, "basin").locator(".critical").is_visible()
    expect(job(anna).get_by_label("Note")).to_be_focused()

    team.report("tank", 1, 1, 1)  # it stays, as it is taken, and falls below the others
    team.report("well", 12)
    update(anna)
    expect(anna.locator(".job .title a")).to_have_text(["basin", "well", "tank"])
    anna.keyboard.type(" in May")
    press(anna, "Put off")
    (done,) = team.client.get("/api/v1/actions?limit=1").json()
    assert (done["by"], done["note"]) == ("Anna", "at the shutdown in May")
    assert done["end"][:10] == time.strftime("%F", time.gmtime(time.time() + 90 * 86400))
    assert not anna.errors


def test_a_note_outlives_the_job_that_a_colleague_closes(team):
    anna, ben = team.both_open("/worklist")
    job(anna).locator("summary").click()
    job(anna).get_by_label("Note").fill("needs a new float")
    press(ben, "Close", note="drained")
    update(anna)
    expect(anna.locator("[data-gone]")).to_be_visible()
    press(anna, "Take")
    assert "tank closed by Ben" in anna.inner_text("main")
    assert anna.locator("q").all_inner_texts() == ["drained", "needs a new float"]
    anna.press_button("Take anyway")
    ben.goto(f"{team.client.url}/station?name=tank")
    assert "taken by Anna" in ben.inner_text("#story")
    ben.evaluate("document.querySelector('nav').style.fontSize = '28px'")
    assert ben.fits() and ben.get_by_role("button", name="Log out").bounding_box()["x"] < 300


def test_only_an_action_that_was_not_shown_is_a_conflict(team):
    (alert,) = team.client.get("/api/v1/alerts").json()
    anna, ben = team.both_open(f"/alerts/{alert['id']}")
    ben.press_button("Acknowledge")
    update(anna)
    expect(anna.locator(".status")).to_contain_text("acknowledged by Ben")
    anna.press_button("Confirm")
    assert anna.inner_text(".done") == "Done: tank confirmed as a fault by Anna."

    ben.press_button("Undo")
    assert "tank confirmed as a fault by Anna" in ben.inner_text("main")
    ben.press_button("Undo anyway")
    assert ben.inner_text(".done") == "Undone by Ben: tank acknowledged by Ben."
    body = {"type": "false_alarm", "alert": alert["id"], "seen": 1}
    refused = team.client.post(
        "/api/v1/actions", json=body, headers={"authorization": "Bearer Ben"}
    )
    assert refused.status_code == 409
    assert (refused.json()["conflict"]["type"], refused.json()["conflict"]["by"]) == (
        "confirm",
        "Anna",
    )

    ben.context.clear_cookies()
    update(ben)
    expect(ben.locator("#stale:visible")).to_contain_text("Your login has ended")
    ben.goto(f"{team.client.url}/report")
    ben.get_by_label("Token").fill("Ben")
    ben.press_button("Log in")
    assert ben.inner_text("h1").startswith("Report for") and ben.locator(".job").count() == 1
