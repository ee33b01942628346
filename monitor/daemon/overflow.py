"""The `monitor` alert for readings that the broker did not keep while we were away or behind.

A broker drops what its queue for us cannot hold, and tells neither us nor the publisher. Mosquitto
counts its drops, but for all clients together. So a rise of that count is taken as ours only during
a lapse, and only if the count stands still at other times. Without a usable count, the hole in the
fleet's readings shows the loss.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from monitor.daemon.delivery_watch import resolve_when_shown
from monitor.daemon.missed_reports import MissedReports
from monitor.mqtt import BrokerStatus
from monitor.mqtt.redelivery import WINDOW
from monitor.records import Sample, format_time
from monitor.runtime.recorder import Recorder
from monitor.store.sql import get_meta

SETTLE_SECONDS = 12.0  # after a lapse, since Mosquitto publishes its count every 10 s
_BACKLOG_SECONDS = 1.0  # after a lapse, in which messages still count as its backlog
_STALLED_SECONDS = 3.0  # between two turns
_LONGEST_WAIT_SECONDS = 60.0  # for a lapse to end, once the count has risen
_REPEAT_SECONDS = 600.0  # between two alerts, while losses go on
_OTHERS_SECONDS = 86400.0  # for which the count is ignored after drops that were not ours
# A queue that overflowed has delivered a backlog. A mere hole needs more of one than a count does.
_BACKLOG_WITH_COUNT, _BACKLOG_WITH_HOLE = 10, 100
# MQTT 3.1.1 cannot widen the broker's window of 20 messages, so a backlog builds up there unseen.
_BUSY_RATE_V3 = 500  # messages a second
_KEY = "overflow"
_RAISE_THE_QUEUE = (
    "Raise its queue limit: `max_queued_messages` and `max_queued_bytes` in Mosquitto,"
    " `mqtt.max_mqueue_len` in EMQX"
)
_QUEUE_QOS_0 = (
    "They come at QoS 0: publish at QoS 1, or set `queue_qos0_messages true` in Mosquitto"
)


@dataclass(slots=True)
class _Lapse:
    """A time in which the broker had to queue for us, and the settling after it."""

    start: float
    end: float
    lagged: float  # the end again, on the monotonic clock
    missed: MissedReports | None  # None if we were only behind, and so heard every station
    restarted: bool = False
    backlog: int = 0


class OverflowWatch:
    def __init__(self, recorder: Recorder, has_session: bool) -> None:
        self._recorder, since = recorder, recorder.view.now
        stored = get_meta(recorder.db, "broker_dropped") or [None, 0.0]
        self._count: int | None = stored[0]  # the broker's, up to which drops are dealt with
        self._others_dropped: float = stored[1]  # when it last rose for another client
        self._turned, self._kept_up = time.monotonic(), since
        self._behind = self._sessions_lost = 0
        self._second = self._in_second = 0
        self._lapse: _Lapse | None = None
        if has_session and since:
            missed = MissedReports(since, recorder.view.stations())
            self._lapse = _Lapse(since, time.time(), self._turned, missed, True)

    def review(
        self, broker: BrokerStatus, messages: int, samples: Sequence[Sample], behind: bool
    ) -> None:
        """Call at each turn, before the engine takes the samples."""
        now, clock, count = time.time(), time.monotonic(), broker.broker_dropped
        away = not broker.subscribed or clock - self._turned > _STALLED_SECONDS
        self._turned = clock
        if count is not None and count < (self._count or 0):  # the broker has restarted
            self._note_count(0)
        if (self._is_flooded(messages, behind) or away) and self._kept_up:
            start = self._kept_up
            self._lapse = self._lapse or _Lapse(start, now, clock, None)
            self._lapse.end, self._lapse.lagged = now, clock
            if away and not self._lapse.missed:
                self._lapse.missed = MissedReports(start, self._recorder.view.stations())
        if lapse := self._lapse:
            self._follow(lapse, broker, messages, samples)
        elif count is not None and count != self._count:
            self._others_dropped = self._others_dropped if self._count is None else now
            self._note_count(count)
        if not (away or behind):
            self._kept_up = now
        resolve_when_shown(self._recorder.monitor, _KEY, now)

    def _is_flooded(self, messages: int, behind: bool) -> bool:
        """Whether so much has come at once that the broker may have had to queue some."""
        self._behind = self._behind + messages if behind else 0
        second = int(self._turned)
        self._in_second = messages + self._in_second * (second == self._second)
        self._second, view = second, self._recorder.view
        busy = view.config.mqtt.version != "5" and self._in_second >= _BUSY_RATE_V3
        return busy or view.overloaded or self._behind >= WINDOW // 2

    def _follow(
        self, lapse: _Lapse, broker: BrokerStatus, messages: int, samples: Sequence[Sample]
    ) -> None:
        monitor, now, count = self._recorder.monitor, time.time(), broker.broker_dropped
        calm = self._turned - lapse.lagged
        lapse.backlog += messages * (calm < _BACKLOG_SECONDS)
        if lapse.missed:
            lapse.missed.count(samples)
        before = self._count if abs(now - self._others_dropped) > _OTHERS_SECONDS else None
        dropped = None if count is None or before is None else count - before
        overdue = dropped and broker.subscribed and lapse.backlog >= WINDOW
        if calm < SETTLE_SECONDS and not (overdue and now - lapse.start > _LONGEST_WAIT_SECONDS):
            return
        last = monitor.firing("monitor", _KEY)
        waited = inf if lapse.restarted or last is None else abs(now - last.time)
        if dropped and waited < _REPEAT_SECONDS:
            return
        if broker.sessions_lost == self._sessions_lost and (  # that has an alert of its own
            text := self._describe(lapse, dropped, broker.gets_qos_0, now)
        ):
            monitor.resolve("monitor", now, _KEY, "superseded")
            monitor.announce("monitor", _KEY, now, text)
        self._lapse, self._sessions_lost = None, broker.sessions_lost
        if count is not None and count != self._count:
            self._note_count(count)

    def _describe(
        self, lapse: _Lapse, dropped: int | None, gets_qos_0: bool, now: float
    ) -> str | None:
        """The alert's text, if readings were lost."""
        when = (
            f"while Stationwatch was {'away' if lapse.missed else 'behind'}, from"
            f" {format_time(round(lapse.start))} to {format_time(round(lapse.end))}"
        )
        unjudged = "They were not judged, so a breach among them paged no one."
        if dropped and lapse.backlog >= _BACKLOG_WITH_COUNT:
            return f"the broker dropped {dropped} messages {when}. {unjudged} {_RAISE_THE_QUEUE}"
        if dropped is None and lapse.backlog >= _BACKLOG_WITH_HOLE:
            advice = f"If the stations sent them, the broker dropped them. {_RAISE_THE_QUEUE}"
            advice += f". {_QUEUE_QOS_0}" * gets_qos_0
        elif gets_qos_0 and lapse.restarted:
            advice = _QUEUE_QOS_0
        else:
            return None
        missed, stations = (
            lapse.missed.estimate(self._recorder.view, now) if lapse.missed else (0, 0)
        )
        text = f"about {missed} messages of {stations} stations were lost {when}."
        return f"{text} {unjudged} {advice}" if missed else None

    def _note_count(self, count: int) -> None:
        self._count = count
        self._recorder.remember("broker_dropped", [count, self._others_dropped])
