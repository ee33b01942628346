"""Named users and their roles: by token, and behind a proxy that signs them on."""

import re

import httpx
import pytest
import yaml

from monitor.config.load import parse_config
from monitor.records import UserError
from monitor.routes import server
from tests.support.programs import free_port
from tests.web.browser import open_tab
from tests.web.plant import FULL_TANK, SETTINGS
from tests.web.proxies import oauth2_proxy, provider, recipe

TOKENS = {"wall": {"token": "look"}, "Anna": {"token": "touch", "role": "operator"}}
PROXY = {"addresses": "127.0.0.2", "user_header": "X-User", "groups_header": "X-Groups"}
PROXY |= {"operators": "Wärme", "viewers": "office"}
SILENCE = {"type": "silence", "station": "tank", "duration": "1h", "by": "someone else"}
VIEWS = ["/", "/alerts", "/worklist", "/station?name=tank"]


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("http", "words"),
    [
        *[(f"token: {text}", "is empty") for text in ("${T}", "", '" "', "#abc")],
        *[(f"token: {text}", "put quotes around") for text in ("!abc", "&abc")],
        ("tokens: {a: {token: '${T}'}}", "is empty"),
        ("tokens:", "is empty"),
        ("proxy:", "is empty"),
        ("{token: abc, tokens: {a: {token: abc}}}", "repeats `token`"),
        ("proxy: {addresses: 0.0.0.0/0, user_header: U}", "the proxy alone"),
        ("proxy: {addresses: proxy.example.org, user_header: U}", "addresses"),
        ("proxy: {addresses: '::1', user_header: U, operators: ops}", "set `groups_header`"),
    ],
)
def test_access_that_would_not_protect_is_refused(http, words, monkeypatch):
    monkeypatch.setenv("T", "")
    with pytest.raises(UserError, match=words) as error:
        parse_config(f"http:\n  {http}\n")
    assert "abc" not in str(error.value)


def test_every_route_needs_a_role_even_one_that_is_added_later(stalled, monkeypatch):
    create_app, changed = server.create_app, []

    def with_a_new_route(backend):
        app = create_app(backend)
        for add in (app.get, app.put, app.delete):
            add("/new")(lambda: changed.append(1))
        changed.extend(app.openapi()["paths"].items())
        return app

    monkeypatch.setattr(server, "create_app", with_a_new_route)
    client = stalled(FULL_TANK, http={"tokens": TOKENS}, **SETTINGS)
    routes = [(m, re.sub("{.*}", "1", path)) for path, methods in changed for m in methods]
    routes += [("post", "/actions"), ("post", "/topics"), ("get", "/metrics"), ("get", "/report")]
    assert ("post", "/api/v1/actions/1/undo") in routes and ("put", "/new") in routes
    changed.clear()
    for method, path in routes:
        assert client.request(method, path).status_code == 401
        status = client.request(method, path, headers=bearer("look")).status_code
        assert status in ((200, 404, 422) if method == "get" else (403,)), path
    assert len(changed) == 1
    assert client.put("/new", headers=bearer("touch")).status_code == 200


def test_a_named_token_signs_its_actions_and_the_shared_one_states_a_name(working):
    client = working(FULL_TANK, http={"token": "shared", "tokens": TOKENS}, **SETTINGS)
    done = client.post("/api/v1/actions", json=SILENCE, headers=bearer("touch")).json()
    undo = f"/api/v1/actions/{done['id']}/undo"
    undone = client.post(undo, json={"by": "Ben"}, headers=bearer("touch")).json()
    client.post("/actions", data=SILENCE, headers=bearer("touch"))
    client.post("/api/v1/actions", json=SILENCE, headers=bearer("shared"))
    names = [
        action["by"] for action in client.get("/api/v1/actions", headers=bearer("look")).json()
    ]
    assert [undone["undone_by"], *names] == ["Anna", "someone else", "Anna", "Anna"]


