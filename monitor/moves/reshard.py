"""Moves stations from the state folders of stopped shards to those of a new layout.

The broker queues messages per client id. So the new shards `subscribe` while the old ones still
run, and the two overlap instead of leaving a gap. `move` then fills their databases.
"""

import fcntl
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from monitor.config.root import Config
from monitor.moves.handover import NewShard, OldShard
from monitor.moves.placement import Placement
from monitor.mqtt import Subscriber
from monitor.records import UserError
from monitor.store import checkpoints, history, session, spool
from monitor.store.database import open_for_reading, open_for_writing
from monitor.store.sql import (
    Database,
    get_meta,
    set_meta,
)

_SUBSCRIBE_SECONDS = 10.0
_UNFILLED = [0, 0]  # no config's index and count, so no daemon starts a warm-up in this folder


def subscribe(config: Config) -> None:
    """From now on, the broker keeps this new shard's messages."""
    with _open_empty(config) as db:
        own_id = session.own_client_id(db)
        filters = config.filters
        subscriber = Subscriber(
            config.mqtt, config.mqtt.client_id or own_id, get_meta(db, "filters") or filters
        )
        subscriber.set_filters(filters)
        set_meta(db, "shard", _UNFILLED)
        session.note_ids(db, own_id, config.mqtt.client_id or own_id)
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
        sources: list[OldShard] = []
        for folder in folders:
            db = stack.enter_context(_open_stopped(folder))
            sources.append(OldShard(folder, db, sources, len(folders)))
        _check_complete(sources)
        targets = {}
        for name, config in placement.shards.items():
            db = stack.enter_context(_open_empty(config))
            if not accept_gap:
                _check_overlap(name, config, db, sources)
            stack.enter_context(db.transaction())
            targets[name] = NewShard(db, config)
        homes = placement.place({name: old.filters for old in sources for name in old.stations})
        for old in sources:
            for name in {*dict(history.origins(old.db)).values(), *old.stations}:
                # A retired station has only history, which any shard can hold.
                home = homes.get(name) or [*placement.candidates(name, old.filters), *targets][0]
                old.homes[name] = targets[home]
            old.hand_over(list(targets.values()))
        for target in targets.values():
            target.save(sources)
    return Counter(homes.values())


def generated_client_id(folder: Path) -> str | None:
    with open_for_reading(folder) as db:
        return get_meta(db, "client_id") or None


def _session(config: Config) -> list[str | None]:
    return [config.mqtt.client_id, *sorted(config.filters)]


def _check_complete(sources: Sequence[OldShard]) -> None:
    given = {tuple(get_meta(old.db, "shard") or (0, 1)) for old in sources}
    if missing := {(index, total) for _, total in given for index in range(total)} - given:
        index, total = min(missing)
        raise UserError(f"the folder of shard {index} of {total} is missing; add it with --from")
    uses = Counter(name for old in sources for name in old.stations)
    if twice := [name for name, times in uses.items() if times > 1]:
        places = " and ".join(str(old.folder) for old in sources if twice[0] in old.stations)
        raise UserError(f"{twice[0]} is in {places}. Retire it on all but one shard first.")


def _check_overlap(name: str, config: Config, db: Database, sources: Sequence[OldShard]) -> None:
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
def _open_stopped(folder: Path) -> Iterator[Database]:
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
        if spool.waiting_rows(db):
            raise UserError(
                f"the shard in {folder} has tables that wait for its engine. Start it, and stop it"
                " once `stationwatch_table_rows_waiting` is 0."
            )
        yield db


@contextmanager
def _open_empty(config: Config) -> Iterator[Database]:
    with open_for_writing(config.state_dir) as db:
        if checkpoints.latest(db):
            raise UserError(f"{config.state_dir} holds a shard already; choose a new `state_dir`")
        yield db
