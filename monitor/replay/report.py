"""`replay --report`: one HTML file. What it holds, and what it takes to make, is bounded below."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf
from pathlib import Path

import numpy as np
from markupsafe import Markup
from threadpoolctl import threadpool_limits

from monitor.diagnosis.meanings import unit_of
from monitor.engine.view import StationView
from monitor.records import Alert, Sample
from monitor.replay import report_budget
from monitor.replay.quality import Labels
from monitor.replay.report_history import EDGES, Calendar, Period, Quality, Survey
from monitor.replay.report_model import study
from monitor.replay.summary import Summary, model_text
from monitor.runtime.archive import Archive
from monitor.series import Array
from monitor.web.chart import Band, Trace, chart, number_axis, time_axis, timeline
from monitor.web.history import around, history_of
from monitor.web.models import AlertView
from monitor.web.render import render
from monitor.web.station_charts import Scene, alert_bands, channel_chart
from monitor.web.views import alert_view, config_warnings

MAX_ALERTS = 3000  # that are kept; all are counted
MAX_TABLE_ROWS = 200
MAX_LANES = 40
MAX_CLOSE_UPS = 8
MAX_STUDIED = 3
_MAX_LABELS = 300  # in one lane
_PART_SAMPLES = 5000  # of one station, read back at once


@dataclass(frozen=True)
class Source:
    """What was replayed, and how."""

    files: Sequence[Path]
    config: Path | None
    fit_first: int | None


@dataclass
class _Totals:
    histogram: Array = field(default_factory=lambda: np.zeros(len(EDGES) - 1))
    channels: dict[str, Quality] = field(default_factory=dict)
    more_channels: bool = False
    stations: list[tuple[Survey, str]] = field(default_factory=list)  # and its model, in words
    never_scored: int = 0

    def add(self, survey: Survey, station: StationView | None) -> None:
        self.histogram += survey.histogram
        self.never_scored += not survey.scored
        if len(self.stations) < MAX_TABLE_ROWS:
            self.stations.append((survey, model_text(station) if station else "retired, as silent"))
        for name, quality in survey.channels.items():
            if name in self.channels:
                self.channels[name].join(quality)
            elif len(self.channels) < MAX_TABLE_ROWS:
                self.channels[name] = quality
            else:
                self.more_channels = True


class Report:
    def __init__(self, archive: Archive, source: Source, labels: Labels | None) -> None:
        self._archive, self._view, self._zone = archive, archive.view, archive.view.config.timezone
        self._source, self._labels, self._calendar = source, labels, Calendar()
        self._alerts: dict[str, Alert] = {}
        self._fired: Counter[str] = Counter()
        self._cuts: dict[str, list[float]] = {}  # per station, times that divide its history
        self._rows: list[tuple[float, Sample]] = []  # all of them, or none if they are too many

    def watch(self, samples: Iterable[tuple[float, Sample]]) -> Iterator[tuple[float, Sample]]:
        counts, most = Counter[str](), self._view.config.bounds.stations
        for count, entry in enumerate(samples):
            yield entry
            self._rows.append(entry)
            if count >= report_budget.MAX_ROWS:
                self._rows.clear()
            name, time = entry[1].station, entry[1].time
            if name in counts or len(counts) < most:
                self._calendar.add(time)
                if counts[name] % _PART_SAMPLES == 0:
                    self._cuts.setdefault(name, []).append(time)
                counts[name] += 1

    def add(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            firing = alert.status == "firing"
            self._fired[alert.station or ""] += firing
            if alert.id in self._alerts or (firing and len(self._alerts) < MAX_ALERTS):
                self._alerts[alert.id] = alert

    def html(self, summary: Summary, rejections: Mapping[str, int], left_out: list[str]) -> str:
        view, totals, fit_first = self._view, _Totals(), self._source.fit_first
        alerts = [alert_view(view, alert) for alert in self._alerts.values()]
        names = sorted(self._cuts, key=lambda name: (-self._fired[name], name))
        period, strays = self._calendar.period()
        for name in names:
            totals.add(self._survey(name, period), view.station(name))
        modelled = [station for name in names if (station := view.station(name)) and station.model]
        with threadpool_limits(1):
            studies = [study(self._archive, station) for station in modelled[:MAX_STUDIED]]
        return render(
            "report.html",
            zone=self._zone,
            source=self._source,
            period=period,
            strays=strays,
            station_count=len(names),
            counts=view.counts,
            summary=summary,
            too_short=None if view.counts["scored"] else self._too_short(period),
            warnings=config_warnings(view),
            rejections=rejections,
            left_out=left_out,
            labels=self._labels,
            fired=self._fired,
            timeline=self._timeline([s for s, _ in totals.stations[:MAX_LANES]], alerts, period),
            lanes=MAX_LANES,
            kept=len(alerts),
            alerts=alerts[:MAX_TABLE_ROWS],
            close_ups=self._close_ups(alerts, period),
            histogram=_histogram(totals.histogram),
            budgets=report_budget.outcomes(view.config, summary, self._rows, fit_first),
            most_rows=report_budget.MAX_ROWS,
            totals=totals,
            studies=[*filter(None, studies)],
        )

    def _survey(self, name: str, period: Period) -> Survey:
        station = self._view.station(name)  # None if it fell silent for good
        survey, units = Survey(name, station.step if station else None, period), _units(station)
        for first, end in pairwise([-inf, *sorted(self._cuts[name][1:]), inf]):
            survey.add(self._archive.between(name, first, end), units)
        survey.finish()
        return survey

    def _too_short(self, period: Period) -> dict[str, float] | None:
        """What the station that came nearest to a model has, and what its warm-up needs."""
        station = max(self._view.stations(), key=lambda each: each.warmup, default=None)
        if station is None or station.model or station.fit_failure:
            return None
        survey = self._survey(station.name, period)
        longest = self._source.fit_first or station.settings.model.warmup_steps(survey.step)
        # A station that reports seldom needs fewer steps, which its progress tells.
        needed = min(longest, round(survey.steps / station.warmup)) if station.warmup else longest
        lack = {"steps": survey.steps, "needed": needed, "step": survey.step}
        return lack if station.warmup < 1 or survey.steps <= needed else None

    def _labelled(self, name: str) -> list[Band]:
        faults = self._labels.faults(name) if self._labels else []
        stride = len(faults) // _MAX_LABELS + 1  # more than that cannot be told apart
        return [Band(first, last, "labelled", "labelled") for first, last in faults[::stride]]

    def _timeline(self, surveys: list[Survey], alerts: list[AlertView], period: Period) -> Markup:
        shared = alert_bands(alert for alert in alerts if alert.station is None)
        lanes = [("(fleet)", [Band(-inf, inf, "plain"), *shared])] if shared else []
        for survey in surveys:
            own = alert_bands(alert for alert in alerts if alert.station == survey.name)
            lanes.append((survey.name, [*survey.coverage(), *own, *self._labelled(survey.name)]))
        return timeline(lanes, time_axis(period.first, period.last, self._zone))

    def _close_ups(self, alerts: list[AlertView], period: Period) -> list[tuple[AlertView, Markup]]:
        """The alerts that lasted longest, each beside the channel that it blames."""

        def length(alert: AlertView) -> float:
            end = period.last if alert.status == "firing" else alert.time.timestamp()
            return end - alert.started.timestamp()

        close_ups = []
        blaming = [
            (a, s) for a in alerts if a.causes and (s := self._view.station(a.station or ""))
        ]
        for alert, station in sorted(blaming, key=lambda pair: -length(pair[0]))[:MAX_CLOSE_UPS]:
            units = _units(station)
            start, end = around(alert, station.step or 1, len(units), station.newest or 0)
            series = self._archive.between(station.name, start, end + 1e-3)
            history = history_of(station.settings, units, series, start, end)
            if (name := alert.causes[0].channel) in history.channels:
                labelled = self._labelled(station.name)
                scene = Scene(history, self._zone, [alert], labelled, readable=False)
                close_ups.append((alert, channel_chart(scene, name)))
        return close_ups


def _units(station: StationView | None) -> dict[str, str | None]:
    if station is None:
        return {}
    channels = station.channels().items()
    return {name: unit_of(name, station.settings, channel.unit) for name, channel in channels}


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
