"""The daemon's Prometheus metrics, read afresh at each scrape so that nothing gone lingers."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from operator import attrgetter
from typing import get_args

import orjson
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.backend.host import Host
from monitor.config.root import Config
from monitor.daemon.intake import ROW_OUTCOMES, Intake
from monitor.daemon.service import Daemon
from monitor.decode.values import REASONS
from monitor.engine.view import EngineView, StationView
from monitor.records import Kind
from monitor.worklist.entry import Entry, ranked

Labels = dict[str, str]
Figures = dict[str, float | dict[str, float] | None]  # by family, and then by its label

_PREFIX = "stationwatch_"
_PART_STATIONS = 2000  # written at once, so that no join or copy holds the interpreter for long
_PARTS_SENT = 20  # at once
_STATION_KINDS = ("anomaly", "limit", "stuck", "silent")


class Metrics:
    """Of the shards that run in this process. In a cluster, a shard's own figures name it."""

    def __init__(self, host: Host, intake: Intake) -> None:
        self._host, self._intake = host, intake
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def parts(self, with_table: bool) -> Iterator[bytes]:
        daemons = self._host.daemons()
        yield generate_latest(self._registry)
        yield from _of_stations([d.recorder.view for d in daemons], self._host.config, with_table)
        yield from _of_work_list(ranked(e for d in daemons for e in d.worklist.cached()))

    def collect(self) -> Iterator[Metric]:
        own: list[tuple[Labels, Figures]] = [({}, _of_process(self._host, self._intake))]
        for daemon in self._host.daemons():
            shard = {"shard": str(daemon.config.shard.index)} if daemon.config.database else {}
            own.append((shard, _of_shard(daemon) | _of_receivers(daemon)))
        for name, (text, *label) in _FAMILIES.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(_PREFIX + name, text)
            for labels, figures in own:
                values = figures.get(name)
                for key, value in values.items() if isinstance(values, dict) else [("", values)]:
                    if value is not None:
                        family.add_sample(_PREFIX + name, labels | dict.fromkeys(label, key), value)
            yield family


# Each with its text, and the label by which it is divided, if any.
_FAMILIES = {
    "messages_total": ["Messages stored and through the engine."],
    "messages_rejected_total": ["Messages or parts that gave no reading.", "reason"],
    "messages_dropped_total": ["QoS 0 messages that met a full inbox."],
    "messages_redelivered_total": ["Copies that were skipped."],
    "messages_waiting": ["Messages received and not yet through the engine."],
    "table_rows_total": ["Rows of tables dropped or posted.", "outcome"],
    "table_rows_waiting": ["Rows stored and not yet through the engine."],
    "tables_refused_total": ["Tables set aside or refused."],
    "wrong_clocks_total": ["Times that gave way to the arrival."],
    "readings_rejected_total": ["Readings that were not scored.", "reason"],
    "readings_other_shard_total": ["Readings left to other shards."],
    "stations": ["Stations being watched."],
    "stations_evicted_total": ["Passing ids that made room."],
    "steps_total": ["Steps closed."],
    "steps_scored_total": ["Steps scored."],
    "steps_waiting": ["Closed steps that wait for a model."],
    "refits_total": ["Models fitted."],
    "refit_failures_total": ["Fits that failed or were not promoted."],
    "refits_waiting": ["Fits ordered and not yet done."],
    "worker_restarts_total": ["Refit workers that died or hung."],
    "alerts_total": ["Alerts fired.", "kind"],
    "alerts_open": ["Alerts firing now.", "kind"],
    "broker_connected": ["1 while connected and subscribed."],
    "broker_reconnects_total": ["Connections after the first."],
    "broker_sessions_lost_total": ["Times the broker had lost ours."],
    "broker_dropped_messages_total": ["The broker's own count of drops."],
    "healthy": ["1 while the engine makes progress."],
    "shards": ["How many daemons divide the stations by hash."],
    "cluster_nodes": ["Live nodes, as this one sees them."],
    "cluster_shards_unwatched": ["Shards that no node is known to watch."],
    "backpressure": ["1 while too many steps wait to take messages."],
    "internal_errors_total": ["Inputs passed over after a bug."],
    "storage_failures_total": ["Commits that failed."],
    "storage_bytes": ["Size of the database."],
    "config_reload_successful": ["0 if the last reload was refused."],
    "notifications_delivered_total": ["Alerts that a receiver accepted.", "receiver"],
    "notification_failures_total": ["Attempts that failed.", "receiver"],
    "notifications_refused_total": ["Alerts that a receiver will never take.", "receiver"],
    "notifications_dropped_total": ["Alerts lost to the outbox's bounds.", "receiver"],
    "notifications_waiting": ["Alerts in the outbox.", "receiver"],
    "notification_oldest_waiting_seconds": ["Age of the oldest.", "receiver"],
}


