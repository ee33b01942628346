"""`replay --report`: one HTML file. What it holds, and what it takes to make, is bounded below."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

import numpy as np
from markupsafe import Markup
from threadpoolctl import threadpool_limits

from monitor.engine.view import StationView
from monitor.model.fitting import FitRequest
from monitor.model.model import Model
from monitor.model.training import MAX_ROWS, evenly, healthy
from monitor.records import Alert, Sample
from monitor.replay.report_history import EDGES, Quality, Survey
from monitor.replay.report_model import Study, rows_of, study, threshold_factors
from monitor.replay.summary import Summary, model_text
from monitor.runtime.archive import Archive
from monitor.series import Array, Series
from monitor.web import figures
from monitor.web.chart import Band, Trace, chart, number_axis, time_axis, timeline
from monitor.web.models import AlertView
from monitor.web.render import STATIC, render

MAX_ALERTS = 3000  # that are kept; all are counted
MAX_TABLE_ROWS = 200
MAX_LANES = 40
MAX_CLOSE_UPS = 8
MAX_REHEARSED = 10  # stations behind the alert rate at other percentiles
MAX_STUDIED = 3
_PART_SAMPLES = 5000  # of one station, read back at once
_STUDIED_STEPS = 1500
_FEWEST_ROWS = 20


@dataclass
class _Findings:
    histogram: Array = field(default_factory=lambda: np.zeros(len(EDGES) - 1))
    channels: dict[str, Quality] = field(default_factory=dict)
    more_channels: bool = False
    stations: list[tuple[Survey, str]] = field(default_factory=list)  # and its model, in words
    rehearsed: list[Survey] = field(default_factory=list)
    studies: list[Study] = field(default_factory=list)


class Report:
    def __init__(self, archive: Archive) -> None:
        self._archive, self._view, self._zone = archive, archive.view, archive.view.config.timezone
        self._alerts: dict[str, Alert] = {}
        self._fired: Counter[str] = Counter()
        self._anomalies: Counter[str] = Counter()
        self._cuts: dict[str, list[float]] = {}  # per station, times that divide its history
        self._first, self._last = inf, -inf

    def watch(self, samples: Iterable[tuple[float, Sample]]) -> Iterator[tuple[float, Sample]]:
        counts, most = Counter[str](), self._view.config.bounds.stations
        for entry in samples:
            yield entry
            name, time = entry[1].station, entry[1].time
            if name in counts or len(counts) < most:
                self._first, self._last = min(self._first, time), max(self._last, time)
                if counts[name] % _PART_SAMPLES == 0:
                    self._cuts.setdefault(name, []).append(time)
                counts[name] += 1

    def add(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            firing = alert.status == "firing"
            self._fired[alert.station or ""] += firing
            self._anomalies[alert.station or ""] += firing and alert.kind == "anomaly"
            if alert.id in self._alerts or (firing and len(self._alerts) < MAX_ALERTS):
                self._alerts[alert.id] = alert

    def html(
        self, summary: Summary, rejections: Mapping[str, int], labels: Mapping[str, str]
    ) -> str:
        alerts = [AlertView.model_validate(alert.to_json()) for alert in self._alerts.values()]
        names = sorted(self._cuts, key=lambda name: (-self._fired[name], name))
        with threadpool_limits(1):
            found, close_ups = self._survey(names), self._close_ups(alerts)
        return render(
            "report.html",
            style=Markup((STATIC / "style.css").read_text(encoding="utf-8")),
            icon=Markup((STATIC / "icon.svg").read_text(encoding="utf-8")),
            zone=self._zone,
            period=(self._first, self._last),
            station_count=len(names),
            counts=self._view.counts,
            summary=summary,
            rejections=rejections,
            labels=labels,
            fired=self._fired,
            timeline=self._timeline(names[:MAX_LANES], alerts),
            lanes=MAX_LANES,
            kept=len(alerts),
            alerts=alerts[:MAX_TABLE_ROWS],
            close_ups=close_ups,
            histogram=_histogram(found.histogram),
            rates=_rates(found.rehearsed, summary),
            anomalies=sum(self._anomalies[survey.name] for survey in found.rehearsed),
            found=found,
        )

    def _training(self, station: StationView, until: float) -> tuple[FitRequest, list[Series]]:
        """What a fit at that time would have been given."""
        request = station.fit_request(until)
        return request, self._archive.for_fit(request)

    def _healthy_rows(self, station: StationView, model: Model) -> Array | None:
        request, (history,) = self._training(station, model.last)
        series, after_cut = healthy(history, request.sources[0])
        broken = np.convolve(after_cut, np.ones(model.windows.reach)) if len(series) else after_cut
        at = np.flatnonzero(broken[: len(series)] == 0)  # windows that span no cut
        if len(at) < _FEWEST_ROWS:
            return None
        return rows_of(model, station.name, series, at[evenly(len(at), MAX_ROWS)])

    def _survey(self, names: list[str]) -> _Findings:
        """`names` has those with the most alerts first, so an even choice of them is a fair one."""
        found, view = _Findings(), self._view
        modelled = [name for name in names if (each := view.station(name)) and each.model]
        chosen = {modelled[place] for place in evenly(len(modelled), MAX_REHEARSED)}
        for name in names:
            station, factors = view.station(name), {}  # None if it fell silent for good
            model, studied = station.model if station else None, name in modelled[:MAX_STUDIED]
            if station and model and name in chosen:
                factors = threshold_factors(*self._training(station, model.last))
            step, newest = (station.step or 1, station.newest or 0) if station else (1, 0)
            survey, sample = Survey(name, view.config.settings_for(name), step, factors), []
            since = model.first if model else inf
            stride = int(max((newest - since) / step, 0)) // _STUDIED_STEPS + 1
            for first, end in pairwise([-inf, *sorted(self._cuts[name][1:]), inf]):
                part = self._archive.between(name, first, end)
                if model and studied:
                    at = np.arange(-survey.steps % stride, len(part), stride)
                    at = at[(at >= model.windows.reach - 1) & (part.start[at] >= since)]
                    sample.append(rows_of(model, name, part, at))
                survey.add(part)
            if (
                station
                and model
                and studied
                and (rows := self._healthy_rows(station, model)) is not None
            ):
                found.studies.append(study(name, model, rows, np.concatenate(sample)))
            found.rehearsed += [survey] * bool(factors)
            self._note(found, survey)
        return found

    def _note(self, found: _Findings, survey: Survey) -> None:
        found.histogram += survey.histogram
        if len(found.stations) < MAX_TABLE_ROWS:
            station = self._view.station(survey.name)
            text = model_text(station) if station else "retired, as silent"
            found.stations.append((survey, text))
        for name, quality in survey.channels.items():
            if name in found.channels:
                found.channels[name].join(quality)
            elif len(found.channels) < MAX_TABLE_ROWS:
                found.channels[name] = quality
            else:
                found.more_channels = True

    def _timeline(self, names: list[str], alerts: list[AlertView]) -> Markup:
        shared = figures.bands_of(alert for alert in alerts if alert.station is None)
        lanes: list[tuple[str, list[Band]]] = [("(fleet)", shared)] if shared else []
        lanes += [(n, figures.bands_of(a for a in alerts if a.station == n)) for n in names]
        return timeline(lanes, time_axis(self._first, self._last, self._zone))

    def _close_ups(self, alerts: list[AlertView]) -> list[tuple[AlertView, Markup]]:
        """The alerts that lasted longest, each beside the channel that it blames."""

        def length(alert: AlertView) -> float:
            end = self._last if alert.status == "firing" else alert.time.timestamp()
            return end - alert.started.timestamp()

        close_ups = []
        blaming = [
            (a, s) for a in alerts if a.causes and (s := self._view.station(a.station or ""))
        ]
        for alert, station in sorted(blaming, key=lambda pair: -length(pair[0]))[:MAX_CLOSE_UPS]:
            channels, newest = len(station.channels()), station.newest or 0
            end, span = figures.around(alert, station.step or 1, channels, newest)
            series = self._archive.between(station.name, end - span, end + 1e-3)
            history = figures.history_of(station.settings, series, end - span, end)
            if (name := alert.causes[0].channel) in history.channels:
                drawn = figures.channel_chart(history, name, figures.bands_of([alert]), self._zone)
                close_ups.append((alert, drawn))
        return close_ups


def _histogram(counts: Array) -> Markup:
    if not counts.any():
        return Markup()
    used, middle = np.flatnonzero(counts), len(counts) // 2
    first, end = min(used[0], middle - 2), max(used[-1] + 1, middle + 2)
    traces = [
        Trace(EDGES[first : middle + 1], counts[first:middle], "observed", "under", "bars"),
        Trace(EDGES[middle : end + 1], counts[middle:end], "flagged", "over", "bars"),
        Trace([1, 1], [0, 1.04 * counts.max()], "bar", "threshold"),
    ]
    x = number_axis(EDGES[[first, end]], log=True)
    note = "Scored steps, by their score over the threshold that applied to them."
    return chart("Scores", traces, x, number_axis([0], counts), note=note)


def _rates(surveys: list[Survey], summary: Summary) -> list[dict[str, float]]:
    """Per percentile that all these stations were tried at."""
    spans = [summary.spans.get(survey.name, [0, 0]) for survey in surveys]
    months = sum(last - first for first, last in spans) / (30 * 86400)
    if not months:
        return []
    configured = {survey.settings.model.percentile for survey in surveys}
    return [
        {
            "percentile": percentile,
            "configured": configured == {percentile},
            "over": sum(s.crossings[percentile] for s in surveys) / sum(s.scored for s in surveys),
            "alerts": (alerts := sum(survey.alerts[percentile] for survey in surveys)),
            "monthly": alerts / months,
        }
        for percentile in sorted(set.intersection(*({*survey.alerts} for survey in surveys)))
    ]
