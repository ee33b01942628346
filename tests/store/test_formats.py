"""What any release stored opens whole. Each sample was written by its release, and then killed."""

import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from benchmarks.durability.fleet import START, STEP
from monitor.export.table import Selection, export
from monitor.records import Sample
from monitor.store import migrations
from monitor.store.actions import find_actions
from monitor.store.alerts import find_alerts
from monitor.store.database import FILE_NAME, SqliteFile
from monitor.store.outbox import Outbox
from monitor.store.schema import SCHEMA
from tests.support.recording import commit, configured, feed, fit_all, recording, samples

HERE = Path(__file__).parent


def copy_of(sample, folder):
    folder.mkdir(exist_ok=True)
    return shutil.copy(HERE / sample, folder / FILE_NAME)


def exported(config):
    export(config, out := io.StringIO(), Selection())
    return out.getvalue()


@pytest.mark.parametrize("format", ["format1", "format2", "format3"])
def test_the_sample_opens_whole_and_its_alert_pages_no_one_again(tmp_path, format, caplog):
    path = copy_of(f"{format}/sample.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as db:
        scores = stored_scores(db) if format == "format1" else None
    with recording(configured(tmp_path)) as recorder:
        view, db = recorder.view, recorder.db
        assert not feed(recorder, samples(1, 78, 79))
        steps = recorder.archive.between("p0")
        assert steps.start.tolist() == [START + STEP * n for n in range(78)]
        sent = np.array([sample.values for sample in samples(1, 0, 78)]).reshape(78, 3, 3)
        kept = steps.with_channels(("supply", "flow", "pressure"))
        assert np.allclose(kept.mean, sent.mean(axis=1), rtol=1e-12) and (kept.count == 3).all()
        assert np.allclose(kept.spread, sent.std(axis=1), rtol=1e-5)
        if scores:
            assert steps.score[60:75].tolist() == scores[60:75]
        assert (steps.score[72:75] > steps.threshold[72:75]).all()
        assert (steps.score[60:70] < steps.threshold[60:70]).all()

        (alert,) = view.firing()
        assert alert.kind == "anomaly" and find_alerts(db) == [alert]
        assert recorder.taken == {alert.id}
        assert [entry.action.note for entry in find_actions(db)] == ["on my way"]
        assert [entry for _, entry in Outbox(SqliteFile(tmp_path)).waiting("hook", 9, ())] == [
            alert
        ]
        news = feed(recorder, samples(1, 79, 105))
        assert [(change.id, change.status) for change in news] == [(alert.id, "resolved")]
    assert "cannot be read" not in caplog.text  # as it would be after a field is renamed


def stored_scores(db):
    blocks = db.execute("SELECT rough FROM blocks ORDER BY number").fetchall()
    return np.frombuffer(b"".join(rough for (rough,) in blocks), "<f4")[::8].tolist()


def test_a_migrated_database_has_the_tables_of_a_new_one(tmp_path):
    def layout(db):
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        indexes = db.execute("SELECT name FROM sqlite_schema WHERE type = 'index'").fetchall()
        columns = {name: db.execute(f"PRAGMA table_info({name})").fetchall() for (name,) in tables}
        return columns, sorted(indexes)

    copy_of("format1/sample.sqlite", tmp_path)
    with recording(configured(tmp_path)) as recorder, closing(sqlite3.connect(":memory:")) as new:
        new.executescript(SCHEMA)
        assert layout(recorder.db) == layout(new)


def test_export_reads_an_earlier_format_and_leaves_it_as_it_is(tmp_path):
    path = copy_of("format1/sample.sqlite", tmp_path)
    before = path.read_bytes()
    assert len(exported(configured(tmp_path)).splitlines()) == 1 + 79
    assert path.read_bytes() == before


_KILLED = """
import os, sys
from pathlib import Path
from itertools import count
from monitor.store import format1, migrations, sqlite
format1._BLOCKS_AT_ONCE = 1
for statements in map(int, sys.argv[2:]):
    if os.fork() == 0:
        path = f"{sys.argv[1]}/{statements}/stationwatch.db"
        db, seen = sqlite.connect(Path(path)), count()
        db.execute("PRAGMA journal_mode = WAL")
        db.set_trace_callback(lambda _: next(seen) == statements and os.kill(os.getpid(), 9))
        migrations.migrate(db)
        os._exit(0)
    print(os.wait()[1])
"""


def test_a_kill_during_the_migration_loses_nothing(tmp_path):
    copy_of("format1/sample.sqlite", tmp_path)
    whole, moments = exported(configured(tmp_path)), [str(n) for n in range(2, 110, 5)]
    for moment in moments:
        copy_of("format1/sample.sqlite", tmp_path / moment)
    command = [sys.executable, "-c", _KILLED, tmp_path, *moments]
    ends = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert ends.count("9") > 10 and ends[-1] == "0"  # so the kills cover all of it
    for moment in moments:
        with recording(configured(tmp_path / moment)) as recorder:
            assert not migrations.is_needed(recorder.db) and len(recorder.view.firing()) == 1
        assert exported(configured(tmp_path / moment)) == whole


@pytest.mark.parametrize("harm", ["substr(data, 1, 500)", "x'00'"])
def test_an_unreadable_model_is_fitted_again_while_limits_work(tmp_path, harm):
    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(1, 0, 65), checkpoint=True)
        recorder.db.execute(f"UPDATE models SET data = {harm}")
    with recording(configured(tmp_path)) as recorder:
        now = START + 66 * STEP
        assert recorder.view.station("p0").condition(now) == "warming"
        recorder.turn([Sample("p0", now, ("pressure",), (12.0,))], now, 0)
        assert [alert.kind for alert in commit(recorder)] == ["limit"]
        fit_all(recorder, now)
        assert "anomaly" in [alert.kind for alert in feed(recorder, samples(1, 67, 78))]


