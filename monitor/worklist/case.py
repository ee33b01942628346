"""All that is on record about one station, and what its history says of a fault's cost."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from monitor.config.channels import formula
from monitor.config.detection import Detection
from monitor.diagnosis.meanings import channels_by_meaning
from monitor.records import Action, Alert
from monitor.worklist import cooling
from monitor.worklist.entry import EXCESS_FLOW, Impact, Record
from monitor.worklist.readings import DAY, Readings

LOOK_BACK = 90 * DAY  # the age of the oldest alert or reading that counts
_WEEK = 7 * DAY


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
        return cooling.is_substation(channels_by_meaning(self.present, self.settings))

    @cached_property
    def week(self) -> Readings:
        return self.read(self.newest - _WEEK, self.end)

    def between(self, first: float, end: float) -> Readings:
        """Substations have their week read anyway; for other plant it may be very long."""
        if self.substation and first >= self.newest - _WEEK:
            return self.week.between(first, end)
        return self.read(first, end)

    def _sound(self, first: float) -> cooling.Sound | None:
        if (fixed := self.settings.worklist.sound_cooling) is not None:
            return cooling.fixed_sound(fixed)
        return self.peers(_WEEK if first >= self.newest - _WEEK else LOOK_BACK)

    def poor_since(self, repaired: float | None) -> float | None:
        """Since when it has cooled poorly. After a repair, only the time since then counts."""
        if not self.substation:
            return None
        margin, since = self.settings.worklist.cooling_margin, None
        for span in (_WEEK, LOOK_BACK):  # the long history only where the whole week was poor
            first = max(self.newest - span, repaired or -math.inf)
            sound = self._sound(first)
            if not sound or not (meter := cooling.meter_of(self.between(first, self.end))):
                break
            least_days = 1 if first == repaired else 3
            since = cooling.poor_since(meter, sound, margin, least_days) or since
            if since is None or since > self.newest - span + DAY:
                break
        return since

    def shortfall(self, first: float, end: float) -> cooling.Shortfall | None:
        """Against the setting or the peers; without either, against what the model expected."""
        if not self.substation:
            return None
        readings = self.between(first, end)
        sound = self._sound(first) or cooling.expected_sound(readings)
        meter = cooling.meter_of(readings)
        return cooling.shortfall(meter, sound, first, end) if meter and sound else None

    def impact(self, first: float, end: float) -> Impact | None:
        """What the station costs over [first, end), by the config's formula or its excess flow."""
        settings = self.settings.worklist
        if settings.impact:
            with suppress(KeyError, ArithmeticError):  # it lacks something that the formula needs
                value = formula(settings.impact)(self._terms(self.between(first, end)))
                if math.isfinite(value):
                    return Impact(rounded(value), settings.impact_unit)
        shortfall = self.shortfall(first, end)
        if shortfall is None or shortfall.excess is None:
            return None
        return Impact(rounded(shortfall.excess), EXCESS_FLOW)

    def _terms(self, readings: Readings) -> dict[str, float]:
        """What a formula can name: the station table's numbers, and means while it ran."""
        terms = {}
        for name, text in self.info.items():
            with suppress(ValueError):
                terms[name] = float(text)
        for channel in readings.series.channels:
            for name, expected in ((channel, False), (f"expected.{channel}", True)):
                values = readings.values(channel, expected)[readings.running]
                if np.isfinite(values).any():
                    terms[name] = float(np.nanmean(values))
        return terms


def rounded(value: float) -> float:
    return float(f"{value:.3g}")
