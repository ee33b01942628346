"""The page in Chromium. A tab is as wide as a phone unless a test widens it."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from monitor.records import Sample
from tests.support.programs import free_port, wait_until
from tests.web.browser import open_tab
from tests.web.plant import CHANNEL, HOSTILE, SETTINGS, START, STEP, readings
from tests.web.proxies import nginx


@contextmanager
def showing(html):
    """Yields the port of another site."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(html.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.parametrize("width", [360, 1280])
def test_the_first_screen_of_an_alert_tells_the_story(plant, tab, width):
    alert = plant.alert_of("boiler")
    tab.set_viewport_size({"width": width, "height": 740})
    tab.goto(f"{plant.url}/alerts/{alert['id']}")
    story = ["h1", ".place", ".cause b", ".figures", ".chart", "button.primary"]
    boxes = [tab.locator(part).first.bounding_box() for part in story]
    tops = [box["y"] for box in boxes[:-1]]
    assert tops == sorted(tops) and boxes[-2]["y"] + boxes[-2]["height"] < 740
    assert tab.inner_text("h1") == "boiler" and "1 Example Street" in tab.inner_text(".place")
    cause = alert["causes"][0]
    assert tab.inner_text(".cause b") == cause["channel"] == CHANNEL
    figures = [float(text.removesuffix("\xa0°C")) for text in tab.locator("big").all_inner_texts()]
    assert figures[:2] == [cause["observed"], cause["expected"]]
    for drawn in ("path.observed", "path.expected", ".band.anomaly"):
        assert tab.locator(drawn).first.bounding_box()["width"] > 20
    links = tab.locator("dd a").evaluate_all("links => links.map(link => link.href)")
    assert links == ["https://wiki.example.org/boiler"]


def test_names_stay_text_and_nothing_is_fetched_from_elsewhere(plant, tab):
    def visit(url, heading):
        """Returns the links of its lists, by the name in each."""
        tab.goto(url)
        assert tab.inner_text("h1") == heading and tab.fits()
        assert tab.locator("body script, #owned, main img").count() == 0
        read = "links => links.map(link => [link.querySelector('b')?.textContent, link.href])"
        return dict(tab.locator(".list a").evaluate_all(read))

    stations, alerts = visit(plant.url, "Fleet"), visit(f"{plant.url}/alerts", "Alerts")
    for name in HOSTILE:
        visit(stations[name], name)
    for name in (HOSTILE[0], HOSTILE[-1], "tank"):
        visit(alerts[name], name)
    assert all(url.startswith(plant.url) for url in tab.requested) and not tab.errors


def test_a_ticket_is_worked_with_its_buttons(plant, tab):
    tab.goto(f"{plant.url}/alerts/{plant.alert_of('clicked')['id']}")
    tab.get_by_label("Your name").fill("夜班 <i>")
    tab.get_by_label("Note").fill("<b>valve</b> & strainer")
    tab.get_by_label("Note").press("Enter")  # does nothing
    tab.press_button("Confirm")
    assert tab.inner_text(".done") == "Done: clicked confirmed as a fault by 夜班 <i>."
    assert tab.locator("q").all_inner_texts() == ["<b>valve</b> & strainer"]
    tab.press_button("Acknowledge")  # the name is remembered
    marks = ["confirmed as a fault by 夜班 <i>", "acknowledged by 夜班 <i>"]
    assert tab.locator(".taken").all_inner_texts() == marks
    tab.press_button("Silence station")
    assert "silenced" in tab.inner_text(".status")
    tab.get_by_label("Your name").fill("day shift")
    tab.press_button("Undo")
    assert "silenced" not in tab.inner_text(".status")
    assert "undone by day shift" in tab.inner_text(".activity")
    tab.press_button("Accept as")
    assert "resolved" in tab.inner_text(".status") and "until" not in tab.inner_text(".done")

    tab.follow("clicked")
    day = datetime.now(UTC) + timedelta(days=200)
    tab.get_by_label("From").fill(f"{day:%F}T08:00")
    tab.press_button("Silence")
    date = f"{day.day} {day:%b %Y}"
    assert f"would not start until {date}" in tab.inner_text(".banner")
    tab.press_button("Silence")
    assert f"from {date}, 08:00 UTC, until {date}, 12:00 UTC" in tab.inner_text(".done")
    assert not tab.errors


