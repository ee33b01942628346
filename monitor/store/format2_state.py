"""Takes the engine's stored state from format 2 to 3. It handles plain maps, and no engine class.

Format 2 kept an owner's firing, present and dismissed alerts apart, each by kind and key. Format 3
has one case for each, by rule and key.
"""

import re
from typing import Any

from msgspec import msgpack

from monitor.store.sql import readable
from monitor.store.sqlite import Sqlite

Map = dict[str, Any]

# This alert now belongs to the fleet, which adopts it from the table of alerts.
_GROUP_SILENCE = "fleet:silent"
_SLOTS = {
    "anomaly:duty": "duty",
    "anomaly:no_heat": "no_heat",
    "anomaly:short_cycling": "cycling",
    "fleet:change": "peers",
}


def migrate(db: Sqlite) -> None:
    for id, slot in db.execute("SELECT id, slot FROM alerts").fetchall():
        new = f"{slot} {id}" if slot == _GROUP_SILENCE else _slot(slot)
        if new != slot:
            db.execute("UPDATE alerts SET slot = ? WHERE id = ?", [new, id])
    db.execute("DELETE FROM models")  # of another method; they are fitted again from history
    with readable("a station's state"):
        for (row,) in db.execute("SELECT rowid FROM stations WHERE record IS NOT NULL").fetchall():
            (stored,) = db.execute("SELECT record FROM stations WHERE rowid = ?", [row]).fetchone()
            _convert(record := msgpack.decode(stored))
            update = "UPDATE stations SET record = ? WHERE rowid = ?"
            db.execute(update, [msgpack.encode(record), row])
        for (stored,) in db.execute("SELECT value FROM meta WHERE key = 'checkpoint'").fetchall():
            checkpoint = msgpack.decode(stored)
            for group in checkpoint["groups"].values():
                _convert(group)
            db.execute("REPLACE INTO meta VALUES ('checkpoint', ?)", [msgpack.encode(checkpoint)])


def _slot(old: str) -> str:
    return _SLOTS.get(old) or re.sub(r"^anomaly:(contact|drift) ", r"\1:", old)


def _convert(owner: Map) -> None:
    _convert_alerts(owner["alerts"])
    # Rules that depended on the old model lose their state, and keep their open findings.
    for name in ("anomaly", "stuck", "contact", "cycling", "drift", "duty", "no_heat", "peers"):
        owner["rules"].pop(name, None)
    owner["training"]["planned"] = None  # every model is fitted again anyway


def _convert_alerts(state: Map) -> None:
    firing, present, dismissed = (state.pop(n, {}) for n in ("firing", "present", "dismissed"))
    state["cases"] = {}
    for old in {**present, **dismissed, **firing}:
        if old == _GROUP_SILENCE:
            continue
        alert = firing.get(old) or dismissed.get(old, {}).get("alert")
        case = {"kind": old.partition(":")[0], "finding": present.get(old), "alert": alert}
        if old not in firing:
            case["held"] = "verdict" if alert else "silence"
        if alert:
            alert["slot"] = _slot(old)
            as_fired = alert["finding"] or [alert["kind"], alert["started"], alert["causes"]]
            case["finding"] = case["finding"] or as_fired
            case["verdicts"] = [a["type"] for a in state["actions"] if a["alert"] == alert["id"]]
        rule, _, key = _slot(old).partition(":")
        state["cases"].setdefault(rule, {})[key] = case
    episodes = state["episodes"]
    episodes["ongoing"] = {_slot(old): episode for old, episode in episodes["ongoing"].items()}
