"""The charts that the page and the report draw of a station's history."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from zoneinfo import ZoneInfo

import numpy as np
from markupsafe import Markup

from monitor.web.chart import Axis, Band, Readout, Trace, chart, number_axis, time_axis
from monitor.web.models import ActionView, AlertView, History
from monitor.web.text import quantity


@dataclass(frozen=True)
class Scene:
    """What all the charts of one view share."""

    history: History
    zone: ZoneInfo
    alerts: Sequence[AlertView] = ()
    shaded: Sequence[Band] = ()  # besides the alerts
    at: float | None = None  # the time whose values are given in figures
    readable: bool = True

    @property
    def axis(self) -> Axis:
        return time_axis(self.history.start, self.history.end, self.zone)

    @property
    def bands(self) -> list[Band]:
        early = [(alert.onset.timestamp(), alert.started.timestamp()) for alert in self.alerts]
        onsets = [Band(onset, fired, "onset") for onset, fired in early if onset < fired]
        return [*self.shaded, *onsets, *alert_bands(self.alerts)]

    def readout(self, unit: str | None = None) -> Readout | None:
        return Readout(self.zone, self.at, unit) if self.readable and self.history.times else None


def alert_bands(alerts: Iterable[AlertView]) -> list[Band]:
    return [
        Band(
            alert.started.timestamp(),
            inf if alert.status == "firing" else alert.time.timestamp(),
            alert.kind,
            alert.summary,
        )
        for alert in alerts
    ]


def silence_bands(actions: Iterable[ActionView]) -> list[Band]:
    return [
        Band(action.start.timestamp(), action.end.timestamp(), "maintenance")
        for action in actions
        if action.type == "silence" and action.start and action.end and not action.undone
    ]


def channel_chart(scene: Scene, name: str) -> Markup:
    history, channel = scene.history, scene.history.channels[name]
    traces = [
        Trace(history.times, np.array(values, float), word, word, readable=True)
        for word, values in (("expected", channel.expected), ("observed", channel.observed))
        if values and any(value is not None for value in values)
    ]
    # A step's mean can hide the reading that broke a limit, and the limit may have changed since.
    breaches = [
        (alert.started.timestamp(), cause.observed, cause.expected)
        for alert in scene.alerts
        if alert.kind == "limit" and history.start <= alert.started.timestamp() <= history.end
        for cause in alert.causes
        if cause.channel == name and cause.observed is not None and cause.expected is not None
    ]
    limits = {limit: "max" if value > limit else "min" for _, value, limit in breaches}
    if breaches:
        times, values, _ = zip(*breaches, strict=True)
        traces.append(Trace(times, values, "breach", "reading out of limits", "dots"))
    y = number_axis([], *(trace.y for trace in traces))
    for word, limit in (("min", channel.min), ("max", channel.max)):
        # A far limit would flatten the readings.
        if limit is not None and 2 * y.low - y.high <= limit <= 2 * y.high - y.low:
            limits[limit] = word
    traces += [
        Trace(
            [history.start, history.end],
            [at, at],
            "bar",
            f"{word} {quantity(at, channel.unit, 12)}",
        )
        for at, word in limits.items()
    ]
    remarks = ", ".join(filter(None, [channel.unit, "context" * (channel.role == "context")]))
    title = f"{name} ({remarks})" if remarks else name
    return chart(title, traces, scene.axis, bands=scene.bands, readout=scene.readout(channel.unit))


def score_chart(scene: Scene) -> Markup:
    history = scene.history
    score, threshold = np.array([history.score, history.threshold], float)
    if np.isnan(score).all():
        return Markup()
    traces = [
        Trace(history.times, threshold, "bar", "threshold", readable=True),
        Trace(history.times, score, "score", "score", readable=True),
    ]
    y = number_axis(score, threshold, log=True)
    return chart("Anomaly score", traces, scene.axis, y, scene.bands, readout=scene.readout())
