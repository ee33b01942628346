"""Guesses what each channel `means`, from its name and unit, and from how heat behaves."""

import re

import numpy as np

from monitor.decode.units import conversion
from monitor.diagnosis.meanings import AMOUNTS, MEANINGS, canonical
from monitor.starter.dataset import correlation, pooled, side_by_side
from monitor.starter.profile import Profile
from monitor.worklist.usage import DAY

_PLAUSIBLE = {"outdoor": (-60, 55), "water": (0, 200)}  # °C


def guess_meanings(profiles: list[Profile], heating: bool) -> None:
    measured = [
        p for p in profiles if p.series and "difference" not in p.traits and not p.setting("role")
    ]
    for profile in measured:
        if canonical(profile.name) in MEANINGS.keys() - AMOUNTS:
            profile.guess("means", profile.name.casefold(), "its name")
    _merge_duplicates(measured, heating)
    for profile in measured:
        if meaning := _by_name(profile, heating):
            basis = "its name and unit" if profile.unit else "its name"
            evidence = f"{basis}, as a rate" if profile.setting("counter") else basis
            profile.guess("means", meaning, evidence)
    if heating:
        pipes = [p for p in measured if _may_be_temperature(p, "water")]
        _guess_outdoor([p for p in measured if _may_be_temperature(p, "outdoor")], pipes)
        _guess_pipes([p for p in pipes if not p.setting("means")])
    for profile in profiles:
        if profile.unit and profile.setting("counter"):
            evidence = f"the rate of a total in {profile.unit}"
            profile.guess("unit", _rate_unit(profile.unit), evidence)
        elif profile.unit:
            profile.guess("unit", profile.unit, "as the data has it")


def _rate_unit(unit: str) -> str:
    return unit[:-1] if re.fullmatch(r"(?i).?Wh", unit) else f"{unit}/h".replace("m3", "m³")


def _by_name(profile: Profile, heating: bool) -> str | None:
    quantity, traits = profile.quantity, profile.traits
    if profile.setting("role") or "hot water" in traits:
        return None
    if profile.setting("counter"):
        quantity = AMOUNTS.get(quantity or "", quantity if quantity == "flow" else None)
    if quantity == "temperature":
        if "outdoor" in traits and _may_be_temperature(profile, "outdoor"):
            return "outdoor_temp"
        return next((f"{part}_temp" for part in ("bearing", "motor") if part in traits), None)
    if "not water" in traits and (heating or quantity in ("flow", "pressure")):
        return None
    if quantity == "pressure" and "suction" in traits and not heating:
        return "suction_pressure"
    if heating and traits & {"secondary", "motor", "electric", "cold"}:
        return None
    known = ("power", "flow", "pressure", *AMOUNTS) if heating else MEANINGS.keys() - AMOUNTS
    if quantity in known and not traits & {"weather", "outdoor"}:
        return "heat_power" if heating and quantity == "power" else quantity
    return None


def _merge_duplicates(profiles: list[Profile], heating: bool) -> None:
    """A meter reports both a total and its rate. Of the two, the longer record is judged."""
    counters = [profile for profile in profiles if profile.setting("counter")]
    rates = [p for p in profiles if p.quantity in (None, "power", "flow")]
    rates = [p for p in rates if not p.setting("counter") and not p.setting("role")]
    for counter in counters[:10]:
        for other in rates[:30]:
            if (scale := _rate_scale(counter, other)) is None:
                continue
            longer = _days(counter) > 1.1 * _days(other)
            kept, spare = (counter, other) if longer else (other, counter)
            evidence = f"{other.name} is {scale:.4g} times the rate of {counter.name}"
            spare.guess("role", "record", f"says the same as {kept.name}: {evidence}")
            quantity = other.quantity or AMOUNTS.get(counter.quantity or "")
            if heating and quantity != "flow" and (quantity or len(counters) == 1):
                kept.guess("means", "heat_power", f"a heat meter: {evidence}")
                if longer and not counter.unit and scale == 1000 and other.unit in (None, "kW"):
                    counter.guess("unit", "MW", f"if {other.name} is in kW")
            break
    if heating and len(counters) == 1 and not (counters[0].quantity or counters[0].setting("role")):
        counters[0].guess(
            "means", "heat_power", "if this, the only counter, is the heat meter", False
        )


def _days(profile: Profile) -> int:
    return sum(len(series.means(DAY).times) for series in profile.series.values())


