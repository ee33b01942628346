"""The tables that a cluster's nodes share: who is alive, and who owns which shard.

A node renews its own row, on the database's clock. A shard whose owner's row has run out can be
claimed, which gives it a new epoch. Every write to a shard first locks its row at the writer's
epoch, so a former owner can store nothing.
"""

import re
import secrets
from collections.abc import Sequence
from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct, msgpack

from monitor.config.layout import Layout
from monitor.records import UserError
from monitor.store.postgres import SHARED, Link, Postgres
from monitor.store.schema import FORMAT, NUMBERED, SCHEMA
from monitor.store.sql import set_meta

_TABLES = f"""
CREATE SCHEMA IF NOT EXISTS {SHARED};
CREATE TABLE cluster (
    format integer NOT NULL,
    id text NOT NULL,
    secret bytea NOT NULL,  -- with which nodes sign their requests to each other
    generation integer NOT NULL DEFAULT 0,  -- counts the layouts
    layout bytea,
    mover text,  -- the node that is changing the layout
    draining bigint  -- the number of its attempt, once the shards are to stop
);
CREATE TABLE nodes (
    id text PRIMARY KEY,
    joined timestamptz NOT NULL DEFAULT now(),
    renewed timestamptz NOT NULL,
    expires timestamptz NOT NULL,
    state bytea NOT NULL
);
CREATE TABLE shards (
    number integer PRIMARY KEY,
    schema text NOT NULL,
    owner text,
    epoch bigint NOT NULL,
    drained bigint  -- the attempt for which it has stopped
);
CREATE TABLE logins (name text PRIMARY KEY, began float8 NOT NULL);
CREATE SEQUENCE epochs;
"""
_TYPES = {"INTEGER": "bigint", "REAL": "float8", "BLOB": "bytea", "TEXT": 'text COLLATE "C"'}
_CREATING = 0x53745761  # the key of an advisory lock


class Member(Struct, frozen=True):
    """What a node says of itself."""

    name: str
    address: str
    wants: str  # the digest of its config's layout
    takes_shards: bool
    running: tuple[int, ...]  # its shards whose engines make progress
    deaf: tuple[int, ...]  # those of them that have trouble with the broker
    caught_up: bool = False  # whether all its shards have emptied the broker's queue


class Lease(NamedTuple):
    number: int
    schema: str
    owner: str | None
    drained: int | None


class Roster(NamedTuple):
    """The cluster at one instant."""

    id: str
    secret: bytes
    generation: int
    mover: str | None
    draining: int | None
    layout: Layout
    members: dict[str, Member]  # by id: those that are alive, the oldest first
    quiet: dict[str, float]  # the seconds since each node renewed its row
    leases: list[Lease]


def digest(layout: Layout) -> str:
    return blake2b(msgpack.encode(layout), digest_size=16).hexdigest()


def exists(link: Link) -> bool:
    """Whether the cluster's tables exist. Raises if they have a later format."""
    query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'cluster'"
    if not link.execute(query, [SHARED]).fetchone():
        return False
    if (found := link.execute("SELECT format FROM cluster").fetchall()[0][0]) > FORMAT:
        raise UserError(
            f"the database has format {found}, from a newer Stationwatch; this one reads format"
            f" {FORMAT}. Upgrade, or restore a backup into another database. This one is untouched."
        )
    return True


def create(link: Link, layout: Layout, client_id: str | None) -> None:
    """Creates the cluster with empty shards, unless it exists."""
    if exists(link):
        return
    with link.transaction():
        link.execute("SELECT pg_advisory_xact_lock(?)", [_CREATING])
        if exists(link):
            return
        if link.script("SHOW server_encoding").fetchall() != [("UTF8",)]:
            raise UserError("database: create it with ENCODING 'UTF8', so that any name fits")
        link.script(_TABLES)
        for table in NUMBERED:
            link.script(f"CREATE SEQUENCE {table}_ids MINVALUE 0; SELECT setval('{table}_ids', 0)")
        row = [FORMAT, id := secrets.token_hex(4), secrets.token_bytes(32)]
        link.execute("INSERT INTO cluster (format, id, secret) VALUES (?, ?, ?)", row)
        ids = client_ids(client_id, id, 1, layout.count)
        for db, own_id in zip(replace_shards(link, layout), ids, strict=True):
            set_meta(db, "client_id", own_id)


def client_ids(configured: str | None, cluster: str, generation: int, count: int) -> list[str]:
    """The MQTT client id of each shard of a layout."""
    names = [f"{generation}-{number}" for number in range(count)]
    if configured:
        return [f"{configured}-{name}" for name in names] if count > 1 else [configured]
    hashes = (blake2b(f"{cluster}-{name}".encode(), digest_size=5) for name in names)
    return [f"stationwatch-{each.hexdigest()}" for each in hashes]


