"""Starts the daemon and its HTTP server."""

import logging
import sys
from pathlib import Path

from monitor.backend import weekly
from monitor.backend.reports import sending_reports
from monitor.backend.shard import Backend
from monitor.daemon import logs
from monitor.daemon.service import Daemon, long_lived
from monitor.daemon.signals import Signals
from monitor.runtime.settings import check_serving, load_settings
from monitor.store.database import open_for_writing
from monitor.web.server import bind, serving

log = logging.getLogger(__name__)

_WEEK = 7 * 86400.0


def serve(path: Path | None, signals: Signals) -> None:
    """Runs until `signals` says to stop."""
    config = load_settings(path)
    check_serving(config)
    logs.set_up(config.log)
    with open_for_writing(config.state_dir) as db, bind(config.http) as socket:
        with long_lived():
            daemon = Daemon(path, config, db, signals)
        # Each of the engine's system calls hands the interpreter to any busy thread for this long.
        sys.setswitchinterval(0.0003)
        backend = Backend(daemon)
        with (
            serving(backend, socket),
            backend.topic_watch.running(),
            sending_reports(
                daemon, lambda: weekly.build(daemon.recorder.view, daemon.worklist, _WEEK)
            ),
        ):
            fields = {"http": config.http.listen, "stations": len(daemon.recorder.view)}
            log.info(
                "started",
                extra=fields | ({"broker": config.mqtt.address} if config.filters else {}),
            )
            if not config.notify:
                log.warning("there is no receiver under `notify`, so alerts will page no one")
            daemon.run()
    log.info("stopped")