def _rate_scale(counter: Profile, other: Profile) -> float | None:
    """The factor between two units, if the other channel is the counter's rate in another."""
    rate, value = side_by_side(counter.series, other.series)
    if correlation(rate, value) < 0.7 or value[rate == 0].sum() > 0.05 * value.sum():
        return None
    ratio = value.sum() / rate.sum()
    # Units differ by powers of a thousand, or by the 3.6 between watt-hours and joules.
    scales = (base * 1000.0**power for base in (1, 3.6, 1 / 3.6) for power in (-1, 0, 1))
    return next((scale for scale in scales if abs(ratio / scale - 1) < 0.05), None)


def _may_be_temperature(profile: Profile, of: str) -> bool:
    """Of the `outdoor` air, or of `water` in a pipe. The values must bear the name out."""
    traits, quantity = profile.traits, profile.quantity
    if profile.setting("counter") or "role" in profile.guesses or "hot water" in traits:
        return False
    if of == "water" and (traits & {"not water", "outdoor"}):
        return False
    scale, offset = conversion(profile.unit or "°C", "°C") or (1, 0)
    low, high = np.percentile(pooled(profile.series), [1, 99]) * scale + offset
    lowest, highest = _PLAUSIBLE[of]
    if quantity == "temperature":  # with no unit, it may be in °F
        return bool(lowest <= low and high <= (highest if profile.unit else 1.8 * highest + 32))
    unlike_a_load = traits & {"supply", "return", "outdoor"} or not 0 <= low <= 3
    plausible = lowest <= low < high <= highest and unlike_a_load
    return bool(plausible) and quantity is None and "unexplained" not in traits


def _guess_outdoor(candidates: list[Profile], pipes: list[Profile]) -> None:
    """It is the coldest, and the water gets hotter as it falls."""
    if not candidates or any(p.setting("means") == "outdoor_temp" for p in candidates):
        return
    coldest = min(candidates, key=lambda p: ("outdoor" not in p.traits, _loaded(p)))
    hottest = max(pipes, key=_loaded, default=coldest)
    if "outdoor" in coldest.traits:
        coldest.guess("means", "outdoor_temp", "its name")
    elif _loaded(coldest) < 35 and not coldest.traits & {"supply", "return", "not water"}:
        r = correlation(*side_by_side(coldest.series, hottest.series))
        evidence = f"the coldest, and {hottest.name} rises as it falls (r = {r:.2f})"
        if r < -0.3:
            coldest.guess("means", "outdoor_temp", evidence, r < -0.5)


def _loaded(profile: Profile) -> float:
    """A temperature under load. Idle pipes all cool to that of the room."""
    return float(np.percentile(pooled(profile.series), 80))


def _guess_pipes(temperatures: list[Profile]) -> None:
    """Heat flows downhill: a supply is hotter than its return, a primary than its secondary."""
    hottest_first = sorted(temperatures, key=_loaded, reverse=True)
    pipes = {
        way: [p for p in hottest_first if p.traits & {"supply", "return"} == {way}]
        for way in ("supply", "return")
    }
    if not any(pipes.values()):
        _guess_unnamed_pipes([p for p in hottest_first if _loaded(p) > 25])
        return
    sides: dict[tuple[str, str], Profile] = {}
    for way, found in pipes.items():
        for side in ("primary", "secondary"):
            named = [profile for profile in found if side in profile.traits]
            unnamed = [p for p in found if not p.traits & {"primary", "secondary"}]
            if profile := next((p for p in named + unnamed if p not in sides.values()), None):
                sides[side, way] = profile
    for (side, way), profile in sides.items():
        supply, back = sides.get((side, "supply")), sides.get((side, "return"))
        evidence, sure = "its name", side in profile.traits or len(pipes[way]) <= 2
        if supply and back:
            drop = _loaded(supply) - _loaded(back)
            evidence += f"; under load, {supply.name} is {drop:.0f} degrees above {back.name}"
            sure = sure and drop >= 0
        profile.guess("means", f"{side}_{way}_temp", evidence, sure)


def _guess_unnamed_pipes(hottest_first: list[Profile]) -> None:
    order = {
        2: ("primary_supply", "primary_return"),
        4: ("primary_supply", "secondary_supply", "primary_return", "secondary_return"),
    }.get(len(hottest_first), ())
    for place, (profile, pipe) in enumerate(zip(hottest_first, order, strict=False), 1):
        evidence = f"number {place} in warmth of {len(order)} pipes, at {_loaded(profile):.0f}"
        # A primary return may be warmer than the secondary supply, or colder.
        sure = profile.quantity == "temperature" and place in (1, len(order))
        sure &= not any("unexplained" in other.traits for other in hottest_first)
        profile.guess("means", f"{pipe}_temp", evidence, sure)
