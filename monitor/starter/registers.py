"""Recognises a heat meter's registers, and derives what they tell of the water.

Heat in kWh is 1.163 × m³ × K. So energy over volume is the cooling, and a register of volume ×
temperature over volume is that temperature. Names and units propose; these ratios decide.
"""

import keyword
from functools import cache
from itertools import permutations

import numpy as np

from monitor.series import Array
from monitor.starter.dataset import correlation, side_by_side
from monitor.starter.profile import Guess, Profile, exact_duration
from monitor.worklist.usage import DAY, FLOW_TIMES, KWH_PER_M3_KELVIN, RETURN, SUPPLY, scale_of

MAX_COUNTERS = 8  # that are compared with each other

_POWER_UNITS = ("kW", "MW", "GJ/h", "W", "MJ/h")
_STEADY = 2.5  # K by which a ratio of registers may usually move from one step to the next


def guess_registers(profiles: list[Profile]) -> tuple[list[Guess], Guess | None]:
    """Gives registers their meanings. Returns derived channels, and a step that they need."""
    counters = [p for p in profiles if p.setting("counter") and p.series and not p.setting("role")]
    counters = [p for p in counters if not p.traits & {"electric", "hot water", "cold"}]
    energies, volumes, weighted = (
        [p for p in counters[:MAX_COUNTERS] if p.quantity in (*quantities, None)]
        for quantities in (("energy", "power"), ("volume", "flow"), ("volume×temp", "energy"))
    )
    ratio = cache(_ratio)

    def cooling(energy: Profile, unit: str, volume: Profile) -> float:
        return ratio(energy, volume) * scale_of("power", unit) / KWH_PER_M3_KELVIN

    # With all four registers, the cooling by the energy equals the supply less the return.
    fits = [
        (abs(np.log(cooling(e, unit, v) / drop)), unit, e, v, supply, back)
        for v in volumes
        for supply, back in permutations(weighted, 2)
        if 5 < ratio(back, v) < ratio(supply, v) < 160
        if (drop := ratio(supply, v) - ratio(back, v))
        for e in energies
        for unit in ([e.unit] if e.unit else _POWER_UNITS)
        if len({e, v, supply, back}) == 4 and ratio(e, v) > 0
    ]
    if fits and (best := min(fits, key=lambda fit: fit[0]))[0] < 0.05:
        miss, unit, energy, volume, supply, back = best
        evidence = f"{energy.name} is 1.163 × ({supply.name} − {back.name}), within {miss:.1%}"
        _name_meter(energy, unit, volume, evidence, True)
        derived = []
        for register, temperature in ((supply, SUPPLY), (back, RETURN)):
            mean = f"{ratio(register, volume):.0f} °C on a usual day"
            register.guess("means", FLOW_TIMES[temperature], f"over {volume.name}, it is {mean}")
            register.guess("role", "record", f"judged as {temperature}")
            derived.append(Guess(temperature, f"{_term(register)} / {_term(volume, 'flow')}", mean))
        return derived, _guess_step(back, volume, 1)

    # With only energy and volume, their ratio must be a likely cooling.
    pairs = [(e, v) for e in energies for v in volumes if e is not v and ratio(e, v) > 0]
    for energy, volume in sorted(pairs, key=lambda pair: sum(not p.quantity for p in pair)):
        units = [energy.unit] if energy.unit else _POWER_UNITS
        coolings = {unit: cooling(energy, unit, volume) for unit in units}
        unit = min(coolings, key=lambda unit: abs(np.log(coolings[unit] / 30)))
        named = bool(energy.quantity) + bool(volume.quantity)
        alike = correlation(*side_by_side(energy.series, volume.series, DAY)) > 0.7
        if 3 < coolings[unit] < 90 and (named == 2 or alike):
            evidence = f"{energy.name} over {volume.name} is a cooling of {coolings[unit]:.0f} K"
            _name_meter(energy, unit, volume, evidence, named > 0)
            scale = scale_of("power", unit) / KWH_PER_M3_KELVIN
            text = f"{scale:.5g} * {_term(energy)} / {_term(volume, 'flow')}"
            step = _guess_step(energy, volume, scale) if named else None
            return [Guess("cooling", text, "in K: heat is 1.163 × m³ × K", named > 0)], step
    return [], None


def _per_m3(register: Profile, volume: Profile, seconds: float) -> Array:
    """A register's increase for each m³, in periods of that length. NaN where nothing flowed."""
    a, b = side_by_side(register.series, volume.series, seconds)
    return np.where(b > 0, a / b / scale_of("flow", volume.unit), np.nan)


def _ratio(register: Profile, volume: Profile) -> float:
    """On a usual day. Single hours are mostly rounding."""
    days = _per_m3(register, volume, DAY)
    return float(np.nanmedian(days)) if np.isfinite(days).any() else np.nan


def _term(profile: Profile, meaning: str = "") -> str:
    """A channel as a formula names it, in the standard unit of the meaning."""
    name, scale = profile.name, scale_of(meaning, profile.unit)
    is_plain = name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
    text = name if is_plain else repr(name)
    return text if scale == 1 else f"({scale:.6g} * {text})"


def _name_meter(energy: Profile, unit: str, volume: Profile, evidence: str, sure: bool) -> None:
    energy.guess("means", "heat_power", f"a heat meter: {evidence}", sure)
    volume.guess("means", "flow", "the heat meter's volume", sure)
    if not energy.unit:
        energy.guess("unit", unit, f"that of its rate, if {volume.name} is in m³", sure)


def _guess_step(register: Profile, volume: Profile, kelvins: float) -> Guess | None:
    """The shortest step in which the registers move by enough digits to be divided."""
    own = max(series.interval for series in volume.series.values())
    jumps = {}
    for step in (own, *(hours * 3600.0 for hours in (1, 3, 6, 12, 24) if hours * 3600 > own)):
        changes = np.nan_to_num(np.abs(np.diff(_per_m3(register, volume, step))), nan=np.inf)
        jumps[step] = kelvins * np.median(changes) if len(changes) >= 20 else 0
    step = next((step for step, jump in jumps.items() if jump <= _STEADY), max(jumps))
    evidence = "in shorter steps, ratios of the registers are mostly rounding"
    return Guess("step", exact_duration(step), evidence) if step > own else None