def _of_process(host: Host, intake: Intake) -> Figures:
    troubled = host.outage() or any(daemon.health.problem() for daemon in host.daemons())
    return {
        "table_rows_total": {outcome: intake.rows[outcome] for outcome in ROW_OUTCOMES},
        "tables_refused_total": intake.refused_tables,
        "worker_restarts_total": host.pool.restarts,
        "healthy": not troubled,
        "shards": 1 if host.config.database else host.config.shard.count,
        "cluster_nodes": len(host.nodes()) if host.config.database else None,
        "cluster_shards_unwatched": len(host.unwatched()) if host.config.database else None,
        "config_reload_successful": host.reloaded,
    }


def _of_shard(daemon: Daemon) -> Figures:
    view, broker, decoder = daemon.recorder.view, daemon.subscriber.status(), daemon.decoder
    counts, firing = view.counts, Counter(alert.kind for alert in view.firing())
    return {
        "messages_total": daemon.counts["messages"],
        "messages_rejected_total": {reason: decoder.rejections[reason] for reason in REASONS},
        "messages_dropped_total": broker.dropped,
        "messages_redelivered_total": broker.redelivered,
        "messages_waiting": broker.waiting,
        "table_rows_waiting": daemon.spool.waiting,
        "wrong_clocks_total": decoder.wrong_clocks,
        "readings_rejected_total": dict(view.rejections),
        "readings_other_shard_total": counts["other_shard"],
        "stations": len(view),
        "stations_evicted_total": counts["evicted"],
        "steps_total": counts["steps"],
        "steps_scored_total": counts["scored"],
        "steps_waiting": view.waiting_steps,
        "refits_total": counts["fits"],
        "refit_failures_total": counts["failed_fits"],
        "refits_waiting": view.waiting_fits + len(daemon.workers),
        "alerts_total": {kind: daemon.fired[kind] for kind in get_args(Kind)},
        "alerts_open": {kind: firing[kind] for kind in get_args(Kind)},
        "broker_connected": broker.subscribed,
        "broker_reconnects_total": broker.reconnects,
        "broker_sessions_lost_total": broker.sessions_lost,
        "broker_dropped_messages_total": broker.broker_dropped,
        "backpressure": daemon.health.backpressure,
        "internal_errors_total": counts["internal_errors"],
        "storage_failures_total": daemon.counts["failed_commits"],
        "storage_bytes": _storage_bytes(daemon),
    }


def _storage_bytes(daemon: Daemon) -> int | None:
    with suppress(OSError):
        return daemon.store.size()
    return None


def _of_receivers(daemon: Daemon) -> Figures:
    rows = daemon.dispatcher.status()
    fields = {
        "notifications_delivered_total": "delivered",
        "notification_failures_total": "failed",
        "notifications_refused_total": "refused",
        "notifications_dropped_total": "dropped",
        "notifications_waiting": "waiting",
        "notification_oldest_waiting_seconds": "oldest_waiting_seconds",
    }
    return {name: {row.name: getattr(row, field) for row in rows} for name, field in fields.items()}


# The families that have at most one line for a station.
_BY_STATION: dict[str, tuple[str, Callable[[StationView], float | None]]] = {
    "anomaly_score": ("The newest step's score.", attrgetter("score")),
    "anomaly_threshold": ("Its threshold, as the peers raise it.", attrgetter("threshold")),
    "anomaly_index": ("The score from 0 to 100; 50 is the threshold.", attrgetter("index")),
    "last_seen_timestamp_seconds": ("When a reading last arrived.", attrgetter("seen")),
    "warmup_ratio": ("Progress of the warm-up, from 0 to 1.", attrgetter("warmup")),
    "model_age_seconds": ("Reading time since the model took effect.", attrgetter("model_age")),
    "fit_failing": ("1 where the last fit failed.", lambda s: 1.0 if s.fit_failure else None),
    "station_judged": (
        "1 while its newest steps are being scored.",
        lambda s: 1.0 if s.is_judged(time.time()) else 0.0,
    ),
    "clock_error_seconds": ("By which a wrong clock is ahead.", lambda s: s.clock_error or None),
    "clock_frozen": ("1 where the clock stands still.", lambda s: 1.0 if s.clock_frozen else None),
}
_SEVERAL = {
    "alert_firing": "1 while such an alert fires.",
    "reading": "A channel's newest reading.",
    "station_info": "Its group and its row in the station table.",
}


