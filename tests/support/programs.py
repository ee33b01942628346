"""System programs, ports and waiting."""

import os
import shutil
import socket
import subprocess
import time

import pytest


def require(program):
    """The program's path. Skips the test if it is not installed."""
    path = shutil.which(program, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    if path is None:
        pytest.skip(f"{program} is not installed")
    return path


def make_certificates(folder):
    """Writes server.pem and client.pem, self-signed for 127.0.0.1, and their keys."""
    for name in ("server", "client"):
        options = (
            f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        )
        command = [require("openssl"), *options.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


def free_port():
    """Leaves the port in TIME_WAIT. For a minute the system then gives it to no other test's
    server or client, while a server that asks for it by number can have it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
        with socket.create_connection(address):
            probe.accept()[0].close()
        return address[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout=20.0, what=None):
    """Returns the first true value of `condition()`. `what` is text, or a function giving it."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            detail = what() if callable(what) else what
            pytest.fail(f"gave up waiting after {timeout} s: {detail or condition}")
        time.sleep(0.01)
    return value


def start_server(command, port, log_path):
    """Starts a program, and returns its process once it listens."""
    with log_path.open("a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_until(lambda: process.poll() is not None or is_listening(port))
        assert process.poll() is None, log_path.read_text()
    except BaseException:
        process.kill()
        raise
    return process
