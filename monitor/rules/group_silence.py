"""A `fleet` alert in place of many `silent` ones, when most of a group falls silent together."""

from collections.abc import Mapping
from math import inf

from monitor.config.detection import Detection
from monitor.records import Finding
from monitor.rules.rule import Ended, Found, GroupRule, Open, Reports, Watched
from monitor.rules.wording import listing
from monitor.steps.interval import PATIENCE, SHORTEST_SILENCE
from monitor.steps.stream import SHORTEST_IDLE

FEWEST = 3  # stations that make a fleet
_REVIEW_SECONDS = 1.0  # and a thousandth of a second for each member


def patience_with(station: Watched) -> float:
    """The seconds of quiet after which a station is silent."""
    arrivals, settings = station.stream.state.arrivals, station.settings.alerts
    if arrivals.dead:
        return SHORTEST_IDLE  # in which the deaths of the rest of its fleet come in
    if settings.silent_after:
        return settings.silent_after
    if not arrivals.established or station.stream.channels.on_change:
        return settings.retire_after  # nothing says when to expect it
    # After a long gap it may have slowed down, which the next gap will show.
    return max(PATIENCE * arrivals.interval.longest, 1.2 * arrivals.interval.last, SHORTEST_SILENCE)


class GroupSilenceRule(GroupRule):
    """Times are on the listening clock."""

    asked: bool = False  # a member is overdue, and waits to hear whether it is alone
    listened: float = 0.0
    reviewed: float = -inf
    fell: float = -inf  # when the alert fired
    ended: float = -inf
    away: list[str] = []  # the members that it is about

    def covers(self, station: Watched, quiet: float) -> bool:
        """Whether this overdue station is, or may yet be, part of the group's alert."""
        heard, patience = station.stream.state.arrivals.heard, patience_with(station)
        if self.away:
            return heard <= self.fell
        if heard <= self.fell and heard + quiet < self.ended + patience:
            return True  # most are back, and the rest get time to follow
        self.asked |= self.reviewed < heard + patience
        return self.reviewed < heard + patience

    def on_tick(
        self, now: float, listened: float, members: Mapping[str, Watched], open: Open
    ) -> Reports:
        self.listened = listened
        if not open:
            self.away = []
        elif not self.away:
            self.fell = listened - 1
            self.away = [
                n for n, m in members.items() if m.stream.state.arrivals.heard < listened - 1
            ]
        due = self.away and listened - self.reviewed >= _REVIEW_SECONDS + len(members) / 1000
        if not (self.asked or due):
            return
        self.asked, self.reviewed = False, listened
        if self.away:
            listed = [members[name] for name in self.away if name in members]
            still = [m for m in listed if m.stream.state.arrivals.heard <= self.fell]
            if len(still) < FEWEST or 2 * len(still) <= len(listed):
                self.away, self.ended = [], listened
                yield Ended("silent", now)
            return
        expected = [member for member in members.values() if _is_expected(member)]
        # Stations are not all due at the same moment, so a third of the way there counts.
        quiet = sorted(
            member.name
            for member in expected
            if listened - member.stream.state.arrivals.heard >= patience_with(member) / 3
        )
        if len(quiet) >= FEWEST and 2 * len(quiet) > len(expected):
            self.away, self.fell = quiet, listened
            text = f"{len(quiet)} of {len(expected)} stations fell silent together"
            text += f" ({listing(quiet)})"
            yield Found(
                "fleet", "silent", Finding("silent", now), now, lambda *_: text, members=(*quiet,)
            )

    @staticmethod
    def applies(finding: Finding, settings: Detection) -> bool:
        return True


def _is_expected(member: Watched) -> bool:
    """False for passing ids, for stations under maintenance, and for those long gone."""
    live = member.stream.state.arrivals.live
    known = patience_with(member) < member.settings.alerts.retire_after
    return live and known and not member.excused
