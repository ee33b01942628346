"""Hard limits. They need no model, so they are checked at every reading from the first."""

from math import nan

from monitor.alerts import wording
from monitor.alerts.lifecycle import Lifecycle
from monitor.config.channels import Channel
from monitor.config.values import Span
from monitor.engine.ledger import Ledger, slot
from monitor.engine.state import Episode
from monitor.engine.station import Station
from monitor.records import Cause

_CLEAR = Span(steps=3)  # readings, so that a value which hovers at its limit pages once


def continue_limits(ledger: Ledger, station: Station, quiet: float) -> bool:
    """A value that is sent on change stays outside its limit in silence. True while a hold runs."""
    state, running = station.state, False
    for name, track in state.tracks.items():
        if track.on_change and track.limit and track.limit.since is not None:
            check_limit(ledger, station, name, station.settings.channel(name), state.newest + quiet)
            running |= slot("limit", name) not in state.alerts
    return running


def check_limit(ledger: Ledger, station: Station, name: str, channel: Channel, time: float) -> None:
    """Judges the channel's newest value, as it stands at `time`."""
    track = station.state.tracks[name]
    value = track.value
    limit = None
    if channel.max is not None and value > channel.max:
        limit = channel.max
    elif channel.min is not None and value < channel.min:
        limit = channel.min
    when = channel.when
    if limit is not None and when and not when.holds(_current(station, when.channel, time)):
        limit = None
    lifecycle = track.limit
    if lifecycle is None:
        if limit is None:
            return
        lifecycle = track.limit = Lifecycle()

    # The hold runs from the first reading outside, and starts again at any reading inside.
    if not lifecycle.firing and limit is None:
        lifecycle.reset()
    step = station.state.step or 0.0
    hold = Span(seconds=channel.hold.in_seconds(step)) if step else channel.hold
    elapsed = 0.0 if lifecycle.since is None else time - lifecycle.since - lifecycle.seconds
    clear = Span() if track.on_change else _CLEAR
    change = lifecycle.advance(limit is not None, time, elapsed, hold, clear)
    if change == "resolve":
        station.end("limit", name, time)
        ledger.resolve(station.state.alerts, slot("limit", name), time)
    elif lifecycle.firing and limit is not None and slot("limit", name) not in station.state.alerts:
        station.begin(Episode((lifecycle.since or time) - step, channel=name, cause="limit"))
        text = wording.breach(name, value, limit, channel)
        causes = (Cause(name, value, limit),)
        ledger.fire(station, "limit", time, text, causes, name, channel.severity)


def _current(station: Station, name: str, time: float) -> float:
    track = station.state.tracks.get(name)
    if track is None:
        return nan
    stale = track.rhythm.gaps and time - track.time > 4 * track.rhythm.longest
    return nan if stale and not track.on_change else track.value
