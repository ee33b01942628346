"""The daemon's Prometheus metrics, read afresh at each scrape so that nothing gone lingers."""

import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice, repeat
from math import isfinite
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.daemon.intake import ROW_OUTCOMES
from monitor.daemon.service import Daemon
from monitor.decode.decoder import REASONS
from monitor.engine.view import EngineView, StationView
from monitor.records import Kind
from monitor.store.database import FILE_NAME
from monitor.web.views import JUDGED
from monitor.worklist.entry import Entry

_PREFIX = "stationwatch_"
_PART_STATIONS = 250  # sent at once, so that no join or copy holds the interpreter for long
_STATION_KINDS = ("anomaly", "limit", "stuck", "silent")


class Metrics:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def parts(self, with_table: bool) -> Iterator[bytes]:
        yield generate_latest(self._registry)
        yield from _of_stations(self._daemon.recorder.view, with_table)
        yield from _of_work_list(self._daemon.worklist.cached())

    def collect(self) -> Iterator[Metric]:
        yield from _of_daemon(self._daemon)
        yield from _of_receivers(self._daemon)


def _family(
    name: str, text: str, values: Mapping[str, float | None] | float | None, label: str = ""
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(_PREFIX + name, text, labels=[label] if label else [])
    for key, value in list(values.items()) if isinstance(values, Mapping) else [("", values)]:
        if value is not None:
            family.add_metric([key] if label else [], float(value))
    return family


def _of_daemon(daemon: Daemon) -> Iterable[Metric]:
    view, broker, health = daemon.recorder.view, daemon.subscriber.status(), daemon.health
    counts, decoder = view.counts, daemon.decoder
    rejected = {reason: decoder.rejections[reason] for reason in REASONS}
    fits = view.waiting_fits + len(daemon.workers)
    firing = Counter(alert.kind for alert in view.firing())
    fired, open_ = ({kind: by[kind] for kind in get_args(Kind)} for by in (daemon.fired, firing))
    unscored, failed, drops = view.rejections, counts["failed_fits"], broker.broker_dropped
    intake = daemon.intake
    table_rows = {outcome: intake.rows[outcome] for outcome in ROW_OUTCOMES}
    rows = (
        ("messages_total", "Messages stored and through the engine.", daemon.counts["messages"]),
        ("messages_rejected_total", "Messages or parts that gave no reading.", rejected, "reason"),
        ("messages_dropped_total", "QoS 0 messages that met a full inbox.", broker.dropped),
        ("messages_redelivered_total", "Copies that were skipped.", broker.redelivered),
        ("messages_waiting", "Messages received and not yet through the engine.", broker.waiting),
        ("table_rows_total", "Rows of tables dropped or posted.", table_rows, "outcome"),
        ("table_rows_waiting", "Rows stored and not yet through the engine.", intake.waiting),
        ("tables_refused_total", "Tables set aside or refused.", intake.refused_tables),
        ("wrong_clocks_total", "Times that gave way to the arrival.", decoder.wrong_clocks),
        ("readings_rejected_total", "Readings that were not scored.", unscored, "reason"),
        ("readings_other_shard_total", "Readings left to other shards.", counts["other_shard"]),
        ("stations", "Stations being watched.", len(view)),
        ("stations_evicted_total", "Passing ids that made room.", counts["evicted"]),
        ("steps_total", "Steps closed.", counts["steps"]),
        ("steps_scored_total", "Steps scored.", counts["scored"]),
        ("steps_waiting", "Closed steps that wait for a model.", view.waiting_steps),
        ("refits_total", "Models fitted.", counts["fits"]),
        ("refit_failures_total", "Fits that failed or were not promoted.", failed),
        ("refits_waiting", "Fits ordered and not yet done.", fits),
        ("worker_restarts_total", "Refit workers that died or hung.", daemon.workers.restarts),
        ("alerts_total", "Alerts fired.", fired, "kind"),
        ("alerts_open", "Alerts firing now.", open_, "kind"),
        ("broker_connected", "1 while connected and subscribed.", broker.subscribed),
        ("broker_reconnects_total", "Connections after the first.", broker.reconnects),
        ("broker_sessions_lost_total", "Times the broker had lost ours.", broker.sessions_lost),
        ("broker_dropped_messages_total", "The broker's own count of drops.", drops),
        ("healthy", "1 while the engine makes progress.", health.problem() is None),
        ("shards", "How many shards divide the stations by hash.", daemon.config.shard.count),
        ("backpressure", "1 while too many steps wait to take messages.", health.backpressure),
        ("internal_errors_total", "Inputs passed over after a bug.", counts["internal_errors"]),
        ("storage_failures_total", "Commits that failed.", daemon.counts["failed_commits"]),
        ("storage_bytes", "Size of the files in state_dir.", _storage_bytes(daemon)),
        ("config_reload_successful", "0 if the last reload was refused.", daemon.reloaded),
    )
    return [_family(*row) for row in rows]


def _storage_bytes(daemon: Daemon) -> int | None:
    with suppress(OSError):
        return sum(path.stat().st_size for path in daemon.config.state_dir.glob(f"{FILE_NAME}*"))
    return None


def _of_receivers(daemon: Daemon) -> Iterator[Metric]:
    rows = daemon.dispatcher.status()
    for name, field, text in (
        ("notifications_delivered_total", "delivered", "Alerts that a receiver accepted."),
        ("notification_failures_total", "failed", "Attempts that failed."),
        ("notifications_refused_total", "refused", "Alerts that a receiver will never take."),
        ("notifications_dropped_total", "dropped", "Alerts lost to the outbox's bounds."),
        ("notifications_waiting", "waiting", "Alerts in the outbox."),
        ("notification_oldest_waiting_seconds", "oldest_waiting_seconds", "Age of the oldest."),
    ):
        yield _family(name, text, {row.name: getattr(row, field) for row in rows}, "receiver")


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


def _station_lines(station: StationView, now: float, with_table: bool) -> list[str]:
    """Its lines of each family in `_BY_STATION`."""
    own, since, modelled = _label("station", station.name), station.model_since, station.model
    values = (
        station.score,
        station.threshold,
        station.index,
        station.seen,
        station.warmup,
        None if since is None else max((station.newest or since) - since, 0),
        bool(station.fit_failure) or None,
        modelled is not None and station.condition(now) in JUDGED,
        station.clock_error or None,
        station.clock_frozen or None,
    )
    kinds, readings = {alert.kind for alert in station.alerts}, station.readings().items()
    return [
        *map(_line, _BY_STATION, repeat(own), values),
        "".join([_line("alert_firing", f'kind="{k}",{own}', k in kinds) for k in _STATION_KINDS]),
        "".join([_line("reading", f"{_label('channel', c)},{own}", v) for c, v in readings]),
        _line("station_info", f"{_info_labels(station, with_table)},{own}", 1),
    ]


def _of_stations(view: EngineView, with_table: bool) -> Iterator[bytes]:
    """As text, since the library's objects for a city's samples would take seconds to make."""
    now, stations = time.time(), view.stations()
    parts: list[list[bytes]] = []  # of some stations each, by family
    while lines := [_station_lines(s, now, with_table) for s in islice(stations, _PART_STATIONS)]:
        parts.append(["".join(family).encode() for family in zip(*lines, strict=True)])
        yield b""  # here a scrape ends if its client has given up
    for place, (name, text) in enumerate(_BY_STATION.items()):
        yield _heading(name, text)
        yield from (part[place] for part in parts)
    idle = view.paused_groups(now)
    paused = ((_label("group", name), name in idle) for name in view.config.groups)
    yield from _gauge("group_paused", "1 out of season or while paused.", paused)


def _of_work_list(entries: list[Entry]) -> Iterator[bytes]:
    due = {_label("station", entry.station): entry for entry in entries if entry.due}
    ranks = (
        (f'{_label("fault", e.faults[0].name if e.faults else "")},{own},status="{e.status}"', rank)
        for rank, (own, e) in enumerate(due.items(), 1)
    )
    yield from _gauge("worklist_rank", "Its place among the stations that need a visit.", ranks)
    costs = (
        (f"{own},{_label('unit', e.impact.unit)}", e.impact.value)
        for own, e in due.items()
        if e.impact
    )
    yield from _gauge("worklist_impact", "What its trouble costs.", costs)


def _gauge(name: str, text: str, samples: Iterable[tuple[str, float | None]]) -> Iterator[bytes]:
    yield _heading(name, text) + "".join(_line(name, *sample) for sample in samples).encode()


def _heading(name: str, text: str) -> bytes:
    return f"# HELP {_PREFIX}{name} {text}\n# TYPE {_PREFIX}{name} gauge\n".encode()


def _line(name: str, labels: str, value: float | None) -> str:
    if value is None or not isfinite(value):
        return ""
    return f"{_PREFIX}{name}{{{labels}}} {float(value)!r}\n"


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'


def _info_labels(station: StationView, with_table: bool) -> str:
    labels = {_label_name(key): value for key, value in station.info.items()} if with_table else {}
    labels["group"] = station.group or labels.get("group", "")
    return ",".join(_label(*pair) for pair in sorted(labels.items()))


@lru_cache(maxsize=256)
def _label_name(header: str) -> str:
    """Prometheus 2 takes ASCII names only, and keeps some for itself."""
    name = re.sub(r"[^a-z0-9]+", "_", header.lower()).strip("_")
    if not header.isascii():
        name += "_" + header.encode().hex()
    plain = name[:1].isalpha() and name not in ("station", "job", "instance", "le", "quantile")
    return name if plain else f"label_{name.strip('_')}"
