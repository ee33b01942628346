"""What operators can do: verdicts on alerts, maintenance windows, and changes to the fleet."""

from dataclasses import replace
from math import inf

from monitor.engine.engine import Engine
from monitor.engine.judge import close_anomaly, pattern_of, stand_down
from monitor.engine.ledger import slot
from monitor.engine.state import Action, Episode, Learner
from monitor.engine.station import Group, Station
from monitor.records import Alert, UserError, format_duration

VERDICTS = ("acknowledge", "confirm", "false_alarm", "accept")
UNDOABLE = (*VERDICTS, "silence", "pause")
LONGEST_MUTE = 30 * 86400.0  # for a silence or a false-alarm mark: nothing blinds us for good
DEFAULT_MUTE = 7 * 86400.0
_MAX_ACTIONS = 500  # that stand per station or group


def apply(engine: Engine, action: Action, alert: Alert | None = None) -> Action:
    """Returns the action with its details filled in. Raises `UserError` before any change."""
    if action.type in ("pause", "resume"):
        return _pause_or_resume(engine, action)
    if action.type in VERDICTS:
        assert alert is not None
        if alert.station is None:
            if action.type != "acknowledge":
                raise UserError(f"a {alert.kind} alert can only be acknowledged")
            return action
    station = _station(engine, action.station)
    engine.changed.add(station.name)
    # A backlog's readings are older than the wall clock, and are meant too.
    now = min(action.time, station.state.newest)
    if action.type == "retire":
        engine.retire(station, action.time)
    elif action.type == "rename":
        _rename(engine, station, action)
    elif action.type == "reset":
        _reset(engine, station, action.channel, now)
    else:
        if action.type in ("silence", "false_alarm"):
            action = _bounded(action, now)
        if alert is not None:
            action = _verdict(engine, station, action, alert, now)
        _keep(station, action)
    return action


def undo(engine: Engine, action: Action) -> None:
    if action.type not in UNDOABLE:
        raise UserError(f"a {action.type} cannot be undone")
    for owner in engine.owners():
        if not any(standing.id == action.id for standing in owner.state.actions):
            continue
        owner.state.actions = [a for a in owner.state.actions if a.id != action.id]
        if isinstance(owner, Station):
            engine.changed.add(owner.name)
            if action.type in ("accept", "silence") and (action.start or 0) < owner.state.newest:
                # What happened meanwhile was no more normal for that, and must be unlearnt.
                owner.begin(Episode(action.start or 0, owner.state.newest + 1e-3, cause="undo"))
            _refit(owner, action.type in ("accept", "confirm"))


def _station(engine: Engine, name: str | None) -> Station:
    if name not in engine.stations:
        raise UserError(f"there is no station {name}")
    return engine.stations[name or ""]


def _keep(owner: Station | Group, action: Action) -> None:
    owner.state.actions = [*owner.state.actions[1 - _MAX_ACTIONS :], action]


def _refit(station: Station, wanted: bool = True) -> None:
    for owner in (station, station.pool):
        if wanted and owner and owner.state.learner.model:
            owner.state.learner.urgent = True


def _bounded(action: Action, now: float) -> Action:
    start = max(action.start or 0, action.time)
    end = action.end or start + DEFAULT_MUTE
    if end <= (action.start or action.time):
        raise UserError("the end must be after the start")
    if end - start > LONGEST_MUTE:
        raise UserError(
            f"this can last at most {format_duration(LONGEST_MUTE)};"
            " for longer, pause the group or retire the station"
        )
    return replace(action, start=action.start or now, end=end)