def set_layout(link: Link, layout: Layout) -> int:
    """Stores the layout, and returns its generation."""
    query = "UPDATE cluster SET generation = generation + 1, layout = ?, mover = NULL,"
    query += " draining = NULL RETURNING generation"
    return int(link.execute(query, [msgpack.encode(layout)]).fetchall()[0][0])


def replace_shards(link: Link, layout: Layout) -> list[Postgres]:
    """Creates empty shards, in the caller's transaction. The old shards' schemas stay."""
    generation = set_layout(link, layout)
    link.execute("DELETE FROM shards")
    schemas = [f"{SHARED}_{generation}_{number}" for number in range(layout.count)]
    for number, schema in enumerate(schemas):
        link.script(f"CREATE SCHEMA {schema}")
        link.use(schema)
        link.script(_shard_tables())
        query = "INSERT INTO shards (number, schema, epoch) VALUES (?, ?, nextval('epochs'))"
        link.execute(query, [number, schema])
    return [Postgres(link, schema) for schema in schemas]


def _shard_tables() -> str:
    """The SQLite schema, translated for PostgreSQL."""
    counted = r"TABLE (\w+) \((\s*\w+ INTEGER PRIMARY KEY) AUTOINCREMENT"
    tables = re.sub(counted, r"TABLE \1 (\2 DEFAULT nextval('\1_ids')", SCHEMA)
    tables = re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda word: _TYPES[word[1]], tables)
    # These rows are soon deleted, so compressing them would waste time.
    for table, column in (("journal", "entries"), ("stations", "record")):
        tables += f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL;"
    return tables


def roster(link: Link, before: Roster | None = None) -> Roster:
    """Reads the roster in the caller's transaction. The layout is read only if it has changed."""
    query = "SELECT id, secret, generation, mover, draining FROM cluster"
    ((id, secret, generation, mover, draining),) = link.execute(query)
    if before and (before.id, before.generation) == (id, generation):
        layout = before.layout
    else:
        ((stored,),) = link.execute("SELECT layout FROM cluster")
        layout = msgpack.decode(stored, type=Layout)
    query = "SELECT id, state, date_part('epoch', now() - renewed) FROM nodes"
    nodes = link.execute(query + " WHERE expires > now() ORDER BY joined, id").fetchall()
    members = {node: msgpack.decode(state, type=Member) for node, state, _ in nodes}
    quiet = {node: seconds for node, _, seconds in nodes}
    rows = link.execute("SELECT number, schema, owner, drained FROM shards ORDER BY number")
    leases = [Lease(*row) for row in rows]
    return Roster(id, secret, generation, mover, draining, layout, members, quiet, leases)


def renew(link: Link, node: str, state: Member, seconds: float) -> None:
    query = "INSERT INTO nodes (id, renewed, expires, state)"
    query += " VALUES (?, now(), now() + make_interval(secs => ?), ?) ON CONFLICT (id) DO UPDATE"
    query += " SET renewed = now(), expires = excluded.expires, state = excluded.state"
    link.execute(query, [node, seconds, msgpack.encode(state)])


def leave(link: Link, node: str) -> None:
    link.execute("DELETE FROM nodes WHERE id = ?", [node])


def connection_name(node: str) -> str:
    return f"stationwatch {node}"


def remove_dead(link: Link) -> None:
    """Removes expired nodes and ends their connections, since a frozen process keeps its locks."""
    for (node,) in link.execute("SELECT id FROM nodes WHERE expires < now()").fetchall():
        query = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        query += " WHERE application_name = ? AND usename = current_user"
        link.execute(query, [connection_name(node)])
        link.execute("DELETE FROM nodes WHERE id = ? AND expires < now()", [node])


def claim(link: Link, node: str, generation: int, number: int) -> int | None:
    """The shard's new epoch. None if it is another's, is being written to, or has been drained."""
    query = """
    UPDATE shards SET owner = ?1, epoch = nextval('epochs'), drained = NULL WHERE number = (
        SELECT number FROM shards, cluster WHERE number = ?2 AND generation = ?3
        AND (drained = draining) IS NOT TRUE
        AND NOT EXISTS (SELECT 1 FROM nodes WHERE id = owner AND id != ?1 AND expires > now())
        FOR UPDATE OF shards SKIP LOCKED
    ) RETURNING epoch
    """
    row = link.execute(query, [node, number, generation]).fetchone()
    return int(row[0]) if row else None


def release(link: Link, epoch: int, drained: int | None) -> None:
    query = "UPDATE shards SET owner = NULL, epoch = nextval('epochs'), drained = ? WHERE epoch = ?"
    link.execute(query, [drained, epoch])


def disown(link: Link, node: str, number: int) -> None:
    """Frees a shard that this node owns and does not run."""
    ours = "SELECT number FROM shards WHERE number = ? AND owner = ? FOR UPDATE SKIP LOCKED"
    link.execute(f"UPDATE shards SET owner = NULL WHERE number = ({ours})", [number, node])


def shards_of(link: Link, leases: Sequence[Lease]) -> list[Postgres]:
    return [Postgres(link, lease.schema) for lease in leases]
