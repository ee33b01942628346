"""A real PostgreSQL, and a proxy that can cut one client off from it."""

import os
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pytest

from tests.support.programs import free_port, make_certificates, wait_until

PASSWORD = "only-for-these-tests"


class Postgres:
    """On a free loopback port, with a password and TLS. As a context manager it starts and stops.

    Unless it is `durable`, it does not wait for the disk.
    """

    def __init__(self, durable=False):
        found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
        if not any(found):
            pytest.skip("PostgreSQL is not installed, so nothing of a cluster is tested")
        self._programs, self._durable = Path(next(filter(None, found))).parent, durable
        self.port, self.process = free_port(), None
        self.in_use = 0  # databases; they are slow to delete, so set this back to use them again
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        self.folder = make_certificates(Path(tempfile.mkdtemp(prefix="stationwatch-postgres-")))
        (self.folder / "password").write_text(PASSWORD)
        for path in (self.folder, *self.folder.iterdir()) if self._user else ():
            shutil.chown(path, self._user)
        options = "-D data -U admin -A password --pwfile password -E UTF8 --no-locale --no-sync"
        assert self._run("initdb", *options.split()).wait() == 0, self.log
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": self._durable,
            "ssl": True,
            "ssl_cert_file": self.folder / "server.pem",
            "ssl_key_file": self.folder / "server.key",
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        self.process = self._run("postgres", "-D", "data", *options)
        wait_until(self._answers, 60, lambda: self.log)
        return self

    def stop(self):
        """As in a crash: the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(60)

    def new_database(self):
        """Its URL. It is empty, and its owner has no other rights."""
        self.in_use += 1
        name = f"watch{self.in_use}"
        with self.admin() as db:
            if not db.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [name]).fetchone():
                db.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
                db.execute(f"CREATE DATABASE {name} OWNER {name}")
        with psycopg.connect(url := self._url(name, name)) as db:
            db.execute(f"DROP OWNED BY {name} CASCADE")
        return url

    def admin(self):
        return psycopg.connect(self._url("admin", "postgres"), autocommit=True)

    def _url(self, user, name):
        return f"postgresql://{user}:{PASSWORD}@127.0.0.1:{self.port}/{name}?sslmode=disable"

    def _answers(self):
        assert self.process.poll() is None, self.log
        with suppress(psycopg.OperationalError), self.admin():
            return True

    def _run(self, program, *arguments):
        with (self.folder / "log").open("a") as log:
            command = [self._programs / program, *arguments]
            return subprocess.Popen(
                command, cwd=self.folder, user=self._user, stdout=log, stderr=log
            )


class Cable:
    """Passes connections on to a loopback port. While `cut`, nothing passes and nothing closes."""

    def __init__(self, target):
        self.cut, self._target, self._closed = False, target, threading.Event()
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._closed.set()
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while client := self._server.accept()[0]:
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        with suppress(OSError), closing(client), socket.socket() as server:
            server.connect(("127.0.0.1", self._target))
            other = {client: server, server: client}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self._closed.wait(0.02 * self.cut):
                for end in select.select([*other], [], [], 0.5)[0]:
                    if not self.cut:
                        if not (data := end.recv(1 << 16)):
                            return
                        other[end].sendall(data)
