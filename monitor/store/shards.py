"""Opens all that a config has stored, for the commands: a SQLite file, or a cluster's shards."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from monitor.config.root import Config
from monitor.records import UserError
from monitor.store.database import NothingStored, explained, open_for_reading, open_for_writing
from monitor.store.sql import Database

if TYPE_CHECKING:
    from monitor.store.cluster import Roster
    from monitor.store.postgres import Link

Shards = list[tuple[Config, Database]]


@contextmanager
def read_shards(config: Config) -> Iterator[Shards]:
    """One consistent view, also while daemons run."""
    if config.database is None:
        with open_for_reading(config.state_dir) as db:
            yield [(config, db)]
    else:
        with cluster_snapshot(config.database.get_secret_value()) as (link, roster):
            yield _shards(config, link, roster)


@contextmanager
def write_shards(config: Config) -> Iterator[Shards]:
    """Opens every shard for writing, in one transaction. No daemon may be running."""
    if config.database is None:
        with open_for_writing(config.state_dir) as db, db.transaction():
            yield [(config, db)]
    else:
        with stopped_cluster(config) as (link, roster):
            yield _shards(config, link, roster)


@contextmanager
def cluster_snapshot(url: str) -> Iterator[tuple["Link", "Roster"]]:
    from monitor.store import cluster, postgres

    with closing(postgres.Server(url).connect()) as link, explained("the database"):
        if not cluster.exists(link):
            raise NothingStored("nothing has been stored in this `database` yet")
        with link.transaction(write=False):
            yield link, cluster.roster(link)


@contextmanager
def stopped_cluster(config: Config) -> Iterator[tuple["Link", "Roster"]]:
    """Opens or creates a cluster that no node runs. A node that starts meanwhile waits."""
    from monitor.store import cluster, postgres

    assert config.database
    server = postgres.Server(config.database.get_secret_value())
    with closing(server.connect()) as link, explained("the database"):
        cluster.create(link, config.layout, config.mqtt.client_id)
        cluster.remove_dead(link)
        with link.transaction():
            link.execute("UPDATE shards SET owner = NULL, epoch = nextval('epochs')")
            roster = cluster.roster(link)
            if names := [member.name for member in roster.members.values()]:
                raise UserError(f"the database is in use. Stop {', '.join(names)} first.")
            yield link, roster


def _shards(config: Config, link: "Link", roster: "Roster") -> Shards:
    from monitor.store.cluster import shards_of

    stored = enumerate(shards_of(link, roster.leases))
    return [(config.as_shard(roster.layout, number), db) for number, db in stored]
