"""Guesses what each channel `means`, from its name and unit, and from how heat behaves."""

import re

import numpy as np

from monitor.diagnosis.meanings import MEANINGS, canonical
from monitor.starter.dataset import correlation, pooled, side_by_side
from monitor.starter.profile import Profile

_RATES = {"energy": "power", "volume": "flow"}
_RATE_UNITS = {"m3": "m³/h", "l": "l/h"}


def guess_meanings(profiles: list[Profile], heating: bool) -> None:
    measured = [
        p for p in profiles if p.series and "difference" not in p.traits and not p.setting("role")
    ]
    for profile in measured:
        if canonical(profile.name) in MEANINGS:
            profile.guess("means", profile.name.casefold(), "its name")
    _merge_duplicates(measured, heating)
    for profile in measured:
        if meaning := _by_name(profile, heating):
            profile.guess("means", meaning, _basis(profile))
    if heating:
        _guess_outdoor([p for p in measured if _may_be_temperature(p)])
        _guess_pipes([p for p in measured if _may_be_temperature(p) and not p.setting("means")])
    for profile in profiles:
        if profile.unit and profile.setting("counter"):
            profile.guess(
                "unit", _rate_unit(profile.unit), f"the rate of a total in {profile.unit}"
            )
        elif profile.unit:
            profile.guess("unit", profile.unit, "as the data has it")


def _basis(profile: Profile) -> str:
    if profile.setting("counter"):
        return f"the rate of a counter of {profile.quantity}"
    return "its name and unit" if profile.unit else "its name"


def _rate_unit(unit: str) -> str:
    return unit[:-1] if re.fullmatch(r"(?i).?Wh", unit) else _RATE_UNITS.get(unit, f"{unit}/h")


def _by_name(profile: Profile, heating: bool) -> str | None:
    quantity, traits = profile.quantity, profile.traits
    if profile.setting("role") or "hot water" in traits:
        return None
    if profile.setting("counter"):
        quantity = _RATES.get(quantity or "", quantity if quantity == "flow" else None)
    if quantity == "temperature":
        parts = [part for part in ("bearing", "motor", "outdoor") if part in traits]
        return f"{parts[0]}_temp" if parts else None
    if quantity == "pressure" and "suction" in traits and not heating:
        return "suction_pressure"
    if heating and (
        quantity not in ("power", "flow", "pressure") or traits & {"secondary", "motor", "electric"}
    ):
        return None
    if quantity in MEANINGS and "weather" not in traits:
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
            quantity = other.quantity or _RATES.get(counter.quantity or "")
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
    return sum(len(series.means(86400).times) for series in profile.series.values())


def _rate_scale(counter: Profile, other: Profile) -> float | None:
    """The factor between two units, if the other channel is the counter's rate in another."""
    rate, value = side_by_side(counter.series, other.series)
    if correlation(rate, value) < 0.7 or value[rate == 0].sum() > 0.05 * value.sum():
        return None
    ratio = value.sum() / rate.sum()
    # Units differ by powers of a thousand, or by the 3.6 between watt-hours and joules.
    scales = (base * 1000.0**power for base in (1, 3.6, 1 / 3.6) for power in (-1, 0, 1))
    return next((scale for scale in scales if abs(ratio / scale - 1) < 0.05), None)


def _may_be_temperature(profile: Profile) -> bool:
    if profile.setting("counter") or profile.suspected("role") or "hot water" in profile.traits:
        return False
    low, high = np.percentile(pooled(profile.series), [1, 99])
    named = profile.quantity is None and profile.traits & {"supply", "return", "outdoor"}
    plausible = profile.quantity is None and -50 < low < high < 160 and (low < 0 or low > 3)
    return profile.quantity == "temperature" or bool(plausible or (named and high < 260))


def _guess_outdoor(temperatures: list[Profile]) -> None:
    """It is the coldest, and the water gets hotter as it falls."""
    if not temperatures or any(p.setting("means") == "outdoor_temp" for p in temperatures):
        return
    named = [profile for profile in temperatures if "outdoor" in profile.traits]
    coldest, *others = named or sorted(temperatures, key=_loaded)
    if named:
        coldest.guess("means", "outdoor_temp", "its name")
    elif others and _loaded(coldest) < 35 and not coldest.traits & {"supply", "return"}:
        r = correlation(*side_by_side(coldest.series, others[-1].series))
        evidence = f"the coldest, and {others[-1].name} rises as it falls (r = {r:.2f})"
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
        profile.guess("means", f"{pipe}_temp", evidence, sure)
