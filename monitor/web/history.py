"""Which stretch of a station's history is shown, and in what form."""

from collections.abc import Mapping
from math import inf

import numpy as np

from monitor.config.detection import Detection
from monitor.diagnosis.meanings import unit_of
from monitor.series import Array, Series
from monitor.web.models import AlertView, ChannelHistory, History

MAX_STEPS = 10_000  # in one history
_MAX_VALUES = 200_000
_LEAD_STEPS = 160  # of health before an alert, to compare with


def longest_span(step: float, channels: int) -> float:
    return step * min(MAX_STEPS, _MAX_VALUES // max(channels, 1))


def around(alert: AlertView, step: float, channels: int, newest: float) -> tuple[float, float]:
    """The start and the end of the stretch that shows an alert best."""
    longest = longest_span(step, channels)
    fired = min(alert.started.timestamp(), newest)  # `silent` is on the clock of arrival
    onset = max(min(alert.onset.timestamp(), fired), fired - longest / 2)
    over = inf if alert.status == "firing" else alert.time.timestamp() + _LEAD_STEPS / 4 * step
    end = min(over, newest, fired + longest / 4)
    return max(onset - max(end - onset, _LEAD_STEPS * step), end - longest), end


def history_of(
    settings: Detection, units: Mapping[str, str | None], series: Series, start: float, end: float
) -> History:
    """`units` names the channels that the station has now; they are listed even with no step."""
    series = series.with_channels((*dict.fromkeys([*series.channels, *units]),))
    shown, channels = series[(series.start >= start) & (series.start <= end)][-MAX_STEPS:], {}
    for place, name in enumerate(shown.channels):
        observed, limits = shown.mean[:, place], settings.channel(name)
        level = np.where(np.isnan(observed), np.nan, shown.expected[:, place])
        channels[name] = ChannelHistory(
            role=settings.role_of(name),
            unit=unit_of(name, settings, units.get(name)),
            min=limits.min,
            max=limits.max,
            observed=_listed(observed),
            expected=None if np.isnan(level).all() else _listed(level),
        )
    return History(
        start=start,
        end=end,
        times=shown.start.tolist(),
        score=_listed(shown.score),
        threshold=_listed(shown.threshold),
        channels=channels,
    )


def _listed(values: Array) -> list[float | None]:
    return [value if abs(value) < inf else None for value in values.tolist()]
