"""The page in Chromium. A tab is as wide as a phone unless a test widens it."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from monitor.daemon import service
from monitor.engine.state import Action
from monitor.records import Sample
from tests.support.programs import wait_until
from tests.web.plant import CHANNEL, HOSTILE, SETTINGS, START


@contextmanager
def site(answer):
    """Yields the port of a server. `answer(request)` gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


def showing(html):
    return site(lambda _: (200, [("content-type", "text/html")], html.encode()))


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
    figures = [float(text) for text in tab.locator("big").all_inner_texts()]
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
        assert tab.locator("script, #owned, main img").count() == 0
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
    tab.get_by_role("button", name="Acknowledge").click()
    tab.wait_for_load_state()
    assert "acknowledged by 夜班 <i>" in tab.inner_text(".status")
    assert tab.inner_text("q") == "<b>valve</b> & strainer"
    tab.get_by_role("button", name="Silence station").click()  # the name is remembered
    assert "silenced" in tab.inner_text(".status")
    tab.get_by_role("button", name="Undo").first.click()
    tab.wait_for_load_state()
    assert "silenced" not in tab.inner_text(".status")
    tab.get_by_role("button", name="Accept as").click()
    tab.wait_for_load_state()
    assert "resolved" in tab.inner_text(".status")

    tab.get_by_role("link", name="clicked").click()
    tab.wait_for_load_state()
    assert "LOF" in tab.inner_text("aside")
    tab.get_by_label("From").fill("2100-01-01T08:00")
    tab.get_by_role("button", name="Silence").click()
    tab.wait_for_load_state()
    assert "from 1 Jan 2100, 08:00 UTC, until 1 Jan 2100, 12:00 UTC" in tab.inner_text(".activity")
    tab.get_by_role("link", name="Earlier").click()
    tab.wait_for_load_state()
    tab.get_by_role("link", name="Later").click()
    tab.wait_for_load_state()
    assert tab.locator(".chart").count() == 4 and not tab.errors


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


def test_a_phone_logs_in_once_behind_a_proxy_with_a_prefix(plant, stalled, tab):
    def proxy(request):
        assert request.path.startswith("/plant/")
        body = request.rfile.read(int(request.headers.get("content-length", 0)))
        headers = {k: v for k, v in request.headers.items() if k.lower() != "host"}
        url = client.url + request.path.removeprefix("/plant")
        reply = httpx.request(request.command, url, headers=headers, content=body, trust_env=False)
        return reply.status_code, reply.headers.multi_items(), reply.content

    with site(proxy) as port:
        external = f"http://watch.test:{port}/plant"
        client = stalled(http={"token": "open sesame", "external_url": external})
        link = f"{external}/alerts?from=chat"
        with showing(f'<a href="{link}">alert</a>') as chat:
            tab.goto(link)
            for token, heading in (("guess", "Log in"), ("open sesame", "Alerts")):
                tab.get_by_label("Token").fill(token)
                tab.get_by_role("button").click()
                tab.wait_for_load_state()
                assert tab.inner_text("h1") == heading
            assert tab.url == link and tab.evaluate("document.cookie") == ""
            assert [cookie["path"] for cookie in tab.context.cookies()] == ["/plant"]
            tab.goto(f"http://chat.test:{chat}/")
            tab.click("a")
            tab.wait_for_load_state()
            assert tab.inner_text("h1") == "Alerts"
            tab.get_by_role("link", name="Fleet").click()
            tab.wait_for_load_state()
            assert (tab.url, tab.inner_text("h1")) == (f"{external}/", "Fleet")
            assert tab.locator("header").bounding_box()["x"] == 0  # the stylesheet came too


def test_ten_thousand_stations_come_a_page_at_a_time(stalled, tab):
    samples = [Sample(f"S{n:05}", START, ("level",), (12.0 * (n == 9876),)) for n in range(10_000)]
    tab.goto(stalled(samples, **SETTINGS).url)
    assert tab.locator(".fleet a").count() == 100 and tab.inner_text(".fleet b") == "S09876"
    tab.get_by_role("link", name="Next").click()
    tab.wait_for_load_state()
    assert "101–200 of 10,000" in tab.inner_text("main")
    tab.get_by_label("Search").fill("s0123")
    tab.get_by_role("button", name="Search").click()
    tab.wait_for_load_state()
    assert tab.locator(".fleet a").count() == 10
    assert "Nothing here is scored yet" in tab.inner_text("main")


def test_an_empty_page_says_why(stalled, webhook):
    webhook.respond = lambda _: (500, "broken")
    client = stalled(heartbeat={"url": webhook.url})
    daemon = client.daemon
    daemon.decoder.reject("bad_json", "plant/1", "<oops>")
    daemon.dispatcher.start()
    try:
        wait_until(lambda: "heartbeat is failing" in client.get("/").text)
    finally:
        daemon.dispatcher.stop()
    text = client.get("/").text
    for reason in ("No station has reported", "No readings can arrive", "plant/1: &lt;oops&gt;"):
        assert reason in text


def test_alerts_with_no_chart_still_have_a_page(stalled, monkeypatch):
    monkeypatch.setattr(service, "_CALL_SECONDS", 0.01)
    samples = [Sample(name, START, ("level",), (1.0,)) for name in ("A1", "A2", "A3", "lone")]
    client = stalled(samples, groups={"north": {"stations": "A*"}}, **SETTINGS)
    keeper = client.daemon.keeper
    keeper.turn([], START + 2 * 86400, 2 * 86400)
    keeper.commit(lambda _: [])
    assert client.get("/api/v1/stations").json()["states"]["silent"] == 4
    links = {a["kind"]: f"/alerts/{a['id']}" for a in client.get("/api/v1/alerts").json()}
    assert "fell silent together" in client.get("/").text
    together = client.get(links["fleet"]).text
    assert "station?name=A2" in together and together.count("<button") == 1
    assert "nothing received" in client.get(links["silent"]).text

    keeper.act(Action("retire", "test", START, station="lone"))
    keeper.commit(lambda _: [])
    retired = client.get(links["silent"]).text
    assert "the station is retired" in retired and "<button" not in retired