def test_new_settings_refit_only_the_stations_that_they_concern(tmp_path):
    with recording(configured(tmp_path)) as recorder:
        feed(recorder, samples(3, 0, 62), checkpoint=True)
        harmless = {"flow": {"max": 99}, "elsewhere": {"role": "context"}}
        recorder.reconfigure(configured(tmp_path, channels=harmless))
        assert recorder.next_fit() is None
        commit(recorder, checkpoint=True)
        peers = {"stations": ["p*"], "peers": True, "model": {"neighbours": 5}}
        recorder.reconfigure(configured(tmp_path, groups={"peers": peers}))
        fits = iter(recorder.next_fit, None)
        assert sorted(request.sources[0].station for request, _ in fits) == ["p0", "p1"]
        recorder.turn(samples(3, 62, 65), START + 65 * STEP, 0)  # and the fits never come
        assert not recorder.view.waiting_steps
        assert np.isfinite(recorder.archive.between("p0").score[60:]).all()


def test_a_troubled_database_of_format_1_goes_on_where_it_stopped(tmp_path):
    """It has half an hour of these stations, the last five minutes of it in the journal.

    high, later, mended   over their limit: since before the journal, since within it, until then
    quiet                 over its limit, under a silence
    gone, g1, g2, g3      silent; the last three as one group
    Müller                silent under a decomposed name, and then reporting under a composed one
    future                has two backfilled rows dated 2062
    """
    path = copy_of("format1/troubled.sqlite", tmp_path)
    with closing(sqlite3.connect(path)) as db:
        (queued,) = db.execute("SELECT count(*) FROM outbox").fetchone()
    config = configured(tmp_path, groups={"g": {"stations": ["g?"]}}, model={})

    def minute(number, **pressures):
        time = START + STEP * number
        batch = [Sample(name, time, ("pressure",), (bar,)) for name, bar in pressures.items()]
        recorder.turn(batch, time, 1)
        return {(alert.station, alert.kind, alert.status) for alert in commit(recorder)}

    with recording(config) as recorder:
        firing = {(alert.station, alert.kind) for alert in find_alerts(recorder.db, firing=True)}
        assert firing - {("Müller", "silent")} == {
            *(("high", "limit"), ("later", "limit"), ("gone", "silent"), (None, "fleet"))
        }
        assert len(Outbox(SqliteFile(tmp_path)).waiting("hook", 99, ())) == queued
        assert not minute(30, high=12.0, later=12.0, mended=5.0, quiet=12.0)
        assert minute(31, future=12.0) == {("future", "limit", "firing")}
        back = dict.fromkeys(["gone", "g1", "g2", "g3", "high"], 5.0)
        ended = minute(32, **back) | minute(33, **back) | minute(34, **back)
        assert ended == {
            *(("high", "limit", "resolved"), ("gone", "silent", "resolved")),
            (None, "fleet", "resolved"),
        }
        assert [entry.action.note for entry in find_actions(recorder.db)] == ["new pump"]
        minute(35, future=5.0)
        assert START + 31 * STEP in recorder.archive.between("future").start
    rows = [row.split(",") for row in exported(config).splitlines()]
    assert rows[0] == ["time", "station", "Tür", "pressure"]
    assert [row[2] for row in rows if row[1] == "Müller"] == ["5.0"] * 20 + ["6.0"] * 10
    assert sum(row[1] == "future" for row in rows) == 6