def test_what_cannot_be_undone_is_confirmed_first_and_needs_no_script(plant, chromium):
    with open_tab(chromium, java_script_enabled=False) as tab:
        tab.goto(f"{plant.url}/station?name=spare")
        for button, confirm in (("Retire", False), ("Rename", True), ("Retire", True)):
            tab.get_by_label("Your name").fill("crew")
            tab.click("summary")
            tab.get_by_label("New name").fill("spare 2")
            tab.press_button(button)
            assert "This cannot be undone" in tab.inner_text("main")
            tab.press_button(button) if confirm else tab.follow("Cancel")
        assert tab.inner_text(".done") == "Done: spare 2 retired by crew."
    done = plant.api.get("actions?station=spare 2").json()
    assert [action["type"] for action in done] == ["retire", "rename"]


def test_any_value_can_be_read_and_zooming_keeps_the_place(plant, tab):
    rows = list(readings(0, True))

    def shown():
        """The step whose values the chart of `supply` gives, which must be the true ones."""
        values = tab.locator("figure", has_text="supply").locator("figcaption")
        time = datetime.strptime(values.locator("time").inner_text(), "%d %b %Y, %H:%M UTC")
        step = round(time.replace(tzinfo=UTC).timestamp() - START) // STEP
        assert float(values.locator("b").last.inner_text()) == rows[step]["supply"]
        return step

    tab.goto(f"{plant.url}/station?name=boiler&span=3600")
    tab.get_by_label("Go to").fill(f"{datetime.fromtimestamp(START + 100 * STEP, UTC):%FT%R}")
    tab.press_button("Go")
    assert shown() == 100
    chart = tab.locator(".chart").first
    width = chart.bounding_box()["width"]
    chart.tap(position={"x": width * 3 / 4, "y": 50})
    assert shown() == 115
    tab.follow("10m")
    assert shown() == 115
    tab.follow("1h")
    tab.follow("Earlier")
    assert shown() == 85
    with tab.expect_navigation():
        start, end = ({"x": width * share, "y": 50} for share in (1 / 4, 5 / 12))
        chart.drag_to(chart, source_position=start, target_position=end)
    assert shown() == 75 and not tab.errors
    assert float(parse_qs(urlsplit(tab.url).query)["span"][0]) == pytest.approx(600, abs=30)


def test_an_open_view_updates_keeps_what_is_typed_and_says_when_it_cannot(plant, tab):
    tab.clock.install()
    tab.goto(plant.url)
    tab.get_by_label("Search").fill("half a na")
    plant.api.post("actions", json={"type": "silence", "station": "new", "duration": "1h"})
    tab.clock.fast_forward(15_000)
    tab.locator(".fleet a", has_text="new").get_by_text("silenced").wait_for()
    expect(tab.get_by_label("Search")).to_be_focused()
    assert tab.get_by_label("Search").input_value() == "half a na" and tab.is_hidden("#stale")
    tab.context.set_offline(True)
    tab.clock.fast_forward(15_000)
    expect(tab.locator("#stale:visible")).to_contain_text("does not answer")


def test_text_has_contrast_and_a_finger_hits_every_target(plant, tab):
    alert = plant.alert_of("boiler")["id"]
    for place in ("", "alerts", "worklist", f"alerts/{alert}", "station?name=boiler"):
        tab.goto(f"{plant.url}/{place}")
        assert tab.flaws() == []


def test_a_new_limit_alert_draws_its_reading_beyond_the_limit(plant, tab):
    tab.goto(f"{plant.url}/alerts/{plant.alert_of('tank')['id']}")
    reading, limit = (tab.locator(f"path.{name}").bounding_box() for name in ("breach", "bar"))
    assert reading["y"] + 20 < limit["y"] and "max 10\xa0m" in tab.inner_text("figcaption")


def test_old_readings_are_dated_once(plant, tab):
    tab.goto(f"{plant.url}/station?name=fine")
    assert "Of 15 Nov 2023, 03:49 UTC" in tab.inner_text("#facts")
    assert "ago" not in tab.inner_text(".readings")


def test_a_job_is_taken_put_off_and_closed(plant, tab):
    def listed(query=""):
        return {job["station"]: job for job in plant.api.get("worklist" + query).json()}

    def press(button):
        job = tab.locator(".job", has=tab.get_by_role("link", name=name, exact=True))
        job.locator("summary").click()
        job.get_by_label("Your name").fill("crew")
        job.get_by_label("Note").fill("<b>strainer</b>")
        with tab.expect_navigation():
            job.get_by_role("button", name=button).click()
        return wait_until(lambda: listed("?all=true")[name]["status"] == statuses[button])

    name, statuses = HOSTILE[0], {"Take": "taken", "Put off": "put_off", "Close": "closed"}
    wait_until(lambda: name in listed())
    assert "fine" not in listed() and plant.metric("worklist_rank", station=name) >= 1
    tab.goto(f"{plant.url}/worklist")
    press("Take")
    press("Put off")
    assert name not in listed()
    tab.follow("Put off")
    press("Close")
    tab.follow("Closed")
    assert tab.inner_text(".job q") == "<b>strainer</b>" and tab.fits() and not tab.errors


