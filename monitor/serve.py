"""Starts the daemon and its HTTP server."""

import logging
import sys
from functools import partial
from pathlib import Path

from monitor.backend.fleet import Backend
from monitor.backend.host import Alone
from monitor.backend.reports import sending_reports
from monitor.config.root import Config
from monitor.daemon import logs
from monitor.daemon.folders import Folders
from monitor.daemon.service import Daemon, Reread, long_lived
from monitor.daemon.signals import Signals
from monitor.daemon.workers import Pool
from monitor.records import UserError
from monitor.routes.server import bind, serving
from monitor.runtime.settings import check_serving, load_settings
from monitor.store.database import SqliteFile

log = logging.getLogger(__name__)

_NEEDS_RESTART = ("mqtt", "state_dir", "database", "cluster")


def serve(path: Path | None, signals: Signals) -> None:
    """Runs until `signals` says to stop."""
    config = load_settings(path)
    check_serving(config)
    logs.set_up(config.log)
    # Each of the engine's system calls hands the interpreter to any busy thread for this long.
    sys.setswitchinterval(0.0001)
    if config.database:
        from monitor.cluster.serve import serve_node  # which needs psycopg

        serve_node(config, partial(_reread, path), signals, partial(_log_start, config))
    else:
        _serve_alone(config, partial(_reread, path), signals)
    log.info("stopped")


def _serve_alone(config: Config, reread: Reread, signals: Signals) -> None:
    store = SqliteFile(config.state_dir)
    with store.writing() as db, bind(config.http) as socket, Pool() as pool:
        with long_lived():
            daemon = Daemon(config, store, db, pool, signals, reread)
        backend = Backend(host := Alone(daemon))
        folders = Folders(backend.intake, lambda: daemon.config, backend.has_room)
        daemon.reviews.append(folders.review)
        with (
            serving(backend, socket),
            folders.running(),
            host.shard.topic_watch.running(),
            sending_reports(daemon, backend.report),
        ):
            _log_start(config, stations=len(daemon.recorder.view))
            daemon.run()


def _log_start(config: Config, **fields: object) -> None:
    broker = {"broker": config.mqtt.address} if config.filters else {}
    log.info("started", extra={"http": config.http.listen} | fields | broker)
    if not config.notify:
        log.warning("there is no receiver under `notify`, so alerts will page no one")


def _reread(path: Path | None, old: Config) -> Config | None:
    """The file as it is now, unless it is wrong or needs a restart."""
    try:
        config = load_settings(path)
        check_serving(config)
        fixed = [key for key in _NEEDS_RESTART if getattr(config, key) != getattr(old, key)]
        fixed += ["shard"] * (config.shard != old.shard and not old.database)
        fixed += ["http.listen"] * (config.http.listen != old.http.listen)
        fixed += ["whether there is a `topic` input"] * (bool(config.filters) != bool(old.filters))
        if fixed:
            raise UserError(f"{', '.join(fixed)} can change only with a restart")
    except (UserError, OSError) as error:
        log.error("the config was not reloaded, and the old one stays in use: %s", error)
        return None
    logs.set_up(config.log)
    return config