def _verdict(engine: Engine, station: Station, action: Action, alert: Alert, now: float) -> Action:
    state = station.state
    if action.type == "acknowledge":
        return action
    if action.type == "confirm":
        _refit(station, alert.status == "resolved")  # it may have been learnt since
        return action
    if alert.kind not in ("anomaly", "stuck"):
        if action.type == "accept":
            raise UserError(f"a {alert.kind} alert cannot become normal; change the config instead")
        return replace(action, start=None, end=None)  # noted, but a limit is never suppressed

    key = slot(alert.kind, alert.channel)
    firing = key in state.alerts and state.alerts[key].id == alert.id
    if alert.kind == "stuck":
        action = replace(action, channel=alert.channel)
    else:
        pattern = pattern_of(alert.causes)
        # What the operator judges is the deviation as it is now, which may have grown.
        for name, deviation in pattern_of(engine.causes(station) if firing else ()).items():
            if name in pattern:
                pattern[name] = max(pattern[name], deviation, key=abs)
        action = replace(action, pattern=pattern)
    resolution = "false alarm"
    if action.type == "accept":
        # The new normal is excused for as long as a model takes to learn a station.
        learning = station.settings.model.warmup.in_seconds(state.step or 1)
        action, resolution = replace(action, start=now, end=now + learning), "accepted"
        _refit(station)
    if firing:
        if alert.kind == "anomaly":
            close_anomaly(engine.ledger, station, now, resolution)
        else:
            station.end("stuck", alert.channel, now)
            engine.ledger.resolve(state.alerts, key, now, resolution)
    return action


def _pause_or_resume(engine: Engine, action: Action) -> Action:
    group = engine.groups.get(action.group or "")
    if group is None:
        raise UserError(f"there is no group {action.group}")
    pauses = [a for a in group.state.actions if a.type == "pause" and (a.end or inf) > action.time]
    if action.type == "resume":
        if not pauses:
            raise UserError(f"{group.name} is not paused by command")
        group.state.actions = [a for a in group.state.actions if a not in pauses]
        return action
    newest = max((member.state.newest for member in group.members.values()), default=inf)
    action = replace(action, start=min(action.time, newest))
    _keep(group, action)
    group.state.change.reset()
    for key in list(group.state.alerts):
        engine.ledger.resolve(group.state.alerts, key, action.time, "paused")
    for member in group.members.values():
        stand_down(engine.ledger, member, action.start or action.time, "paused")
        engine.changed.add(member.name)
    return action


def _reset(engine: Engine, station: Station, channel: str | None, now: float) -> None:
    state = station.state
    if channel is not None and channel not in state.tracks:
        raise UserError(f"{station.name} has no channel {channel}")
    if [name for name in state.tracks if station.settings.role_of(name) == "signal"] == [channel]:
        state.tracks[channel or ""].meter, channel = None, None  # there is no other to keep scoring
    station.begin(Episode(0.0, state.newest + 1e-3, channel, "reset"))
    if channel is None:
        stand_down(engine.ledger, station, now, "reset")
        engine.forget_model(station)
        state.learner = Learner(time=state.newest)
        state.score = state.threshold = None
        return
    state.tracks[channel].meter, state.tracks[channel].still_steps = None, 0
    station.end("stuck", channel, now)
    engine.ledger.resolve(state.alerts, slot("stuck", channel), now, "reset")
    anomaly = state.alerts.get("anomaly")
    if anomaly and any(cause.channel == channel for cause in anomaly.causes):
        close_anomaly(engine.ledger, station, now, "reset")
    _refit(station)


def _rename(engine: Engine, station: Station, action: Action) -> None:
    name = action.new_name or ""
    if not name.strip() or not name.isprintable() or len(name) > engine.config.bounds.name_length:
        raise UserError("the new name must be printable text within `bounds.name_length`")
    if not engine.config.watches(name):
        raise UserError(f"{name} belongs to another shard")
    other = engine.stations.get(name)
    if other is station or (other and other.state.learner.model):
        raise UserError(f"{name} is in use and has a model of its own; retire it first")
    if other:  # the device has begun to report under its new name, and those steps are kept
        engine.retire(other, action.time)
    engine.remove(station)
    engine.retired.append(station)
    state = station.state
    engine.ledger.resolve(state.alerts, "silent", action.time, "renamed")
    state.heard = engine.fleet.clock
    renamed = engine.admit(name, state, station.steps(0, state.rows))
    engine.changed.add(name)
    state.learner.order = None  # it asked for history under the old name
    _refit(renamed)
