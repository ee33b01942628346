"""What operators can do: verdicts on alerts, maintenance windows, and changes to the fleet."""

import unicodedata
from dataclasses import replace
from math import inf

from monitor.alerts import verdicts
from monitor.alerts.episodes import Episode
from monitor.engine.engine import Engine
from monitor.engine.reset import reset
from monitor.engine.station import Group, Station
from monitor.records import Action, Alert, UserError, format_duration

WORK = ("take", "put_off", "close")  # of the work list; the engine only checks them
UNDOABLE = (*verdicts.VERDICTS, *WORK, "silence", "pause")
LONGEST_MUTE = 30 * 86400.0  # for a silence: nothing blinds us for good
LONGEST_PUT_OFF = 365 * 86400.0
DEFAULT_MUTE = 7 * 86400.0


def apply(engine: Engine, action: Action, alert: Alert | None = None) -> Action:
    """Returns the action with its details filled in. Raises `UserError` before any change."""
    if not action.by.strip():
        raise UserError("give your name, so that colleagues know who did this")
    if action.type in ("pause", "resume"):
        return _pause_or_resume(engine, action)
    if alert is not None:
        verdicts.check(action, alert)
        if alert.station is None:
            return action
    station = engine.station(unicodedata.normalize("NFC", action.station or ""))
    if station is None:
        raise UserError(f"there is no station {action.station}")
    action, time = replace(action, station=station.name), _reading_time(station, action.time)
    if action.type in WORK:
        if (action.end or 0) - action.time > LONGEST_PUT_OFF + 1:
            raise UserError(
                f"an entry can be put off for at most {format_duration(LONGEST_PUT_OFF)}"
            )
        return replace(action, start=time)
    if action.type == "retire":
        engine.retire(station, action.time)
    elif action.type == "rename":
        action = replace(action, new_name=unicodedata.normalize("NFC", action.new_name or ""))
        _rename(engine, station, action.new_name or "", action.time)
    elif action.type == "reset":
        _reset(engine, station, action.channel, time)
    else:
        if action.type == "silence" or (action.type == "false_alarm" and action.end):
            action = _bounded(action)
        if alert is not None:
            episodes = station.alerts.state.episodes.all()
            peak = next((episode.peak for episode in episodes if episode.alert == alert.id), {})
            is_open = station.alerts.case_of(alert.id) is not None
            action = verdicts.with_scope(action, alert, peak, is_open)
        before = station.alerts.standing
        station.alerts.add(action, time)
        _relearn(engine, station, before)
    return action


def undo(engine: Engine, action: Action, now: float) -> None:
    """Takes an action back at this time of our clock."""
    if action.type not in UNDOABLE:
        raise UserError(f"a {action.type} cannot be undone")
    if action.type == "pause" and (group := engine.fleet.groups.get(action.group or "")):
        _set_pauses(engine, group, [a for a in group.alerts.state.actions if a.id != action.id])
    station = engine.station(action.station or "")
    if station and any(standing.id == action.id for standing in station.alerts.state.actions):
        before = station.alerts.standing
        station.alerts.withdraw(action, now, _reading_time(station, now))
        _relearn(engine, station, before)
        engine.look_at(station, 0)


def _relearn(engine: Engine, station: Station, before: list[Action]) -> None:
    """Has the station refitted if the verdicts that stood `before` left out other history."""
    after, episodes = station.alerts.standing, station.alerts.state.episodes
    for action in before:
        if action.type == "accept" and action not in after:
            starts = [episode.start for episode in episodes.past if episode.alert == action.alert]
            if starts:  # it was learnt since, and is no more normal for that
                until = station.newest + 1e-3
                episodes.add(Episode("undo", min(starts), until, alert=action.alert))
    for action in (*before, *after):
        if (action in before) != (action in after):
            is_over = station.alerts.case_of(action.alert or "") is None
            if action.type == "accept" or (action.type == "confirm" and is_over):
                engine.schedule.refit_soon(station)


def _reading_time(station: Station, now: float) -> float:
    """Our clock in the station's terms: a backlog's readings are older, and are meant too."""
    return min(now, station.newest) if station.newest > -inf else now


def _bounded(action: Action) -> Action:
    start = max(action.start or 0, action.time)
    end = action.end or start + DEFAULT_MUTE
    if end <= start:
        past = end > (action.start or action.time)
        raise UserError("that time is already over" if past else "the end must be after the start")
    if end - start > LONGEST_MUTE:
        raise UserError(
            f"this can last at most {format_duration(LONGEST_MUTE)};"
            " for longer, pause the group or retire the station"
        )
    return replace(action, start=action.start or action.time, end=end)


def _pause_or_resume(engine: Engine, action: Action) -> Action:
    group = engine.fleet.groups.get(action.group or "")
    if group is None:
        raise UserError(f"there is no group {action.group}")
    state = group.alerts.state
    if action.type == "resume":
        if not any((pause.end or inf) > action.time for pause in state.actions):
            raise UserError(f"{group.name} is not paused by command")
        for member in _set_pauses(engine, group, []):
            member.stream.wait_anew(engine.state.listened)
        return action
    action = replace(action, start=action.time)
    group.stand_down(action.time)
    for member in _set_pauses(engine, group, [*state.actions, action]):
        member.stand_down(_reading_time(member, action.time), "paused")
    return action


def _set_pauses(engine: Engine, group: Group, pauses: list[Action]) -> list[Station]:
    """Returns the group's stations, ready to be changed."""
    group.set_pauses(pauses)
    members = filter(None, map(engine.station, [*group.members]))
    return [member for member in members if member.group is group]  # a reload may have moved some


def _reset(engine: Engine, station: Station, channel: str | None, time: float) -> None:
    channels = station.stream.channels
    if channel is not None:
        if channel not in channels:
            raise UserError(f"{station.name} has no channel {channel}")
        channels[channel].forget_totals()
    reset(engine.schedule, station, channel, station.newest + 1e-3, time, "reset")
    engine.queues.wake_all()


def _rename(engine: Engine, station: Station, name: str, time: float) -> None:
    if not name.strip() or not name.isprintable() or len(name) > engine.config.bounds.name_length:
        raise UserError("the new name must be printable text within `bounds.name_length`")
    if not engine.config.watches(name):
        raise UserError(f"{name} belongs to another shard")
    other = engine.station(name)
    if other is station or (other and other.training.model):
        raise UserError(f"{name} is in use and has a model of its own; retire it first")
    if other:  # the device has begun to report under its new name, and those steps are kept
        engine.retire(other, time)
    station.alerts.close("silent", "", time, "renamed")
    station.stream.wait_anew(engine.state.listened)
    engine.schedule.cancel(station)  # it asked for history under the old name
    waiting = engine.queues.remove(station)
    renamed = engine.fleet.rename(station, name)
    for work in waiting:
        work.station = name
        engine.queues.add(renamed, work)
    engine.look_at(renamed, 0)
    engine.schedule.refit_soon(renamed)
