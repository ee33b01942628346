"""A station's history, and the charts that the page and the report draw of it."""

from collections.abc import Iterable, Sequence
from math import inf
from zoneinfo import ZoneInfo

import numpy as np
from markupsafe import Markup

from monitor.config.detection import Detection
from monitor.series import Array, Series
from monitor.web.chart import Band, Trace, chart, number_axis, time_axis
from monitor.web.models import AlertView, ChannelHistory, History

MAX_STEPS = 10_000  # in one history
_MAX_VALUES = 200_000
_LEAD_STEPS = 160  # of health before an alert, to compare with


def longest_span(step: float, channels: int) -> float:
    return step * min(MAX_STEPS, _MAX_VALUES // max(channels, 1))


def around(alert: AlertView, step: float, channels: int, newest: float) -> tuple[float, float]:
    """The end and the length of the stretch that shows an alert best."""
    started = min(alert.started.timestamp(), newest)  # `silent` is on the clock of arrival
    over = inf if alert.status == "firing" else alert.time.timestamp() + _LEAD_STEPS / 4 * step
    longest = longest_span(step, channels)
    end = min(over, newest, started + longest / 2)
    return end, min(max(2 * (end - started), end - started + _LEAD_STEPS * step), longest)


def history_of(settings: Detection, series: Series, start: float, end: float) -> History:
    shown, channels = series[series.start >= start][-MAX_STEPS:], {}
    for place, name in enumerate(shown.channels):
        observed, limits = shown.mean[:, place], settings.channel(name)
        level = np.where(np.isnan(observed), np.nan, shown.expected[:, place])
        channels[name] = ChannelHistory(
            role=settings.role_of(name),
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


def bands_of(alerts: Iterable[AlertView]) -> list[Band]:
    return [
        Band(
            alert.started.timestamp(),
            inf if alert.status == "firing" else alert.time.timestamp(),
            alert.kind,
            alert.summary,
        )
        for alert in alerts
    ]


def channel_chart(history: History, name: str, bands: Sequence[Band], zone: ZoneInfo) -> Markup:
    channel, ends = history.channels[name], [history.start, history.end]
    traces = [Trace(history.times, np.array(channel.observed, float), "observed", "observed")]
    if channel.expected:
        expected = np.array(channel.expected, float)
        traces.insert(0, Trace(history.times, expected, "expected", "expected"))
    y = number_axis(*(trace.y for trace in traces))
    for word, limit in (("min", channel.min), ("max", channel.max)):
        # A far limit would flatten the readings.
        if limit is not None and 2 * y.low - y.high <= limit <= 2 * y.high - y.low:
            traces.append(Trace(ends, [limit, limit], "bar", f"{word} {limit:g}"))
    title = name if channel.role != "context" else f"{name} (context)"
    return chart(title, traces, time_axis(history.start, history.end, zone), bands=bands)


def score_chart(history: History, bands: Sequence[Band], zone: ZoneInfo) -> Markup:
    score, threshold = np.array([history.score, history.threshold], float)
    if np.isnan(score).all():
        return Markup()
    traces = [
        Trace(history.times, threshold, "bar", "threshold"),
        Trace(history.times, score, "score", "score"),
    ]
    x, y = time_axis(history.start, history.end, zone), number_axis(score, threshold, log=True)
    return chart("Anomaly score", traces, x, y, bands)
