"""Copies stations from the databases of stopped shards into those of new ones."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import msgpack

from monitor.alerts.state import AlertsState
from monitor.config.root import Config
from monitor.engine.fleet import FleetState
from monitor.engine.training_state import TrainingState
from monitor.records import UserError
from monitor.runtime.state import pack, unpack
from monitor.steps.context import Feed
from monitor.steps.stream import StreamState
from monitor.store import checkpoints, decoder_state
from monitor.store.records import CheckpointRecord, GroupRecord
from monitor.store.sql import (
    Database,
    get_meta,
    set_meta,
)


class NewShard:
    def __init__(self, db: Database, config: Config) -> None:
        self.db, self.config = db, config
        self.fleet = FleetState()
        self.groups: dict[str, GroupRecord] = {}

    def insert(self, table: str, row: Mapping[str, Any]) -> None:
        marks = ", ".join("?" * len(row))
        query = f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({marks})"
        self.db.execute(query, list(row.values()))

    def save(self, sources: Sequence["OldShard"]) -> None:
        """Completes its checkpoint with what every shard may need, wherever the stations went."""
        fleet, decoder = self.fleet, defaultdict[str, dict[str, Any]](dict)
        fleet.sequence = max(old.origin(old.fleet.sequence) for old in sources)
        fleet.now = min(old.fleet.now for old in sources)
        for old in sources:
            for key, feed in old.fleet.feeds.items():
                readings = sorted({*fleet.feeds.get(key, feed).readings, *feed.readings})
                fleet.feeds[key] = Feed(readings, feed.interval)
            for format, known in decoder_state.read(old.db).items():
                for name, entry in known.items():
                    earlier = decoder[format].get(name, entry)
                    later = format != "sparkplug" or _last_birth(entry) >= _last_birth(earlier)
                    decoder[format][name] = entry if later else earlier
        blocks = self.db.last_id("history")
        checkpoints.complete(self.db, CheckpointRecord(1, 0, blocks, pack(fleet), self.groups))
        decoder_state.write(self.db, decoder)
        self.db.execute(
            "UPDATE outbox_receivers"
            " SET waiting = (SELECT count(*) FROM outbox WHERE receiver = name)"
        )
        set_meta(self.db, "shard", [self.config.shard.index, self.config.shard.count])
        # An action may still stand after its row has been pruned, so its id stays taken.
        self.db.execute("DELETE FROM sqlite_sequence WHERE name = 'actions'")
        last = sum(old.db.last_id("actions") for old in sources)
        self.insert("sqlite_sequence", {"name": "actions", "seq": last})


class OldShard:
    """Numbers that are unique only within one database are shifted by its place among them."""

    def __init__(
        self, folder: Path, db: Database, before: Sequence["OldShard"], count: int
    ) -> None:
        self.folder, self.db, self._place, self._count = folder, db, len(before), count
        stored = checkpoints.latest(db) or CheckpointRecord(0, 0, 0, pack(FleetState()), {})
        self.fleet, self._groups = unpack(stored.fleet, FleetState), stored.groups
        records = checkpoints.stations(db, stored.generation)
        self.stations = {record.name: (origin, record) for origin, record in records}
        self.filters: list[str] = get_meta(db, "filters") or []
        self.homes: dict[str, NewShard] = {}  # by station, retired ones too
        self._actions_before = sum(old.db.last_id("actions") for old in before)
        self._outbox_before = sum(old.db.last_id("outbox") for old in before)

    def origin(self, old: int) -> int:
        return old * self._count + self._place

    def hand_over(self, targets: list[NewShard]) -> None:
        members: dict[str | None, Counter[NewShard]] = defaultdict(Counter)
        for name in self.stations:
            home = self.homes[name]
            members[home.config.group_of(name)][home] += 1
            self._copy_station(name, home)
        for work in self.fleet.waiting:
            self.homes[work.station].fleet.waiting.append(work)
        heirs = [home for home, _ in sum(members.values(), Counter()).most_common()] or targets[:1]
        for home in heirs:
            home.fleet.recent.earlier |= self.fleet.recent.earlier | self.fleet.recent.recent

        groups = {name: [home for home, _ in by.most_common()] for name, by in members.items()}
        groups[None] = heirs[:1]  # `monitor` alerts have neither station nor group
        for name, group in self._groups.items():
            pooled = unpack(group.training, TrainingState) != TrainingState()
            if pooled and not any(name in target.config.groups for target in targets):
                raise UserError(f"the group {name} would lose its pooled model; keep its name")
            for home in groups.get(name, ()):
                self._copy_group(name, home)
        self._copy_tables(groups, heirs[0], targets)

    def _copy_station(self, name: str, home: NewShard) -> None:
        old, record = self.stations[name]
        stream, alerts = unpack(record.stream, StreamState), unpack(record.alerts, AlertsState)
        stream.shift_listening_clock(-self.fleet.listened)  # a new shard's starts at zero
        training = unpack(record.training, TrainingState)
        self._copy_models(training, home, f"{old}/", f"{self.origin(old)}/")
        self._shift_actions(alerts)
        record.stream, record.alerts, record.training = pack(stream), pack(alerts), pack(training)
        checkpoints.write_station(home.db, self.origin(old), 1, msgpack.encode(record))

    def _copy_group(self, name: str, home: NewShard) -> None:
        """Its firing alerts are left out: the shard that gets their record takes them over."""
        group = self._groups[name]
        alerts = AlertsState(actions=unpack(group.alerts, AlertsState).actions)
        training = unpack(group.training, TrainingState)
        self._shift_actions(alerts)
        if other := home.groups.get(name):
            alerts.actions += unpack(other.alerts, AlertsState).actions
        if other and unpack(other.training, TrainingState).time >= training.time:
            other.alerts = pack(alerts)
            return
        self._copy_models(training, home, "", "")
        home.groups[name] = GroupRecord(pack(alerts), pack(training), group.rules)

    def _shift_actions(self, alerts: AlertsState) -> None:
        shift = self._actions_before
        alerts.actions = [replace(action, id=action.id + shift) for action in alerts.actions]

    def _copy_models(self, training: TrainingState, home: NewShard, old: str, new: str) -> None:
        """A station's keys begin with its origin."""

        def copied(key: str) -> str:
            renamed = key.replace(old, new, 1)
            for (data,) in self.db.execute("SELECT data FROM models WHERE key = ?", [key]):
                home.insert("models", {"key": renamed, "seq": 0, "data": data})
            return renamed

        training.model = training.model and copied(training.model)
        if training.planned:
            training.planned.key = copied(training.planned.key)

    def _copy_tables(
        self, groups: Mapping[str | None, list[NewShard]], heir: NewShard, targets: list[NewShard]
    ) -> None:
        def homes(station: str | None, group: str | None) -> list[NewShard]:
            return [self.homes[station]] if station in self.homes else groups.get(group, [heir])

        by_origin = {row["origin"]: self.homes[row["station"]] for row in self._rows("origins")}
        for table in ("origins", "history"):
            for row in self._rows(table):
                row.pop("id", None)
                by_origin[row["origin"]].insert(table, row | {"origin": self.origin(row["origin"])})
        alerts: dict[str, NewShard] = {}
        for row in self._rows("alerts"):
            alerts[row["id"]] = homes(row["station"], json.loads(row["alert"])["group"])[0]
            alerts[row["id"]].insert("alerts", row)
        for row in self._rows("actions"):
            row["id"] += self._actions_before
            action = json.loads(row["action"]) | {"id": row["id"]}
            with_alert = [alerts[row["alert"]]] if row["alert"] in alerts else None
            for home in with_alert or homes(row["station"], action["group"]):
                home.insert("actions", row | {"action": json.dumps(action)})
        for row in self._rows("outbox_receivers"):
            for home in targets:
                home.insert("outbox_receivers", row | {"waiting": 0, "dropped": 0})
        for table in ("outbox", "outbox_open"):
            for row in self._rows(table):
                alert = row.get("alert_id") or json.loads(row["alert"]).get("id")
                row["seq"] = row["seq"] and row["seq"] + self._outbox_before
                alerts.get(alert, heir).insert(table, row)

    def _rows(self, table: str) -> Iterator[dict[str, Any]]:
        cursor = self.db.execute(f"SELECT * FROM {table}")
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)


def _last_birth(node: Mapping[str, Any]) -> int:
    return max((birth["time"] for birth in node["births"].values()), default=0)
