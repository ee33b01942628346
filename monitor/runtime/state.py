"""Converts between the engine's parts and the store's records."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, TypedDict, TypeVar

from msgspec import DecodeError, Raw, msgpack, structs

from monitor.alerts.state import AlertsState
from monitor.engine.engine import Engine
from monitor.engine.fleet import FleetState, GroupParts, StationParts
from monitor.engine.station import Group, LastScore, Station
from monitor.engine.training_state import TrainingState
from monitor.model.model import Model
from monitor.rules.table import GROUP_RULES, RULES
from monitor.series import FIXED, PER_CHANNEL
from monitor.steps.rows import RecentRows
from monitor.steps.stream import StreamState
from monitor.store.records import CheckpointRecord, GroupRecord, StationRecord
from monitor.store.sql import readable

log = logging.getLogger(__name__)
T = TypeVar("T")

_ENCODER = msgpack.Encoder()
_STATION_RULES, _GROUP_RULES = (
    msgpack.Decoder(TypedDict("Rules", table, total=False))  # type: ignore[operator]
    for table in (RULES, GROUP_RULES)
)


def pack(part: object) -> Raw:
    return Raw(_ENCODER.encode(part))


def unpack(raw: Raw, kind: type[T]) -> T:
    with readable("a station's state"):
        part: T = _decoder(kind).decode(raw)  # type: ignore[arg-type]
    return part


def station_record(station: Station, models: Mapping[str, Model]) -> StationRecord:
    rows, own_model = station.rows, models.get(station.training.model or "")
    model, row, residuals = station.residuals or (None, 0, b"")
    return StationRecord(
        station.name,
        pack(station.stream.state),
        pack(station.alerts.state),
        pack(station.training),
        pack(station.rules),
        rows.end,
        rows.channels,
        rows.flat(rows.judged, rows.end).tobytes(),
        structs.astuple(station.last_score) if station.last_score else None,
        residuals=residuals if model is own_model and row == rows.judged else b"",
    )


def station_parts(origin: int, record: StationRecord, models: Mapping[str, Model]) -> StationParts:
    with readable("a station's state"):
        stream = _decoder(StreamState).decode(record.stream)
        alerts = _decoder(AlertsState).decode(record.alerts)
        rows = RecentRows(record.channels, record.judged + record.unjudged, record.rows)
    width, steps = FIXED + PER_CHANNEL * len(record.channels), stream.steps
    rows.judged = record.rows - len(record.unjudged) // (8 * width)
    rows.stored = rows.judged - record.unstored
    training = _training(record.training) or TrainingState(
        steps.closed, record.rows, record.rows * (steps.size or 0)
    )
    rules = _rules(record.rules, _STATION_RULES)
    last_score = LastScore(*record.last_score) if record.last_score else None
    model = models.get(training.model or "")
    cached = (model, rows.judged, record.residuals) if model else None
    own = stream, rows, alerts, rules, training, last_score, cached
    return StationParts(record.name, origin, *own)


def checkpoint_record(engine: Engine, generation: int, journal: int) -> CheckpointRecord:
    """The engine's state without the stations. `history` is set once those are written."""
    fleet = structs.replace(
        engine.state, waiting=[*engine.queues], failures=engine.schedule.failures
    )
    groups = {name: _group_record(group) for name, group in engine.fleet.groups.items()}
    return CheckpointRecord(generation, journal, 0, pack(fleet), groups)


def fleet_parts(record: CheckpointRecord) -> tuple[FleetState, dict[str, GroupParts]]:
    groups = {
        name: GroupParts(
            unpack(group.alerts, AlertsState),
            _rules(group.rules, _GROUP_RULES),
            _training(group.training) or TrainingState(),
        )
        for name, group in record.groups.items()
    }
    return unpack(record.fleet, FleetState), groups


def _group_record(group: Group) -> GroupRecord:
    return GroupRecord(pack(group.alerts.state), pack(group.training), pack(group.rules))


@cache
def _decoder(kind: type) -> "msgpack.Decoder[Any]":
    return msgpack.Decoder(kind)


def _rules(stored: Raw, decoder: "msgpack.Decoder[dict[str, Any]]") -> dict[str, Any]:
    """Those that can be read. A rule's state holds no user data, so the others begin afresh."""
    try:
        return decoder.decode(stored)
    except DecodeError as error:
        _warn_once(f"the stored state of a rule cannot be read ({error}), and begins afresh")
    rules: dict[str, Any] = {}
    for name, raw in unpack(stored, dict[str, Raw]).items():
        with suppress(DecodeError):
            rules |= decoder.decode(_ENCODER.encode({name: raw}))
    return rules


def _training(stored: Raw) -> TrainingState | None:
    """None if it cannot be read. It holds no user data, and the model is fitted again."""
    try:
        training: TrainingState = _decoder(TrainingState).decode(stored)
    except DecodeError as error:
        _warn_once(
            f"the stored state of a refit schedule cannot be read ({error}), and begins afresh"
        )
        return None
    return training


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)
