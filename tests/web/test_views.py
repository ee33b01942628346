"""What the views say, for states that are set up in a daemon that does not run."""

import re
import time

from monitor.daemon import service
from monitor.records import Action, Sample
from simulators.embedded_broker import embedded_broker
from tests.support.brokers import publish
from tests.support.daemon import Daemon
from tests.support.programs import wait_until
from tests.web.plant import FULL_TANK, SETTINGS, START


def words(response):
    return " ".join(re.sub("<[^>]*>", " ", response.text).split())


def level(name, value=1.0, at=START):
    return Sample(name, at, ("level",), (value,))


def turn(client, samples=(), seconds=0, actions=()):
    recorder = client.daemon.recorder
    recorder.turn(list(samples), START + seconds, seconds)
    recorder.commit(lambda _: [])
    for action in actions:
        recorder.act(action)
        recorder.commit(lambda _: [])


def test_search_puts_the_exact_name_first_and_ignores_accents(stalled):
    names = ["L1", "L10", "Müller", "Bjørnøya"]
    client = stalled([level(name, 12.0 * (name == "L10")) for name in names], **SETTINGS)

    def found(search):
        rows = client.get("/api/v1/stations", params={"q": search}).json()["stations"]
        return [row["station"] for row in rows]

    assert (found("l1"), found("")[0]) == (["L1", "L10"], "L10")
    assert found("muller") == found("MU\u0308LLER") == ["Müller"] and found("bjorn") == ["Bjørnøya"]


def test_a_critical_limit_stays_on_top_when_its_group_falls_silent(stalled):
    samples = [level(name, 12.0 * (name == "A3")) for name in ("A1", "A2", "A3", "0 alone")]
    client = stalled(samples, groups={"north": {"stations": "A*"}}, **SETTINGS)
    turn(client, seconds=2 * 86400)
    rows = client.get("/api/v1/stations").json()["stations"]
    assert [(row["station"], row["state"]) for row in rows[:2]] == [
        ("A3", "silent"), ("0 alone", "silent"),
    ]  # fmt: skip
    assert "critical level 12 m, above its limit of 10 m" in words(client.get("/"))


def test_an_old_reading_has_its_date_and_a_fresh_one_its_age(stalled, monkeypatch):
    monkeypatch.setattr(service, "_CALL_SECONDS", 0.01)  # no engine answers for the charts
    client = stalled([level("old", 12.0)], timezone="Europe/Oslo", **SETTINGS)

    def ticket(station):
        alert = client.get("/api/v1/alerts", params={"station": station, "kind": "limit"}).json()[0]
        return words(client.get(f"/alerts/{alert['id']}"))

    assert "newest, 14 Nov 2023, 23:20 CET" in ticket("old")
    then = time.time() - 600
    turn(client, [level("fresh", 12.0, then)], seconds=then - START)
    assert "newest, 10m ago" in ticket("fresh")


def test_a_silenced_station_that_stopped_is_silent_and_not_judged(stalled):
    client = stalled([level("tank")], **SETTINGS)
    turn(client, actions=[Action("silence", "crew", START, station="tank", end=START + 9 * 86400)])
    turn(client, seconds=2 * 86400)
    assert client.get("/api/v1/alerts").json() == []
    assert client.get("/api/v1/station?name=tank").json()["state"] == "silent"
    assert 'station_judged{station="tank"} 0.0' in client.get("/metrics").text


def test_the_shift_sees_what_is_untaken_taken_muted_and_resolved(stalled):
    client = stalled([level(name, 12.0) for name in ("open", "mine", "over")], **SETTINGS)
    ids = {alert["station"]: alert["id"] for alert in client.get("/api/v1/alerts").json()}
    now = time.time()
    actions = [
        Action("confirm", "crew", now, alert=ids["mine"]),
        Action("acknowledge", "desk", now, alert=ids["mine"]),
        Action("silence", "past", now - 99, station="open", end=now - 9),
        Action("silence", "fitter", now, station="over", start=now + 60, end=now + 999),
    ]
    turn(client, [level("over", at=START + 60 * n) for n in (1, 2, 3)], 180, actions)
    page = client.get("/alerts")
    titles = "No one has taken|Taken|Silenced, muted or paused|Last resolved|Activity"
    _, untaken, taken, muted, resolved, _ = re.split(titles, words(page))
    assert untaken.startswith(" 1 critical · limit open level 12")
    assert "confirmed as a fault by crew acknowledged by desk" in taken
    assert "over silenced by fitter" in muted and "past" not in muted
    assert "recovered 14 Nov 2023, 22:23 UTC, after 3m" in resolved
    assert f"alerts/{ids['mine']}" in page.text.partition("Activity")[2]


