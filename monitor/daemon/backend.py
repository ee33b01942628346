"""The running daemon, as the web layer sees it."""

from monitor.daemon.metrics import Metrics
from monitor.daemon.service import Daemon


class Backend:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._metrics = daemon, Metrics(daemon)

    def metrics(self) -> bytes:
        return self._metrics.text()

    def health(self) -> tuple[bool, str]:
        daemon = self._daemon
        problem = daemon.vitals.problem()
        lines = [problem or "ok"]
        if daemon.vitals.backpressure:
            lines.append("too many steps wait for models, so messages wait at the broker")
        if daemon.workers.restarts:
            lines.append(f"refit workers were restarted {daemon.workers.restarts} times")
        return problem is None, "\n".join(lines)

    def readiness(self) -> tuple[bool, str]:
        broker = self._daemon.subscriber.status()
        return broker.subscribed, broker.problem or ("ok" if broker.subscribed else "connecting")
