"""The figures of the report on a period."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from statistics import median

from monitor.records import Action, Alert, format_duration
from monitor.rules.wording import listing
from monitor.worklist.case import rounded
from monitor.worklist.entry import Entry
from monitor.worklist.impact import Impact

BUDGETED = ("anomaly", "stuck")  # the kinds of alert that a model's budget is about
_IN_TEXT = 5
_NOT_WATCHED = {
    "silent": "is silent",
    "unwatched": "is not being scored",
    "warming": "is warming up",
    "paused": "is paused",
}


@dataclass(frozen=True)
class Period:
    first: float
    end: float
    entries: Sequence[Entry]  # the work list, ranked
    alerts: Sequence[Alert]  # those that were firing at some time in the period
    actions: Sequence[Action]  # that stand, oldest first
    conditions: Mapping[str, str]  # of every station, now
    budget: float  # the false alerts that the scored stations may raise in such a period
    unsurveyed: int = 0

    @cached_property
    def due(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.due]

    @cached_property
    def new(self) -> list[Entry]:
        return [entry for entry in self.due if entry.since >= self.first]

    @cached_property
    def closed(self) -> dict[str, list[Entry]]:
        """The entries that were closed in the period, by the result of their repair."""
        found: dict[str, list[Entry]] = {"worked": [], "failed": [], "checking": []}
        for entry in self.entries:
            if entry.repair and self.first <= entry.repair.time <= self.end:
                found[entry.repair.result].append(entry)
        return found

    @property
    def saved(self) -> list[Impact]:
        """By the repairs that worked, for each unit."""
        totals: dict[str, float] = defaultdict(float)
        for repair in (entry.repair for entry in self.closed["worked"]):
            if repair and repair.saved:
                totals[repair.saved.unit] += repair.saved.value
        return [Impact(rounded(value), unit) for unit, value in totals.items() if value > 0]

    @cached_property
    def fired(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.started >= self.first]

    @property
    def kinds(self) -> list[tuple[str, int]]:
        return [*Counter(alert.kind for alert in self.fired).most_common()]

    @cached_property
    def verdicts(self) -> Counter[str]:
        """Counts the budgeted alerts by their verdict: confirm, false_alarm, accept or none."""
        judging = ("confirm", "false_alarm", "accept")
        latest = {action.alert: action.type for action in self.actions if action.type in judging}
        return Counter(latest.get(a.id, "none") for a in self.fired if a.kind in BUDGETED)

    @cached_property
    def waits(self) -> list[float]:
        """From firing until the first action on it, for each alert that had one. Shortest first."""
        first = {action.alert: action.time for action in reversed(self.actions)}
        return sorted(max(first[a.id] - a.started, 0) for a in self.fired if a.id in first)

    @property
    def noisiest(self) -> list[tuple[str, int]]:
        return Counter(alert.station for alert in self.fired if alert.station).most_common(10)

    @cached_property
    def unwatched(self) -> dict[str, list[str]]:
        """The stations that are not being judged now, or were not for part of the period."""
        lapses: dict[tuple[str, str], float] = defaultdict(float)
        for station, why, start, end in self._lapses():
            lapses[station, why] += max(min(end, self.end) - max(start, self.first), 0)
        found = {n: [_NOT_WATCHED[c]] for n, c in self.conditions.items() if c in _NOT_WATCHED}
        for (station, why), seconds in lapses.items():
            if seconds:
                found.setdefault(station, []).append(f"{why} for {format_duration(seconds)}")
        return dict(sorted(found.items()))

    def _lapses(self) -> Iterator[tuple[str, str, float, float]]:
        for alert in self.alerts:
            end = alert.time if alert.status == "resolved" else inf
            if alert.kind == "silent" and alert.station:
                yield alert.station, f"sent no {alert.channel or 'readings'}", alert.onset, end
            elif alert.finding and alert.finding.rule == "silent":  # of a fleet
                yield from ((name, "sent no readings", alert.onset, end) for name in alert.members)
        for action in self.actions:
            if action.type == "silence" and action.station:
                yield action.station, "was silenced", action.start or 0, action.end or inf

    @property
    def load_text(self) -> str:
        counted, confirmed = self.verdicts.total(), self.verdicts["confirm"]
        return (
            f"Alerts: {len(self.fired)}. The models raised {counted}, of which {confirmed} were"
            f" confirmed and {self.verdicts['false_alarm']} marked false;"
            f" the budget allows {self.budget:.1f} false ones."
        )

    @property
    def wait_text(self) -> str:
        if not self.waits:
            return "Time to acknowledge: no alert was acknowledged."
        middle, longest = (format_duration(round(f(self.waits))) for f in (median, max))
        return (
            f"Time to acknowledge: {middle} at the median, {longest} at most."
            f" Not acknowledged: {len(self.fired) - len(self.waits)}."
        )

    def lines(self) -> list[str]:
        """A digest, the most important first."""
        lines = [f"Stations that need a visit: {len(self.due)}, of which {len(self.new)} are new."]
        if self.unsurveyed:
            lines[0] += f" {self.unsurveyed} stations are still to be looked at."
        for place, entry in enumerate(self.due[:_IN_TEXT], 1):
            cost = f" ({entry.impact.value:g} {entry.impact.unit})" if entry.impact else ""
            lines.append(f"{place}. {entry.station}{cost}: {entry.summary}")
        savings = " and ".join(f"{value:g} {unit}" for value, unit in self.saved)
        worked, failed, checking = map(len, self.closed.values())
        saving = f", saving {savings}" if savings else ""
        lines.append(f"Repairs: {worked} worked{saving}; {failed} failed; {checking} unchecked.")
        lines += [self.load_text, self.wait_text]
        if noisiest := [f"{station} ({count})" for station, count in self.noisiest[:_IN_TEXT]]:
            lines.append(f"Noisiest: {', '.join(noisiest)}.")
        unwatched = listing([*self.unwatched], _IN_TEXT) or "none"
        return [*lines, f"Not watched for all or part of the period: {unwatched}."]
