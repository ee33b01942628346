"""The `monitor` alerts that the engine raises about its own limits."""

from monitor.alerts.owner import Alerts
from monitor.engine.fleet import Fleet
from monitor.engine.station import Station
from monitor.rules.wording import listing

_CROWDED = "stations"
_UNWATCHED = "unwatched"
_CONTEXT = "context:"
_CALM_SECONDS = 3600.0  # without a station meeting the bound, until that alert resolves


def missing_context(station: Station, time: float, fleet: Fleet, monitor: Alerts) -> None:
    """Reports a lender that never spoke. One that stops has its own `silent` alert."""
    for key, (lender, channel) in station.settings.borrowed.items():
        if not fleet.context.feeds[key].readings:
            groups = listing(fleet.context.borrowers(lender, channel))
            text = (
                f"no {channel} has ever come from {lender}; scoring goes on without it for {groups}"
            )
            monitor.announce("monitor", _CONTEXT + key, time, text, severity="warning")


def unwatched_channels(fleet: Fleet, monitor: Alerts) -> None:
    """Keeps one alert open for as long as any station has a channel that is not judged."""
    stations = filter(None, map(fleet.stations.get, fleet.unwatched))
    reasons = {s.name: why for s in stations if (why := s.stream.unwatched())}
    fleet.unwatched.intersection_update(reasons)
    if not reasons:
        return monitor.resolve("monitor", fleet.state.now, _UNWATCHED)
    names = sorted(reasons)
    channel, reason = next(iter(reasons[names[0]].items()))
    text = f"{channel} of {names[0]} is not being judged: {reason}"
    text += f"; {listing(names[1:])} have such channels too" * (len(names) > 1)
    monitor.announce("monitor", _UNWATCHED, fleet.state.now, text)


def review(fleet: Fleet, monitor: Alerts) -> None:
    """Fires and resolves the alert about `bounds.stations`, and resolves those about context."""
    state = fleet.state
    if state.crowded is not None and state.now - state.crowded < _CALM_SECONDS:
        text = (
            f"there are more stations than `bounds.stations`, {fleet.config.bounds.stations:,}:"
            " ids that were seen only once or twice make room, and without those a new station is"
            " not watched. Raise the bound, or narrow the topics"
        )
        monitor.announce("monitor", _CROWDED, state.now, text)
    elif monitor.state.cases:
        monitor.resolve("monitor", state.now, _CROWDED)
    for key in monitor.open_keys("monitor"):
        if key.startswith(_CONTEXT):
            feed = fleet.context.feeds.get(key.removeprefix(_CONTEXT))
            if feed is None or feed.readings:
                monitor.resolve("monitor", state.now, key, "recovered" if feed else "reconfigured")
