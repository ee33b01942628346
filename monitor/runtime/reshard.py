"""Moves stations from the state folders of stopped shards to those of a new layout.

The broker queues messages per client id. So the new shards `subscribe` while the old ones still
run, and the two overlap instead of leaving a gap. `move` then fills their databases.
"""

import fcntl
import json
import sqlite3
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from monitor.config.root import Config
from monitor.engine.state import Feed, FleetState, GroupState, Learner, StationState
from monitor.mqtt import Subscriber
from monitor.records import UserError
from monitor.runtime.placement import Placement
from monitor.store import history, snapshot
from monitor.store.database import (
    get_meta,
    open_for_reading,
    open_for_writing,
    set_meta,
    transaction,
)

_SUBSCRIBE_SECONDS = 10.0
_UNFILLED = [0, 0]  # no config's index and count, so no daemon starts a warm-up in this folder


def subscribe(config: Config) -> None:
    """From now on, the broker keeps this new shard's messages."""
    with _open_empty(config) as db:
        own_id = get_meta(db, "client_id") or f"stationwatch-{uuid.uuid4().hex[:10]}"
        filters = [source.filter for source in config.inputs]
        subscriber = Subscriber(
            config.mqtt, config.mqtt.client_id or own_id, get_meta(db, "filters") or filters
        )
        subscriber.set_filters(filters)
        set_meta(db, "shard", _UNFILLED)
        set_meta(db, "client_id", own_id)
        subscriber.start()
        try:
            deadline = time.monotonic() + _SUBSCRIBE_SECONDS
            while not (status := subscriber.status()).subscribed:
                if status.problem or time.monotonic() > deadline:
                    raise UserError(status.problem or "the broker confirmed no subscription")
                time.sleep(0.05)
        finally:
            subscriber.stop()
        set_meta(db, "filters", filters)
        set_meta(db, "subscribed", {"time": time.time(), "session": _session(config)})


def move(folders: Sequence[Path], placement: Placement, accept_gap: bool) -> Counter[str]:
    """Returns how many stations each shard got. An error leaves the new folders empty."""
    with ExitStack() as stack:
        sources = [
            _Source(folder, stack.enter_context(_open_stopped(folder))) for folder in folders
        ]
        _check_complete(sources)
        targets = {}
        for name, config in placement.shards.items():
            db = stack.enter_context(_open_empty(config))
            if not accept_gap:
                _check_overlap(name, config, db, sources)
            stack.enter_context(transaction(db))
            targets[name] = _Target(db, config)
        homes = placement.place({name: old.filters for old in sources for name in old.stations})
        _renumber(sources)
        for old in sources:
            for name in {*history.stations(old.db), *old.stations}:
                # A retired station has only history, which any shard can hold.
                home = homes.get(name) or [*placement.candidates(name, old.filters), *targets][0]
                old.homes[name] = targets[home]
            old.hand_over(list(targets.values()))
        for target in targets.values():
            target.save(sources)
    return Counter(homes.values())


class _Target:
    def __init__(self, db: sqlite3.Connection, config: Config) -> None:
        self.db, self.config = db, config
        self.fleet = FleetState()
        self.stations: dict[str, StationState] = {}

    def insert(self, table: str, row: Mapping[str, Any]) -> None:
        marks = ", ".join("?" * len(row))
        query = f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({marks})"
        self.db.execute(query, list(row.values()))

    def save(self, sources: Sequence["_Source"]) -> None:
        """With what every shard may need, wherever the stations went."""
        fleet, nodes = self.fleet, dict[str, Any]()
        fleet.sequence = max(max([s.fleet.sequence, *s.origins.values()]) for s in sources)
        fleet.now = min(old.fleet.now for old in sources)
        for old in sources:
            for key, feed in old.fleet.feeds.items():
                readings = sorted({*fleet.feeds.get(key, feed).readings, *feed.readings})
                fleet.feeds[key] = Feed(readings, feed.rhythm)
            for name, node in (get_meta(old.db, "decoder") or {}).get("sparkplug", {}).items():
                nodes[name] = max(nodes.get(name, node), node, key=_last_birth)
        snapshot.save(self.db, fleet, self.stations)
        set_meta(self.db, "decoder", {"sparkplug": nodes})
        set_meta(self.db, "shard", [self.config.shard.index, self.config.shard.count])
        # An action may still stand after its row has been pruned, so its id stays taken.
        self.db.execute("DELETE FROM sqlite_sequence WHERE name = 'actions'")
        last = sum(old.last_id("actions") for old in sources)
        self.insert("sqlite_sequence", {"name": "actions", "seq": last})


