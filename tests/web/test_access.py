"""Tokens, host names and origins; and what still answers while the engine does not."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.config.http import Http
from monitor.daemon import service
from monitor.records import UserError
from monitor.web import logins
from tests.support.programs import wait_until
from tests.web.plant import FULL_TANK, SETTINGS

TOKEN = "correct-horse-büttery"
BEARER = {b"authorization": f"Bearer {TOKEN}".encode()}
PRIVATE = ["/", "/alerts", "/api/v1/stations", "/api/v1/alerts", "/api/v1/openapi.json", "/report"]


def test_off_loopback_without_a_token_only_metrics_and_checks_answer(stalled):
    client = stalled(http={"listen": "0.0.0.0:9464"})
    for path in PRIVATE:
        response = client.get(path)
        assert response.status_code == 403 and "http.token" in response.text
    assert client.post("/login", data={"token": ""}).status_code == 401
    assert client.get("/healthz").status_code == 200
    assert client.get("/metrics", headers={"host": "stationwatch:9464"}).status_code == 200
    in_a_browser = {"host": "rebound.test", "user-agent": "Mozilla/5.0"}
    assert client.get("/metrics", headers=in_a_browser).status_code == 403


@pytest.mark.parametrize("listen", ["127.0.0.1:9464", "0.0.0.0:9464"])
def test_a_token_applies_on_any_address(stalled, listen):
    client = stalled(FULL_TANK, http={"listen": listen, "token": TOKEN}, **SETTINGS)
    for path in PRIVATE:
        refused = client.get(path, headers={"authorization": "Bearer wrong"})
        allowed = client.get(path, headers=BEARER)
        assert (refused.status_code, allowed.status_code) == (401, 200)
        assert "tank" not in refused.text and TOKEN not in refused.text + allowed.text
    assert client.post("/api/v1/actions", json={}).status_code == 401
    assert client.get("/metrics").status_code == 401


def test_metrics_give_the_station_table_only_to_a_known_user(stalled, tmp_path):
    (tmp_path / "table.csv").write_text("station,name,address\ntank,Town Hall,1 Example Street\n")
    table = str(tmp_path / "table.csv")
    client = stalled(FULL_TANK, http={"token": TOKEN}, station_table=table, **SETTINGS)

    def scrape(http, **headers):
        client.daemon.config = client.daemon.config.model_copy(update={"http": Http(**http)})
        response = client.get("/metrics", **headers)
        return response.status_code, "tank" in response.text, "Town Hall" in response.text

    assert scrape({"listen": "0.0.0.0:9464"}) == (200, True, False)
    assert scrape({"token": TOKEN}, headers=BEARER) == scrape({}) == (200, True, True)
    assert scrape({"token": TOKEN}) == (401, False, False)


def test_a_login_ends_with_time_or_a_new_token(stalled, monkeypatch):
    client = stalled(http={"token": TOKEN})
    response = client.post("/login", data={"token": TOKEN, "back": "//elsewhere.test/"})
    cookie = response.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "horse" not in cookie
    assert response.next_request.url.host == "127.0.0.1"
    assert client.get("/").status_code == 200

    config = client.daemon.config
    client.daemon.config = config.model_copy(update={"http": Http(token="another")})
    assert client.get("/").status_code == client.get("/", headers=BEARER).status_code == 401

    client.post("/login", data={"token": "another"})
    assert client.get("/").status_code == 200
    monkeypatch.setattr(logins, "LOGIN_SECONDS", -1)
    assert client.get("/").status_code == 401


def test_a_logout_ends_that_login_alone_and_for_a_copy_of_its_cookie_too(stalled, monkeypatch):
    monkeypatch.setattr(logins, "MAX_LOGINS", 2)
    client = stalled(http={"token": TOKEN})
    assert client.get("/login").status_code == 200

    def log_in():
        cookie = client.post("/login", data={"token": TOKEN}).headers["set-cookie"]
        return {"cookie": cookie.partition(";")[0]}

    desk, phone = log_in(), log_in()
    assert client.get("/login", headers=phone).next_request.url.path == "/"
    client.post("/logout", headers=phone)
    assert [client.get("/", headers=each).status_code for each in (desk, phone)] == [200, 401]
    many = [desk, log_in(), log_in()]
    assert sorted(client.get("/", headers=each).status_code for each in many) == [200, 200, 401]


def test_guesses_are_throttled_by_address_and_spare_those_logged_in(stalled, monkeypatch):
    client = stalled(http={"token": TOKEN})
    cookie = client.post("/login", data={"token": TOKEN}).headers["set-cookie"].partition(";")[0]
    client.cookies.clear()

    def status(token, address="127.0.0.2"):
        headers = {b"authorization": f"Bearer {token}".encode(), "x-forwarded-for": address}
        return client.get("/api/v1/alerts", headers=headers).status_code

    assert {status("outdated") for _ in range(11)} == {401} and status(TOKEN) == 200
    assert [status(n) for n in range(10)] == [401] * 9 + [429]
    assert (status(TOKEN), status(TOKEN, "127.0.0.3")) == (429, 200)
    same = {"x-forwarded-for": "127.0.0.2"}
    form = client.post("/login", data={"token": TOKEN}, headers=same)
    assert (form.status_code, form.headers["retry-after"]) == (429, "60")
    assert client.get("/", headers=same | {"cookie": cookie}).status_code == 200
    monkeypatch.setattr(logins, "GUESS_SECONDS", 0)
    assert status(TOKEN) == 200


def test_commands_send_the_token(stalled):
    client = stalled(FULL_TANK, http={"token": TOKEN}, **SETTINGS)

    def run(token):
        arguments, env = ["alerts", "--url", client.url], {"STATIONWATCH_TOKEN": token}
        return CliRunner().invoke(app, arguments, env=env, catch_exceptions=False).stdout

    assert "above its maximum" in run(TOKEN)
    with pytest.raises(UserError, match="wants its token"):
        run("wrong")


def test_without_a_token_the_host_must_be_ours(stalled):
    client = stalled(http={"external_url": "https://watch.example.org/plant"})
    for host in ("localhost:1", "[::1]:9464", "127.0.0.1", "Watch.example.org"):
        assert client.get("/", headers={"host": host}).status_code == 200
    for host in ("rebound.test", "localhost.rebound.test:9464", "127.0.0.1.rebound.test", "["):
        for path in ("/", "/api/v1/stations", "/metrics"):
            assert client.get(path, headers={"host": host}).status_code == 403


def test_only_our_own_origin_may_act(stalled):
    client = stalled(http={"external_url": "http://watch.example.org/plant"})

    def status(**headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return client.post("/api/v1/actions", json={}, headers=headers).status_code

    assert status() == status(origin=client.url) == status(origin="http://watch.example.org") == 422
    assert status(origin="null") == status(origin="http://127.0.0.1:1") == 403
    assert status(sec_fetch_site="same-site", origin=client.url) == 403


def test_checks_answer_while_requests_wait_for_the_engine(stalled):
    client = stalled(FULL_TANK, **SETTINGS)
    daemon, threads = client.daemon, 40  # all that the server has for requests
    with ThreadPoolExecutor(threads) as pool:
        waiting = [pool.submit(client.get, "/api/v1/history?station=tank") for _ in range(threads)]
        wait_until(lambda: daemon._calls.qsize() == threads)
        assert (client.get("/healthz").text, client.get("/readyz").text) == ("ok\n", "connecting\n")
        assert not any(request.done() for request in waiting)
        daemon._answer_calls()
    assert {request.result().status_code for request in waiting} == {200}


def test_an_alert_can_be_read_while_the_engine_is_blocked(stalled, monkeypatch):
    monkeypatch.setattr(service, "_CALL_SECONDS", 0.01)
    client = stalled(FULL_TANK, **SETTINGS)
    alert = client.get("/api/v1/alerts").json()[0]["id"]
    text = client.get(f"/alerts/{alert}").text
    assert "above its maximum of 10" in text and "too busy" in text
    response = client.post("/api/v1/actions", json={"type": "acknowledge", "alert": alert})
    assert response.status_code == 503
