"""The tables of the present format. `migrations.py` brings older databases here."""

import re

from monitor.store import decoder_state, outbox, spool

FORMAT = 3

SCHEMA = f"""
CREATE TABLE meta (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE journal (seq INTEGER PRIMARY KEY AUTOINCREMENT, entries BLOB NOT NULL);
CREATE TABLE receipts (count INTEGER PRIMARY KEY, doubt INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE stations (
    origin INTEGER NOT NULL,
    generation INTEGER NOT NULL,  -- of the checkpoint that wrote it
    record BLOB,                  -- NULL once the station is retired
    PRIMARY KEY (origin, generation)
);
CREATE TABLE models (
    key TEXT PRIMARY KEY,
    seq INTEGER NOT NULL,  -- of the journal row that took it in
    data BLOB NOT NULL
);
CREATE TABLE origins (origin INTEGER PRIMARY KEY, station TEXT NOT NULL);
CREATE INDEX origins_by_station ON origins (station);
CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    origin INTEGER NOT NULL,
    row INTEGER,  -- the number of its first step; NULL for late readings
    first REAL NOT NULL,
    last REAL NOT NULL,
    steps INTEGER NOT NULL,
    channels TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX history_by_time ON history (origin, last, first, row, steps);
CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    station TEXT,
    started REAL NOT NULL,
    resolved REAL,
    alert TEXT NOT NULL,
    slot TEXT NOT NULL DEFAULT '',
    kind TEXT  -- as in `alert`
);
CREATE INDEX alerts_by_station ON alerts (station, started);
CREATE INDEX alerts_by_time ON alerts (started);
CREATE INDEX alerts_by_end ON alerts (resolved);
CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    station TEXT,
    alert TEXT,
    action TEXT NOT NULL,
    undone REAL,
    undone_by TEXT,
    job TEXT,  -- of an action on the work list: the entry as it stood
    type TEXT,  -- these three as in `action`
    group_name TEXT,
    until REAL
);
CREATE INDEX actions_by_alert ON actions (alert);
CREATE INDEX actions_by_station ON actions (station);
{outbox.SCHEMA}
{";".join(spool.TABLES)};
{decoder_state.TABLE};
"""

TABLES: list[str] = re.findall(r"CREATE TABLE (\w+)", SCHEMA)
# The tables whose rows get rising ids, and the column that holds them.
NUMBERED = dict(re.findall(r"TABLE (\w+) \(\s*(\w+) INTEGER PRIMARY KEY AUTOINCREMENT", SCHEMA))
