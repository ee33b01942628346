"""Copies stations from the tables of stopped shards into those of new ones."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from msgspec import msgpack

from monitor.alerts.state import AlertsState
from monitor.config.root import Config
from monitor.engine.fleet import FleetState
from monitor.engine.training_state import TrainingState
from monitor.moves.rows import Inserts, rows_of
from monitor.records import Action, UserError
from monitor.runtime.state import pack, unpack
from monitor.steps.context import Feed
from monitor.steps.stream import StreamState
from monitor.store import checkpoints, decoder_state, history, spool
from monitor.store.records import CheckpointRecord, GroupRecord
from monitor.store.sql import Database, get_meta, set_meta


def move(sources: Sequence["OldShard"], targets: Sequence["NewShard"]) -> None:
    """The sources have a checkpoint and no journal. The targets are empty, and in a transaction."""
    uses = Counter(name for old in sources for name in old.names)
    if twice := [name for name, times in uses.items() if times > 1]:
        raise UserError(f"{twice[0]} is in several shards. Retire it on all but one first.")
    origins = count(1)
    for old in sources:
        old.hand_over(targets, origins)
    last_origin = next(origins)
    for target in targets:
        target.save(sources, last_origin)


class NewShard:
    def __init__(self, db: Database, config: Config) -> None:
        self.db, self.config, self.rows = db, config, Inserts(db)
        self.fleet = FleetState()
        self.groups: dict[str, GroupRecord] = {}

    def save(self, sources: Sequence["OldShard"], last_origin: int) -> None:
        """Completes its checkpoint with what every shard may need, wherever the stations went."""
        db, fleet = self.db, self.fleet
        self.rows.flush()
        fleet.sequence = max(last_origin, *(old.fleet.sequence for old in sources))
        fleet.now = min(old.fleet.now for old in sources)
        for old in sources:
            fleet.recent.earlier |= old.fleet.recent.earlier | old.fleet.recent.recent
            for key, feed in old.fleet.feeds.items():
                readings = sorted({*fleet.feeds.get(key, feed).readings, *feed.readings})
                fleet.feeds[key] = Feed(readings, feed.interval)
        self._take_pauses(sources)
        checkpoints.complete(
            db, CheckpointRecord(1, 0, db.last_id("history"), pack(fleet), self.groups)
        )
        decoder_state.write(db, _decoder_state(sources))
        spool.remember(db, sorted({known for old in sources for known in spool.memory(old.db)}))
        set_meta(db, "shard", [self.config.shard.index, self.config.shard.count])
        for key in ("reports", "broker_dropped"):
            set_meta(db, key, get_meta(sources[0].db, key))
        waiting = "SELECT count(*) FROM outbox WHERE receiver = name"
        db.execute(f"UPDATE outbox_receivers SET waiting = ({waiting})")
        for table in ("actions", "outbox"):  # an action may still stand after its row is pruned
            db.reserve_ids(table, max(old.last_id(table) for old in sources))

    def _take_pauses(self, sources: Sequence["OldShard"]) -> None:
        """Also of groups that have no station here yet."""
        pauses = defaultdict[str, dict[int, Action]](dict)
        for old in sources:
            for name, group in old.groups.items():
                pauses[name] |= {
                    action.id: action for action in old.alerts_of(group.alerts).actions
                }
        for name, actions in pauses.items():
            empty = GroupRecord(pack(AlertsState()), pack(TrainingState()), pack({}))
            group = self.groups.setdefault(name, empty)
            group.alerts = pack(AlertsState(actions=[*actions.values()]))


class OldShard:
    def __init__(self, db: Database, after: "OldShard | None" = None) -> None:
        """Give `after` where each has counted its ids alone. Ours are then shifted past those."""
        self.db = db
        stored = checkpoints.latest(db) or CheckpointRecord(0, 0, 0, pack(FleetState()), {})
        self.fleet, self.groups = unpack(stored.fleet, FleetState), stored.groups
        records = checkpoints.stations(db, stored.generation)
        self._stations = {record.name: (origin, record) for origin, record in records}
        self.names = self._stations.keys()
        self._shifts = {name: after.last_id(name) if after else 0 for name in ("actions", "outbox")}

    def last_id(self, table: str) -> int:
        """As shifted."""
        return self._shifts[table] + self.db.last_id(table)

    def alerts_of(self, stored: Any) -> AlertsState:
        alerts, shift = unpack(stored, AlertsState), self._shifts["actions"]
        alerts.actions = [replace(action, id=action.id + shift) for action in alerts.actions]
        return alerts

    def hand_over(self, targets: Sequence[NewShard], new_origins: Iterator[int]) -> None:
        config = targets[0].config

        def home_of(station: str) -> NewShard:
            return targets[config.layout.shard_of(station)]

        names = dict(history.origins(self.db))  # of retired stations too
        names |= {origin: name for name, (origin, _) in self._stations.items()}
        origins = {old: next(new_origins) for old in sorted(names)}
        members = defaultdict[str | None, set[NewShard]](set)
        for name, (old, _) in self._stations.items():
            members[config.group_of(name)].add(home_of(name))
            self._copy_station(name, home_of(name), origins[old])
        for work in self.fleet.waiting:
            home_of(work.station).fleet.waiting.append(work)
        for name in self.groups:
            for home in members[name]:
                self._copy_group(name, home)
        for table in ("origins", "history"):
            for row in rows_of(self.db, table):
                row.pop("id", None)
                home_of(names[row["origin"]]).rows.add(
                    table, row | {"origin": origins[row["origin"]]}
                )

        alerts: dict[str, NewShard] = {}
        for row in rows_of(self.db, "alerts"):
            about = [row["station"]] if row["station"] else json.loads(row["alert"])["members"]
            homes = Counter(map(home_of, about)) or Counter(targets[:1])
            alerts[row["id"]] = homes.most_common(1)[0][0]
            alerts[row["id"]].rows.add("alerts", row)
        for row in rows_of(self.db, "actions"):
            row["id"] += self._shifts["actions"]
            row["action"] = json.dumps(json.loads(row["action"]) | {"id": row["id"]})
            owner = alerts.get(row["alert"]) or (row["station"] and home_of(row["station"]))
            for home in [owner] if owner else targets:
                home.rows.add("actions", row)
        self._copy_queues(alerts, targets)

    def _copy_station(self, name: str, home: NewShard, origin: int) -> None:
        old, record = self._stations[name]
        stream, training = (
            unpack(record.stream, StreamState),
            unpack(record.training, TrainingState),
        )
        stream.shift_listening_clock(-self.fleet.listened)  # a new shard's starts at zero
        self._copy_models(training, home, f"{old}/", f"{origin}/")
        record.stream, record.training = pack(stream), pack(training)
        record.alerts = pack(self.alerts_of(record.alerts))
        home.rows.add(
            "stations", {"origin": origin, "generation": 1, "record": msgpack.encode(record)}
        )

    def _copy_group(self, name: str, home: NewShard) -> None:
        """Its firing alerts are left out: the shard that gets their record takes them over."""
        group, other = self.groups[name], home.groups.get(name)
        training = unpack(group.training, TrainingState)
        if other and unpack(other.training, TrainingState).time >= training.time:
            return
        self._copy_models(training, home, "", "")
        home.groups[name] = GroupRecord(pack(AlertsState()), pack(training), group.rules)

    def _copy_models(self, training: TrainingState, home: NewShard, old: str, new: str) -> None:
        """A station's keys begin with its origin."""

        def copied(key: str) -> str:
            renamed = key.replace(old, new, 1)
            for (data,) in self.db.execute("SELECT data FROM models WHERE key = ?", [key]):
                home.rows.add("models", {"key": renamed, "seq": 0, "data": data})
            return renamed

        training.model = training.model and copied(training.model)
        if training.planned:
            training.planned.key = copied(training.planned.key)

    def _copy_queues(self, alerts: dict[str, NewShard], targets: Sequence[NewShard]) -> None:
        for table in ("outbox", "outbox_open"):
            for row in rows_of(self.db, table):
                alert = row.get("alert_id") or json.loads(row["alert"]).get("id")
                row["seq"] = row["seq"] and row["seq"] + self._shifts["outbox"]
                alerts.get(alert, targets[0]).rows.add(table, row)
        for row in rows_of(self.db, "outbox_receivers"):
            for home in targets:
                home.rows.add("outbox_receivers", row | {"dropped": 0})
        for row in rows_of(self.db, "spool"):
            del row["seq"]
            for home in targets:  # each takes its own stations' rows from it
                home.rows.add("spool", row)


def _decoder_state(sources: Sequence[OldShard]) -> dict[str, dict[str, Any]]:
    merged = defaultdict[str, dict[str, Any]](dict)
    for old in sources:
        for format, known in decoder_state.read(old.db).items():
            for name, entry in known.items():
                earlier = merged[format].get(name, entry)
                later = format != "sparkplug" or _last_birth(entry) >= _last_birth(earlier)
                merged[format][name] = entry if later else earlier
    return merged


def _last_birth(node: dict[str, Any]) -> int:
    return max((birth["time"] for birth in node["births"].values()), default=0)
