"""Starts a node of a cluster."""

from collections.abc import Callable
from functools import partial

from monitor.backend.fleet import Backend
from monitor.cluster.alarm import Alarm
from monitor.cluster.calls import answering_calls
from monitor.cluster.node import Node
from monitor.config.root import Config
from monitor.daemon.folders import Folders
from monitor.daemon.service import Reread
from monitor.daemon.signals import Flags
from monitor.daemon.workers import Pool
from monitor.routes.server import bind, serving


def serve_node(config: Config, reread: Reread, signals: Flags, started: Callable[[], None]) -> None:
    with bind(config.http) as socket, Pool() as pool:
        node = Node(config, socket.getsockname()[1], pool, signals)
        backend = Backend(node)
        folders = Folders(
            backend.intake, lambda: node.config, backend.has_room, node.takes_files_of
        )
        with (
            Alarm(node, folders.review).running(),
            serving(backend, socket, partial(answering_calls, node)),
            folders.running(),
        ):
            started()
            node.run(reread, backend.report)
