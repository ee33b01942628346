"""What the daemon depends on fails, and comes back: broker, receiver, disk and workers."""

import resource
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from benchmarks.durability import fleet
from tests.support.brokers import Mosquitto
from tests.support.daemon import Daemon
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer


def broker_restart(folder: Path, stations: int = 200, away: float = 90) -> str:
    """The broker is away for longer than it takes a station to count as silent."""
    messages = fleet.traffic(stations, 20)
    half, settings = (
        len(messages) // 2,
        {"step": "60s", "alerts": {"silent_after": f"{away * 2 / 3}s"}},
    )
    with (
        Mosquitto(folder / "broker") as broker,
        WebhookServer() as hook,
        Daemon(folder, broker.url, hook.url, **settings) as daemon,
    ):
        broker.publish_all(messages[:half])
        broker.stop()
        time.sleep(away)
        hook.wait_for("firing", kind="monitor")
        assert [daemon.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        broker.start().publish_all(messages[half:])
        hook.wait_for("resolved", kind="monitor")
        told = [(alert["labels"]["kind"], alert["status"]) for alert in hook.alerts()]
        fleet.settle(daemon, broker)
    assert told == [("monitor", "firing"), ("monitor", "resolved")], told
    fleet.assert_all_kept(daemon, messages)
    return f"broker away {away:g} s: one monitor alert, and all {len(messages):,} messages kept"


def dead_receiver(folder: Path, stations: int = 100, away: float = 60) -> str:
    """One receiver refuses connections and then hangs. Another must not be kept waiting."""
    messages = fleet.traffic(stations, 165)
    half, settings = len(messages) * 5 // 6, {"step": "60s", "channels": {"pressure": {"max": 9}}}
    with Mosquitto(folder / "broker") as broker, WebhookServer() as bad, WebhookServer() as good:
        notify = [{"type": "webhook", "url": hook.url} for hook in (bad, good)]
        with Daemon(folder, broker.url, notify=notify, **settings) as daemon:
            bad.stop()
            broker.publish_all(messages[:half])
            good.wait_for("resolved", timeout=120)
            time.sleep(away)
            wait_until(lambda: daemon.metric("notification_failures_total"))
            bad.start().hang()
            daemon.kill()
            daemon.start()
            wait_until(lambda: bad.attempts)
            broker.publish_all(messages[half:])
            last = fleet.replayed(daemon.config, messages, folder)
            wait_until(lambda: len({a["fingerprint"] for a in good.alerts()}) >= len(last.alerts))
            time.sleep(away)
            assert not bad.requests and daemon.metric("notifications_waiting")
            bad.start()
            fleet.settle(daemon, broker)
    for hook in (bad, good):
        fleet.assert_delivered(last, hook.alerts())
    return (
        f"a receiver down {away:g} s, a kill, then hanging {away:g} s:"
        f" all {len(last.alerts)} alerts reached it in order, and the other got them meanwhile"
    )


def full_disk(folder: Path, stations: int = 100, away: float = 70, mount: bool = True) -> str:
    messages = fleet.traffic(stations, 120)
    half, settings = len(messages) // 2, {"step": "60s", "channels": {"pressure": {"max": 9}}}
    with (
        _small_disk(folder / "state", mount) as mounted,
        Mosquitto(folder / "broker") as broker,
        WebhookServer() as hook,
        Daemon(folder, broker.url, hook.url, **settings) as daemon,
    ):
        broker.publish_all(messages[:half])
        daemon.wait_for_messages(half)
        for killed, part in enumerate([messages[half:-stations], messages[-stations:]]):
            with _no_room(daemon, mounted):
                broker.publish_all(part)
                # The daemon goes on for as long as its files have free pages.
                filler = "plant/filler", [{"x": 1}] * 500
                wait_until(lambda: broker.publish(*filler) or _is_stuck(daemon), 120)  # noqa: B023
                counted = daemon.metric("messages_total")
                time.sleep(0 if killed else away)
                assert "cannot write" in daemon.get("/healthz").text
                assert daemon.get("/healthz?exclude=storage").status_code == 200
                assert daemon.metric("storage_failures_total") and not daemon.metric("healthy")
                assert daemon.metric("messages_total") == counted
                if killed:
                    daemon.kill()
            if killed:
                daemon.start()
            fleet.settle(daemon, broker)
            assert not _is_stuck(daemon)
        assert "cannot write" in daemon.log and "can be written again" in daemon.log
        assert bool(hook.alerts(kind="monitor")) == (away > 60)
        fleet.assert_all_kept(daemon, messages)
        fleet.assert_delivered(fleet.replayed(daemon.config, messages, folder), hook.alerts())
    how = "a full tmpfs" if mounted else "a file size limit"
    return f"{how} for {away:g} s, and again with a kill: all {len(messages):,} messages kept"


def killed_workers(folder: Path, count: int = 10, stations: int = 30, steps: int = 1000) -> str:
    messages, busy = fleet.traffic(stations, steps), 0
    with (
        Mosquitto(folder / "broker") as broker,
        Daemon(folder, broker.url, **fleet.SETTINGS) as daemon,
    ):
        broker.publish_all(messages)
        for killed in range(count):
            worker = wait_until(daemon.workers, 60)[0]
            busy += bool(daemon.metric("refits_waiting"))
            worker.kill()
            wait_until(lambda: daemon.metric("worker_restarts_total") > killed)  # noqa: B023
            # A fit whose worker dies three times is given up, so the new worker must finish one.
            # The dead one's last fits are counted a turn or two later.
            time.sleep(0.3)
            fits = daemon.metric("refits_total")
            wait_until(partial(_has_fitted_more, daemon, fits), 120)
        daemon.wait_for_messages(len(messages), 600)
        assert "restarted" in daemon.get("/healthz").text and "worker died" in daemon.log
        assert daemon.stop() == 0
    assert fleet.stored(daemon)[0] == fleet.replayed(daemon.config, messages, folder)
    return f"{count} workers killed, {busy} with fits waiting: scores and alerts equal replay's"


def _has_fitted_more(daemon: Daemon, fits: float) -> bool:
    """Or has nothing left to fit."""
    return bool(daemon.metric("refits_total") > fits or not daemon.metric("refits_waiting"))


def _is_stuck(daemon: Daemon) -> bool:
    return bool(daemon.get("/healthz").status_code == 503)


@contextmanager
def _small_disk(folder: Path, wanted: bool) -> Iterator[bool]:
    """Says whether it was permitted to mount one there."""
    folder.mkdir(parents=True)
    command = ["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", str(folder)]
    mounted = wanted and subprocess.run(command, capture_output=True).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def _no_room(daemon: Daemon, mounted: bool) -> Iterator[None]:
    if mounted:
        ballast = daemon.state_dir / "ballast"
        with suppress(OSError):
            ballast.write_bytes(bytes(32 * 2**20))
        yield
        ballast.unlink()
        return
    soft, hard = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    room = daemon.log_path.stat().st_size + 20_000  # the limit holds for the log too
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (room, hard))
    yield
    if daemon.process.poll() is None:
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (soft, hard))
