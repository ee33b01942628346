"""Guesses about the stations as a whole: groups, peers, the idle season and their timing."""

from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.diagnosis.meanings import canonical
from monitor.series import Array, Indices, Mask
from monitor.starter.dataset import TimeSeries, correlation, together
from monitor.starter.profile import Guess, Profile, exact_duration
from monitor.worklist.usage import DAY

MAX_GROUPS = 5  # further kinds of station join the largest
IDLE_LOAD = 0.05  # of a station's load on a busy day
IDLE_DAYS = 45  # in a row, to make a season
RELIABLY = 0.8  # working days in a week of the season, against those of the busiest week
SILENCES_A_MONTH = 0.5  # that a station's ordinary gaps may raise

_LOADS = ("power", "flow", "current", "speed")
_ROUND_WAITS = (300, 900, 1800, 3600, 7200, 3 * 3600, 6 * 3600, 12 * 3600, DAY)


class Group(NamedTuple):
    stations: list[str]
    guesses: list[Guess]
    idle: Mask | None = None  # by day of the year, if the group has a season


def guess_groups(
    profiles: list[Profile], channels: dict[str, set[str]], heating: bool
) -> list[Group]:
    """Stations with the same channels and season. The largest group comes last."""
    kinds: list[list[str]] = []
    for station, own in channels.items():
        alike = (k for k in kinds if len(own & channels[k[0]]) >= 0.5 * len(own | channels[k[0]]))
        if kind := next(alike, None):
            kind.append(station)
        elif len(kinds) < 50:
            kinds.append([station])
    groups = []
    for kind in sorted(kinds, key=len)[-MAX_GROUPS:]:
        activity = {s: days for s in kind if (days := _active_days(profiles, s)) is not None}
        season, idle = _guess_season(list(activity.values()))
        always = [s for s, days in activity.items() if idle is not None and _runs_in(days, idle)]
        if always:
            groups.append(Group(always, _guess_peers(profiles, always, heating)))
        if rest := [station for station in kind if station not in always]:
            groups.append(Group(rest, _guess_peers(profiles, rest, heating) + season, idle))
    return sorted(groups, key=lambda group: len(group.stations))


def _guess_peers(profiles: list[Profile], stations: list[str], heating: bool) -> list[Guess]:
    if len(stations) < 2:
        return []
    found = [
        correlation(*together(profile.series[a], profile.series[b]))
        for profile in [p for p in profiles if not p.setting("role")][:20]
        for a, b in pairwise([station for station in stations if station in profile.series][:10])
    ]
    known = [r for r in found if r]
    alike = float(np.median(known)) if known else 0.0
    evidence = f"{len(stations)} stations with the same channels"
    evidence += f", which move together (r = {alike:.2f})" if alike > 0.5 else ""
    return [Guess("peers", True, evidence, heating or (alike > 0.5 and len(stations) > 2))]


def _load(profiles: list[Profile], station: str) -> TimeSeries | None:
    """The longest record of how hard a station works, or else its water's cooling."""
    own = [(canonical(str(p.setting("means"))), p) for p in profiles if station in p.series]
    loads = [p.series[station] for meaning, p in own if meaning in _LOADS or p.setting("counter")]
    if loads:
        return max(loads, key=lambda series: len(series.times))
    pipes = {meaning: profile.series[station].means(DAY) for meaning, profile in own}
    if (hot := pipes.get("primary_supply_temp")) and (cold := pipes.get("primary_return_temp")):
        days, a, b = np.intersect1d(hot.times, cold.times, return_indices=True)
        return TimeSeries(days, hot.values[a] - cold.values[b])
    return None


