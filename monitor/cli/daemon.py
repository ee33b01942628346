"""The `run` command."""

from monitor.cli.common import ConfigOption


def run(config: ConfigOption = None) -> None:
    """Run the daemon. SIGHUP reloads the config; SIGTERM and Ctrl-C stop it."""
    from monitor.daemon.signals import Signals

    signals = Signals()  # before the slow imports, so that an early SIGTERM is a clean exit too
    from monitor.serve import serve

    serve(config, signals)