def test_a_viewer_is_offered_no_action_and_a_login_follows_its_tokens_role(working):
    client = working(
        FULL_TANK, http={"tokens": TOKENS}, groups={"g": {"stations": "*"}}, **SETTINGS
    )
    client.post("/api/v1/actions", json=SILENCE, headers=bearer("touch"))
    alert = client.get("/api/v1/alerts", headers=bearer("look")).json()[0]["id"]
    for token, acts in (("look", False), ("touch", True)):
        client.post("/login", data={"token": token})
        for view in [*VIEWS, f"/alerts/{alert}"]:
            main = client.get(view).text.partition("<main")[2]
            assert ('method="post"' in main or "Undo" in main) == acts, view
            assert "Your name" not in main
    client.daemon.config = parse_config("http: {tokens: {Anna: {token: touch}}}").model_copy(
        update={"state_dir": client.daemon.config.state_dir}
    )
    assert client.post("/actions", data=SILENCE).status_code == 403


def test_headers_are_believed_only_from_the_proxys_own_address(working):
    client = working(FULL_TANK, http={"proxy": PROXY}, **SETTINGS)
    anna = [(b"x-user", "Åsa".encode()), (b"x-groups", "office, Wärme".encode())]
    for claimed in ([], [("x-forwarded-for", "127.0.0.2")]):
        for path in ("/", "/metrics", "/api/v1/stations"):
            assert client.get(path, headers=anna + claimed).status_code == 403

    transport = httpx.HTTPTransport(local_address="127.0.0.2")
    with httpx.Client(base_url=client.url, transport=transport, trust_env=False) as proxy:

        def statuses(*headers):
            answers = (
                proxy.get("/", headers=headers),
                proxy.post("/api/v1/actions", headers=headers),
            )
            return [answer.status_code for answer in answers]

        assert proxy.post("/api/v1/actions", json=SILENCE, headers=anna).json()["by"] == "Åsa"
        assert statuses(("x-user", "Ben"), ("x-groups", "office")) == [200, 403]
        assert statuses(("x-user", "Ben"), ("x-groups", "canteen")) == [403, 403]
        assert statuses() == statuses(("x-user", ""), anna[1]) == [403, 403]
        assert statuses(*anna, ("x-user", "Ben")) == [403, 403]
        assert statuses(*anna, ("host", "rebound.test")) == [403, 403]


def test_an_operator_and_a_viewer_sign_on_at_oauth2_proxy(working, chromium, tmp_path):
    http = yaml.safe_load(recipe("yaml", "user_header"))["http"]
    client, port = working(FULL_TANK, http={"proxy": http["proxy"]}, **SETTINGS), free_port()
    url = f"http://127.0.0.1:{port}"
    groups = {"anna@example.org": ["staff", "heating-operators"], "ben@example.org": ["staff"]}
    forged = {"X-Forwarded-Email": "anna@example.org", "X-Forwarded-Groups": "heating-operators"}
    with (
        provider(tmp_path, groups) as issuer,
        oauth2_proxy(tmp_path, port, client.url, issuer),
        open_tab(chromium) as anna,
        open_tab(chromium, extra_http_headers=forged) as ben,
    ):
        for tab, name in ((anna, "anna"), (ben, "ben")):
            tab.goto(f"{url}/station?name=tank")
            tab.follow(name)
        anna.press_button("Silence")
        assert "silenced by anna@example.org" in anna.inner_text(".done") and anna.fits()

        ben.reload()
        assert "ben@example.org (viewer)" in ben.inner_text("nav") and ben.flaws() == []
        assert "Silenced by anna@example.org" in ben.inner_text(".activity")
        assert ben.locator("main button").all_inner_texts() == ["Go"]
        assert ben.request.post(f"{url}/api/v1/actions", data=SILENCE).status == 403

        transport = httpx.HTTPTransport(local_address="127.0.0.2")
        with httpx.Client(headers=forged, transport=transport, trust_env=False) as stranger:
            assert stranger.get(url).status_code == 302
            assert stranger.get(client.url).status_code == 403

        anna.follow("Log out")
        assert anna.url.startswith(issuer)
