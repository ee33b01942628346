"""The real `stationwatch` process, run as a user would."""

import csv
import io
import json
import re
import signal
import subprocess
import sys

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import free_port, wait_until

COMMAND = [sys.executable, "-m", "monitor"]
# Loading certificates for each request would take longer than the request.
_HTTP = httpx.Client(timeout=30, trust_env=False, verify=False, headers={"Connection": "close"})


def stationwatch(*arguments, check=True, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )
    assert not check or done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Daemon:
    """`settings` are top-level config keys. Entering starts it; leaving stops it."""

    def __init__(self, folder, broker_url, hook_url=None, **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.config, self.log_path = folder / "config.yaml", folder / "daemon.log"
        self.state_dir, port = folder / "state", free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.process, self.command = None, COMMAND
        self.settings = {
            "mqtt": {"url": broker_url},
            "state_dir": str(self.state_dir),
            "http": {"listen": f"127.0.0.1:{port}"},
            "notify": [{"type": "webhook", "url": hook_url}] if hook_url else [],
        }
        self.configure(**settings)

    def configure(self, **settings):
        for key in ("mqtt", "http"):
            settings[key] = self.settings[key] | settings.get(key, {})
        self.settings |= settings
        self.config.write_text(json.dumps(self.settings, ensure_ascii=False), encoding="utf-8")

    def launch(self, **options):
        """Starts it without waiting."""
        with self.log_path.open("ab") as log:
            command = [*self.command, "run", "--config", self.config]
            self.process = subprocess.Popen(command, stderr=log, **options)

    def start(self, ready=True, **options):
        self.launch(**options)
        self.wait_until_ready("/readyz" if ready else "/healthz")
        return self

    def wait_until_ready(self, path="/readyz"):
        wait_until(lambda: self._answers(path), 180, "the daemon")

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self, **settings):
        before = self.log.count("reloaded")
        self.configure(**settings)
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count("reloaded") > before, what="a reload")

    @property
    def log(self):
        return self.log_path.read_text(encoding="utf-8")

    def get(self, path, **options):
        return _HTTP.get(self.url + path, **{"headers": self._bearer} | options)

    @property
    def _bearer(self):
        token = self.settings["http"].get("token")
        return {"authorization": f"Bearer {token}"} if token else {}

    def metric(self, name, **labels):
        """The sum of the matching samples, or None if there is none."""
        lines, pattern = [], re.compile(rf"stationwatch_{name}\b")
        with _HTTP.stream("GET", self.url + "/metrics", headers=self._bearer) as answer:
            for line in answer.iter_lines():
                if pattern.match(line):
                    lines.append(line + "\n")
                elif lines:  # the rest may be that of a city
                    break
        values = [
            sample.value
            for family in text_string_to_metric_families("".join(lines))
            for sample in family.samples
            if labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def wait_for_messages(self, count, timeout=60):
        """Until this process has had so many, and no step waits for a model."""
        wait_until(lambda: self.metric("messages_total") >= count, timeout, f"{count} messages")
        wait_until(lambda: self.metric("steps_waiting") == 0, timeout, "models")

    def catch_up(self, broker, topic, shards=1):
        """Until all is judged and delivered. A rejected message marks the end of each queue."""
        before = self.metric("messages_rejected_total") or 0
        broker.publish(topic, "end")
        wait_until(lambda: (self.metric("messages_rejected_total") or 0) >= before + shards, 120)
        for waiting in ("steps_waiting", "notifications_waiting"):
            wait_until(lambda: not self.metric(waiting), 120, waiting)  # noqa: B023

    def workers(self):
        children = psutil.Process(self.process.pid).children()
        return [c for c in children if c.status() != "zombie" and "spawn_main" in str(c.cmdline())]

    def export(self):
        return list(csv.DictReader(io.StringIO(stationwatch("export", "-c", self.config).stdout)))

    def _answers(self, path):
        assert self.process.poll() is None, self.log
        try:
            return self.get(path).status_code == 200
        except httpx.TransportError:
            return False

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        if self.process and self.process.poll() is None:
            self.kill()
        assert "Traceback" not in self.log, self.log
