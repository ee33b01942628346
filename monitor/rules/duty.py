"""Alerts on a machine that is off when it should run, or runs when it should be off.

A spell is one run or one stop. It is overdue by the time in it that the station usually spends in
the other state, at those hours of the week. So a weekend's stop is not overdue at all, and a
Tuesday's by every working hour. A spell alerts when it is far more overdue than any was in health.
"""

from msgspec import field

from monitor.config.detection import Detection
from monitor.records import Cause, Finding, State, format_duration
from monitor.rules.heating_peers import has_heating_peers
from monitor.rules.rule import AssessedStep, Ended, Found, Open, Reports, Rule
from monitor.rules.timetable import DAY, HOUR, Timetable, hour_of_week

_TIMES_LONGER = 3.0  # than the most overdue healthy spell
_SHIFT = 4 * HOUR  # a machine with longer spells keeps a timetable, and may leave it by so much
_FEWEST_SPELLS = 4
_HALF_LIFE = 60 * DAY  # of a record, so that one odd spell does not blunt the rule for good


class Record(State):
    """Of the healthy spells of one state."""

    spells: int = 0  # that could be judged
    longest: float = 0.0
    most_overdue: float = 0.0
    last_alerted: float = 0.0  # the length of the last spell that alerted


class DutyRule(Rule):
    timetable: Timetable = field(default_factory=Timetable)
    stops: Record = field(default_factory=Record)
    runs: Record = field(default_factory=Record)
    running: bool | None = None
    since: float = 0.0
    length: float = 0.0  # of the present spell, without gaps in the readings
    overdue: float = 0.0
    judged: bool = False  # whether it is known what the station usually does at this hour
    limit: float | None = None  # that the present spell has passed

    def on_assessment(self, step: AssessedStep, open: Open) -> Reports:
        running = step.running
        if running is None or has_heating_peers(step):
            return
        habits = step.assessment.habits
        if self.running is None and open:
            finding = open[""].finding
            self.running, self.since, self.limit = finding.running, finding.onset, _SHIFT
        elif self.limit is not None and not open:
            self.limit, self.overdue = None, 0.0
        if self.running is None:
            for start, end, ran in habits.spells:
                self._follow(ran, start, min(end, step.start))
        if running != self.running and self.limit is not None:
            yield Ended("", step.time)
        self._follow(running, step.start, step.start + step.elapsed)
        own, other = self._records()
        if self.limit is None and own.spells >= _FEWEST_SPELLS and self.overdue > 3 * step.size:
            limit = max(_TIMES_LONGER * own.most_overdue, min(other.longest, _SHIFT))
            if self.overdue * min(self.timetable.seen / DAY, 1) > limit:  # a first day is cautious
                self.limit = limit
        if self.limit is not None and habits.load:
            rule, feature = _FINDINGS[running]
            cause = Cause(habits.load, self.length, self.length - self.overdue, feature, "s")
            finding = Finding(rule, self.since, (cause,), self.overdue / self.limit, running)
            yield Found("anomaly", "", finding, step.time, _describe)

    def _records(self) -> tuple[Record, Record]:
        """Of the present state, and of the other."""
        return (self.runs, self.stops) if self.running else (self.stops, self.runs)

    def _follow(self, running: bool, start: float, end: float) -> None:
        if running != self.running:
            self._end_spell(start)
            self.running = running
        while start < end:
            seconds = min(end, (start // HOUR + 1) * HOUR) - start
            self.timetable.add(start, seconds, running)
            usual = self._usual_share(start)
            self.judged = usual is not None
            self.overdue += 0 if usual is None else seconds * abs(running - usual)
            self.length += seconds
            start += seconds

    def _usual_share(self, time: float) -> float | None:
        """Of this hour, in which it runs. One that works round the clock needs no timetable."""
        table = self.timetable
        if table.seen and max(self.stops.longest, self.runs.longest) < _SHIFT:
            return table.ran / table.seen
        return table.shares.get(hour_of_week(time))

    def _end_spell(self, time: float) -> None:
        own, _ = self._records()
        for record in (self.stops, self.runs):
            kept = 0.5 ** (self.length / _HALF_LIFE)
            record.longest, record.most_overdue = record.longest * kept, record.most_overdue * kept
        own.spells += self.judged
        length, overdue = self.length, self.overdue
        if self.limit is not None:
            # One such spell is a fault, and two may be a habit. Each raises the limit by half.
            length, own.last_alerted = min(length, own.last_alerted), length
            overdue = self.limit / 2
        own.longest, own.most_overdue = max(own.longest, length), max(own.most_overdue, overdue)
        self.since, self.length, self.overdue, self.limit = time, 0.0, 0.0, None


_FINDINGS = {False: ("not_running", "stopped_for"), True: ("left_running", "running_for")}


def _describe(finding: Finding, _: Detection, time: float) -> str:
    channel, length, usual, *_rest = finding.causes[0]
    assert length is not None and usual is not None
    state, other = ("running", "be off") if finding.running else ("off", "run")
    return (
        f"has been {state} for {format_duration(length)}, going by {channel};"
        f" it would usually {other} for {format_duration(length - usual)} of that"
    )
