"""Keeps an operator from overriding a colleague's action that they have not seen."""

from monitor.alerts.verdicts import VERDICTS
from monitor.engine.actions import WORK
from monitor.records import Action, ConflictError
from monitor.store.actions import find_actions
from monitor.store.sql import Database

# Actions of one family on the same alert, station or group can conflict.
_FAMILIES = (VERDICTS, WORK, ("silence",), ("pause", "resume"))


def check_seen(db: Database, action: Action, by: str, seen: int | None) -> None:
    """Raises if someone else has acted on the same thing since action `seen`.

    Call it before `by` does or undoes this action.
    """
    family = next((types for types in _FAMILIES if action.type in types), None)
    if seen is None or family is None:
        return
    station, group = (None, None) if action.alert else (action.station, action.group)
    for entry in find_actions(db, alert=action.alert, station=station, group=group, limit=100):
        other = entry.action
        if other.type == "retire":  # what came before was done to an earlier station of this name
            return
        if other.id > seen and other.type in family and other.by != by and not entry.undone:
            raise ConflictError(f"{other.by} has acted on this since you last saw it", other.id)
