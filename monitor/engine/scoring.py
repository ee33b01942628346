"""Has steps assessed in batches, and shows each assessed step to the rules."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from monitor.alerts.owner import Alerts
from monitor.alerts.rule import AssessedStep
from monitor.alerts.rules import RULES, with_hook
from monitor.engine.schedule import Schedule
from monitor.engine.station import LastScore, Station
from monitor.model.assess import Query, assess, look_back
from monitor.model.assessment import Assessment
from monitor.model.model import Model
from monitor.records import Score
from monitor.series import Series, concatenate
from monitor.steps.builder import Step

_AHEAD = 256  # steps assessed at once; those beyond a change of model are assessed again


class Assessed(NamedTuple):
    """The station's rows in [first, end) are those of `assessment` from `row` on."""

    model: Model
    first: int
    end: int
    assessment: Assessment
    row: int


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
        asked = [(s, self._query(s, m)) for s in stations if (m := self._schedule.model_of(s))]
        results = assess([query for _, query in asked])
        for (station, query), (assessment, row) in zip(asked, results, strict=True):
            first = station.stream.rows.judged
            self._assessed[station] = Assessed(
                query.model, first, first + query.count, assessment, row
            )

    def release(self) -> None:
        self._assessed.clear()

    def judge(self, station: Station, model: Model, step: Step) -> None:
        """Runs the rules on the station's next step, and records its score."""
        assessed = self._assessed.get(station)
        if assessed is None or assessed.model is not model or step.row >= assessed.end:
            self.prepare([station])
            assessed = self._assessed[station]
        rows, alerts, row = (
            station.stream.rows,
            station.alerts,
            assessed.row + step.row - assessed.first,
        )
        score, threshold, expected = assessed.assessment.results[row]
        judged = AssessedStep(
            station.name, station.settings, station.step, step.start, step.newest, step.elapsed,
            rows.row(step.row), assessed.assessment, row, score, threshold,
            station.group_rules if station.peers else {},
        )  # fmt: skip
        for name in self._rules:
            station.rules[name].on_assessment(judged, alerts)
        rows.record(step.row, judged.score, judged.threshold, expected)
        station.last_score = LastScore(judged.score, judged.threshold, alerts.log.now)
        self._report(judged, alerts)

    def judge_late(self, station: Station, late: Series) -> None:
        """Scores a backlog's steps with fresh rules. What they find fires and resolves, as past."""
        model = self._schedule.model_of(station)
        if model is None or not len(late):
            return
        held = station.stream.rows.series(0, station.stream.rows.end)
        before = held[held.start < late.start[0]][-self.look_back(station) :]
        steps = concatenate([before, late])
        assessment, row = assess([Query(model, station.name, station.settings, steps, len(late))])[
            0
        ]
        rules = [rule() for rule in RULES.values() if rule.judges_backlog]
        alerts, size = station.alerts.of_the_past(), station.step
        places = [steps.channels.index(name) for name in late.channels]
        for n, values in enumerate(steps.table[len(before) :].tolist()):
            score, threshold, expected = assessment.results[row + n]
            judged = AssessedStep(
                station.name, station.settings, size, values[0], values[0], size,
                values, assessment, row + n, score, threshold, {},
            )  # fmt: skip
            for rule in rules:
                rule.on_assessment(judged, alerts)
            late.score[n], late.threshold[n] = judged.score, judged.threshold
            late.expected[n] = [expected[place] for place in places]
            self._report(judged, alerts)
        alerts.close_all(float(late.start[-1]) + size, "past")
        for episode in alerts.state.episodes.past:
            station.alerts.state.episodes.add(episode)

    def _query(self, station: Station, model: Model) -> Query:
        rows = station.stream.rows
        end = min(rows.end, rows.judged + _AHEAD)
        steps = rows.series(rows.judged - self.look_back(station), end)
        return Query(model, station.name, station.settings, steps, end - rows.judged)

    def _report(self, step: AssessedStep, alerts: Alerts) -> None:
        self._counts["scored"] += 1
        if self.scores is not None:
            firing = any(a.kind in ("anomaly", "stuck") for a in alerts.state.firing.values())
            facts = step.time, step.station, step.score, step.threshold, firing
            self.scores.append(Score(alerts.log.sequence, *facts))
