"""Which of a station's findings explain which others."""

from monitor.alerts.state import AlertsState
from monitor.config.detection import Detection
from monitor.model import method
from monitor.model.features import window_of
from monitor.records import Finding
from monitor.rules.rule import STATION_WIDE


def settling(settings: Detection, step: float) -> float:
    """The seconds for which the model's features lag behind a change."""
    return 2 * window_of(settings, step) * step


def is_outranked(state: AlertsState, finding: Finding, time: float, settling: float) -> bool:
    """Whether a station-wide finding, open or just ended, explains this new anomaly.

    While a station is on, off or switching as it never is in health, the model's scores mean
    nothing, until it has had time to learn that state.
    """
    episodes = *state.episodes.past[-4:], *state.episodes.ongoing.values()
    return finding.rule == "anomaly" and any(
        episode.rule in STATION_WIDE
        and episode.end > time - settling
        and (episode.rule == "no_heat" or time - episode.start < 2 * method.METHOD.lasting)
        for episode in episodes
    )


def superseded(state: AlertsState, finding: Finding, settling: float) -> list[tuple[str, str]]:
    """The rule and key of each anomaly that began with this new finding, and is explained by it."""
    return [
        (rule, key)
        for rule, key, case in state.each_case()
        if finding.rule in STATION_WIDE and case.finding.rule == "anomaly"
        if case.finding.onset >= finding.onset - settling
    ]


def blamed(state: AlertsState, but: str) -> dict[str, Finding]:
    """The channels that are at fault according to rules other than this one."""
    return {
        cause.channel: case.finding
        for rule, cases in state.cases.items()
        if rule != but
        for case in cases.values()
        if case.kind in ("anomaly", "stuck") and case.finding.rule not in STATION_WIDE
        for cause in case.finding.causes
    }
