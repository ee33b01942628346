"""The files in deploy/, run by the native programs on loopback."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.programs import free_port, require, start_server, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


def run(program, *arguments, **options):
    command = [require(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def localised(name, folder, replacements):
    """A copy of a file in deploy/, with other addresses and paths."""
    text = (DEPLOY / name).read_text()
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    path = folder / Path(name).name
    path.write_text(text)
    return path


@contextmanager
def server(command, port, folder):
    process = start_server(command, port, folder / f"{port}.log")
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def prometheus(folder, stationwatch, alertmanager, token="none"):
    """Takes the two as host:port. Yields a function that calls its API."""
    port = free_port()
    places = {"stationwatch:9464": stationwatch, "alertmanager:9093": alertmanager, "15s": "1s"}
    places["/run/secrets"] = folder
    (folder / "stationwatch-token").write_text(token)
    localised("prometheus/rules.yml", folder, {})
    command = [
        require("prometheus"),
        f"--config.file={localised('prometheus/prometheus.yml', folder, places)}",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30)

    def api(path, **params):
        answer = client.get(f"/api/v1/{path}", params=params)
        assert answer.is_success, (params, answer.text)
        return answer.json()["data"]

    with server(command, port, folder), client:
        wait_until(lambda: client.get("/-/ready").is_success, 60)
        yield api
