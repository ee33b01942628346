"""Queues the weekly report for each receiver that asks for it."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from monitor.config.receivers import by_name
from monitor.daemon.service import Daemon
from monitor.daemon.threads import in_background
from monitor.records import Report
from monitor.runtime.recorder import Recorder
from monitor.store import outbox
from monitor.store.sql import get_meta

log = logging.getLogger(__name__)

Build = Callable[[float], Report]  # on the last so many seconds

_LOOK_SECONDS, _RETRY_SECONDS = 5.0, 600.0
_TAKE_HTML = ("email", "webhook")


def sending_reports(daemon: Daemon, build: Build) -> AbstractContextManager[None]:
    """On a thread of its own, as making a report takes longer than the engine may wait."""
    stopping = threading.Event()

    def run() -> None:
        pause = _LOOK_SECONDS
        while not stopping.wait(pause):
            pause = _LOOK_SECONDS
            try:
                queue_due_reports(daemon, build, time.time())
            except TimeoutError:  # the engine is busy or stopping
                continue
            except Exception:
                log.exception("the weekly report could not be made, and will be tried again")
                pause = _RETRY_SECONDS

    return in_background("reports", run, stopping.set)


def queue_due_reports(daemon: Daemon, build: Build, now: float) -> None:
    """A report is queued in the commit that notes it as made, so each comes once."""
    config = daemon.config
    receivers = by_name(config.notify)
    latest = {
        name: r.report.latest(now, config.timezone) for name, r in receivers.items() if r.report
    }
    if not latest:
        return
    made: dict[str, float] = daemon.call(lambda recorder: get_meta(recorder.db, "reports")) or {}
    if made == latest:
        return
    reports = {}
    if due := [name for name, moment in latest.items() if moment > made.get(name, moment)]:
        whole = build(7 * 86400)
        digest = whole._replace(html="")
        reports = {name: whole if receivers[name].type in _TAKE_HTML else digest for name in due}

    def store(recorder: Recorder) -> None:
        for name, report in reports.items():
            recorder.with_commit(partial(outbox.enqueue_report, recorder.db, name, report))
        recorder.remember("reports", latest)

    daemon.call(store)
