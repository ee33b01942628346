"""Chooses the stretches of a station's history that a fit leaves out."""

from math import inf

from msgspec import structs

from monitor.alerts.episodes import Episode
from monitor.engine.station import Station
from monitor.model import method
from monitor.model.assess import look_back
from monitor.model.training import Gap
from monitor.rules.rule import STATION_WIDE


def gaps_of(station: Station) -> tuple[Gap, ...]:
    """What this station's models must not learn from."""
    lead = look_back(station.settings, station.step) * station.step / 2
    verdicts = {(action.alert, action.type) for action in station.alerts.standing}
    episodes = _as_of_last_step(station)
    # Where stations relearn, an incident is normal once another has followed it.
    starts = [episode.start for episode in episodes if episode.cause == "anomaly"]
    forgiven = max(starts) if starts and station.settings.alerts.relearn_after else -inf
    gaps = [Gap(since) for rule in station.rules.values() if (since := rule.pending_since)]
    for episode in episodes:
        anomaly, alert = episode.cause == "anomaly", episode.alert
        passed = anomaly and episode.start < forgiven and (alert, "acknowledge") not in verdicts
        confirmed = (alert, "confirm") in verdicts
        if (alert, "accept") in verdicts or (
            not confirmed and (passed or episode.resolution == "relearned")
        ):
            continue
        suspected = anomaly and not confirmed
        start = episode.start - (lead if anomaly else station.step * (episode.cause == "limit"))
        # Its first steps are left out whole, as the fault may reach further than its causes.
        whole = episode.start + method.METHOD.whole_gap * station.step if anomaly else start
        everything = (
            not episode.channels or episode.rule in STATION_WIDE or (confirmed and not anomaly)
        )
        if everything or episode.end <= whole:
            gaps.append(Gap(start, episode.end, None, suspected))
        else:
            gaps += [Gap(start, episode.end, channel, suspected) for channel in episode.channels]
            gaps += [Gap(start, whole, None, suspected)] * anomaly
    return tuple(gaps)


def _as_of_last_step(station: Station) -> list[Episode]:
    """Limits run ahead of the steps that wait, so a fit would else depend on the pace."""
    end = station.training.time + station.step
    return [
        structs.replace(episode, end=min(episode.end, end)) if episode.cause == "limit" else episode
        for episode in station.alerts.state.episodes.all()
        if episode.cause != "limit" or episode.start < end
    ]
