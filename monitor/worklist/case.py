"""All that is on record about one station, and what its history says of a fault's cost."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from monitor.config.detection import Detection
from monitor.config.worklist import FIGURES
from monitor.diagnosis.meanings import channels_by_meaning
from monitor.records import Action, Alert
from monitor.worklist import cooling
from monitor.worklist.entry import Record
from monitor.worklist.impact import EXCESS_FLOW, Impact, by_formula, table_numbers
from monitor.worklist.ranking import NO_PEERS
from monitor.worklist.readings import MARGIN, Readings
from monitor.worklist.usage import DAY, NO_METER, Usage, is_substation, lack_of

LOOK_BACK = 90 * DAY  # the age of the oldest alert or reading that counts
_WEEK = 7 * DAY
_LEAST_DAYS = 3  # of poor cooling, for a station to be listed without an alert


@dataclass
class Case:
    station: str
    settings: Detection
    newest: float  # the time of its newest reading
    alerts: Sequence[Alert]  # newest first, each as it last stood
    actions: Sequence[Action]  # newest first, without those that were undone
    present: Mapping[str, float]  # each channel's newest reading
    read: Callable[[float, float], Readings]  # its steps in [first, end)
    peers: Callable[[float], cooling.Sound | None]  # over at least so many seconds, up to now
    info: Mapping[str, str] = field(default_factory=dict)  # its row in the station table
    work: Sequence[Action] = ()  # standing actions on its job, newest first
    records: Mapping[int, Record] = field(default_factory=dict)  # by the id of such an action

    @property
    def end(self) -> float:
        return self.newest + 1e-3

    def unit(self, channel: str) -> str | None:
        return self.read(self.end, self.end).unit(channel)

    @cached_property
    def substation(self) -> bool:
        return is_substation(channels_by_meaning(self.present, self.settings))

    @cached_property
    def week(self) -> Readings:
        return self.read(self.newest - _WEEK - MARGIN, self.end)

    def between(self, first: float, end: float) -> Readings:
        """The steps of a period. A substation's last week is read anyway, and is reused."""
        if self.substation and first >= self.newest - _WEEK:
            return self.week.between(first, end)
        return self.read(first, end)

    def _usage(self, first: float, end: float) -> Usage | None:
        if first >= self.newest - _WEEK:
            return self.week.usage
        return self.read(first - MARGIN, end + MARGIN).usage

    def why_unjudged(self) -> str:
        """Why its cooling cannot be compared. Empty if it can be, or this is not a substation."""
        if lack := lack_of(channels_by_meaning(self.present, self.settings)):
            has_registers = any(self.settings.channel(name).counter for name in self.present)
            return lack if lack != NO_METER or has_registers else ""
        if (usage := self.week.usage) is None or usage.running.hours[-1] < 24 * _LEAST_DAYS - 1:
            return f"has under {_LEAST_DAYS} days of readings in its last week"
        return "" if self._sound(self.newest) else NO_PEERS

    def _sound(self, first: float) -> cooling.Sound | None:
        if (fixed := self.settings.worklist.sound_cooling) is not None:
            return cooling.fixed_sound(fixed)
        return self.peers(_WEEK if first >= self.newest - _WEEK else LOOK_BACK)

    def poor_since(self, repaired: float | None) -> float | None:
        """Since when it has cooled poorly. After a repair, only the time since then counts."""
        if not self.substation:
            return None
        since = None
        for span in (_WEEK, LOOK_BACK):  # the long history only where the whole week was poor
            first = max(self.newest - span, repaired or -math.inf)
            sound = self._sound(first)
            if not sound or not (usage := self._usage(first, self.end)):
                break
            least_days = 1 if first == repaired else _LEAST_DAYS
            since = (
                cooling.poor_since(usage, sound, self.settings.worklist, first, least_days) or since
            )
            if since is None or since > self.newest - span + DAY:
                break
        return since

    def shortfall(self, first: float, end: float) -> cooling.Shortfall | None:
        """Its cooling against `sound_cooling` or the peers, or else against the model's."""
        if not self.substation:
            return None
        sound = self._sound(first) or cooling.expected_sound(self.between(first, end))
        if not sound or not (usage := self._usage(first, end)):
            return None
        # Whole steps, and at least one: a step's readings stand for all of it.
        edges = np.searchsorted(usage.times, (first, end)).clip(max=len(usage.times) - 1)
        start, stop = usage.times[max(min(edges[0], edges[1] - 1), 0)], usage.times[edges[1]]
        if first >= self.end or stop < first:
            return None
        return cooling.shortfall(usage, sound, start, stop)

    def impact(self, first: float, end: float) -> Impact | None:
        """What the station costs over [first, end), by the config's formula or its excess flow."""
        settings, shortfall = self.settings.worklist, self.shortfall(first, end)
        figures = zip(FIGURES, shortfall.figures, strict=True) if shortfall else ()
        terms = {name: figure for name, figure in figures if figure is not None}
        impact = Impact(terms["excess_flow"], EXCESS_FLOW) if "excess_flow" in terms else None
        if settings.impact:
            terms = table_numbers(self.info) | _means(self.between(first, end)) | terms
            impact = by_formula(settings, terms) or impact
        return impact and impact._replace(value=rounded(impact.value))


def _means(readings: Readings) -> dict[str, float]:
    """Each channel's mean and mean expected value, over the steps at which the machine ran."""
    means = {}
    for channel in readings.series.channels:
        for name, expected in ((channel, False), (f"expected.{channel}", True)):
            values = readings.values(channel, expected)[readings.running]
            if np.isfinite(values).any():
                means[name] = float(np.nanmean(values))
    return means


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
