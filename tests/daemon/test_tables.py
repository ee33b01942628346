"""Readings without a broker: a watched folder, and `POST /api/v1/readings`."""

import gzip
import socket
import tempfile

import httpx
import pytest

from benchmarks.durability.tables import killed_tables, table
from monitor.config.folder import TableSettings
from monitor.config.load import load_config
from monitor.config.root import Config
from monitor.daemon import drop_folder
from monitor.daemon.delivery import Delivery
from monitor.daemon.drop_folder import DropFolder
from monitor.records import UserError
from monitor.runtime.backfill import backfill
from monitor.store import spool
from monitor.store.database import open_scratch
from tests.support.daemon import Daemon
from tests.support.plant import DAY, HOUR, Plant, sample
from tests.support.programs import wait_until
from tests.support.receivers import WebhookServer

OPERATOR, VIEWER = "an operator's token", "a viewer's long token"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    with WebhookServer() as hook, socket.create_server(("127.0.0.1", 0)) as broker:
        settings = {
            "inputs": [{"folder": str(folder / "in"), "settle": "50ms", "date_order": "dmy"}],
            "channels": {"pressure": {"max": 10}},
            "bounds": {"table_bytes": 100_000},
            "http": {"token": OPERATOR, "tokens": {"ann": {"token": VIEWER}}},
        }
        url = f"mqtt://127.0.0.1:{broker.getsockname()[1]}"
        with (
            Daemon(folder, url, hook.url, **settings) as daemon,
            httpx.Client(trust_env=False, verify=False) as client,
        ):

            def post(body, token=OPERATOR, headers=(), **query):
                headers = {"authorization": f"Bearer {token}", **dict(headers)}
                address = f"{daemon.url}/api/v1/readings"
                return client.post(address, content=body, params=query, headers=headers)

            daemon.hook, daemon.folder, daemon.post = hook, folder / "in", post
            wait_until(daemon.folder.exists)
            yield daemon
        broker.setblocking(False)
        with pytest.raises(BlockingIOError):  # no one has called
            broker.accept()


def test_each_row_counts_once_across_a_kill(tmp_path):
    killed_tables(tmp_path, kills=1, stations=400)


def test_a_dropped_table_pages_and_moves_to_done(daemon):
    for name in ("pump 1.csv.part", "pump 1.csv"):
        (daemon.folder / name).write_text("time;pressure\n03/04/2026 10:00;12,5\n")
    (alert,) = daemon.hook.wait_for(kind="limit", station="pump 1")
    assert alert["startsAt"].startswith("2026-04-03T10:00")
    wait_until((daemon.folder / "done/pump 1.csv").exists)
    assert (daemon.folder / "pump 1.csv.part").exists()


def test_a_bad_file_is_set_aside_and_pages_until_it_is_dealt_with(daemon):
    rejected = daemon.folder / "rejected"
    (daemon.folder / "latin.csv").write_bytes("time,Rücklauf\n2026-01-01,1\n".encode("cp1252"))
    (daemon.folder / "good.csv").write_text("time,x\n2026-01-01,1\n")
    summary = daemon.hook.wait_for("firing", kind="monitor")[0]["annotations"]["summary"]
    assert "latin.csv" in summary and "`encoding` cp1252" in summary
    wait_until(lambda: daemon.metric("reading", station="good"))

    (daemon.folder / "link.csv").symlink_to(daemon.config)
    (daemon.folder / "large.csv.gz").write_bytes(gzip.compress(b"time,x\n" + b"1,1\n" * 30_000))
    (daemon.folder / "partly.csv").write_text("time,x\n2026-01-01,7\n" + "never,2\n" * 3)
    reasons = {"link.csv": "is a link", "large.csv.gz": "table_bytes", "partly.csv": "3 bad time"}
    for name, words in reasons.items():
        wait_until(lambda: (rejected / name).exists())  # noqa: B023
        assert words in (rejected / f"{name}.reason.txt").read_text()
    daemon.hook.wait_for("firing", count=2, kind="monitor")
    assert wait_until(lambda: daemon.metric("reading", station="partly")) == 7
    for name in ("latin.csv", *reasons):
        (rejected / name).unlink()
    wait_until(lambda: not daemon.metric("alerts_open", kind="monitor"))


def test_a_posted_table_is_through_the_engine_when_the_answer_comes(daemon):
    body = table("posted", 100, range(20)).encode()
    assert len(body) > 32_768  # the bound of every other request
    assert daemon.post(body).json() == {"rows": 2000, "repeated": 0, "left_out": []}
    assert daemon.metric("reading", station="posted0") == 19
    again = daemon.post(gzip.compress(body + b"soon,a,1\n"), headers={"content-encoding": "gzip"})
    assert (again.json()["rows"], again.json()["repeated"]) == (0, 2000)
    assert "1 bad time" in again.json()["left_out"][0]
    for name, query in {"a": {"station": "a"}, "b": {"name": "b.csv"}}.items():
        assert daemon.post("time,x\n2026-01-01,5\n", **query).is_success
        assert daemon.metric("reading", station=name) == 5


def test_a_posted_payload_is_read_as_a_message(daemon):
    assert daemon.post('{"pressure": 11}', topic="plant/p7").json()["rows"] == 1
    daemon.hook.wait_for(kind="limit", station="p7")
    assert daemon.metric("messages_total") >= 1