class _Source:
    def __init__(self, folder: Path, db: sqlite3.Connection) -> None:
        self.folder, self.db = folder, db
        self.fleet, self.stations = snapshot.load(db)
        self.filters: list[str] = get_meta(db, "filters") or []
        self.homes: dict[str, _Target] = {}
        # What is unique only within one database, and its place among the other sources'.
        stored = {origin for (origin,) in db.execute("SELECT DISTINCT origin FROM blocks")}
        self.origins = {o: o for o in sorted(stored | {s.origin for s in self.stations.values()})}
        self.actions_before = self.outbox_before = 0

    def last_id(self, table: str) -> int:
        query = "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?"
        return int(self.db.execute(query, [table]).fetchone()[0])

    def hand_over(self, targets: list[_Target]) -> None:
        members: dict[str | None, Counter[_Target]] = defaultdict(Counter)
        for name, state in self.stations.items():
            home = self.homes[name]
            members[home.config.group_of(name)][home] += 1
            old, state.origin = state.origin, self.origins[state.origin]
            state.heard -= self.fleet.clock  # a new shard's listening clock starts at zero
            state.actions = [replace(a, id=a.id + self.actions_before) for a in state.actions]
            self._copy_models(state.learner, home, f"{old}/", f"{state.origin}/")
            home.stations[name] = state
        for work in self.fleet.waiting:
            self.homes[work.station].fleet.waiting.append(work)
        heirs = [home for home, _ in sum(members.values(), Counter()).most_common()] or targets[:1]
        for home in heirs:
            home.fleet.earlier |= self.fleet.earlier | self.fleet.recent
        # Of two alerts that meet in one slot, one stays on record only. The daemon resolves it.
        heirs[0].fleet.alerts = self.fleet.alerts | heirs[0].fleet.alerts

        groups = {name: [home for home, _ in by.most_common()] for name, by in members.items()}
        groups[None] = heirs[:1]  # `monitor` alerts have neither station nor group
        for name, group in self.fleet.groups.items():
            if group.learner != Learner() and not any(name in t.config.groups for t in targets):
                raise UserError(f"the group {name} would lose its pooled model; keep its name")
            actions = [replace(a, id=a.id + self.actions_before) for a in group.actions]
            for place, home in enumerate(groups.get(name, ())):
                merged = home.fleet.groups.get(name, GroupState())
                if max(group.time, group.learner.time) > max(merged.time, merged.learner.time):
                    merged = replace(group, alerts=merged.alerts, actions=merged.actions)
                    self._copy_models(group.learner, home, "", "")
                merged.actions = [*merged.actions, *actions]
                merged.alerts = ({} if place else group.alerts) | merged.alerts
                home.fleet.groups[name] = merged
        self._copy_tables(groups, heirs[0], targets)

    def _copy_models(self, learner: Learner, home: _Target, old: str, new: str) -> None:
        """A station's keys begin with its origin."""

        def copied(key: str) -> str:
            renamed = key.replace(old, new, 1)
            for (data,) in self.db.execute("SELECT data FROM models WHERE key = ?", [key]):
                snapshot.save_models(home.db, {renamed: data})
            return renamed

        learner.model = learner.model and copied(learner.model)
        if learner.order:
            learner.order.key = copied(learner.order.key)

    def _copy_tables(
        self, groups: Mapping[str | None, list[_Target]], heir: _Target, targets: list[_Target]
    ) -> None:
        def homes(station: str | None, group: str | None) -> list[_Target]:
            return [self.homes[station]] if station in self.homes else groups.get(group, [heir])

        for row in self._rows("blocks"):
            self.homes[row["station"]].insert(
                "blocks", row | {"origin": self.origins[row["origin"]]}
            )
        alerts: dict[str, _Target] = {}
        for row in self._rows("alerts"):
            alerts[row["id"]] = homes(row["station"], json.loads(row["alert"])["group"])[0]
            alerts[row["id"]].insert("alerts", row)
        for row in self._rows("actions"):
            row["id"] += self.actions_before
            action = json.loads(row["action"]) | {"id": row["id"]}
            with_alert = [alerts[row["alert"]]] if row["alert"] in alerts else None
            for home in with_alert or homes(row["station"], action["group"]):
                home.insert("actions", row | {"action": json.dumps(action)})
        for row in self._rows("outbox_receivers"):
            for home in targets:  # a trigger counts what waits
                home.insert("outbox_receivers", row | {"waiting": 0, "dropped": 0})
        for table in ("outbox", "outbox_open"):
            for row in self._rows(table):
                alert = row.get("alert_id") or json.loads(row["alert"])["id"]
                row["seq"] = row["seq"] and row["seq"] + self.outbox_before
                alerts.get(alert, heir).insert(table, row)

    def _rows(self, table: str) -> Iterator[dict[str, Any]]:
        cursor = self.db.execute(f"SELECT * FROM {table}")
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)


