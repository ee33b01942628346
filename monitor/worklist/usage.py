"""The heat and the water that a substation used, from whichever channels its meter has.

Every channel is first made a rate that is constant between two readings. Sums over any period
follow from that, so hourly and daily readings of the same registers give the same figures.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from monitor.decode.units import conversion, factor
from monitor.diagnosis.meanings import AMOUNTS
from monitor.series import Array

HOUR = 3600.0
DAY = 86400.0
KWH_PER_M3_KELVIN = 1.163
LEAST_COOLING = 5.0  # K; a flow that is worked out from less is mostly the sensors' error
LEAST_PEERS = 3  # substations, for their median to say what is sound
SUPPLY, RETURN = "primary_supply_temp", "primary_return_temp"
FLOW_TIMES = {SUPPLY: "flow_times_supply_temp", RETURN: "flow_times_return_temp"}
MEANINGS = frozenset(("power", "flow", *AMOUNTS, *FLOW_TIMES, *FLOW_TIMES.values()))
NO_METER = "has no channel that means a heat meter's; `init heating --from FILE` finds them"

_STANDARD_UNITS = {"power": ("kW", "kWh"), "flow": ("m³/h", "m³")}
_LONGEST_GAP = 400 * DAY  # between two readings; beyond it, one of their times is wrong
_LEAP = 20  # times a counter's high rates, beyond which an increase is another meter's total


class Rate(NamedTuple):
    """A value for each of some periods, which are in time order and do not overlap."""

    start: Array
    end: Array
    values: Array
    counted: bool = False  # taken from a register, which misses nothing between two readings

    def at(self, times: Array) -> Array:
        """NaN outside the periods."""
        place = np.searchsorted(self.start, times, "right") - 1
        return np.where((place >= 0) & (times < self.end[place]), self.values[place], np.nan)


class Totals(NamedTuple):
    """What was used in each of some periods."""

    hours: Array  # that the readings cover
    heat: Array  # kWh
    volume: Array  # m³
    returned: Array  # m³·°C: the volume times its return temperature...
    returned_volume: Array  # ...for as much of it as that is known of


class Usage(NamedTuple):
    """Running totals at `times`, between which they rise evenly."""

    times: Array
    running: Totals
    metered: bool  # False with temperatures alone: the flow is then 1 under load, and else 0

    def between(self, edges: Array) -> Totals:
        """The totals of the periods from each edge to the next."""
        levels = np.array([np.interp(edges, self.times, total) for total in self.running])
        return Totals(*(levels[:, 1:] - levels[:, :-1]))


def is_substation(meanings: Iterable[str]) -> bool:
    """Whether channels of these meanings tell a substation's cooling."""
    known = set(meanings)
    return (
        known >= {SUPPLY, RETURN}
        or known >= {"flow", *FLOW_TIMES.values()}
        or ("heat_power" in known and not known.isdisjoint(("flow", "volume")))
    )


def held(times: Array, values: Array) -> Rate:
    """Holds each reading until the next. Before a long gap, it is held for one usual interval."""
    gaps = np.diff(times)
    if not len(gaps):
        return Rate(gaps, gaps, gaps)
    gaps = np.append(gaps, np.median(gaps[-5:]))
    before = np.concatenate([gaps[1:2], gaps[:-1]])
    return Rate(times, times + np.where(gaps > 1.5 * before, before, gaps), values)


def increases(times: Array, totals: Array) -> Rate:
    """A register's increase per hour. A fall or a leap, as when meters are swapped, is none.

    Zeros after other totals, and a lone total out of line with its neighbours, are passed over.
    """
    if (totals[1:] < totals[:-1]).any():
        real = (totals != 0) | (np.maximum.accumulate(totals) == 0)
        times, totals = times[real], totals[real]
        before, middle, after = totals[:-2], totals[1:-1], totals[2:]
        strays = 1 + np.flatnonzero((before <= after) & ((middle < before) | (middle > after)))
        times, totals = np.delete(times, strays), np.delete(totals, strays)
    gaps = times[1:] - times[:-1]
    rates = (totals[1:] - totals[:-1]) / gaps * HOUR
    rising = np.sort(rates[rates > 0])
    high = rising[int(0.9 * (len(rising) - 1))] if len(rising) else 0.0
    kept = (rates >= 0) & (rates <= _LEAP * high) & (gaps < _LONGEST_GAP)
    return Rate(times[:-1][kept], times[1:][kept], rates[kept], counted=True)


