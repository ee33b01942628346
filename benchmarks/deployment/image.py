"""Builds deploy/Dockerfile with buildah, and runs the daemon in the image. Needs root.

No registry is asked: a minimal Debian with its own Python stands in for the base image.
"""

import json
import os
import re
import shutil
import signal
import ssl
import subprocess
from pathlib import Path

import psutil

from benchmarks.durability import fleet
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import require, wait_until
from tests.support.receivers import WebhookServer
from tests.support.servers import DEPLOY

_AUTHORITIES = "etc/ssl/certs/ca-certificates.crt"
# By default buildah asks for higher limits than a confined root may have.
_LIMITS = "--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096"


def image(folder: Path) -> str:
    buildah = [require("buildah"), "--storage-driver=vfs", f"--root={folder}/images"]
    buildah.append(f"--runroot={folder}/run")

    def do(*arguments: object) -> str:
        command = [*buildah, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=1200)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout.strip()

    # buildah needs a policy on which images to trust. This one allows only those made here.
    local = {"containers-storage": {"": [{"type": "insecureAcceptAnything"}]}}
    rules = {"default": [{"type": "reject"}], "transports": local}
    (folder / "policy.json").write_text(json.dumps(rules))
    policy = f"--signature-policy={folder}/policy.json"

    base = do("from", policy, "scratch")
    do("add", base, _debian(folder / "debian"), "/")
    do("config", "--env=PATH=/usr/sbin:/usr/bin", f"--env=PIP_CERT=/{_AUTHORITIES}", base)
    name = re.findall(r"FROM (\S+)", (DEPLOY / "Dockerfile").read_text())[0]
    do("commit", policy, "--rm", base, name)
    build = "build", policy, "--isolation=chroot", *_LIMITS, "--pull=never", "-t", "stationwatch"
    do(*build, "-f", DEPLOY / "Dockerfile", DEPLOY.parent)
    settings = json.loads(do("inspect", "--type=image", "stationwatch"))["OCIv1"]["config"]
    container = do("from", policy, *_LIMITS, "--pull=never", "stationwatch")

    messages = fleet.traffic(3, 120)
    with Mosquitto(folder / "broker") as broker, WebhookServer() as hook:
        daemon = Daemon(
            folder / "daemon", broker.url, hook.url, **fleet.SETTINGS, state_dir="state"
        )
        (volume := folder / "volume").mkdir()
        os.chown(volume, 10001, 10001)
        inside = [
            *("run", "--isolation=chroot", f"--volume={volume}:{settings['WorkingDir']}"),
            *(f"--volume={daemon.config}:/etc/stationwatch/config.yaml:ro", container, "--"),
            *settings["Entrypoint"],
        ]
        with daemon.log_path.open("w") as log:
            daemon.process = subprocess.Popen([*buildah, *inside, *settings["Cmd"]], stderr=log)
        try:
            wait_until(lambda: "connected to the broker" in daemon.log, 120, lambda: daemon.log)
            wait_until(lambda: daemon.get("/readyz").is_success)
            broker.publish_all(messages)
            hook.wait_for("firing", kind="anomaly", timeout=120)
            do(*inside, "backup", "backup.db")
        finally:
            children = psutil.Process(daemon.process.pid).children(recursive=True)
            # buildah's wrapper comes first and has the same arguments. It would kill the daemon.
            for child in [c for c in children if c.cmdline()[-1:] == settings["Cmd"]][-1:]:
                child.send_signal(signal.SIGTERM)
            status = daemon.process.wait(60)
    assert status == 0 and "Traceback" not in daemon.log, daemon.log
    assert {path.stat().st_uid for path in volume.rglob("*")} == {10001}
    return "it was built, and as user 10001 it fitted, paged, was backed up and stopped cleanly"


def _debian(root: Path) -> Path:
    packages = "--include=python3,python3-venv,python-is-python3,ca-certificates"
    command = [require("debootstrap"), "--variant=minbase", packages, "bookworm", str(root)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=1200)
    if authorities := ssl.get_default_verify_paths().cafile:  # pip trusts what this machine does
        shutil.copy(authorities, root / _AUTHORITIES)
    return root
