"""Finds counters, and the values that stand for "no reading"."""

import re

import numpy as np

from monitor.series import Array
from monitor.starter.dataset import Channel, TimeSeries, pooled
from monitor.starter.profile import Profile
from monitor.worklist.usage import increases

# All nines, the ends of integer types with any decimal point, and absolute zero.
_WELL_KNOWN = re.compile(r"9{3,}|12[78]|255|3276[78]|6553[456]|214748364[78]|429496729[45]|2731?5?")
_LOADS = ("power", "flow", "current", "speed", "vibration", "pressure")  # truly 0 when off
_LEVELS = (*_LOADS, "temperature", "humidity", "level")


def clean(profiles: list[Profile], all_zero_is_dead: bool) -> None:
    """Guesses `missing` and `counter`, and applies the sure ones to the series.

    `all_zero_is_dead` is for plant that cannot read zero on every channel, even when it is off.
    """
    outliers = {p.name: _far_values(p) for p in profiles}
    proven = {value for far in outliers.values() for value, sure in far.items() if sure}
    for profile in profiles:  # one system uses one placeholder
        outliers[profile.name] = {value: value in proven for value in outliers[profile.name]}
        sure = [value for value, certain in outliers[profile.name].items() if certain]
        profile.series = _without(profile.series, sure)
        _guess_counter(profile)
    zeros = {p.name: reason for p in profiles if (reason := _impossible_zero(p))}
    dead = _dead_times([p for p in profiles if p.name in zeros], profiles * all_zero_is_dead)
    for profile in profiles:
        zero = zeros.get(profile.name) or _zero_with_others(profile, dead)
        _guess_missing(profile, outliers[profile.name], zero)
        profile.series = _without(profile.series, [0.0] if zero else [])
        if profile.setting("counter"):
            rates = ((station, increases(*totals)) for station, totals in profile.series.items())
            profile.series = {s: TimeSeries(r.end, r.values) for s, r in rates if len(r.values)}


def _without(channel: Channel, values: list[float]) -> Channel:
    kept = {station: series.without(values) for station, series in channel.items()}
    return {station: series for station, series in kept.items() if len(series.values)}


def _guess_missing(profile: Profile, far: dict[float, bool], zero: str | None) -> None:
    sure = any(far.values()) or bool(zero)
    values = [value for value, certain in far.items() if certain or not sure]
    reasons = [f"{', '.join(f'{v:g}' for v in values)} lies far from all else"] * bool(values)
    if reasons or zero:
        evidence = "; ".join([*reasons, zero] if zero else reasons)
        written = [int(v) if v % 1 == 0 and abs(v) < 1e15 else v for v in values]
        profile.guess("missing", [*written, 0] if zero else written, evidence, sure)


def _far_values(profile: Profile) -> dict[float, bool]:
    """Exact values that recur far outside the channel's range; and whether that is sure."""
    values, counts = np.unique(pooled(profile.series), return_counts=True)
    values, counts = values[values != 0], counts[values != 0]
    if len(values) < 2:
        return {}
    found = {}
    for place in sorted({*range(len(values))[:3], *range(len(values))[-3:]}):
        value = float(values[place])
        known = bool(_WELL_KNOWN.fullmatch(_digits(value))) or abs(value) > 1e30
        rest = np.delete(values, place)
        low, high = np.percentile(rest, [10, 90], method="nearest")
        few = len(rest) < 10  # such as a switch, or a short capture
        margin = max(high - low, 2 * abs(high)) if few else (high - low) / 2
        near = counts[np.abs(values - value) < margin / 2].sum() - counts[place]
        apart = not low - margin <= value <= high + margin and near <= 0.02 * counts[place]
        if apart and (known or (counts[place] >= 3 and not few)):
            impossible = profile.quantity == "temperature" or value < 0 <= low
            found[value] = known or (impossible and "set-point" not in profile.traits)
    return found


def _digits(value: float) -> str:
    return f"{abs(value):.10g}".replace(".", "") if abs(value) > 99 else ""


def _guess_counter(profile: Profile) -> None:
    """A counter rises or stands. It falls only when it is reset, or by a rare glitch."""
    rises = resets = falls = 0
    for series in profile.series.values():
        totals = series.values[series.values != 0]
        change = np.diff(totals)
        reset = totals[1:] < 0.2 * totals[:-1]
        rises += int((change > 0).sum())
        resets += int(((change < 0) & reset).sum())
        falls += int(((change < 0) & ~reset).sum())
    named = profile.quantity in ("energy", "volume", "volume×temp") or "total" in profile.traits
    if profile.quantity in _LEVELS and not named:
        return
    if profile.traits & {"diagnostic", "label"} or falls > 0.03 * rises or resets > 0.2 * rises:
        return
    evidence = f"rises {rises:,} times and falls {falls + resets:,}"
    if named and pooled(profile.series).any():
        profile.guess(
            "counter", True, evidence if rises else "its name; it stands still here", rises > 1
        )
    elif rises >= 10:  # a tank that fills and is emptied would look like one that is reset
        profile.guess("counter", True, evidence, rises >= 30 and resets <= 0.005 * rises)


def _impossible_zero(profile: Profile) -> str | None:
    """Why a channel's zeros cannot be real, if so."""
    before, after, steps = [], [], []
    for series in profile.series.values():
        places = np.flatnonzero(series.values)
        values, across = series.values[places], np.diff(places) > 1
        before.append(values[:-1][across])
        after.append(values[1:][across])
        steps.append(np.abs(np.diff(values))[~across])
    if not sum(map(len, before)) or not sum(map(len, steps)):
        return None
    left, right = np.concatenate(before), np.concatenate(after)
    if profile.setting("counter"):
        resumed = int(((right >= left) & (right < 1.5 * left)).sum())
        return f"drops to 0 and resumes {resumed:,} times" if 2 * resumed > len(left) else None
    if profile.quantity in ("temperature", "humidity") and "difference" not in profile.traits:
        usual = 3 * np.percentile(np.concatenate(steps), 90)
        jumps = int((np.minimum(np.abs(left), np.abs(right)) > max(usual, 3)).sum())
        return f"jumps to 0 and back {jumps:,} times" if jumps > 0.1 * len(left) else None
    return None


def _dead_times(proven: list[Profile], everything: list[Profile]) -> dict[str, Array]:
    """By station, when a `proven` channel reads zero, or when all of `everything` do."""
    dead: dict[str, Array] = {}
    for station in {station for profile in (*proven, *everything) for station in profile.series}:
        own = [p.series[station] for p in proven if station in p.series]
        times = [np.empty(0), *(series.times[series.values == 0] for series in own)]
        if len(own := [p.series[station] for p in everything if station in p.series]) >= 3:
            alive = np.concatenate([series.times[series.values != 0] for series in own])
            moments, counts = np.unique(np.concatenate([s.times for s in own]), return_counts=True)
            times.append(np.setdiff1d(moments[counts >= 3], alive))
        dead[station] = np.concatenate(times)
    return dead


def _zero_with_others(profile: Profile, dead: dict[str, Array]) -> str | None:
    """A channel that is zero only while others have failed has failed with them."""
    zeros = shared = 0
    for station, series in profile.series.items():
        times = series.times[series.values == 0]
        zeros += len(times)
        shared += int(np.isin(times, dead.get(station, ())).sum())
    # For a load, taking a true zero for missing would hide that it has stopped.
    needed = 0.98 if profile.quantity in _LOADS else 0.75
    if zeros >= 3 and shared >= needed * zeros and len(np.unique(pooled(profile.series))) > 5:
        return f"{shared / zeros:.0%} of its zeros come when other channels fail"
    return None
