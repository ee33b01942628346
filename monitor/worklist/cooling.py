"""How well a substation has lately cooled its water, and the excess flow that this costs.

Cooling is the primary supply less the primary return. The excess flow is the water that a
station drew, less what the same heat would have needed at a sound cooling.
"""

from collections.abc import Iterable
from math import nan
from typing import NamedTuple

import numpy as np

from monitor.config.worklist import WorklistSettings
from monitor.series import Array
from monitor.worklist.readings import Readings
from monitor.worklist.usage import (
    DAY,
    KWH_PER_M3_KELVIN,
    LEAST_COOLING,
    LEAST_PEERS,
    RETURN,
    SUPPLY,
    Usage,
)

_ROOM = 20.0  # °C; no station can cool its water below this
_SCATTER = 4.0  # K by which sound stations differ, through their buildings and their sensors


class Sound(NamedTuple):
    """The cooling and the return temperature of a sound station, each from its time on."""

    times: Array
    cooling: Array
    return_temp: Array


class Shortfall(NamedTuple):
    """A station against a sound one, over a period. Means are weighted by flow."""

    cooling: float
    sound: float
    warmer: float  # K by which its return is above the peers'; NaN if that is not known
    excess: float | None  # m³ a day
    heat: float | None  # kWh a day

    @property
    def figures(self) -> tuple[float, float, float | None, float | None]:
        """Those that an `impact` formula may name."""
        return self.cooling, self.sound, self.heat, self.excess

    def is_poor(self, settings: WorklistSettings, share: float = 1.0) -> bool:
        """Whether the shortfall justifies a visit. `share` scales the thresholds.

        A station that is only sent cooler water than its peers is not to blame.
        """
        # Without a flow there is no cost to confirm the shortfall, so the margin is doubled.
        usual = 2 * _SCATTER if self.excess is None else _SCATTER
        margin = share * (settings.cooling_margin or usual)
        costly = self.excess is None or self.excess >= share * settings.min_excess_flow
        only_sent_cooler = self.warmer < margin / 2  # False where the return is not known
        return costly and self.sound - self.cooling >= margin and not only_sent_cooler


def sound_of_peers(usages: Iterable[Usage]) -> Sound | None:
    """The median of the peers under load, for each day, so that the weather is the same."""
    loaded = [usage for usage in usages if usage.running.volume[-1]]
    if len(loaded) < LEAST_PEERS:
        return None
    days = np.unique(np.concatenate([_days(*usage.times[[0, -1]]) for usage in loaded]))
    table = np.full((2, len(loaded), len(days) - 1), nan)
    for row, usage in enumerate(loaded):
        used = usage.between(days)
        flow = used.volume / np.maximum(used.hours, 1e-9)
        busy = flow > 0.1 * np.quantile(flow[used.hours > 0], 0.9)
        np.divide(used.heat, KWH_PER_M3_KELVIN * used.volume, out=table[0, row], where=busy)
        busy &= used.returned_volume > 0
        np.divide(used.returned, used.returned_volume, out=table[1, row], where=busy)
    enough = np.isfinite(table[0]).sum(axis=0) >= LEAST_PEERS
    if not enough.any():
        return None
    cooling, back = table[:, :, enough]
    known, usual_back = np.isfinite(back).any(axis=0), np.full(enough.sum(), nan)
    usual_back[known] = np.nanmedian(back[:, known], axis=0)
    return Sound(days[:-1][enough], np.nanmedian(cooling, axis=0), usual_back)


def _days(first: float, end: float) -> Array:
    """The midnights around a period."""
    return np.arange(first // DAY, end // DAY + 2) * DAY


def fixed_sound(cooling: float) -> Sound:
    return Sound(np.zeros(1), np.array([cooling]), np.array([nan]))


def expected_sound(readings: Readings) -> Sound | None:
    """The station's own cooling, had it been what its model expected."""
    back = readings.standard(RETURN, expected=True)
    cooling = readings.standard(SUPPLY) - back
    cooling = np.where(np.isnan(cooling), readings.standard("cooling", expected=True), cooling)
    known = np.isfinite(cooling)
    return Sound(readings.series.start[known], cooling[known], back[known]) if known.any() else None


def shortfall(usage: Usage, sound: Sound, first: float, end: float) -> Shortfall | None:
    """Over [first, end). None if the station drew no hot water then."""
    inner = usage.times[slice(*np.searchsorted(usage.times, (first, end)))]
    edges = np.concatenate([[first], inner, [end]])
    used = usage.between(edges)
    if (volume := float(used.volume.sum())) <= 0:
        return None
    then = np.maximum(np.searchsorted(sound.times, edges[:-1], "right") - 1, 0)
    wanted = np.maximum(sound.cooling[then], LEAST_COOLING)
    heat, days = float(used.heat.sum()), float(used.hours.sum()) / 24
    cooling, sound_cooling = heat / volume / KWH_PER_M3_KELVIN, float(used.volume @ wanted) / volume
    back = float(used.returned.sum()) / (float(used.returned_volume.sum()) or nan)
    if back + cooling - sound_cooling < _ROOM:
        return None
    warmer = back - float(used.volume @ sound.return_temp[then]) / volume
    if not usage.metered:
        return Shortfall(cooling, sound_cooling, warmer, None, None)
    excess = volume - float((used.heat / wanted).sum()) / KWH_PER_M3_KELVIN
    return Shortfall(cooling, sound_cooling, warmer, max(0.0, round(excess / days, 6)), heat / days)


def poor_since(
    usage: Usage, sound: Sound, settings: WorklistSettings, first: float, least_days: int
) -> float | None:
    """When a run of poorly cooled days began, if it lasts until the last day with any load.

    Most of its last seven days must be poor. A day that is not even half as poor ends it.
    """
    first, end = max(first, float(usage.times[0])), float(usage.times[-1])
    run, since = [], None
    while end > first + 1:
        start = max(end - DAY, first)
        if day := shortfall(usage, sound, start, end):
            if not day.is_poor(settings, 0.5):
                break
            run.append(day)
            since = start
        end = start
    week = [day.is_poor(settings) for day in run[:7]]
    return since if len(run) >= least_days and 2 * sum(week) > len(week) else None
