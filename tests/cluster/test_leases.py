"""Who may write to a shard, by PostgreSQL's transactions."""

import random
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from monitor.cluster.shares import share_out
from monitor.config.layout import Layout
from monitor.config.load import parse_config
from monitor.records import UserError
from monitor.store import cluster
from monitor.store.alerts import find_alerts
from monitor.store.postgres import LeasedShard, Server
from monitor.store.sql import Unreachable, get_meta, set_meta
from tests.support.postgres import PASSWORD
from tests.support.programs import wait_until

MEMBER = cluster.Member("name", "address", "", True, (), ())


class Node:
    def __init__(self, url, id):
        self.id, self.server = id, Server(url, cluster.connection_name(id))
        self.link = self.server.connect()
        cluster.create(self.link, Layout(), None)
        self.renew(60)

    def renew(self, seconds):
        cluster.renew(self.link, self.id, MEMBER, seconds)

    def claim(self):
        epoch = cluster.claim(self.link, self.id, 1, 0)
        return epoch and LeasedShard(self.server, cluster.roster(self.link).leases[0].schema, epoch)


@pytest.fixture
def nodes(postgres):
    url = postgres.new_database()
    with closing((a := Node(url, "a")).server), closing((b := Node(url, "b")).server):
        yield a, b


def test_a_former_owner_can_neither_write_nor_read_what_to_send(nodes):
    a, b = nodes
    with (old := a.claim()).writing() as db:
        with db.transaction():
            set_meta(db, "key", "first")
        assert not b.claim()
        a.renew(-1)
        new = b.claim()
        a.renew(60)  # it wakes up
        assert not a.claim()
        with pytest.raises(Unreachable, match="another owner"), db.transaction():
            set_meta(db, "key", "second")
    with pytest.raises(Unreachable, match="another owner"), old.side_transaction(False):
        pass
    with new.reading() as db:
        assert get_meta(db, "key") == "first"


def test_an_owner_that_freezes_within_a_transaction_loses_its_lock_and_its_write(nodes):
    a, b = nodes
    with pytest.raises(Unreachable), a.claim().writing() as db, db.transaction():
        set_meta(db, "key", "half")
        a.renew(-1)
        assert not b.claim()
        cluster.remove_dead(b.link)
        new = wait_until(b.claim)
    with new.reading() as db:
        assert get_meta(db, "key") is None


def test_after_its_deadline_or_any_failure_a_connection_does_nothing_more(nodes):
    a, _ = nodes
    with (store := a.claim()).writing() as db:
        assert find_alerts(db, station="a\0b") == []
        for query in ("SELECT no_such_column", "SELECT 1"):
            with pytest.raises(Unreachable):
                db.execute(query)
    a.server.deadline = 0
    with ExitStack() as stack, pytest.raises(Unreachable, match="run out"):
        stack.enter_context(store.side_transaction(False))
    with pytest.raises(Unreachable):
        a.server.extend(1e18)


def test_a_later_format_is_refused(nodes):
    nodes[0].link.execute("UPDATE cluster SET format = format + 1")
    with pytest.raises(UserError, match="newer Stationwatch"):
        cluster.create(nodes[0].link, Layout(), None)


def test_tls_checks_the_certificate_and_no_error_shows_the_password(postgres):
    url = postgres.new_database()
    verified = url.replace("disable", f"verify-full&sslrootcert={postgres.folder}/server.pem")
    with closing(Server(verified).connect()) as link:
        assert link.execute("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").fetchone()[
            0
        ]
    mistakes = {
        "certificate": verified.replace("server.pem", "client.pem"),
        "authentication failed": url.replace(PASSWORD, PASSWORD + "x"),
        "cannot read this URL": url + "&no_such=option",
    }
    for words, wrong in mistakes.items():
        with pytest.raises((Unreachable, UserError), match=words) as error:
            Server(wrong).connect()
        assert PASSWORD not in str(error.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("database: postgresql://me:hunter@2@host/name", "%40"),
        ("database: postgresql://me:hunter/2@host/name", "%2F"),
        ("database: postgresql://me:hunter%2@host/name", "%25"),
        ("database: mysql://me:hunter2@host/name", "write postgresql://"),
        ("{database: postgresql://me:x,hunter2@host/name}", "quotes"),
        ("database:", "is empty"),
        ("{database: 'postgresql://host', shard: {index: 1, count: 2}}", "keep only `count`"),
    ],
)
def test_a_mistake_in_the_config_is_named_without_the_password(text, words):
    with pytest.raises(UserError, match=words) as error:
        parse_config(text)
    assert "hunter" not in str(error.value)


def test_shares_are_even_stable_and_move_no_more_than_they_must():
    chance = random.Random(1)
    for _ in range(300):
        takers = [*"abcde"[: chance.randint(1, 5)]]
        owners = {n: chance.choice([None, *takers]) for n in range(chance.randint(1, 12))}
        shares = share_out(owners, takers)
        sizes = [[*shares.values()].count(node) for node in takers]
        assert shares.keys() == owners.keys() and max(sizes) - min(sizes) <= 1
        assert share_out(shares, takers) == shares
        losers = {node for n, node in owners.items() if node and shares[n] != node}
        assert not losers & {node for n, node in shares.items() if owners[n] != node}
    assert Counter(share_out({0: "b"}, ["a", "b"]).values()) == {"b": 1}
    assert share_out({0: "leaving", 1: None}, ["a"]) == {1: "a"}
