"""One `fleet` alert for stations that fall silent, or stand still, together.

Each station keeps its own finding, held back as "merged". So one that stays away when the rest
have come back gets an alert of its own.
"""

from collections import Counter
from collections.abc import Mapping
from math import inf

from msgspec import field

from monitor.alerts import flapping, sharing
from monitor.alerts.log import AlertLog
from monitor.alerts.outages import OUTAGES, Member, Outage
from monitor.alerts.owner import Alerts
from monitor.alerts.sharing import FEWEST, Label, Period, overlap
from monitor.alerts.state import AlertsState, Case
from monitor.config.root import Config
from monitor.records import Finding, State
from monitor.rules.rule import Ended
from monitor.rules.wording import listing

RULE = "fleet"
_STRAGGLERS = 0.1  # the share of an incident's stations that may still be away when it ends
_RECOUNT_SECONDS = 3600.0


class Incident(State):
    outage: str
    period: Period  # the period within which it began
    members: set[str]
    label: Label | None = None  # if set, only stations with this label may join
    reviewed: float = -inf
    ended: float | None = None


class MergingState(State):
    alerts: AlertsState = field(default_factory=AlertsState)
    incidents: dict[str, Incident] = {}  # by the key of their alert; kept while they may return


class Merging:
    def __init__(
        self, config: Config, state: MergingState, log: AlertLog, stations: Mapping[str, Member]
    ) -> None:
        self._config, self._incidents, self._stations = config, state.incidents, stations
        self._log, self.alerts = log, Alerts(log, state.alerts, config)
        # Three caches, so that a finding does not cost a pass over all stations.
        self._periods: dict[str, tuple[float, dict[str, Period]]] = {}
        self._gathering: tuple[float, Period] = -inf, (0, 0)
        self._totals: tuple[float, int, dict[Label, int]] = -inf, 0, {}

    def hold(self, name: str, case: Case) -> str | None:
        """Why this station's finding should not page by itself, if it should not."""
        outage, now = OUTAGES.get(case.finding.rule), self._log.now
        if outage is None or (case.kind == "silent" and case.channel):
            return None
        station = self._stations[name]
        if outage.is_holiday(station, self._config.timezone):
            return "holiday"
        if (period := outage.period(station)) is None:
            return None
        for key, incident in self._incidents.items():
            if incident.outage == outage.rule and overlap(period, incident.period):
                if incident.ended is None and self._may_join(station, key):
                    incident.members.add(name)
                    return "merged"
                if name in incident.members and now < (incident.ended or 0) + outage.grace(station):
                    return "merged"  # most are back, and the rest get time to follow
        may_wait = now < case.opened + outage.wait(station)
        if may_wait and now < self._gathering[0] and overlap(period, self._gathering[1]):
            return "gathering"
        names = sharing.at_one_time(self._all_periods(outage) | {name: period}, period)
        failed = [other for other in names if outage.is_certain(self._stations[other])]
        if may_wait and len(names) >= FEWEST and len(failed) < len(names):
            self._gathering = now + station.step / 2, period
            return "gathering"
        if len(failed) < FEWEST:
            return None
        labels = {other: self._labels(self._stations[other]) for other in failed}
        needed = sharing.beyond_chance(len(self._stations), period)
        members, label = sharing.with_one_cause(name, labels, self._label_totals(), needed)
        if members:
            self._begin(Incident(outage.rule, period, set(members), label), labels)
        return "merged" if members else None

    def review(self, rule: str) -> None:
        """Ends the incidents of this finding whose stations have come back."""
        now = self._log.now
        for key, incident in list(self._incidents.items()):
            if (
                incident.outage != rule
                or 0 <= now - incident.reviewed < len(incident.members) / 1e3
            ):
                continue
            incident.reviewed = now
            if incident.ended is None:
                self._follow(key, incident)
            elif now - incident.ended > max(flapping.window(self._config, 0), _RECOUNT_SECONDS):
                del self._incidents[key]
        if rule == "silence" and self.alerts.state.cases:
            self.alerts.settle(now)

    def take_over(self) -> None:
        """After a start, ends or creates incidents so that they match the open alerts."""
        cases = self.alerts.open(RULE)
        for key, incident in self._incidents.items():
            if key not in cases and incident.ended is None:
                incident.ended = self._log.now
        for key, case in cases.items():
            known = self._incidents.get(key)
            if case.alert and (known is None or known.ended is not None):
                outage = case.finding.rule if case.finding.rule in OUTAGES else "silence"
                period = -inf, case.alert.started
                self._incidents[key] = Incident(outage, period, {*case.alert.members})

    def _may_join(self, station: Member, key: str) -> bool:
        """Whether a station may join this incident without a page.

        One from a group that the alert does not cover may not: its receivers were not told.
        """
        alert, label = self.alerts.firing(RULE, key), self._incidents[key].label
        if station.name in self._incidents[key].members:
            return True
        told = alert is not None and station.alerts.group in (None, alert.group, *alert.groups)
        return told and (label is None or label in self._labels(station))

    def _begin(self, incident: Incident, labels: Mapping[str, set[Label]]) -> None:
        now, names = self._log.now, sorted(incident.members)
        key = f"{incident.outage} {names[0]} {now:.0f}"
        for earlier_key, earlier in self._incidents.items():
            same = 2 * len(earlier.members & {*names}) > len(earlier.members | {*names})
            if same and earlier.outage == incident.outage and earlier.ended is not None:
                # The same key makes a gateway that keeps failing count as flapping.
                key = earlier_key
        self._incidents[key] = incident
        stations, outage = [self._stations[name] for name in names], OUTAGES[incident.outage]
        groups = {station.alerts.group for station in stations}
        group = next(iter(groups)) if len(groups) == 1 else None
        totals, own = self._label_totals(), Label("", f"the group {group}")
        among = totals.get(own, len(names)) if group else len(self._stations)
        shared = sorted(
            set.intersection(*(labels[name] for name in names)),
            key=lambda label: (totals.get(label, 0), -len(label.text), label),
        )
        text = f"{group}: " * bool(group)
        text += f"{len(names)} of {max(among, len(names))} stations {outage.text}"
        if telling := [label.text for label in shared if totals.get(label, 0) < among]:
            text += f"; they share {' and '.join(telling[:2])}"
        row = self._config.info_for(names[0])
        self.alerts.announce(
            "fleet",
            key,
            now,
            f"{text} ({listing(names)})",
            severity=(stations[0].settings if group else self._config).alerts.severity_of("fleet"),
            group=group,
            groups=() if group else tuple(sorted(filter(None, groups))),
            members=tuple(names),
            info={label.column: row[label.column] for label in shared if label.column},
            finding=Finding(outage.name, min(map(outage.onset, stations))),
        )

    def _follow(self, key: str, incident: Incident) -> None:
        outage, now, count = OUTAGES[incident.outage], self._log.now, len(incident.members)
        case = self.alerts.open(RULE).get(key)
        if case and case.alert and not incident.members.issubset(case.alert.members):
            self.alerts.amend(case, members=(*sorted(incident.members.union(case.alert.members)),))
        fates: Counter[str] = Counter()
        for name in incident.members:
            if (station := self._stations.get(name)) is None or station.paused:
                fates["paused" if station else "retired"] += 1
            else:
                fates[
                    "away" if overlap(outage.period(station), incident.period) else "recovered"
                ] += 1
        away = fates.pop("away", 0)
        if 2 * away <= count and (away < FEWEST or away <= _STRAGGLERS * count):
            incident.ended = now
            self.alerts.take(RULE, [Ended(key, now, max(sorted(fates), key=lambda f: fates[f]))])

    def _all_periods(self, outage: Outage) -> dict[str, Period]:
        """The period of each station that may be in this outage. The list is briefly cached."""
        now = self._log.now
        time, periods = self._periods.get(outage.rule, (-inf, {}))
        fresh = 0 <= now - time < len(self._stations) // 1000 / 10
        stations = (
            filter(None, map(self._stations.get, periods)) if fresh else self._stations.values()
        )
        periods = {
            station.name: period
            for station in stations
            if (period := outage.period(station))
            and not (station.paused or station.alerts.is_silenced(now))
        }
        self._periods[outage.rule] = time if fresh else now, periods
        return periods

    def _labels(self, station: Member) -> set[Label]:
        name, topic = station.name, station.stream.topic
        return {*sharing.labels_of(name, topic, station.alerts.group, self._config.info_for(name))}

    def _label_totals(self) -> dict[Label, int]:
        (time, size, totals), now = self._totals, self._log.now
        if abs(now - time) > _RECOUNT_SECONDS or abs(len(self._stations) - size) > size / 100:
            counts = Counter(label for s in self._stations.values() for label in self._labels(s))
            totals = {label: count for label, count in counts.items() if count >= FEWEST}
            self._totals = now, len(self._stations), totals
        return totals
