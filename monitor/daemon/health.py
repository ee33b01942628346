"""The daemon's watch on itself: its health, its `monitor` alerts, and why nothing is scored."""

import logging
import time
from collections import Counter

from monitor.config.root import Config
from monitor.daemon.delivery_watch import OUTAGE_SECONDS, BrokerWatch, ReceiverWatch, shortened
from monitor.daemon.logs import Throttle
from monitor.mqtt import BrokerStatus
from monitor.notify.dispatcher import Dispatcher
from monitor.records import format_duration, format_time
from monitor.runtime.recorder import Recorder

log = logging.getLogger(__name__)

_STALLED_SECONDS = 30.0
_RECEIVERS_SECONDS = 1.0  # between two looks at them, each of which reads the outbox
_BUG_SECONDS = 600.0  # without an internal error, until the alert about them resolves
_LONGEST_TURN = 2.0  # time beyond this between two turns was not spent listening


class Health:
    def __init__(self, heard: float, config: Config) -> None:
        """`heard` is when the last run was last listening."""
        # A cluster's shards lose the broker or the database together, and the first says so.
        self._reports_outages = config.database is None or config.shard.index == 0
        self._broker, self._receivers = BrokerWatch(heard), ReceiverWatch()
        self.storage_problem: str | None = None
        self.backpressure = False
        self.throttle = Throttle()
        self._turned = self._looked = self._summarised = time.monotonic()
        self._logged: Counter[str] = Counter()
        self._bugs, self._bug_seen = 0, time.monotonic()

    def problem(self) -> str | None:
        """Why the engine makes no progress, if it does not."""
        if self.storage_problem:
            return (
                f"cannot write to the database, so nothing is acknowledged: {self.storage_problem}"
            )
        if time.monotonic() - self._turned > _STALLED_SECONDS:
            return "the engine has stalled"
        return None

    def listened(self, hearing: bool) -> float:
        """The seconds since the last turn in which a message would have reached the engine."""
        before, self._turned = self._turned, time.monotonic()
        return min(self._turned - before, _LONGEST_TURN) if hearing else 0.0

    def report_outage(self, recorder: Recorder, since: float, seconds: float, why: str) -> None:
        """We cannot page while we are down, so one alert says so afterwards."""
        if self._reports_outages and seconds > shortened(OUTAGE_SECONDS, recorder.monitor):
            text = f"Stationwatch {why} for {format_duration(seconds)}"
            text += f" from {format_time(round(since))}; what waited for it is judged now"
            recorder.monitor.announce("monitor", "outage", time.time(), text)

    def watch(self, recorder: Recorder, broker: BrokerStatus, dispatcher: Dispatcher) -> None:
        monitor, now = recorder.monitor, time.time()
        self._broker.review_session(monitor, broker, now)
        if self._reports_outages:
            self._broker.review_connection(monitor, broker, now)
        outage = monitor.firing("monitor", "outage")
        if outage and broker.subscribed and not broker.waiting and abs(now - outage.time) > 5:
            monitor.resolve("monitor", now, "outage")
        if time.monotonic() - self._looked > _RECEIVERS_SECONDS:
            self._looked = time.monotonic()
            self._receivers.review(monitor, dispatcher.status(), now)
        if (bugs := recorder.view.counts["internal_errors"]) != self._bugs:
            self._bugs, self._bug_seen = bugs, time.monotonic()
            text = "internal errors have left readings unjudged; the log has the details"
            monitor.announce("monitor", "bug", now, text)
        elif time.monotonic() - self._bug_seen > _BUG_SECONDS:
            monitor.resolve("monitor", now, "bug")
        if time.monotonic() - self._summarised > 60:
            self._summarised = time.monotonic()
            self._log_progress(recorder)

    def _log_progress(self, recorder: Recorder) -> None:
        view = recorder.view
        rejections = view.rejections.copy()
        del rejections["duplicate"]
        if new := rejections - self._logged:
            log.warning("readings were not scored in the last minute", extra=dict(new))
        self._logged = rejections
        if not view.counts["scored"] and self.throttle.allows("idle", 900):
            oldest = view.stations()[:1000]
            done = max((station.warmup for station in oldest), default=None)
            topics = ", ".join(
                [*view.config.filters, *(str(f.folder) for f in view.config.folders)]
            )
            log.info("nothing is scored yet: %s", why_idle(done, topics))


def why_idle(warmup: float | None, topics: str) -> str:
    """`warmup` is that of the station which is furthest on, if there is any."""
    if warmup is None:
        return f"no reading has come on {topics}"
    if warmup < 1:
        return f"warm-up is at {int(100 * warmup)}%"
    return f"the warm-up is over, and scoring starts with a station's next steps on {topics}"