def test_another_site_can_neither_read_nor_act(plant, tab):
    html = f"""<iframe src="{plant.url}/"></iframe>
        <form method="post" action="{plant.url}/actions"><input name="type" value="silence">
        <input name="station" value="fine"><input name="duration" value="1h"><button>Go</button>"""
    attempts = """async url => {
        const body = JSON.stringify({type: "retire", station: "fine"});
        const headers = {"content-type": "application/json"};
        const results = await Promise.allSettled([
            fetch(url + "/api/v1/stations"),
            fetch(url + "/metrics"),
            fetch(url + "/api/v1/actions", {method: "POST", body, headers}),
            fetch(url + "/api/v1/actions", {method: "POST", body: new Blob([body]), mode: "no-cors"}),
        ]);
        return results.filter(result => result.value?.ok).length;
    }"""  # noqa: E501
    with showing(html) as port:
        for host in ("elsewhere.test", "127.0.0.1"):
            tab.goto(f"http://{host}:{port}/")
            assert tab.evaluate(attempts, plant.url) == 0
            assert "boiler" not in tab.frames[1].content()
            tab.click("button")
            tab.wait_for_load_state()
            assert "Another site may not act here" in tab.inner_text("main")
    assert tab.goto(plant.url.replace("127.0.0.1", "rebound.test")).status == 403
    assert plant.api.get("actions?station=fine").json() == []


@pytest.fixture
def proxied(plant, tmp_path):
    """The plant, with a token and behind nginx. Yields its address there."""
    port = free_port()
    external = f"http://watch.test:{port}/plant"
    plant.reload(http={"token": "open sesame", "external_url": external})
    with nginx(tmp_path, port, plant.url):
        yield external
    del plant.settings["http"]["token"]
    plant.reload(http={"external_url": None})


def test_a_phone_logs_in_and_out_behind_nginx_with_a_prefix(proxied, tab):
    link = f"{proxied}/alerts?from=chat"

    def log_in(token):
        tab.get_by_label("Token").fill(token)
        tab.press_button("Log in")
        return tab.inner_text("h1")

    with showing(f'<a href="{link}">alert</a>') as chat:
        tab.goto(link)
        assert (log_in("guess"), log_in("open sesame")) == ("Log in", "Alerts")
        assert tab.url == link and tab.evaluate("document.cookie") == ""
        assert [cookie["path"] for cookie in tab.context.cookies()] == ["/plant"]
        tab.goto(f"http://chat.test:{chat}/")
        tab.follow("alert")
        tab.follow("tank")

        tab.context.clear_cookies()  # the login ends while the page is open
        tab.get_by_label("Your name").fill("night shift")
        tab.get_by_label("Note").fill("on my way")
        tab.press_button("Acknowledge")
        assert "nothing was done" in tab.inner_text(".banner")
        assert (log_in("guess"), log_in("open sesame")) == ("Log in", "Acknowledge tank?")
        tab.press_button("Acknowledge")
        assert "acknowledged by night shift" in tab.inner_text(".status")
        assert tab.inner_text("q") == "on my way" and tab.fits()

        tab.press_button("Log out")
        assert tab.url == f"{proxied}/login" and tab.goto(link).status == 401
    assert all(url.startswith(proxied) or "chat.test" in url for url in tab.requested)


def test_ten_thousand_stations_come_a_page_at_a_time(stalled, tab):
    samples = [Sample(f"S{n:05}", START, ("level",), (12.0 * (n == 9876),)) for n in range(10_000)]
    tab.goto(stalled(samples, **SETTINGS).url)
    assert tab.locator(".fleet a").count() == 100 and tab.inner_text(".fleet b") == "S09876"
    tab.follow("Next")
    assert "101–200 of 10,000" in tab.inner_text("main")
    tab.goto(tab.url + "0000")
    assert "9,901–10,000 of 10,000" in tab.inner_text("main")
    tab.get_by_label("Search").fill("s0123")
    tab.press_button("Search")
    assert tab.locator(".fleet a").count() == 10
    assert "Nothing here is scored yet" in tab.inner_text("main")