def _renumber(sources: Sequence[_Source]) -> None:
    """Origins change only where they clash, since the hashes that tell a repeat depend on them."""
    uses = Counter(origin for old in sources for origin in old.origins)
    fresh = count(max([*uses, *(old.fleet.sequence for old in sources)]) + 1)
    for place, old in enumerate(sources):
        old.origins = {o: next(fresh) if uses[o] > 1 else o for o in old.origins}
        old.actions_before = sum(other.last_id("actions") for other in sources[:place])
        old.outbox_before = sum(other.last_id("outbox") for other in sources[:place])


def generated_client_id(folder: Path) -> str | None:
    with open_for_reading(folder) as db:
        return get_meta(db, "client_id") or None


def _last_birth(node: Mapping[str, Any]) -> int:
    return max((birth["time"] for birth in node["births"].values()), default=0)


def _session(config: Config) -> list[str | None]:
    return [config.mqtt.client_id, *sorted(source.filter for source in config.inputs)]


def _check_complete(sources: Sequence[_Source]) -> None:
    given = {tuple(get_meta(old.db, "shard") or (0, 1)) for old in sources}
    if missing := {(index, total) for _, total in given for index in range(total)} - given:
        index, total = min(missing)
        raise UserError(f"the folder of shard {index} of {total} is missing; add it with --from")
    uses = Counter(name for old in sources for name in old.stations)
    if twice := [name for name, times in uses.items() if times > 1]:
        places = " and ".join(str(old.folder) for old in sources if twice[0] in old.stations)
        raise UserError(f"{twice[0]} is in {places}. Retire it on all but one shard first.")


def _check_overlap(
    name: str, config: Config, db: sqlite3.Connection, sources: Sequence[_Source]
) -> None:
    since = get_meta(db, "subscribed")
    if not since or since["session"] != _session(config):
        problem = f"{name} has no session at the broker for its inputs"
    elif early := [old.folder for old in sources if old.fleet.now < since["time"]]:
        problem = f"the shard in {early[0]} stopped before {name} subscribed"
    else:
        return
    raise UserError(
        f"{problem}, so readings would be lost. With the old shards running and caught up, do"
        " `reshard --subscribe`; then stop them and try again. Or add --accept-gap."
    )


@contextmanager
def _open_stopped(folder: Path) -> Iterator[sqlite3.Connection]:
    with open_for_reading(folder) as db, (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{folder} is in use. Stop its shard first.") from None
        if db.execute("SELECT 1 FROM journal").fetchone():
            raise UserError(
                f"the shard in {folder} did not stop cleanly, and only its own config can read its"
                " newest readings right. Start it, and stop it with SIGTERM."
            )
        yield db


@contextmanager
def _open_empty(config: Config) -> Iterator[sqlite3.Connection]:
    with open_for_writing(config.state_dir) as db:
        if db.execute("SELECT 1 FROM meta WHERE key = 'fleet'").fetchone():
            raise UserError(f"{config.state_dir} holds a shard already; choose a new `state_dir`")
        yield db