def scale_of(meaning: str, unit: str | None, per: float = HOUR) -> float:
    """What turns a channel's values into kW or m³/h. A counter's are its increase in `per`."""
    rate_unit, total_unit = _STANDARD_UNITS.get(AMOUNTS.get(meaning, meaning), ("", ""))
    if not unit or not rate_unit:
        return HOUR / per
    unit = re.sub(r"^t\b", "m³", re.sub(r"^kg\b", "l", unit))  # of water
    return factor(unit, rate_unit) or (factor(unit, total_unit) or 1) * HOUR / per


def standard(values: Array, meaning: str, unit: str | None, per: float = HOUR) -> Array:
    """In °C, kW or m³/h; an amount in kWh or m³."""
    if meaning in FLOW_TIMES:
        scale, offset = conversion(unit or "°C", "°C") or (1, 0)
        return values * scale + offset
    return values * scale_of(meaning, unit, per)


def lack_of(meanings: Mapping[str, str]) -> str:
    """Why a station with these channels, by meaning, cannot tell its cooling. Empty if it can."""
    if is_substation(meanings):
        return ""
    if "heat_power" in meanings:
        return (
            f"has no volume or flow, nor both primary temperatures, beside {meanings['heat_power']}"
        )
    if SUPPLY in meanings or RETURN in meanings:
        return "has only one of the primary temperatures, and no heat meter"
    return NO_METER


def usage_or_reason(rates: Mapping[str, Rate], meanings: Mapping[str, str]) -> Usage | str:
    for amount in AMOUNTS.keys() & rates.keys():
        changes = np.diff(rates[amount].values)
        rises, falls = np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)
        if rises >= 5 and falls < 0.05 * rises:
            return f"has a total that only rises; set `counter: true` for {meanings[amount]}"
    return usage_of(rates) or "has too few readings"


def usage_of(by_meaning: Mapping[str, Rate]) -> Usage | None:
    """Usage from rates in standard units. None if the cooling cannot be computed from them."""
    rates = {meaning: rate for meaning, rate in by_meaning.items() if len(rate.values)}
    for amount, meaning in AMOUNTS.items():
        if amount in rates and not (meaning in rates and rates[meaning].counted):
            start, end, used, _ = rates[amount]
            rates[meaning] = Rate(start, end, used * HOUR / (end - start), counted=True)
    if not rates:
        return None
    edges = np.unique(np.concatenate([times for rate in rates.values() for times in rate[:2]]))
    middles, hours = (edges[:-1] + edges[1:]) / 2, np.diff(edges) / HOUR
    unknown = np.full(len(hours), np.nan)
    power, flow, supply, back, supplied, returned = (
        rates[meaning].at(middles) if meaning in rates else unknown
        for meaning in ("power", "flow", SUPPLY, RETURN, *FLOW_TIMES.values())
    )
    cooling, metered = np.maximum(supply - back, 0), "power" in rates or "flow" in rates
    if not metered and np.isfinite(cooling).any():
        flow = (cooling > np.nanquantile(cooling, 0.9) / 2).astype(float)
    flow = _first_known(flow, power / np.maximum(cooling, LEAST_COOLING) / KWH_PER_M3_KELVIN)
    flow = np.maximum(flow, 0)
    carried = KWH_PER_M3_KELVIN * _first_known(supplied - returned, flow * cooling)
    counted = "power" in rates and rates["power"].counted
    power = _first_known(power, carried) if counted else _first_known(carried, power)
    returned = _first_known(returned, flow * back)
    known = np.isfinite(power + flow)
    if not known.any():
        return None
    returned_flow = np.where(np.isfinite(returned), flow, 0)
    amounts = np.array([known, power, flow, returned, returned_flow]) * hours
    running = np.zeros((len(amounts), len(edges)))
    np.cumsum(np.where(known & np.isfinite(amounts), amounts, 0), axis=1, out=running[:, 1:])
    covered = slice(known.argmax(), len(edges) - known[::-1].argmax())
    return Usage(edges[covered], Totals(*running[:, covered]), metered)


def _first_known(best: Array, otherwise: Array) -> Array:
    return np.where(np.isnan(best), otherwise, best)
