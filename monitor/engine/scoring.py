"""Has steps assessed in batches, and shows each assessed step to the rules."""

from collections import Counter
from collections.abc import Iterable

from monitor.alerts import precedence
from monitor.alerts.owner import NONE_OPEN
from monitor.engine.schedule import Schedule
from monitor.engine.station import NO_RULES, LastScore, Station
from monitor.model.assess import Query, assess, look_back
from monitor.model.assessment import Assessment
from monitor.model.model import Model
from monitor.records import Score, Value
from monitor.rules.rule import AssessedStep
from monitor.rules.table import with_hook
from monitor.series import to_float32
from monitor.steps.builder import Step

_AHEAD = 256  # steps assessed at once; those beyond a change of model are assessed again


class Assessed(Value, frozen=True):
    """The station's next steps, from its row `first` up to `end`."""

    first: int
    end: int
    assessment: Assessment


class Scoring:
    def __init__(self, schedule: Schedule, counts: Counter[str]) -> None:
        self._schedule, self._counts = schedule, counts
        self._rules = with_hook("on_assessment")
        self._assessed: dict[Station, Assessed] = {}
        self._look_backs: dict[tuple[int, float], int] = {}
        self.scores: list[Score] | None = None  # a list, where someone wants them

    def look_back(self, station: Station) -> int:
        """How many steps before the next one its model, or a later one, may read."""
        key = id(station.settings), station.step
        if key not in self._look_backs:
            self._look_backs[key] = look_back(station.settings, station.step)
        model = self._schedule.model_of(station)
        return max(self._look_backs[key], model.reach if model else 0)

    def prepare(self, stations: Iterable[Station]) -> None:
        """Assesses the next steps of all these stations in one call."""
        asked, queries = [], []
        for station in stations:
            model = self._schedule.model_of(station)
            if model and not self._current(station, model):
                rows = station.rows
                end = rows.end if rows.end - rows.judged < _AHEAD else rows.judged + _AHEAD
                values = rows.flat(rows.judged + 1 - model.reach, end)
                by, row, residuals = station.residuals or (None, 0, b"")
                earlier = residuals if by is model and row == rows.judged else b""
                asked.append(station)
                queries.append(Query(model, rows.channels, values, end - rows.judged, earlier))
        for station, query, assessment in zip(asked, queries, assess(queries), strict=True):
            first = station.rows.judged
            self._assessed[station] = Assessed(first, first + query.count, assessment)

    def release(self) -> None:
        """Forgets what no step will use. The rest is for steps that wait for a peer's model."""
        self._assessed = {s: a for s, a in self._assessed.items() if s.rows.judged < a.end}

    def judge(self, station: Station, model: Model, step: Step) -> None:
        """Runs the rules on the station's next step, and records its score."""
        if (assessed := self._current(station, model)) is None:
            self.prepare([station])
            assessed = self._assessed[station]
        rows, rules, alerts = station.rows, station.rules, station.alerts
        assessment, row, cases = assessed.assessment, step.row - assessed.first, alerts.state.cases
        judged = AssessedStep(
            station=station.name,
            settings=station.settings,
            size=station.step,
            start=step.start,
            time=step.newest,
            elapsed=step.elapsed,
            values=rows.row(step.row),
            assessment=assessment,
            row=row,
            score=model.threshold * max(assessment.by_signal[row]),
            threshold=model.threshold,
            running=assessment.running[row],
            peers=station.peers.rules if station.peers else NO_RULES,
            on_change=station.stream.channels.sent_on_change,
        )
        for name in self._rules:
            if rule := rules.get(name):
                if cases or judged.blamed:
                    judged.blamed = precedence.blamed(alerts.state, but=name)
                if reports := [*rule.on_assessment(judged, cases.get(name, NONE_OPEN))]:
                    alerts.take(name, reports)
        score, threshold = to_float32(judged.score), to_float32(judged.threshold)  # as stored
        rows.record(step.row, score, threshold, assessment.expected[row])
        station.last_score = LastScore(score, threshold, alerts.log.now)
        self._counts["scored"] += 1
        if self.scores is not None:
            firing = bool(cases) and any(
                a.kind in ("anomaly", "stuck") for a in alerts.all_firing()
            )
            facts = step.newest, station.name, score, threshold, firing
            self.scores.append(Score(alerts.log.sequence, *facts))
        if step.row + 1 == assessed.end:
            del self._assessed[station]
            station.residuals = model, assessed.end, assessment.residuals

    def _current(self, station: Station, model: Model) -> Assessed | None:
        """The assessment of the station's next step, if that has been made."""
        assessed, rows = self._assessed.get(station), station.rows
        if assessed and assessed.assessment.model is model and rows.judged < assessed.end:
            return assessed if assessed.assessment.channels == rows.channels else None
        return None