def _families(stations: list[StationView], with_table: bool) -> list[bytes]:
    """Their lines of each family in `_BY_STATION` and `_SEVERAL`."""
    own = [_label("station", station.name) for station in stations]
    parts = [_lines(name, own, [*map(of, stations)]) for name, (_, of) in _BY_STATION.items()]
    firing = {kind: [0.0] * len(own) for kind in _STATION_KINDS}
    channels, readings, info = [], [], []
    for place, (station, label) in enumerate(zip(stations, own, strict=True)):
        for alert in station.trouble.firing:
            firing[alert.kind][place] = 1.0
        for name, reading in station.latest.items():
            channels.append(_leading_label("channel", name) + label)
            readings.append(reading.value)
        if with_table and station.info:
            info.append(_info_labels(station.group, station.info) + b"," + label)
        else:
            info.append(_leading_label("group", station.group or "") + label)
    by_kind = (_lines("alert_firing", own, firing[k], _leading_label("kind", k)) for k in firing)
    return [
        *parts,
        b"".join(by_kind),
        _lines("reading", channels, readings),
        _lines("station_info", info, [1.0] * len(own)),
    ]


def _of_stations(views: list[EngineView], config: Config, with_table: bool) -> Iterator[bytes]:
    """As text, since the library's objects for a city's samples would take seconds to make."""
    stations = [station for view in views for station in view.stations()]
    parts: list[list[bytes]] = []  # of some stations each, by family
    for first in range(0, len(stations), _PART_STATIONS):
        parts.append(_families(stations[first : first + _PART_STATIONS], with_table))
        yield b""  # here a scrape ends if its client has given up
    texts = {name: text for name, (text, _) in _BY_STATION.items()} | _SEVERAL
    for place, (name, text) in enumerate(texts.items()):
        yield _heading(name, text)
        for first in range(0, len(parts), _PARTS_SENT):
            yield b"".join(part[place] for part in parts[first : first + _PARTS_SENT])
    idle = {name for view in views for name in view.paused_groups(time.time())}
    paused = ((_label("group", name), float(name in idle)) for name in config.groups if views)
    yield _gauge("group_paused", "1 out of season or while paused.", paused)


def _of_work_list(entries: list[Entry]) -> Iterator[bytes]:
    due = {_label("station", entry.station): entry for entry in entries if entry.due}
    ranks = []
    for rank, (own, entry) in enumerate(due.items(), 1):
        fault = _label("fault", entry.faults[0].name if entry.faults else "")
        ranks.append((b",".join((fault, own, _label("status", entry.status))), float(rank)))
    yield _gauge("worklist_rank", "Its place among the stations that need a visit.", ranks)
    costs = (
        (own + b"," + _label("unit", e.impact.unit), float(e.impact.value))
        for own, e in due.items()
        if e.impact
    )
    yield _gauge("worklist_impact", "What its trouble costs.", costs)


def _gauge(name: str, text: str, samples: Iterable[tuple[bytes, float]]) -> bytes:
    values = dict(samples)
    return _heading(name, text) + _lines(name, [*values], [*values.values()])


def _heading(name: str, text: str) -> bytes:
    return f"# HELP {_PREFIX}{name} {text}\n# TYPE {_PREFIX}{name} gauge\n".encode()


def _lines(
    name: str, labels: Sequence[bytes], values: Sequence[float | None], leading: bytes = b""
) -> bytes:
    """A line for each value that is finite. No Python code runs for a single line."""
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    numbers = text.split(b",") if text else []
    if b"null" in text:  # for None, NaN and infinity
        kept = [*map(b"null".__ne__, numbers)]
        labels, numbers = [*compress(labels, kept)], [*compress(numbers, kept)]
    pieces = [f"{_PREFIX}{name}{{".encode() + leading, b"", b"} ", b"", b"\n"] * len(numbers)
    pieces[1::5], pieces[3::5] = labels, numbers
    return b"".join(pieces)


def _label(name: str, value: str) -> bytes:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'.encode()


@lru_cache(maxsize=4096)
def _leading_label(name: str, value: str) -> bytes:
    return _label(name, value) + b","


def _info_labels(group: str | None, info: Mapping[str, str]) -> bytes:
    labels = {_label_name(key): value for key, value in info.items()}
    labels["group"] = group or labels.get("group", "")
    return b",".join(_label(*pair) for pair in sorted(labels.items()))


@lru_cache(maxsize=256)
def _label_name(header: str) -> str:
    """Prometheus 2 takes ASCII names only, and keeps some for itself."""
    name = re.sub(r"[^a-z0-9]+", "_", header.lower()).strip("_")
    if not header.isascii():
        name += "_" + header.encode().hex()
    plain = name[:1].isalpha() and name not in ("station", "job", "instance", "le", "quantile")
    return name if plain else f"label_{name.strip('_')}"
