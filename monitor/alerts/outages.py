"""The two findings that many stations can share: they send nothing, or they do not run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from typing import Protocol

from monitor.alerts.owner import Alerts
from monitor.alerts.sharing import Period
from monitor.config.holidays import calendar
from monitor.rules.rest import RestRule
from monitor.rules.rule import Rule, Watched

_HOUR, _DAY = 3600.0, 86400.0
_SPREAD = 60.0  # seconds over which the stations behind one gateway drop out
_LONGEST_WAIT = 4 * _HOUR
_HABIT_LIFE = 22 * _DAY
_LATE_START = 2 * _HOUR


class Member(Watched, Protocol):
    alerts: Alerts

    @property
    def rules(self) -> Mapping[str, Rule]: ...

    @property
    def step(self) -> float: ...

    @property
    def paused(self) -> bool: ...


class Outage(ABC):
    rule: str  # the rule name in a station's finding
    name: str  # the rule name in the `fleet` alert's finding
    text: str

    @abstractmethod
    def period(self, station: Member) -> Period | None:
        """The period within which this station's outage began, or None if it is in none."""

    @abstractmethod
    def onset(self, station: Member) -> float: ...

    @abstractmethod
    def grace(self, station: Member) -> float:
        """The seconds by which it may come back after the others."""

    @abstractmethod
    def last_return(self, station: Member) -> float | None:
        """When it last came back from a whole day off."""

    def is_certain(self, station: Member) -> bool:
        """Whether a station that has a period is known to have failed."""
        return True

    def wait(self, station: Member) -> float:
        """The seconds for which its finding may wait for the others to become certain."""
        return 0.0

    def is_holiday(self, station: Member, zone: tzinfo) -> bool:
        """Whether a public holiday explains the outage.

        That holds only for a station that has lately taken a day off, and only until its usual
        starting hour on the next working day.
        """
        country, now = station.settings.holidays, station.now
        if country is None or (returned := self.last_return(station)) is None:
            return False
        days, today = calendar(country), datetime.fromtimestamp(now, zone)
        back = datetime.fromtimestamp(returned, zone)
        if now - returned > _HABIT_LIFE or today.date() in days:
            return now - returned <= _HABIT_LIFE
        due = timedelta(hours=back.hour, minutes=back.minute, seconds=_LATE_START)
        day = (today - due).date()  # the last on which it could have come back by now
        while day not in days and not days.is_working_day(day):
            day -= timedelta(days=1)
        return day in days


class Silence(Outage):
    rule, name, text = "silence", "silent", "fell silent together"

    def period(self, station: Member) -> Period | None:
        """From its last message, or the end of its usual time off, to the first that it missed."""
        arrivals = station.stream.arrivals
        quiet = station.listened - arrivals.heard
        if arrivals.dead:
            return arrivals.seen, arrivals.seen + _SPREAD
        found = "" in station.alerts.open("silent")
        if not arrivals.live or (quiet < arrivals.interval.longest and not found):
            return None
        gap, excused = arrivals.longest_gap, arrivals.absences.expected(arrivals.seen)
        if arrivals.established and not station.stream.channels.on_change:
            found |= quiet > excused + 2 * gap
        # Stations are not all due at one moment, so one that is nearly silent counts too.
        patience = station.stream.patience
        if not found and quiet < max(patience - _SPREAD, patience / 3):
            return None
        return arrivals.seen + excused / 2, arrivals.seen + excused + gap + _SPREAD

    def onset(self, station: Member) -> float:
        return station.stream.arrivals.seen

    def grace(self, station: Member) -> float:
        return max(6 * station.stream.arrivals.longest_gap, _SPREAD)

    def last_return(self, station: Member) -> float | None:
        absences = station.stream.arrivals.absences.recent
        return max((start + length for start, length in absences if length >= _DAY), default=None)


class Standstill(Outage):
    rule, name, text = "not_running", "not_running", "stopped together, and would usually run now"

    def period(self, station: Member) -> Period | None:
        """A period around its stop, which widens as the stop lasts.

        Machines that miss the same morning's start may have stopped hours apart the evening before.
        """
        if (since := _rest(station).since) is None:
            return None
        margin = (station.now - since) / 4 + station.step
        return since - margin, since + margin

    def onset(self, station: Member) -> float:
        return _rest(station).since or station.now

    def grace(self, station: Member) -> float:
        return self.wait(station)

    def last_return(self, station: Member) -> float | None:
        return _rest(station).last_day_off

    def is_certain(self, station: Member) -> bool:
        cases = (case for _, _, case in station.alerts.state.each_case())
        return any(case.finding.rule == self.rule and case.held != "holiday" for case in cases)

    def wait(self, station: Member) -> float:
        return max(min((station.now - self.onset(station)) / 4, _LONGEST_WAIT), 2 * station.step)


def _rest(station: Member) -> RestRule:
    rule = station.rules["rest"]
    assert isinstance(rule, RestRule)
    return rule


OUTAGES = {outage.rule: outage for outage in (Silence(), Standstill())}