def _day_of_year(times: Array) -> Indices:
    days = (times // DAY).astype("datetime64[D]")
    return np.asarray(days - days.astype("datetime64[Y]"), np.intp).clip(max=364)


def _active_days(profiles: list[Profile], station: str) -> Array | None:
    """For each day of the year, on how many such days the station was busy, and how many idle."""
    load = _load(profiles, station)
    if load is None or len((daily := load.means(DAY)).times) < IDLE_DAYS:
        return None
    if (busy_day := np.percentile(daily.values, 90)) <= 0:
        return None
    busy, days = daily.values > IDLE_LOAD * busy_day, _day_of_year(daily.times)
    return np.array([np.bincount(days[which], minlength=365) for which in (busy, ~busy)], float)


def _runs_in(activity: Array, period: Mask) -> bool:
    busy, idle = activity[:, period].sum(axis=1)
    return bool(busy > max(idle, 20))


def _guess_season(stations: list[Array]) -> tuple[list[Guess], Mask | None]:
    """From the longest stretch of the year in which the stations do not reliably work."""
    resting = [activity for activity in stations if activity[1].sum() >= IDLE_DAYS]
    total = np.sum(resting or [np.zeros((2, 365))], axis=0)
    week = np.sum([np.roll(total, shift, axis=1) for shift in range(-3, 4)], axis=0)
    # Not the days on which they sometimes run: a model cannot learn from a plant that is off.
    working = week[0] / np.maximum(week.sum(axis=0), 1)
    busy_days = np.flatnonzero(working > RELIABLY * working.max())
    if not len(busy_days):
        return [], None
    pauses = np.diff(busy_days, append=busy_days[0] + 365)
    last = int(busy_days[pauses.argmax()])
    idle_days = np.arange(last + 1, last + pauses.max()) % 365
    seen = total.sum(axis=0)[idle_days] > 0
    if (total[1] > total[0])[idle_days].sum() < IDLE_DAYS:
        return [], None
    # Where the data lacks one end of the pause, the season may well reach further.
    sure = bool(seen[:14].any() and seen[-14:].any())
    first_day, last_day = (
        f"{date(2025, 1, 1) + timedelta(day % 365):%m-%d}"
        for day in (last + int(pauses.max()), last)
    )
    share = total[1, idle_days].sum() / total[:, idle_days].sum()
    evidence = f"outside it, no load on {share:.0%} of days"
    evidence += "" if sure else "; the data lacks one end"
    guess = Guess("season", {"from": first_day, "to": last_day}, evidence, sure)
    return [guess], np.isin(np.arange(365), idle_days) if sure else None


def guess_step(profiles: list[Profile]) -> Guess | None:
    """Where the reporting interval has changed, the longer one lets all of the history count."""
    longest: dict[str, TimeSeries] = {}
    for profile in profiles:
        for station, series in profile.series.items():
            longest[station] = max(longest.get(station, series), series, key=lambda s: len(s.times))
    changes = [pair for series in longest.values() if (pair := _changed_interval(series))]
    if not changes or 2 * len(changes) < len(longest):
        return None
    slow, fast = map(exact_duration, sorted(changes)[len(changes) // 2])
    return Guess("step", slow, f"readings come every {slow} in part of the data, and else {fast}")


def _changed_interval(series: TimeSeries) -> tuple[float, float] | None:
    """The longest interval that lasts a tenth of the time, and the shortest, if they differ."""
    gaps = np.diff(series.times).round()
    blocks = gaps[: len(gaps) // 100 * 100].reshape(-1, 100)
    usual = np.median(blocks, axis=1)
    regular = usual[(np.abs(blocks / usual[:, None] - 1) < 0.1).mean(axis=1) > 0.7]
    lengths, counts = np.unique(regular, return_counts=True)
    slow = lengths[lengths * counts >= 0.1 * regular.sum()].max(initial=0)
    fast = lengths[counts >= 3].min(initial=np.inf)
    return (float(slow), float(fast)) if slow >= 2 * fast else None


def guess_silence(profiles: list[Profile], groups: list[Group]) -> Guess | None:
    """A wait long enough that the gaps which the data is full of seldom page."""
    lengths: list[float] = []
    months = 0.0
    for group in groups:
        for station in group.stations:
            own = [p.series[station] for p in profiles if station in p.series]
            gaps: dict[float, float] = {}  # by their end, since channels come back together
            days = 0
            for series in own:
                watched = (
                    np.ones(len(series.times), bool)
                    if group.idle is None
                    else ~group.idle[_day_of_year(series.times)]
                )
                days = max(days, len(np.unique(series.times[watched] // DAY)))
                long = (np.diff(series.times) > max(6 * series.interval, 60)) & watched[:-1]
                for start, end in zip(series.times[:-1][long], series.times[1:][long], strict=True):
                    gaps[end] = max(gaps.get(end, 0), end - start)
            lengths += gaps.values()
            months += days / 30
    allowed = max(SILENCES_A_MONTH * months, 5)
    if len(lengths) <= allowed:
        return None
    waits = (wait for wait in _ROUND_WAITS if sum(gap > wait for gap in lengths) <= allowed)
    wait = next(waits, _ROUND_WAITS[-1])
    longer = sum(gap > wait for gap in lengths)
    evidence = (
        f"`auto` would page for {len(lengths):,} gaps in the data; {longer:,} are longer than this"
    )
    return Guess("silent_after", exact_duration(wait), evidence)
