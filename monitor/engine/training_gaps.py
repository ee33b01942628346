"""Chooses the stretches of a station's history that a fit leaves out."""

from collections.abc import Container
from math import inf

from msgspec import structs

from monitor.alerts.episodes import Episode
from monitor.diagnosis.meanings import meaning_of
from monitor.engine.station import Station
from monitor.model import method
from monitor.model.training import Gap
from monitor.rules.rule import STATION_WIDE


def gaps_of(station: Station) -> tuple[Gap, ...]:
    """What this station's models must not learn from."""
    verdicts = {(action.alert, action.type) for action in station.alerts.standing}
    episodes = _as_of_last_step(station)
    gaps = [Gap(since) for rule in station.rules.values() if (since := rule.pending_since)]
    for episode in episodes:
        start, end, channels = episode.start - station.step, episode.end, episode.channels
        if (episode.alert, "accept") in verdicts:
            if episode.rule in ("anomaly", "drift") and episode.resolution in (None, "accepted"):
                gaps += [Gap(0, episode.start, channel, moved=True) for channel in channels]
        elif episode.cause not in ("anomaly", "stuck", "limit"):
            gaps += [Gap(episode.start, end, channel) for channel in channels or (None,)]
        elif _stays_out(episode, episodes, station, verdicts):
            # What the score or a station-wide rule has found may reach further than its causes.
            whole = episode.rule in ("anomaly", "drift", *STATION_WIDE)
            gaps += [Gap(start, end, channel) for channel in ((None,) if whole else channels)]
    return tuple(gaps)


def _stays_out(
    episode: Episode, episodes: list[Episode], station: Station, verdicts: Container[object]
) -> bool:
    """A finding is learnt while it lasts or once it has come back, unless someone confirms it."""
    constants, is_open = method.METHOD, episode.end > station.training.time
    if episode.cause == "limit":
        return True
    if (episode.alert, "false_alarm") in verdicts and not is_open:
        return False
    if episode.rule == "no_heat" and (is_open or episode.resolution == "paused"):
        return True
    is_fault = (episode.alert, "confirm") in verdicts
    if episode.rule in ("stuck", "changed"):  # the other channels go on being learnt meanwhile
        is_leak = meaning_of(episode.channels[0], station.settings) == "leak"
        if is_open or is_fault or is_leak:
            return True
    elif is_open:  # the model must move on from what lasts, to see the next fault
        return station.training.time - episode.start < constants.lasting and episode.rule != "drift"
    elif is_fault:
        return True
    # What has lasted and then gone is unlearnt, so that it pages if it returns or partly remains.
    if episode.end - episode.start >= constants.lasting:
        if episode.resolution != "recovered":
            return False
    elif episode.resolution == "relearned" or (
        episode.rule in ("anomaly", "stuck") and episode.size < constants.slight
    ):
        return False
    alike = (
        e for e in episodes if e.rule == episode.rule and e.channels[:1] == episode.channels[:1]
    )
    near = (e for e in alike if abs(e.start - episode.start) < constants.history and e.end < inf)
    return len([*near]) < constants.common


def _as_of_last_step(station: Station) -> list[Episode]:
    """Limits run ahead of the steps that wait, so a fit would else depend on the pace."""
    end = station.training.time + station.step
    return [
        structs.replace(episode, end=min(episode.end, end)) if episode.cause == "limit" else episode
        for episode in station.alerts.state.episodes.all()
        if episode.cause != "limit" or episode.start < end
    ]
