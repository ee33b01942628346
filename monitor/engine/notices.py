"""The `monitor` alerts that the engine raises about its own limits."""

from monitor.alerts.owner import Alerts
from monitor.engine.fleet import Fleet
from monitor.engine.station import Station
from monitor.rules.wording import listing

_CROWDED = "stations"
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
