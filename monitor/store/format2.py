"""Takes a database from format 2 to 3."""

from monitor.store import decoder_state, format2_state, spool
from monitor.store.sql import get_meta
from monitor.store.sqlite import Sqlite

_CHANGES = """
ALTER TABLE actions ADD COLUMN job TEXT;
ALTER TABLE actions ADD COLUMN type TEXT;
ALTER TABLE actions ADD COLUMN group_name TEXT;
ALTER TABLE actions ADD COLUMN until REAL;
UPDATE actions SET type = json_extract(action, '$.type'),
    group_name = json_extract(action, '$.group'), until = json_extract(action, '$.end');
ALTER TABLE alerts ADD COLUMN kind TEXT;
UPDATE alerts SET kind = json_extract(alert, '$.kind');
DROP TRIGGER outbox_grows;
DROP TRIGGER outbox_shrinks
"""


def migrate(db: Sqlite) -> None:
    for statement in (*_CHANGES.split(";"), *spool.TABLES, decoder_state.TABLE):
        db.execute(statement)
    _move_decoder(db)
    format2_state.migrate(db)


def _move_decoder(db: Sqlite) -> None:
    """Moves the decoder's state out of `meta`, which held a snapshot and a row for each change."""
    state = get_meta(db, "decoder") or {}
    query = "SELECT key FROM meta WHERE key GLOB 'decoder/*' ORDER BY rowid"
    for (key,) in db.execute(query).fetchall():
        _, format, name = key.split("/", 2)
        state.setdefault(format, {})[name] = get_meta(db, key)
    decoder_state.write(db, state)
    db.execute("DELETE FROM meta WHERE key GLOB 'decoder*'")
