"""`monitor` alerts for readings that do not reach us, and alerts that do not reach a receiver."""

import time
from collections.abc import Sequence

from monitor.alerts.owner import Alerts
from monitor.mqtt import BrokerStatus
from monitor.notify.dispatcher import ReceiverStatus
from monitor.records import format_duration, format_time

OUTAGE_SECONDS = 60.0
_BROKER_GRACE_SECONDS = 15.0  # a broker's restart wakes no one
_UNREACHABLE_SECONDS = 300.0
_SHOWN_SECONDS = 3600.0  # for which an alert about a loss stays firing
_FAILING, _LOST = "receiver:", "lost:"


def shortened(seconds: float, monitor: Alerts) -> float:
    """Whoever wants to hear of a silent station sooner wants to hear of our trouble as soon."""
    return min(monitor.settings.alerts.silent_after or seconds, seconds)


class BrokerWatch:
    def __init__(self, heard: float) -> None:
        """`heard` is when the last run was last listening."""
        self._heard = heard
        self._subscribed = self._sound = time.monotonic()
        self._sessions_lost = 0

    def review_session(self, monitor: Alerts, broker: BrokerStatus, now: float) -> None:
        if broker.sessions_lost > self._sessions_lost:
            self._sessions_lost = broker.sessions_lost
            self._report_lost_session(monitor, now)
        resolve_when_shown(monitor, "session", now)
        if broker.subscribed:
            self._heard = now

    def review_connection(self, monitor: Alerts, broker: BrokerStatus, now: float) -> None:
        self._review_subscription(monitor, broker, now)
        if broker.shortened_expiry is not None:
            granted = format_duration(broker.shortened_expiry)
            text = (
                f"the broker keeps our session for only {granted}, so a longer outage would lose"
                " every reading sent meanwhile. Raise its limit, or accept it by setting"
                f" mqtt.session_expiry to {max(broker.shortened_expiry, 1)}s"
            )
            monitor.announce("monitor", "expiry", now, text, severity="warning")
        elif broker.connected:
            monitor.resolve("monitor", now, "expiry")

    def _report_lost_session(self, monitor: Alerts, now: float) -> None:
        first, last = format_time(round(self._heard)), format_time(round(now))
        text = (
            f"the broker had lost our session, so readings sent from {first} to {last} may be lost."
            " `backfill` them if you have them; turn on the broker's persistence, and check"
            " mqtt.session_expiry"
        )
        if now - self._heard > shortened(OUTAGE_SECONDS, monitor):
            monitor.resolve("monitor", now, "session", "superseded")
            monitor.announce("monitor", "session", now, text)
        else:
            monitor.announce("monitor", "session", now, text, severity="warning")

    def _review_subscription(self, monitor: Alerts, broker: BrokerStatus, now: float) -> None:
        clock = time.monotonic()
        if broker.subscribed:
            self._subscribed = clock
        if broker.subscribed and not broker.problem:
            self._sound = clock
            monitor.resolve("monitor", now, "broker")
        elif clock - self._subscribed > shortened(_BROKER_GRACE_SECONDS, monitor):
            text = f"no readings can arrive: {broker.problem or 'the broker does not answer'}"
            monitor.announce("monitor", "broker", now, text)
        elif broker.problem and (broker.flapping or clock - self._sound > OUTAGE_SECONDS):
            monitor.announce("monitor", "broker", now, f"readings may be lost: {broker.problem}")


class ReceiverWatch:
    """These alerts name their receiver in `info`, and so go only to the others."""

    def __init__(self) -> None:
        self._reported: dict[str, tuple[int, int]] = {}  # given up, and dropped

    def review(self, monitor: Alerts, receivers: Sequence[ReceiverStatus], now: float) -> None:
        rows = {row.name: row for row in receivers if row.type not in ("heartbeat", "removed")}
        refusal_seconds = shortened(OUTAGE_SECONDS, monitor)
        for name, row in rows.items():
            patience = refusal_seconds if row.refusing else _UNREACHABLE_SECONDS
            if row.problem and row.oldest_waiting_seconds > patience:
                monitor.announce(
                    "monitor", _FAILING + name, now, row.problem, info={"receiver": name}
                )
            elif row.oldest_waiting_seconds <= refusal_seconds:
                monitor.resolve("monitor", now, _FAILING + name)
            self._report_losses(monitor, row, now)
        for key in monitor.open_keys("monitor"):
            if key.startswith(_FAILING) and key.removeprefix(_FAILING) not in rows:
                monitor.resolve("monitor", now, key, "reconfigured")
            elif key.startswith(_LOST):
                resolve_when_shown(monitor, key, now)

    def _report_losses(self, monitor: Alerts, row: ReceiverStatus, now: float) -> None:
        """Losses that come while one alert is shown are told in the next."""
        refused, dropped = self._reported.setdefault(row.name, (0, row.dropped))
        if row.refused < refused:  # a reload has started the count anew
            refused, self._reported[row.name] = 0, (0, dropped)
        losses = []
        if row.refused > refused:
            losses.append(
                f"{row.refused - refused} given up, as it kept refusing them while it took others"
                f" (the last: {row.last_refused})"
            )
        if row.dropped > dropped:
            losses.append(f"{row.dropped - dropped} dropped, as its queue was full")
        if losses and not monitor.firing("monitor", _LOST + row.name):
            self._reported[row.name] = row.refused, row.dropped
            text = (
                f"some notifications will never reach the receiver {row.name}: {'; '.join(losses)}."
                " The page lists every alert; the log has the receiver's answers"
            )
            monitor.announce("monitor", _LOST + row.name, now, text, info={"receiver": row.name})


def resolve_when_shown(monitor: Alerts, key: str, now: float) -> None:
    """A loss has no recovery, so its alert ends after an hour."""
    alert = monitor.firing("monitor", key)
    if alert and abs(now - alert.time) > _SHOWN_SECONDS:
        monitor.resolve("monitor", now, key, "reported")
