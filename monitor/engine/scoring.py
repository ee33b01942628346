"""Has steps assessed in batches, and shows each assessed step to the rules."""

from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from monitor.alerts import precedence
from monitor.alerts.owner import NONE_OPEN, Alerts
from monitor.engine.schedule import Schedule
from monitor.engine.station import NO_RULES, LastScore, Station
from monitor.model.assess import Query, assess, look_back
from monitor.model.assessment import Assessment
from monitor.model.model import Model
from monitor.records import Score, Value
from monitor.rules.rule import AssessedStep, Rule
from monitor.rules.table import RULES, with_hook
from monitor.series import START, Series, concatenate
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
            if model and not (station in self._assessed and self._current(station, model)):
                rows = station.stream.rows
                count = rows.end - rows.judged if rows.end - rows.judged < _AHEAD else _AHEAD
                values = rows.flat(rows.judged + 1 - model.reach, rows.judged + count)
                asked.append(station)
                by, row, residuals = station.residuals or (None, 0, b"")
                earlier = residuals if by is model and row == rows.judged else b""
                queries.append(Query(model, rows.channels, values, count, earlier))
        for station, query, assessment in zip(asked, queries, assess(queries), strict=True):
            first = station.stream.rows.judged
            self._assessed[station] = Assessed(first, first + query.count, assessment)

    def release(self) -> None:
        """Forgets what no step will use. The rest is for steps that wait for a peer's model."""
        self._assessed = {s: a for s, a in self._assessed.items() if s.stream.rows.judged < a.end}

    def judge(self, station: Station, model: Model, step: Step) -> None:
        """Runs the rules on the station's next step, and records its score."""
        if (assessed := self._current(station, model)) is None:
            self.prepare([station])
            assessed = self._assessed[station]
        rows, rules, alerts = station.stream.rows, station.rules, station.alerts
        assessment, row = assessed.assessment, step.row - assessed.first
        judged = _assessed_step(station, step, rows.row(step.row), assessment, row)
        if station.peers:
            judged.peers = station.group_rules
        _run(self._rules, rules, judged, alerts)
        rows.record(step.row, judged.score, judged.threshold, assessment.expected[row])
        station.last_score = LastScore(judged.score, judged.threshold, alerts.log.now)
        self._report(judged, alerts)
        if step.row + 1 == assessed.end:
            del self._assessed[station]
            station.residuals = model, assessed.end, assessment.residuals

    def judge_late(self, station: Station, late: Series) -> None:
        """Scores a backlog's steps with fresh rules. What they find fires and resolves, as past."""
        model = self._schedule.model_of(station)
        if model is None or not len(late):
            return
        held = station.stream.rows.series(0, station.stream.rows.end)
        before = held[held.start < late.start[0]][-self.look_back(station) :]
        steps = concatenate([before, late])
        (assessment,) = assess([Query.of(model, steps, len(late))])
        rules = {name: rule() for name, rule in RULES.items() if rule.judges_backlog}
        alerts, size = station.alerts.of_the_past(), station.step
        places = [steps.channels.index(name) for name in late.channels]
        for n, values in enumerate(steps.table[len(before) :].tolist()):
            step = Step(values[START], n, values[START], size, 0)
            judged = _assessed_step(station, step, values, assessment, n)
            _run(rules, rules, judged, alerts)
            late.score[n], late.threshold[n] = judged.score, judged.threshold
            late.expected[n] = [assessment.expected[n][place] for place in places]
            self._report(judged, alerts)
        alerts.close_all(float(late.start[-1]) + size, "past")
        for episode in alerts.state.episodes.past:
            station.alerts.state.episodes.add(episode)

    def _current(self, station: Station, model: Model) -> Assessed | None:
        """The assessment of the station's next step, if that has been made."""
        assessed, rows = self._assessed.get(station), station.stream.rows
        if (
            assessed is None
            or assessed.assessment.model is not model
            or rows.judged >= assessed.end
        ):
            return None
        return assessed if assessed.assessment.channels == rows.channels else None

    def _report(self, step: AssessedStep, alerts: Alerts) -> None:
        self._counts["scored"] += 1
        if self.scores is not None:
            raised = alerts.all_firing() if alerts.state.cases else ()
            firing = bool(raised) and any(a.kind in ("anomaly", "stuck") for a in raised)
            facts = step.time, step.station, step.score, step.threshold, firing
            self.scores.append(Score(alerts.log.sequence, *facts))


def _run(
    names: Iterable[str], rules: Mapping[str, Rule], step: AssessedStep, alerts: Alerts
) -> None:
    cases = alerts.state.cases
    for name in names:
        if cases or step.blamed:
            step.blamed = precedence.blamed(alerts.state, but=name)
        if reports := [*rules[name].on_assessment(step, cases.get(name, NONE_OPEN))]:
            alerts.take(name, reports)
    step.score, step.threshold = array("f", (step.score, step.threshold))  # as they are stored


def _assessed_step(
    station: Station, step: Step, values: Sequence[float], assessment: Assessment, row: int
) -> AssessedStep:
    """As a station with no peers would see it."""
    threshold = assessment.model.threshold
    score = threshold * max(assessment.by_signal[row])
    return AssessedStep(
        station.name, station.settings, station.step, step.start, step.newest, step.elapsed,
        values, assessment, row, score, threshold, assessment.running[row], NO_RULES,
        station.stream.channels.sent_on_change,
    )  # fmt: skip
