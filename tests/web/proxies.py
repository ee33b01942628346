"""Real proxies, set up by the recipes in docs/access.md, and a provider to sign on at."""

import base64
import json
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.programs import require, start_server


def recipe(language, containing=""):
    docs = (Path(__file__).parents[2] / "docs/access.md").read_text(encoding="utf-8")
    blocks = re.findall(rf"```{language}\n(.*?)```", docs, re.S)
    return next(block for block in blocks if containing in block)


@contextmanager
def _running(command, port, log):
    with start_server(command, port, log) as process:
        try:
            yield
        finally:
            process.kill()


def nginx(folder, port, upstream):
    location = recipe("nginx").replace("http://127.0.0.1:9464", upstream)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
        f"http {{ access_log off; {''.join(f'{kind}_temp_path {folder};' for kind in kinds)}"
        f"server {{ listen 127.0.0.1:{port}; {location} }} }}"
    )
    command = [require("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
    return _running(command, port, folder / "nginx.log")


def oauth2_proxy(folder, port, upstream, issuer):
    """Flags override only the addresses in the recipe, and its need for TLS."""
    (folder / "oauth2-proxy.cfg").write_text(recipe("toml"))
    flags = {
        "config": folder / "oauth2-proxy.cfg",
        "http-address": f"127.0.0.1:{port}",
        "redirect-url": f"http://127.0.0.1:{port}/oauth2/callback",
        "upstream": upstream + "/",
        "oidc-issuer-url": issuer,
        "client-secret": "test",
        "cookie-secret": "t" * 32,
        "cookie-secure": "false",
    }
    command = [require("oauth2-proxy"), *(f"--{name}={value}" for name, value in flags.items())]
    return _running(command, port, folder / "oauth2-proxy.log")


def _base64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


@contextmanager
def provider(folder, groups):
    """An OpenID provider with a link for each user in `groups`. Yields its address."""
    key = folder / "provider.key"

    def openssl(*arguments, **options):
        command = [require("openssl"), *arguments]
        return subprocess.run(command, check=True, capture_output=True, **options).stdout

    openssl("genrsa", "-out", key, "2048")
    modulus = bytes.fromhex(openssl("rsa", "-in", key, "-noout", "-modulus").decode()[8:])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            if url.path == "/authorize":
                query = dict(parse_qsl(url.query))
                back = f"{query['redirect_uri']}?{urlencode({'state': query['state']})}"
                links = "".join(f'<a href="{back}&code={user}">{user}</a> ' for user in groups)
                return self.answer(links, "text/html")
            if url.path == "/keys":
                public = {"kty": "RSA", "alg": "RS256", "n": _base64(modulus), "e": "AQAB"}
                return self.answer(json.dumps({"keys": [public]}))
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token"}
            paths |= {"issuer": "", "jwks_uri": "/keys"}
            self.answer(json.dumps({name: issuer + path for name, path in paths.items()}))

        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
            claims = {"iss": issuer, "aud": "stationwatch", "exp": int(time.time()) + 3600}
            claims |= {"sub": "1", "email": form["code"], "groups": groups[form["code"]]}
            signed = ".".join(_base64(json.dumps(p).encode()) for p in ({"alg": "RS256"}, claims))
            signature = _base64(openssl("dgst", "-sha256", "-sign", key, input=signed.encode()))
            tokens = {"access_token": "a", "expires_in": 3600, "id_token": f"{signed}.{signature}"}
            self.answer(json.dumps(tokens))

        def answer(self, text, kind="application/json"):
            self.send_response_only(200)
            self.send_header("content-type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        issuer = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield issuer
        finally:
            server.shutdown()
