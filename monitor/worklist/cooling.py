"""How well a substation cools its water, and the excess flow that poor cooling costs.

Cooling is the primary supply less the primary return. The excess flow is the water that a
station drew, less what the same heat would have needed at a sound cooling.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.series import Array
from monitor.worklist.readings import DAY, HOUR, Readings

_KWH_PER_M3_KELVIN = 1.163
_ROOM = 20.0  # °C; no station can cool its water below this
_LEAST_COOLING = 5.0  # K; a flow that is worked out from less is mostly the sensors' error
_LEAST_PEERS = 3
# In kW and m³/h. An energy or a volume is a counter's, whose rate is taken per hour.
_FACTORS = {
    "power": {"W": 1e-3, "MW": 1e3, "Wh": 1e-3, "MWh": 1e3, "GJ": 277.8, "GJ/h": 277.8},
    "flow": {"l/h": 1e-3, "l": 1e-3, "l/min": 0.06, "l/s": 3.6, "kg/h": 1e-3, "kg/s": 3.6},
}
_FACTORS["flow"] |= {"m³/s": 3600, "m3/s": 3600, "gpm": 0.2271}


class Meter(NamedTuple):
    """What a heat meter shows, by step."""

    times: Array
    cooling: Array
    return_temp: Array
    flow: Array  # m³/h; where it is not `metered`, 1 under load and else 0
    metered: bool


class Sound(NamedTuple):
    """The cooling and the return temperature of a sound station, at some times."""

    times: Array
    cooling: Array
    return_temp: Array


class Shortfall(NamedTuple):
    """A station against a sound one, over a period. Means are weighted by flow."""

    cooling: float
    sound: float
    warmer: float  # K by which its return is above the peers'; NaN if that is not known
    excess: float | None  # m³ a day

    def is_poor(self, margin: float) -> bool:
        """A station that is only sent cooler water than its peers is not to blame."""
        return self.sound - self.cooling >= margin and not self.warmer < margin / 2


def is_substation(meanings: Iterable[str]) -> bool:
    """Whether channels of these meanings tell a substation's cooling."""
    return {"primary_supply_temp", "primary_return_temp"} <= set(meanings)


def meter_of(readings: Readings) -> Meter | None:
    if not is_substation(readings.channels):
        return None
    back = _standard(readings, "primary_return_temp")
    cooling = np.maximum(_standard(readings, "primary_supply_temp") - back, 0)
    flow = _standard(readings, "flow")
    by_power = _standard(readings, "power") / np.maximum(cooling, _LEAST_COOLING)
    flow = np.where(np.isnan(flow), by_power / _KWH_PER_M3_KELVIN, flow)
    if not (metered := bool(np.isfinite(flow).any())) and np.isfinite(cooling).any():
        flow = (cooling > np.nanquantile(cooling, 0.9) / 2).astype(float)
    kept = np.isfinite(cooling + flow)
    flow = np.maximum(flow[kept], 0)
    return Meter(readings.series.start[kept], cooling[kept], back[kept], flow, metered)


def _standard(readings: Readings, meaning: str, expected: bool = False) -> Array:
    """In °C, kW or m³/h."""
    channel = readings.channels.get(meaning, "")
    values, unit = readings.values(channel, expected), readings.unit(channel) or ""
    if unit == "°F":
        return (values - 32) / 1.8
    rate = HOUR / own.per if (own := readings.settings.channel(channel)).counter else 1
    return values * rate * _FACTORS.get(meaning, {}).get(unit.replace("L", "l"), 1)


def sound_of_peers(meters: Iterable[Meter]) -> Sound | None:
    """The median of the stations that are under load, hour by hour: so in the same weather."""
    loaded = [meter for meter in meters if meter.flow.any()]
    if len(loaded) < _LEAST_PEERS:
        return None
    hours = np.unique(np.concatenate([meter.times // HOUR for meter in loaded]))
    table = np.full((2, len(loaded), len(hours)), np.nan)
    for row, meter in enumerate(loaded):
        hour = np.searchsorted(hours, meter.times // HOUR)
        flow = np.where(meter.flow > 0.1 * np.quantile(meter.flow, 0.9), meter.flow, 0)
        total = np.bincount(hour, flow, len(hours))
        for part, values in enumerate((meter.cooling, meter.return_temp)):
            sums = np.bincount(hour, flow * values, len(hours))
            np.divide(sums, total, out=table[part, row], where=total > 0)
    enough = np.isfinite(table[0]).sum(axis=0) >= _LEAST_PEERS
    if not enough.any():
        return None
    return Sound((hours[enough] + 0.5) * HOUR, *np.nanmedian(table[:, :, enough], axis=1))


def fixed_sound(cooling: float) -> Sound:
    return Sound(np.zeros(1), np.array([cooling]), np.array([np.nan]))


def expected_sound(readings: Readings) -> Sound | None:
    """The station's own cooling, had its return been what its model expected."""
    back = _standard(readings, "primary_return_temp", expected=True)
    cooling = _standard(readings, "primary_supply_temp") - back
    known = np.isfinite(cooling)
    return Sound(readings.series.start[known], cooling[known], back[known]) if known.any() else None


def shortfall(meter: Meter, sound: Sound, first: float, end: float) -> Shortfall | None:
    """Over the steps in [first, end). None if the station drew no hot water then."""
    times, cooling, back, flow = (
        column[slice(*np.searchsorted(meter.times, (first, end)))] for column in meter[:4]
    )
    wanted = np.maximum(np.interp(times, sound.times, sound.cooling), _LEAST_COOLING)
    flow = np.where(back + cooling - wanted >= _ROOM, flow, 0)
    if not (total := float(flow.sum())):
        return None
    warmer = back - np.interp(times, sound.times, sound.return_temp)
    excess = max(float(flow @ (1 - cooling / wanted)) / len(times) * DAY / HOUR, 0.0)
    own, peers, above = (float(flow @ values) / total for values in (cooling, wanted, warmer))
    return Shortfall(own, peers, above, excess if meter.metered else None)


def poor_since(meter: Meter, sound: Sound, margin: float, least_days: int) -> float | None:
    """When a run of poorly cooled days began, if it lasts until the last day with any load.

    Most of its last seven days must miss the margin. A day within half the margin ends it.
    """
    if not len(meter.times):
        return None
    end, run, since = float(meter.times[-1]) + 1e-3, [], None
    while end > meter.times[0]:
        if day := shortfall(meter, sound, end - DAY, end):
            if not day.is_poor(margin / 2):
                break
            run.append(day)
            since = float(meter.times[np.searchsorted(meter.times, end - DAY)])
        end -= DAY
    week = [day.is_poor(margin) for day in run[:7]]
    return since if len(run) >= least_days and 2 * sum(week) > len(week) else None
