"""The daemon's Prometheus metrics, read afresh at each scrape so that nothing gone lingers."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, compress, islice
from typing import NamedTuple, get_args

import orjson
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.backend.host import Host
from monitor.config.root import Config
from monitor.daemon.intake import ROW_OUTCOMES, Intake
from monitor.daemon.service import Daemon
from monitor.decode.decoder import REASONS
from monitor.engine.view import EngineView, StationView
from monitor.records import Kind
from monitor.worklist.entry import Entry, ranked

Labels = dict[str, str]
Figures = dict[str, float | dict[str, float] | None]  # by family, and then by its label

_PREFIX = "stationwatch_"
_PART_STATIONS = 1000  # written at once, so that no join or copy holds the interpreter for long
_PARTS_SENT = 10  # at once
_STATION_KINDS = ("anomaly", "limit", "stuck", "silent")
_NONE_FIRING = [0.0] * len(_STATION_KINDS)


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


_BY_STATION = {
    "anomaly_score": "The newest step's score.",
    "anomaly_threshold": "Its threshold, as the peers raise it.",
    "anomaly_index": "The score from 0 to 100; 50 is the threshold.",
    "last_seen_timestamp_seconds": "When a reading last arrived.",
    "warmup_ratio": "Progress of the warm-up, from 0 to 1.",
    "model_age_seconds": "Reading time since the model took effect.",
    "fit_failing": "1 where the last fit failed.",
    "station_judged": "1 while its newest steps are being scored.",
    "clock_error_seconds": "By which a wrong clock is ahead.",
    "clock_frozen": "1 where the clock stands still.",
    "alert_firing": "1 while such an alert fires.",
    "reading": "A channel's newest reading.",
    "station_info": "Its group and its row in the station table.",
}


class _Gathered(NamedTuple):
    label: bytes
    values: tuple[float | None, ...]  # of the families that have one line for it
    firing: list[float]  # by kind
    readings: dict[str, float]
    info: bytes


def _gather(station: StationView, now: float, with_table: bool) -> _Gathered:
    since, info, firing = station.model_since, station.info, _NONE_FIRING
    values = (
        station.score,
        station.threshold,
        station.index,
        station.seen,
        station.warmup,
        None if since is None else max((station.newest or since) - since, 0.0),
        1.0 if station.fit_failure else None,
        float(station.is_judged(now)),
        station.clock_error or None,
        1.0 if station.clock_frozen else None,
    )
    if alerts := station.alerts:
        firing = [float(any(a.kind == kind for a in alerts)) for kind in _STATION_KINDS]
    labels = _info_labels(station.group, info) if with_table and info else None
    labels = labels or _shared_label("group", station.group or "")
    return _Gathered(_label("station", station.name), values, firing, station.readings(), labels)


def _families(stations: list[_Gathered]) -> list[bytes]:
    """Their lines of each family in `_BY_STATION`."""
    own, values, firing, readings, info = zip(*stations, strict=True)
    kinds = [_label("kind", kind) + b"," for kind in _STATION_KINDS]
    columns = [
        *((own, column) for column in zip(*values, strict=True)),
        ([kind + label for label in own for kind in kinds], [*chain(*firing)]),
        (
            [
                b"%b,%b" % (_shared_label("channel", c), s.label)
                for s in stations
                for c in s.readings
            ],
            [*chain(*map(dict.values, readings))],
        ),
        ([*map(b",".join, zip(info, own, strict=True))], [1.0] * len(own)),
    ]
    return [_lines(name, *column) for name, column in zip(_BY_STATION, columns, strict=True)]


def _of_stations(views: list[EngineView], config: Config, with_table: bool) -> Iterator[bytes]:
    """As text, since the library's objects for a city's samples would take seconds to make."""
    now = time.time()
    stations = chain.from_iterable(view.stations() for view in views)
    parts: list[list[bytes]] = []  # of some stations each, by family
    while some := [_gather(s, now, with_table) for s in islice(stations, _PART_STATIONS)]:
        parts.append(_families(some))
        yield b""  # here a scrape ends if its client has given up
    for place, (name, text) in enumerate(_BY_STATION.items()):
        yield _heading(name, text)
        for first in range(0, len(parts), _PARTS_SENT):
            yield b"".join(part[place] for part in parts[first : first + _PARTS_SENT])
    idle = {name for view in views for name in view.paused_groups(now)}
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


def _lines(name: str, labels: Sequence[bytes], values: Sequence[float | None]) -> bytes:
    """A line for each value that is finite. No Python code runs for a single line."""
    text = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    numbers = text.split(b",") if text else []
    if b"null" in text:  # for None, NaN and infinity
        kept = [*map(b"null".__ne__, numbers)]
        labels, numbers = [*compress(labels, kept)], [*compress(numbers, kept)]
    pieces = [f"{_PREFIX}{name}{{".encode(), b"", b"} ", b"", b"\n"] * len(numbers)
    pieces[1::5], pieces[3::5] = labels, numbers
    return b"".join(pieces)


def _label(name: str, value: str) -> bytes:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'.encode()


_shared_label = lru_cache(maxsize=4096)(_label)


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