def test_a_wrong_clock_and_a_channel_that_no_station_has_are_named(stalled):
    client = stalled(**SETTINGS | {"channels": {"levl": {"max": 10}}})
    for step in range(1, 9):
        client.daemon.recorder.turn(
            [level("tank", at=START + 60 * step + 3000)], START + 60 * step, 60
        )
    client.daemon.recorder.commit(lambda _: [])
    text = words(client.get("/"))
    assert "its clock is 50m ahead" in text and "Did you mean level?" in text
    assert 'clock_error_seconds{station="tank"} 3000' in client.get("/metrics").text


def test_a_mistyped_topic_is_found_unasked_whenever_the_stations_report(tmp_path):
    settings = {"mqtt": {"version": "3.1.1"}, "inputs": [{"topic": "plnt/{station}/{channel}"}]}
    with (
        embedded_broker() as port,
        Daemon(tmp_path, f"mqtt://127.0.0.1:{port}", **settings) as daemon,
    ):

        def shown():
            publish(port, [(f"plant/{name}/flow", 1) for name in ("L1", "<L2>")])
            return "plant/&lt;L2&gt;/flow" in daemon.get("/").text

        wait_until(lambda: "Still listening" in daemon.get("/").text)
        wait_until(shown)
        assert "plant/{station}/{channel}" in daemon.get("/").text
        wait_until(lambda: "no input has matched a message yet" in daemon.log)
        daemon.reload(inputs=[{"topic": "plant/{station}/{channel}"}])
        wait_until(lambda: shown() or "Still listening" not in daemon.get("/topics").text)
        assert "the inputs match 2" in daemon.get("/topics").text


def test_a_silence_marks_the_alerts_row_and_cannot_start_in_decades(working):
    client = working(FULL_TANK, **SETTINGS)
    silence = {"type": "silence", "station": "tank", "duration": "1h"}
    far = client.post("/api/v1/actions", json=silence | {"start": "2172-01-01T08:00"})
    assert far.status_code == 422 and "more than a year" in far.text
    mark = '<span class="pill">silenced</span>'
    assert mark not in client.get("/alerts").text
    client.post("/api/v1/actions", json=silence)
    assert mark in client.get("/alerts").text


def test_going_to_a_time_without_readings_says_where_the_nearest_is(working):
    hours = [0, 1, 2, 30, 31]
    samples = [Sample("tank", START - (31 - hour) * 3600, ("level",), (1.0,)) for hour in hours]
    client = working(samples, **SETTINGS)
    for hour, said in ((13, "The nearest is 11h earlier"), (2, None)):
        text = client.get(f"/station?name=tank&span=86400&at={START - (31 - hour) * 3600}").text
        assert said in " ".join(text.split()) if said else "There is no reading" not in text


def test_an_empty_page_says_why(stalled, webhook):
    webhook.respond = lambda _: (500, "broken")
    client = stalled(heartbeat={"url": webhook.url})
    daemon = client.daemon
    daemon.decoder.reject("bad_json", "plant/1", "<oops>")
    daemon.dispatcher.start()
    try:
        wait_until(lambda: "heartbeat" in client.get("/").text)
    finally:
        daemon.dispatcher.stop()
    text = client.get("/").text
    for reason in ("No station has reported", "No readings can arrive", "plant/1: &lt;oops&gt;"):
        assert reason in text


def test_alerts_with_no_chart_still_have_a_page(stalled, monkeypatch):
    monkeypatch.setattr(service, "_CALL_SECONDS", 0.01)
    samples = [Sample(name, START, ("level",), (1.0,)) for name in ("A1", "A2", "A3", "lone")]
    client = stalled(samples, groups={"north": {"stations": "A*"}}, **SETTINGS)
    recorder = client.daemon.recorder
    recorder.turn([], START + 2 * 86400, 2 * 86400)
    recorder.commit(lambda _: [])
    assert client.get("/api/v1/stations").json()["states"]["silent"] == 4
    links = {a["kind"]: f"/alerts/{a['id']}" for a in client.get("/api/v1/alerts").json()}
    assert "fell silent together" in client.get("/").text
    together = client.get(links["fleet"]).text
    assert "station?name=A2" in together and together.count('name="type"') == 1
    assert "nothing received" in client.get(links["silent"]).text

    recorder.act(Action("retire", "test", START, station="lone"))
    recorder.commit(lambda _: [])
    retired = client.get(links["silent"]).text
    assert "the station is retired" in retired and 'name="type"' not in retired