@pytest.mark.parametrize(
    ("body", "options", "status", "words"),
    [
        ("time,x\n2026-01-01,1\n", {}, 400, "names no station"),
        ("", {}, 400, "empty"),
        ("1", {"topic": "elsewhere"}, 400, "unmatched topic"),
        ("1", {"topic": "plant/a/x", "station": "b"}, 422, "is for a table"),
        ("1", {"name": "../x.csv"}, 422, "name"),
        ("1", {"topic": "plant/a/x", "token": VIEWER}, 403, "takes an operator"),
        ("x" * 100_001, {}, 413, "100000 bytes"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refused_request_says_why(daemon, body, options, status, words):
    answer = daemon.post(body, **options)
    assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text


def test_a_file_is_whole_once_it_has_stopped_growing(tmp_path, monkeypatch):
    def whole_at(seconds):
        monkeypatch.setattr(drop_folder.time, "monotonic", lambda: seconds)
        return folder.whole_files(10)

    folder, path = DropFolder(tmp_path), tmp_path / "a.csv"
    with path.open("w", buffering=1) as file:
        file.write("time,x\n2026-01-01,7")
        assert not whole_at(0) and not whole_at(20)  # it ends in the middle of a line
        file.write("1.5\n")
        assert not whole_at(21) and not whole_at(30)
        folder.put_away(path, whole_at(31)[path], None)
        assert not path.exists()
        file.write("2026-01-02,72\n")  # the writer had only paused
    assert not whole_at(32) and path in whole_at(42)
    with pytest.raises(OSError, match="another Stationwatch"):
        DropFolder(tmp_path).whole_files(10)
    folder.close()


def test_files_that_come_together_are_merged_by_time(tmp_path):
    with tempfile.TemporaryFile() as spill:
        delivery = Delivery(Config(), spill, lambda _: None)
        for name in "ab":
            (tmp_path / f"{name}.csv").write_text(table(name, 1, range(300)))
            delivery.add(tmp_path / f"{name}.csv", TableSettings())
        assert [each.station for each in delivery.samples()] == ["a0", "b0"] * 300


def test_tables_that_overlap_and_come_together_count_each_row_once(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "PART_ROWS", 7)
    with tempfile.TemporaryFile() as spill, open_scratch(tmp_path / "db") as db:
        delivery = Delivery(Config(), spill, lambda _: None)
        for name, steps in {"first.csv": range(6), "second.csv": range(4, 9)}.items():
            (tmp_path / name).write_text(table("a", 10, steps))
            delivery.add(tmp_path / name, TableSettings())
        assert sum(part.rows for part in spool.new_parts(db, delivery.samples())) == 10 * 9


def test_a_unit_that_changes_between_tables_and_messages_is_converted(daemon):
    for day, power in ((1, "950 W"), (2, "1.2 kW")):
        daemon.post(f"time,power\n2026-01-0{day},{power}\n", station="units")
    assert daemon.metric("reading", station="units") == 1200
    daemon.post("1.5 kW", topic="plant/units/power")
    assert daemon.metric("reading", station="units") == 1500


def test_a_backfill_keeps_to_the_units_that_came_before_it(tmp_path):
    config = Config(state_dir=tmp_path)
    backfill(config, [sample("a", DAY, power=950).replace(units=("W",))])
    (view,) = backfill(config, [sample("a", 2 * DAY, power=1.2).replace(units=("kW",))])
    assert view.station("a").readings() == {"power": 1200}


def test_the_memory_of_rows_is_bounded_but_holds_the_newest_table(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "REMEMBERED_ROWS", 50)
    parts = [[sample("a", 100 * part + n, x=1) for n in range(100)] for part in range(3)]
    with open_scratch(tmp_path / "db") as db:
        spool.add(db, spool.new_parts(db, parts[0]))
        spool.add(db, spool.new_parts(db, parts[1] + parts[2]))
        assert [bool(spool.new_parts(db, part)) for part in parts] == [True, False, False]


def test_daily_tables_of_hourly_rows_are_silent_only_once_they_stop():
    def day(number):
        hours = range(24 * number, 24 * number + 24)
        rows = (sample("p", hour * HOUR, x=hour).replace(from_table=True) for hour in hours)
        return [((number + 1) * DAY, row) for row in rows]

    plant = Plant(retention="5d").deliver(*map(day, range(10, 14)))
    plant.deliver([(14 * DAY + 60, row) for _, row in day(0)])  # far older than `retention`
    assert not plant.wait_until(16 * DAY).fired()
    assert plant.view.station("p").readings() == {"x": 14 * 24 - 1}
    assert len(plant.wait_until(21 * DAY).fired("silent")) == 1


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{folder: in, encodng: x}", "inputs.0..encodng: unknown key. Did you mean `encoding`"),
        ("{folder: state}", "apart from `state_dir`"),
        ("{folder: .}", "keep the config out"),
    ],
)
def test_a_mistake_in_a_folder_input_is_named(tmp_path, monkeypatch, entry, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.yaml").write_text(f"inputs: [{entry}]")
    with pytest.raises(UserError, match=words):
        load_config(tmp_path / "c.yaml")
