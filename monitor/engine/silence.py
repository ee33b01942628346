"""Notices stations that have gone quiet.

All of this runs on the listening clock, which stands still while we are down, disconnected or
behind. So neither our own outage nor a step of the wall clock makes a station silent.
"""

import heapq
from collections.abc import Callable
from math import inf

from monitor.alerts.wording import listing
from monitor.engine.context import Feeds
from monitor.engine.judge import stand_down
from monitor.engine.ledger import Ledger
from monitor.engine.limits import continue_limits
from monitor.engine.peers import FEWEST
from monitor.engine.rhythm import PATIENCE
from monitor.engine.state import FleetState
from monitor.engine.station import Group, Station
from monitor.engine.steps import SHORTEST_SILENCE, Gatherer, reports_on_change
from monitor.records import Sample, format_duration

_BURST = 0.02
_SHORTEST_IDLE = 5.0  # also the grace after a death, in which the others of its fleet come in


class Silence:
    def __init__(
        self,
        fleet: FleetState,
        stations: dict[str, Station],
        ledger: Ledger,
        gatherer: Gatherer,
        feeds: Feeds,
        retire: Callable[[Station, float], None],
    ) -> None:
        self._fleet, self._stations, self._ledger = fleet, stations, ledger
        self._gatherer, self._feeds, self._retire = gatherer, feeds, retire
        self._due: list[tuple[float, str]] = []
        self.deferred: list[Station] = []  # to stand down or retire, once their steps are judged
        self._quiet: dict[str, list[str]] = {}  # per group, counted once a tick

    def hear(self, station: Station, sample: Sample, familiar: bool) -> None:
        """`familiar` says that these channels have come before."""
        state, fleet = station.state, self._fleet
        if state.live:
            gap = max(fleet.clock - state.heard, sample.time - state.newest)
            if gap > 0 and state.newest > 0:
                regular = familiar and gap >= max(state.arrivals.longest / 2, _BURST)
                state.arrivals.observe(gap, regular)
        state.heard, state.seen, state.live, state.dead = fleet.clock, fleet.now, True, sample.dead
        if station.due > fleet.clock + _SHORTEST_IDLE and (sample.dead or not state.open):
            self.look_at(station, fleet.clock + _SHORTEST_IDLE)
        if state.alerts and not sample.dead:
            self._ledger.resolve(state.alerts, "silent", fleet.now)

    @property
    def next_due(self) -> float:
        return self._due[0][0] if self._due else inf

    def look_at(self, station: Station, clock: float) -> None:
        station.due = clock
        heapq.heappush(self._due, (clock, station.name))

    def tick(self, groups: dict[str, Group]) -> list[Station]:
        """Returns the stations that it changed."""
        self._quiet.clear()
        for group in groups.values():
            if group.state.alerts:
                self._review(group)
        changed: list[Station] = []
        deferred, self.deferred = self.deferred, []
        for waiting in deferred:
            self.look_at(waiting, self._fleet.clock)
        while self._due and self._due[0][0] <= self._fleet.clock:
            due, name = heapq.heappop(self._due)
            station = self._stations.get(name)
            if station and station.due == due and self._visit(station):
                changed.append(station)
        return changed

    def _visit(self, station: Station) -> bool:
        state, settings, clock = station.state, station.settings, self._fleet.clock
        quiet, patience = clock - state.heard, _patience(station)
        idle = max(2 * (state.step or 0), 2 * state.arrivals.longest, _SHORTEST_IDLE)
        idle += settings.lateness
        ahead = [wait - quiet for wait in (idle, patience) if wait > quiet]
        if quiet >= idle and not state.dead and continue_limits(self._ledger, station, quiet):
            ahead.append(_SHORTEST_IDLE)
        self.look_at(station, clock + max(min(*ahead, patience, SHORTEST_SILENCE * 60), 0.5))
        if quiet >= idle:
            self._gatherer.close_all(station)
        paused = quiet >= patience and station.paused(self._fleet.now)
        aged = quiet >= max(patience, settings.alerts.retire_after)
        if (paused or aged) and state.judged < state.rows:
            self.deferred.append(station)
        elif paused:
            stand_down(self._ledger, station, self._fleet.now, "paused")
            state.heard, state.dead = clock, False
        elif aged:
            self._retire(station, self._fleet.now)
        elif quiet >= patience and state.live and "silent" not in state.alerts:
            self._fire(station, quiet)
        return quiet >= min(idle, patience)

    def _fire(self, station: Station, quiet: float) -> None:
        now, group = self._fleet.now, station.group
        if group and "silent" in group.state.alerts:
            return
        if group and (members := self._quiet_majority(group)):
            text = f"{len(members)} of {len(group.members)} stations fell silent together"
            self._ledger.fire_fleet(group, "silent", now, f"{text} ({listing(members)})", members)
            return
        text = f"nothing received for {format_duration(quiet)}"
        if station.state.dead:
            text = "its connection is lost"
        self._ledger.fire(
            station, "silent", round(now, 3), text + self._feeds.dependants(station.name)
        )

    def _quiet_majority(self, group: Group) -> list[str]:
        """Stations are not all due at the same moment, so a third of the way there counts."""
        if group.name not in self._quiet:
            clock, now = self._fleet.clock, self._fleet.now
            members = [m for m in group.members.values() if m.state.live and not m.silenced(now)]
            quiet = [m.name for m in members if clock - m.state.heard >= _patience(m) / 3]
            most = len(quiet) >= FEWEST and 2 * len(quiet) > len(members)
            self._quiet[group.name] = sorted(quiet) if most else []
        return self._quiet[group.name]

    def _review(self, group: Group) -> None:
        alerts, now = group.state.alerts, self._fleet.now
        if group.paused(now):
            group.state.change.reset()
            for key in list(alerts):
                self._ledger.resolve(alerts, key, now, "paused")
        elif "silent" in alerts and not self._quiet_majority(group):
            self._ledger.resolve(alerts, "silent", now)
            for member in group.members.values():  # the rest get time to follow
                member.state.heard = self._fleet.clock


def _patience(station: Station) -> float:
    state, alerts = station.state, station.settings.alerts
    if state.dead:
        return _SHORTEST_IDLE
    if alerts.silent_after:
        return alerts.silent_after
    if state.arrivals.gaps < 2 or reports_on_change(station):
        return alerts.retire_after  # nothing says when to expect it
    return max(PATIENCE * state.arrivals.longest, SHORTEST_SILENCE)
