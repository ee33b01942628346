"""A `fleet` alert in place of many `silent` ones, when most of a group falls silent together."""

from collections.abc import Mapping
from math import inf

from monitor.alerts.owner import Alerts
from monitor.alerts.rule import GroupRule, Watched
from monitor.alerts.wording import listing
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

    def on_tick(self, listened: float, members: Mapping[str, Watched], alerts: Alerts) -> None:
        self.listened = listened
        due = self.away and listened - self.reviewed >= _REVIEW_SECONDS + len(members) / 1000
        if not (self.asked or due):
            return
        self.asked, self.reviewed, now = False, listened, alerts.log.now
        if self.away:
            listed = [members[name] for name in self.away if name in members]
            still = [m for m in listed if m.stream.state.arrivals.heard <= self.fell]
            if len(still) < FEWEST or 2 * len(still) <= len(listed):
                self.away, self.ended = [], listened
                alerts.resolve("fleet", now, "silent")
            return
        expected = [member for member in members.values() if _is_expected(member, now)]
        # Stations are not all due at the same moment, so a third of the way there counts.
        quiet = sorted(
            member.name
            for member in expected
            if listened - member.stream.state.arrivals.heard >= patience_with(member) / 3
        )
        if len(quiet) >= FEWEST and 2 * len(quiet) > len(expected):
            self.away, self.fell = quiet, listened
            text = f"{len(quiet)} of {len(expected)} stations fell silent together"
            alerts.announce("fleet", "silent", now, f"{text} ({listing(quiet)})", members=(*quiet,))

    def review(self, alerts: Alerts) -> None:
        alert = alerts.firing("fleet", "silent")
        if alert and not self.away:
            self.fell = self.listened
        self.away = list(alert.members) if alert else []


def _is_expected(member: Watched, now: float) -> bool:
    """False for passing ids, for stations under maintenance, and for those long gone."""
    live, alerts = member.stream.state.arrivals.live, member.alerts
    known = patience_with(member) < member.settings.alerts.retire_after
    return live and known and not alerts.firing("silent") and not alerts.under("silence", now)
